"""The random forest, with scikit-learn's default settings."""

import threading
from dataclasses import dataclass
from math import isqrt
from numbers import Integral

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import column_blocks
from driftsieve.data.splits import Fold
from driftsieve.errors import InputError
from driftsieve.kernels.forest.growth import grow_trees
from driftsieve.kernels.forest.workspace import MAX_ROWS, Rows, Workspace
from driftsieve.kernels.rows import DistinctRows, merge_rows
from driftsieve.kernels.traversal import shift_leaf_rows
from driftsieve.learners.base import FoldPredictor, Learner, Prediction
from driftsieve.learners.shared import binned
from driftsieve.models.binning import Binning
from driftsieve.models.trees import TreeModel
from driftsieve.parallel import thread_map

_SEEDS = 1 << 62
_FEWEST_LISTED, _MOST_LISTED = 200_000, 50_000  # rows times trees; features times classes


@dataclass(frozen=True)
class Forest(Learner):
    n_trees: int = 100
    n_tries: int | None = None  # features tried per split; by default the root of their number
    bootstrap: bool = True

    def __post_init__(self) -> None:
        for name, value in ("n_trees", self.n_trees), ("n_tries", self.n_tries or 1):
            if not (isinstance(value, Integral) and value >= 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> TreeModel:
        return self.fit_with_importances(data, seed, n_jobs)[0]

    def fit_with_importances(
        self, data: Dataset, seed: int, n_jobs: int | None = 1
    ) -> tuple[TreeModel, np.ndarray]:
        """The Gini impurity that each feature removes, in rows per tree."""
        _require_size(data.n_rows)
        binning, _, distinct = binned(data, n_jobs)
        rows = self.rows(distinct, data.n_features, data.n_classes)
        running_weight = np.r_[0, np.bincount(distinct.inverse, data.weights).cumsum()]
        votes = np.empty((0, data.n_classes), np.float32)
        n_tries, local = self.tries(data.n_features), threading.local()

        def grow(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            if not hasattr(local, "work"):
                local.work = Workspace.sized(rows, None, data.n_classes)
            work, own = local.work, rows
            work.importances[:] = 0
            if data.weights is not None:  # each tree rounds them to counts at another offset
                running_count = (running_weight + seeds[0] / _SEEDS).astype(np.int32)
                own = rows._replace(counts=np.diff(running_count))
            n_nodes, n_leaves = grow_trees(own, own, seeds, n_tries, self.bootstrap, votes, work)
            return (
                work.nodes[:n_nodes].copy(),
                work.leaves[:n_leaves].copy(),
                work.importances.copy(),
            )

        trees = thread_map(grow, self.tree_seeds(seed)[:, None], n_jobs)
        nodes, leaves, importances = zip(*trees, strict=True)
        n_mixed_before = np.cumsum([0, *map(len, leaves[:-1])])
        model = TreeModel(
            binning,
            np.cumsum([0, *map(len, nodes[:-1])]),
            np.concatenate(
                [
                    shift_leaf_rows(tree, n_mixed, first=data.n_classes)
                    for tree, n_mixed in zip(nodes, n_mixed_before, strict=True)
                ]
            ),
            np.vstack([np.eye(data.n_classes, dtype=np.float32), *leaves]),
            is_boosted=False,
        )
        return model, np.mean(importances, axis=0)

    def on_fold(self, data: Dataset, fold: Fold, seed: int) -> FoldPredictor:
        return _ForestOnFold(self, data, fold, seed)

    def tries(self, n_features: int) -> int:
        return min(self.n_tries or isqrt(n_features), n_features)

    def rows(self, distinct: DistinctRows, n_features: int, n_classes: int) -> Rows:
        """With lists of cells, if counting a row's list beats trying features at several depths."""
        is_large = len(distinct.counts) * self.n_trees >= _FEWEST_LISTED
        fits = n_features * n_classes <= _MOST_LISTED
        return Rows.of(distinct, n_features, (2 * self.tries(n_features) - 6) * (is_large and fits))

    def tree_seeds(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).integers(_SEEDS, size=self.n_trees)


class _ForestOnFold(FoldPredictor):
    """Gives exactly the probabilities of `Forest.fit` on the same rows, without keeping a tree."""

    learner: Forest

    def __init__(self, learner: Forest, data: Dataset, fold: Fold, seed: int) -> None:
        super().__init__(learner, data, fold, seed)
        _require_size(max(len(fold.train), len(fold.test)))
        self._y, self._seeds = data.y[fold.train], learner.tree_seeds(seed)
        self._codes = np.empty((0, 0), np.uint8)  # [slots, training rows then test rows]

    def _append(self, columns: np.ndarray, n_jobs: int | None) -> None:
        matrix, (train, test) = self.data.matrix, self.fold
        codes = np.empty((len(columns), len(train) + len(test)), np.uint8)

        def encode_block(block: slice) -> None:
            part = matrix.take_columns(columns[block])
            binning, own = Binning.fit(part.take_rows(train), self._y, self.data.n_classes, n_jobs)
            codes[block, : len(train)] = own
            codes[block, len(train) :] = binning.codes(part.take_rows(test), n_jobs)

        # An array in rows is read whole for each block, so even a long one gives several columns.
        thread_map(encode_block, column_blocks(len(columns), min(matrix.n_rows, 1 << 15)), n_jobs)
        self._codes = self._extended(self._codes, codes)

    def predict(self, columns: np.ndarray) -> Prediction:
        slots, n_train, n_classes = self.slots[columns], len(self._y), self.data.n_classes
        train = merge_rows(self._codes, slots, 0, n_train, self._y)
        test = merge_rows(self._codes, slots, n_train, self._codes.shape[1])
        votes = np.zeros((len(test.counts), n_classes), np.float32)
        n_tries, bootstrap = self.learner.tries(len(columns)), self.learner.bootstrap
        rows, probes = self.learner.rows(train, len(slots), n_classes), Rows.of(test, len(slots))
        work = Workspace.sized(rows, probes, n_classes)
        grow_trees(rows, probes, self._seeds, n_tries, bootstrap, votes, work)
        return Prediction(
            lambda: (votes / np.float64(len(self._seeds))).take(test.inverse, axis=0),
            votes.argmax(axis=1).astype(np.int32).take(test.inverse),
        )


def _require_size(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise InputError(f"a forest learns from at most {MAX_ROWS:,} rows, not {n_rows:,}")
