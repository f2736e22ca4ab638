"""Selection by L1-penalised logistic regression, the lasso (doi:10.18637/jss.v033.i01)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import pick_rows
from driftsieve.errors import InputError
from driftsieve.kernels.lasso import coordinate_descent
from driftsieve.learners.logistic import weighted_gram
from driftsieve.learners.svm import even_sample
from driftsieve.methods.info_gain import screen
from driftsieve.models.design import Design
from driftsieve.parallel import serial_blas, thread_map
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector, best_scoring, half_of
from driftsieve.selection.method import parameters, require_at_least

_MOST_ROWS = 1 << 17  # over all the classes that are fitted; more are sampled
_PATH = 0.4 ** np.arange(1, 12)  # as shares of the least penalty that keeps no feature
_FEWEST_ENTERING = 16  # terms that may join the fit in one step
_TOLERANCE = 1e-4  # as a share of the loss
_SURE = 30  # log-odds beyond which float32 would turn subnormal, which is slow


@parameters
class L1Selector(Selector):
    """The features of largest weight in a logistic regression with an L1 penalty.

    It keeps `max_features`; by default half the features, at most 32, and none without weight.
    After `fit`, `scores_` holds the size of each feature's weights.

    C : float
        One over the penalty, as in scikit-learn. By default the penalty falls until enough
        features have weight.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.L1Selector(max_features=3).fit_transform(X, y).shape
    (500, 3)
    """

    C: float | None = None
    max_candidates: int = 2000

    @serial_blas
    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "max_candidates")
        require_at_least(self, 0, "C")
        if self.C == 0:
            raise InputError("C must be above 0")
        space = self.space(data, half_of(data) if self.C is None else None)
        most = max(self.max_candidates, self.max_features or 0)
        candidates = screen(data, space, most, run.n_jobs).without_duplicates()
        lasso = Lasso.of(candidates.data, run.rng())
        least = 0 if self.C is None else 1 / self.C
        size = space.max_size if self.C is None else np.inf
        _, weights = lasso.follow_path(size, least, run.n_jobs)
        self.scores_ = candidates.widen(lasso.sizes(weights))
        return best_scoring(self.scores_, space, self.max_features is not None)


@dataclass(frozen=True)
class Lasso:
    """The lasso on terms scaled to a variance of 1, with a fit for each class against the rest."""

    terms: np.ndarray  # float32 [terms, rows]; the first is the intercept's ones
    features: np.ndarray  # int64 [terms - 1]
    n_features: int
    targets: np.ndarray  # bool [fits, rows]
    counts: np.ndarray  # float32 [rows]: how many rows each stands for

    @classmethod
    def of(cls, data: Dataset, rng: np.random.Generator) -> "Lasso":
        classes = np.flatnonzero(data.class_counts)
        fitted = classes[-1:] if len(classes) <= 2 else classes
        rows, counts = even_sample(data.y, max(_MOST_ROWS // len(fitted), 8 * len(fitted)), rng)
        data = data.take_rows(rows) if len(rows) < data.n_rows else data
        design = Design.fit(data.matrix)
        terms = design.terms(data.matrix, with_ones=True)
        terms[1:] /= np.array([term.std() or 1 for term in terms[1:]])[:, None]
        targets = data.y == fitted[:, None]
        return cls(terms, design.features, data.n_features, targets, counts.astype(np.float32))

    def take_rows(self, rows: np.ndarray) -> "Lasso":
        terms, targets = pick_rows(self.terms, rows), self.targets[:, rows]
        return replace(self, terms=terms, targets=targets, counts=self.counts[rows])

    def sizes(self, weights: np.ndarray) -> np.ndarray:
        """The Euclidean norm of each feature's weights, over its terms and all fits."""
        squares = (weights[:, 1:] ** 2).sum(axis=0)
        return np.sqrt(np.bincount(self.features, squares, self.n_features))

    def follow_path(
        self, size: float, least_penalty: float, n_jobs: int | None
    ) -> tuple[float, np.ndarray]:
        """Lower the penalty until `size` features have weight. Returns it, and the weights."""
        shares = (self.targets @ self.counts + 0.5) / (self.counts.sum() + 1)
        weights = np.zeros((len(shares), len(self.terms)))
        weights[:, 0] = np.log(shares / (1 - shares))
        errors = ((self.targets - shares[:, None]) * self.counts).astype(np.float32)
        penalties = float(np.abs(errors @ self.terms[1:].T).max()) * _PATH
        if least_penalty:
            penalties = np.r_[penalties[penalties > least_penalty], least_penalty]
        for penalty in penalties:
            weights = self.fit(penalty, weights, n_jobs)
            n_weighted = np.count_nonzero(self.sizes(weights))
            if not least_penalty and n_weighted >= min(size, self.n_features):
                break
        return penalty, weights

    def fit(self, penalty: float, start: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Float64 [fits, terms], from weights near the answer."""
        fit_one = partial(self._fit_one, penalty, start)
        return np.array(thread_map(fit_one, range(len(start)), n_jobs))

    def _fit_one(self, penalty: float, start: np.ndarray, fit: int) -> np.ndarray:
        """Newton steps on an active set: the terms with weight, and those with the steepest
        gradients.
        """
        weights, signs = start[fit].copy(), 1 - 2 * self.targets[fit].astype(np.float32)

        def evaluate(terms: np.ndarray, own: np.ndarray) -> tuple[float, np.ndarray]:
            """The penalised loss, and each row's chance of the wrong side."""
            wrongness = signs * (own.astype(np.float32) @ terms)
            odds = np.exp(np.clip(wrongness, -_SURE, _SURE))
            loss = (self.counts * np.maximum(wrongness, np.log1p(odds))).sum(dtype=np.float64)
            return loss + penalty * np.abs(own[1:]).sum(), odds / (1 + odds)

        used = np.r_[0, 1 + np.flatnonzero(weights[1:])]
        loss, errors = evaluate(self.terms[used], weights[used])
        for _ in range(50):
            gradient = (self.terms @ (signs * errors * self.counts)).astype(np.float64)
            pulls = np.abs(gradient) * (weights == 0)
            eager = np.argsort(-pulls, kind="stable")[: max(_FEWEST_ENTERING, len(used))]
            used = np.unique(np.r_[0, np.flatnonzero(weights), eager[pulls[eager] > penalty]])
            terms, before = self.terms[used], weights[used]
            hessian = weighted_gram(terms, self.counts * errors * (1 - errors))
            # The small addition outweighs float32 rounding where terms are collinear.
            hessian[np.diag_indices_from(hessian)] += 1e-6 + 1e-5 * hessian.diagonal()
            after = before.copy()
            coordinate_descent(
                hessian, gradient[used], penalty * (used > 0), _TOLERANCE * loss / 1000, after
            )
            for _ in range(12):
                if (trial := evaluate(terms, after))[0] < loss:
                    break
                after = (before + after) / 2
            else:
                break
            gain, weights[used], (loss, errors) = loss - trial[0], after, trial
            if gain < _TOLERANCE * loss:
                break
        return weights
