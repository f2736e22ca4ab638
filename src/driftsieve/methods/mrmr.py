"""Minimum redundancy, maximum relevance (doi:10.1109/TPAMI.2005.159)."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from driftsieve.data.dataset import Dataset
from driftsieve.errors import no_such
from driftsieve.kernels.information import Binned, symmetric_uncertainty
from driftsieve.methods.cfs import bin_features
from driftsieve.methods.info_gain import screen
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector, half_of, nothing_informative
from driftsieve.selection.method import parameters, require_at_least

_CRITERIA: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "quotient": lambda relevance, redundancy: relevance / (redundancy + 1e-6),
    "difference": np.subtract,
}


@parameters
class MRMRSelector(Selector):
    """mRMR: adds features that say most about the class and least about those already picked.

    It keeps `max_features`; by default half the features, at most 32, and only informative ones.
    After `fit`, `scores_` holds each feature's mutual information with the class, in nats.

    criterion : "quotient" or "difference"
        Whether relevance is divided by the mean redundancy, or has it subtracted.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.MRMRSelector(max_features=3).fit_transform(X, y).shape
    (500, 3)
    """

    criterion: str = "quotient"
    max_candidates: int = 2000

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "max_candidates")
        if str(self.criterion) not in _CRITERIA:
            raise no_such("criterion", self.criterion, _CRITERIA)
        whole = self.space(data, half_of(data))
        candidates = screen(data, whole, max(self.max_candidates, whole.max_size), run.n_jobs)
        data, space = candidates.data, candidates.space
        information = _Information(bin_features(data, run.n_jobs), data.n_rows)
        relevance = information.with_bins(data.y.astype(np.uint16), data.n_classes)[0]
        self.scores_ = candidates.widen(relevance)
        if not relevance.any():
            return nothing_informative(whole)

        mask, redundancy = np.zeros(data.n_features, bool), np.zeros(data.n_features)
        is_useful, picks = relevance > 0, np.flatnonzero(space.required)
        while True:
            for pick in picks.tolist():
                shared, is_twin = information.with_feature(pick)
                redundancy += shared
                is_useful &= ~is_twin
                mask[pick] = True
            if not (is_open := space.additions(mask) & is_useful).any():
                break
            merit = _CRITERIA[self.criterion](relevance, redundancy / max(1, mask.sum()))
            picks = np.array([np.where(is_open, merit, -np.inf).argmax()])
        ranking = np.lexsort((-relevance, ~mask))
        return candidates.widen(space.fill(ranking) if self.max_features else mask)


class _Information:
    """Mutual information between binned features, in nats. A gap is a value of its own."""

    def __init__(self, binned: Binned, n_rows: int) -> None:
        self._binned, self._n_rows = binned._replace(n_bins=binned.n_bins + 1), n_rows
        self._features = np.arange(len(binned.usual))
        self._entropies = np.array(
            [self._entropy(bins) for bins in np.split(binned.bins, binned.starts[1:-1])]
        )

    def with_feature(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        binned = self._binned
        return self.with_bins(binned.column(feature, self._n_rows), binned.n_bins[feature])

    def with_bins(self, bins: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mutual information with these bins, and whether the two are equivalent."""
        shares = symmetric_uncertainty(bins, n_bins, self._binned, self._features)
        return shares * (self._entropy(bins) + self._entropies) / 2, shares > 1 - 1e-6

    def _entropy(self, bins: np.ndarray) -> float:
        """Rows that are not listed share one bin."""
        return entr(np.append(np.bincount(bins), self._n_rows - len(bins)) / self._n_rows).sum()
