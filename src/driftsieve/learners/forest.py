"""The random forest, with scikit-learn's default settings."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt
from numbers import Integral
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import column_blocks
from driftsieve.data.splits import Fold
from driftsieve.errors import InputError
from driftsieve.kernels.forest.growth import grow_trees
from driftsieve.kernels.forest.workspace import MAX_ROWS, Rows, Workspace
from driftsieve.kernels.rows import merge_rows
from driftsieve.kernels.traversal import shift_leaf_rows
from driftsieve.learners.base import FoldPredictor, Learner, Prediction
from driftsieve.models.binning import Binning
from driftsieve.models.trees import TreeModel
from driftsieve.parallel import thread_map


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
        binning, trees = self._grow(
            data,
            seed,
            n_jobs,
            lambda work, n_nodes, n_leaves: (
                work.nodes[:n_nodes].copy(),
                work.leaves[:n_leaves].copy(),
            ),
        )
        n_mixed = 0
        for nodes, leaves in trees:  # number the mixed leaves through the whole forest
            nodes[:] = shift_leaf_rows(nodes, n_mixed, first=data.n_classes)
            n_mixed += len(leaves)
        return TreeModel(
            binning,
            np.cumsum([0] + [len(nodes) for nodes, _ in trees[:-1]]),
            np.concatenate([nodes for nodes, _ in trees]),
            np.vstack([np.eye(data.n_classes, dtype=np.float32), *(leaves for _, leaves in trees)]),
            is_boosted=False,
        )

    def importances(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> np.ndarray:
        """The Gini impurity that each feature removes, in rows per tree."""
        _, per_tree = self._grow(data, seed, n_jobs, lambda work, *_: work.importances.copy())
        return np.mean(per_tree, axis=0)

    def _grow(
        self,
        data: Dataset,
        seed: int,
        n_jobs: int | None,
        keep: Callable[[Workspace, int, int], Any],
    ) -> tuple[Binning, list[Any]]:
        """What `keep` takes from the workspace after each tree."""
        _require_size(data.n_rows)
        binning, codes = Binning.fit(data.matrix, data.y, data.n_classes, n_jobs)
        distinct = merge_rows(codes, np.arange(data.n_features), 0, data.n_rows, data.y)
        rows = Rows.of(distinct, codes.max(axis=1))
        votes = np.empty((0, data.n_classes), np.float32)
        n_tries, local = self.tries(data.n_features), threading.local()

        def grow(seeds: np.ndarray) -> Any:
            if not hasattr(local, "work"):
                local.work = Workspace.sized(len(rows.counts), 0, data.n_features, data.n_classes)
            work = local.work
            work.importances[:] = 0
            return keep(work, *grow_trees(rows, rows, seeds, n_tries, self.bootstrap, votes, work))

        return binning, thread_map(grow, self.tree_seeds(seed)[:, None], n_jobs)

    def on_fold(self, data: Dataset, fold: Fold, seed: int) -> FoldPredictor:
        return _ForestOnFold(self, data, fold, seed)

    def tries(self, n_features: int) -> int:
        return min(self.n_tries or isqrt(n_features), n_features)

    def tree_seeds(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).integers(1 << 62, size=self.n_trees)


class _ForestOnFold(FoldPredictor):
    """Gives exactly the probabilities of `Forest.fit` on the same rows, without keeping a tree."""

    learner: Forest

    def __init__(self, learner: Forest, data: Dataset, fold: Fold, seed: int) -> None:
        super().__init__(learner, data, fold, seed)
        _require_size(max(len(fold.train), len(fold.test)))
        self._y, self._seeds = data.y[fold.train], learner.tree_seeds(seed)
        self._codes = np.empty((0, 0), np.uint8)  # [slots, training rows then test rows]
        self._highest = np.empty(0, np.uint8)  # [slots]

    def _append(self, columns: np.ndarray, n_jobs: int | None) -> None:
        matrix, (train, test) = self.data.matrix, self.fold
        codes = np.empty((len(columns), len(train) + len(test)), np.uint8)

        def encode_block(block: slice) -> None:
            part = matrix.take_columns(columns[block])
            binning, own = Binning.fit(part.take_rows(train), self._y, self.data.n_classes, 1)
            codes[block, : len(train)] = own
            codes[block, len(train) :] = binning.codes(part.take_rows(test))

        thread_map(encode_block, column_blocks(len(columns), matrix.n_rows), n_jobs)
        self._codes = self._extended(self._codes, codes)
        self._highest = self._extended(self._highest, codes.max(axis=1))

    def predict(self, columns: np.ndarray) -> Prediction:
        slots, n_train, n_classes = self.slots[columns], len(self._y), self.data.n_classes
        train = merge_rows(self._codes, slots, 0, n_train, self._y)
        test = merge_rows(self._codes, slots, n_train, self._codes.shape[1])
        votes = np.zeros((len(test.counts), n_classes), np.float32)
        work = Workspace.sized(len(train.counts), len(votes), len(columns), n_classes)
        n_tries, bootstrap = self.learner.tries(len(columns)), self.learner.bootstrap
        rows, probes = (Rows.of(each, self._highest[slots]) for each in (train, test))
        grow_trees(rows, probes, self._seeds, n_tries, bootstrap, votes, work)
        return Prediction(
            lambda: (votes / np.float64(len(self._seeds))).take(test.inverse, axis=0),
            votes.argmax(axis=1).astype(np.int32).take(test.inverse),
        )


def _require_size(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise InputError(f"a forest learns from at most {MAX_ROWS:,} rows, not {n_rows:,}")
