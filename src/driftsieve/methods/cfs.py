"""Correlation-based feature selection."""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.information import Binned, cfs_merits, discretise, symmetric_uncertainty
from driftsieve.kernels.tally import tally
from driftsieve.methods.info_gain import screen
from driftsieve.parallel import thread_count, thread_map
from driftsieve.search.baselines import best_first
from driftsieve.search.loop import Steps
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, descending, nothing_informative
from driftsieve.selection.method import parameters, require_at_least

_MAX_BINS = 1024  # a feature's rarer bins are pooled, which bounds the table of a pair
_INDEPENDENT = 1e-6
_ENTRIES_PER_THREAD = 1 << 20


@parameters
class CFSSelector(Selector):
    """Correlation-based feature selection, as WEKA's CfsSubsetEval with BestFirst does it.

    It looks for features that are correlated with the class but not with each other. No model is
    trained, so it is quick.

    locally_predictive : bool
        After the search, add each feature that is more correlated with the class than with any
        feature kept.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.

    After `fit`, `merit_` is the CFS merit of the subset that the search found, from 0 to 1.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> kept = ds.CFSSelector().fit(X, y).get_feature_names_out()
    >>> "stable_1" in kept, "noise_1" in kept
    (True, False)
    """

    locally_predictive: bool = True
    max_candidates: int = 1000

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "max_candidates")
        candidates = screen(data, self.space(data), self.max_candidates, run.n_jobs)
        return candidates.widen(self._search(candidates.data, candidates.space, run))

    def _steps(self, space: Space, run: Run) -> Steps:
        return best_first(space)

    def _search(self, data: Dataset, space: Space, run: Run) -> np.ndarray:
        steps, merit = self._steps(space, run), CFSMerit(data, run.n_jobs)
        self.merit_ = 0.0
        if not merit.relevance.any():
            return nothing_informative(space)
        mask = run.search(steps, merit)
        self.merit_ = float(merit(mask[None])[0])
        return merit.add_locally_predictive(mask, space) if self.locally_predictive else mask


class CFSMerit:
    """The CFS merit of bool [subsets, features]. Correlations are measured when first needed."""

    def __init__(self, data: Dataset, n_jobs: int | None) -> None:
        self._binned, self._n_rows = bin_features(data, n_jobs), data.n_rows
        self._n_threads = min(
            thread_count(n_jobs), 1 + len(self._binned.rows) // _ENTRIES_PER_THREAD
        )
        features = np.arange(data.n_features)
        self.relevance = self._against(data.y.astype(np.uint16), data.n_classes, features)
        self._redundancy = np.ones((data.n_features, data.n_features), np.float32)
        self._is_pending = np.ones(data.n_features, bool)  # not yet measured against all others

    def __call__(self, masks: np.ndarray) -> np.ndarray:
        pending = masks & self._is_pending
        while len(pending := pending[pending.sum(axis=1) > 1]):
            commonest = int(pending.sum(axis=0).argmax())
            self.redundancy(commonest)
            pending[:, commonest] = False
        return cfs_merits(masks, self.relevance, self._redundancy)

    def redundancy(self, feature: int) -> np.ndarray:
        """The feature's symmetric uncertainty with every other. As in WEKA, 0 is replaced by 1."""
        if self._is_pending[feature]:
            self._is_pending[feature] = False
            others, pivot = (
                np.flatnonzero(self._is_pending),
                self._binned.column(feature, self._n_rows),
            )
            shared = self._against(pivot, self._binned.n_bins[feature], others)
            shared[shared < _INDEPENDENT] = 1
            self._redundancy[feature, others] = self._redundancy[others, feature] = shared
        return self._redundancy[feature]

    def add_locally_predictive(self, mask: np.ndarray, space: Space) -> np.ndarray:
        """Add each feature that says as much about the class as about any member, if it fits."""
        mask = mask.copy()
        closest = np.max([self.redundancy(int(member)) for member in np.flatnonzero(mask)], axis=0)
        for feature in descending(self.relevance):
            if closest[feature] <= self.relevance[feature] and space.additions(mask)[feature]:
                mask[feature] = True
                closest = np.maximum(closest, self.redundancy(feature))
        return mask

    def _against(self, pivot: np.ndarray, n_bins: int, features: np.ndarray) -> np.ndarray:
        def measure(part: np.ndarray) -> np.ndarray:
            return symmetric_uncertainty(pivot, n_bins, self._binned, part)

        parts = np.array_split(features, self._n_threads)
        return np.concatenate(thread_map(measure, parts, self._n_threads))


def bin_features(data: Dataset, n_jobs: int | None) -> Binned:
    """Numbers are cut by MDL, and each category is a bin."""

    def bin_block(block: slice) -> list[tuple[int, int, np.ndarray, np.ndarray]]:
        part = data.matrix.take_columns(block)
        counted = tally(part.values, data.y, data.n_classes)
        starts_bin, _ = discretise(counted, part.is_category, data.n_classes)
        edges = counted.starts[1:-1]
        floors = np.split(np.where(starts_bin, counted.values, np.nan), edges)
        return [
            _bin_column(values, lowest[~np.isnan(lowest)])
            for values, lowest in zip(part.by_column(), floors, strict=True)
        ]

    blocks = thread_map(bin_block, data.matrix.column_blocks(), n_jobs)
    n_bins, usual, rows, bins = zip(*(column for block in blocks for column in block), strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    return Binned(
        np.array(n_bins), np.array(usual), starts, np.concatenate(rows), np.concatenate(bins)
    )


def _bin_column(values: np.ndarray, floors: np.ndarray) -> tuple[int, int, np.ndarray, np.ndarray]:
    """One feature's parts of a `Binned`, from the lowest value of each bin."""
    n_bins = len(floors)
    bins = np.searchsorted(np.append(floors, np.float32(np.nan)), values, side="right") - 1
    if n_bins > _MAX_BINS:
        places = np.argsort(descending(np.bincount(bins)[:n_bins]))
        bins, n_bins = np.r_[np.minimum(places, _MAX_BINS - 1), _MAX_BINS][bins], _MAX_BINS
    usual = int(np.bincount(bins).argmax())
    rows = np.flatnonzero(bins != usual)
    return n_bins, usual, rows.astype(np.uint32), bins[rows].astype(np.uint16)
