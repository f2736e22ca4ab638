"""Recursive feature elimination by a linear SVM."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import pick_rows
from driftsieve.errors import InputError
from driftsieve.learners.svm import SquaredHinge, even_sample
from driftsieve.memory import require_memory
from driftsieve.methods.info_gain import screen
from driftsieve.parallel import serial_blas, thread_map
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector, half_of
from driftsieve.selection.method import parameters, require_at_least

_ONE_BY_ONE = 128  # with more features left, a tenth of them go at each step
_MAX_ROWS = 1 << 20  # over all the SVMs of a fit; more are sampled
_PRIOR_ROWS = 10  # how firmly a rare category is drawn to the overall attack share


@parameters
class SVMRFESelector(Selector):
    """SVM-RFE: fits a linear SVM again and again, and each time drops the least weighted feature.

    It matches scikit-learn's `RFE(LinearSVC())` on min-max scaled features. It keeps
    `max_features`; by default half the features, at most 32. Of two equal weights, the later column
    is dropped first.

    C : float
        The SVM's penalty for a margin violation.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.

    After `fit`, `ranking_` is 1 for the kept features, and higher the earlier a feature was
    dropped.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> int((ds.SVMRFESelector(max_features=3).fit(X, y).ranking_ == 1).sum())
    3
    """

    C: float = 1.0
    max_candidates: int = 512

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "max_candidates")
        space = self.space(data, half_of(data))
        candidates = screen(data, space, max(self.max_candidates, space.max_size), run.n_jobs)
        data, space = candidates.data, candidates.space
        terms = unit_terms(data, run.n_jobs)
        with serial_blas:
            stages = eliminate(terms, data.y, self.C, space.required, run.rng(), run.n_jobs)
            order = next(stage for stage in stages if stage.n_left <= space.max_size).order
        mask = space.fill(order)
        ranks = np.ones(data.n_features, np.int64)
        ranks[order[~mask[order]]] += np.arange(1, np.count_nonzero(~mask) + 1)
        self.ranking_ = candidates.widen(ranks, ranks.max() + 1)
        return candidates.widen(mask)


class Stage(NamedTuple):
    n_left: int
    order: np.ndarray  # every feature, best first: those left by weight, then the last to go
    weights: np.ndarray  # [outputs, 1 + features]: the intercept first; 0 for those gone


def unit_terms(data: Dataset, n_jobs: int | None) -> np.ndarray:
    """Float32 [1 + features, rows]: ones, then each feature from 0 to 1.

    A category stands for its attack share, and a missing number for the mean.
    """
    require_memory(4 * data.n_features * data.n_rows, f"SVM-RFE on {data.n_features:,} features")
    terms = np.empty((1 + data.n_features, data.n_rows), np.float32)
    terms[0] = 1

    def scale(feature: int) -> None:
        values = data.matrix.take_columns(slice(feature, feature + 1)).by_column()[0]
        if size := data.matrix.n_categories[feature]:
            categories = np.nan_to_num(values, nan=size).astype(np.int64)
            attacks = np.bincount(categories, data.is_attack) + _PRIOR_ROWS * data.is_attack.mean()
            values = (attacks / (np.bincount(categories) + _PRIOR_ROWS))[categories]
        elif (is_missing := np.isnan(values)).any():
            mean = values[~is_missing].sum(dtype=np.float64) / max(1, np.count_nonzero(~is_missing))
            values = np.where(is_missing, np.float32(mean), values)
        low, high = values.min(), values.max()
        np.divide(values - low, (high - low) or 1, out=terms[1 + feature])

    thread_map(scale, range(data.n_features), n_jobs)
    return terms


def eliminate(
    terms: np.ndarray,
    y: np.ndarray,
    C: float,
    required: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = 1,
) -> Iterator[Stage]:
    """Fit, drop the feature of least weight, and repeat until one is left. `terms` is overwritten.

    With several classes, each is fitted against the rest and the squared weights are added.
    """
    if not (isinstance(C, int | float | np.number) and 0 < C <= 1e6):
        raise InputError(f"C must be above 0 and at most 1e6, not {C!r}")
    n_features, n_classes = len(terms) - 1, y.max() + 1
    costs, penalty = np.full(len(y), C), np.eye(len(terms)) / 2
    targets = [1] if n_classes == 2 else range(n_classes)
    if len(y) * len(targets) > _MAX_ROWS:
        rows, stands_for = even_sample(y, max(_MAX_ROWS // len(targets), 2 * n_classes), rng)
        terms, y, costs = pick_rows(terms, rows), y[rows], C * stands_for
    machines = [SquaredHinge(y == target, costs, penalty) for target in targets]
    left, gone = np.arange(n_features), np.empty(0, np.int64)
    while len(left):
        solve = partial(SquaredHinge.solve, terms=terms[: 1 + len(left)].T)
        weights = np.zeros((len(machines), 1 + n_features))
        weights[:, np.r_[0, 1 + left]] = thread_map(solve, machines, n_jobs)
        sizes = np.linalg.norm(weights[:, 1 + left], axis=0)
        sizes = np.round(sizes / (sizes.max() or 1), 8)  # so that rounding breaks no tie
        order = np.lexsort((left, -sizes, ~required[left]))
        yield Stage(len(left), np.r_[left[order], gone], weights)
        n_left = len(left) - (len(left) // 10 if len(left) > _ONE_BY_ONE else 1)
        gone = np.r_[left[order[n_left:]], gone]
        # The last terms move into the gaps, so that those in use stay together.
        kept, gaps = np.arange(n_left), np.setdiff1d(np.arange(n_left), order[:n_left])
        kept[gaps] = np.setdiff1d(order[:n_left], kept)
        terms[1 + gaps], left = terms[1 + kept[gaps]], left[kept]
        for machine in machines:
            machine.keep(np.r_[0, 1 + kept])
