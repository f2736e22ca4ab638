"""A forest or boosted trees."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.rows import merge_rows
from driftsieve.kernels.traversal import sum_leaves
from driftsieve.models.base import Model, expect, expect_array, softmax
from driftsieve.models.binning import Binning
from driftsieve.parallel import row_blocks, thread_map


@dataclass(frozen=True)
class TreeModel(Model, kind="trees"):
    """`kernels.traversal` describes the nodes.

    A forest's leaves are class shares, which are averaged; its first leaf rows are the pure ones,
    one per class. Boosted leaves are log-odds, which are added; with two classes there is one.
    """

    binning: Binning
    roots: np.ndarray  # int64 [trees]: where each tree starts in `nodes`
    nodes: np.ndarray  # int64
    leaves: np.ndarray  # float32 [leaf rows, outputs]
    is_boosted: bool

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        n_pure = 0 if self.is_boosted else self.leaves.shape[1]
        features = np.arange(matrix.n_features)

        def predict_block(rows: slice) -> np.ndarray:
            codes = self.binning.codes(matrix.take_rows(rows))
            distinct = merge_rows(codes, features, 0, codes.shape[1])
            sums = sum_leaves(distinct.codes, self.roots, self.nodes, self.leaves, n_pure)
            shares = softmax(sums) if self.is_boosted else sums / np.float64(len(self.roots))
            return shares.take(distinct.inverse, axis=0)

        blocks = row_blocks(matrix.n_rows, matrix.n_features, n_jobs)
        return np.concatenate(thread_map(predict_block, blocks, n_jobs))

    def on_used_features(self) -> tuple["TreeModel", np.ndarray]:
        """The same trees on only the features that they ask for, and those features."""
        features = self.nodes >> 8 & 0xFFFFFF  # a leaf has 0, so there is always one
        is_used = np.bincount(features, minlength=len(self.binning.is_category)) > 0
        used = np.flatnonzero(is_used)
        if is_used.all():
            return self, used
        nodes = self.nodes + (np.cumsum(is_used)[features] - 1 - features << 8)
        return replace(self, binning=self.binning.keeping(is_used), nodes=nodes), used

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        self.binning.check(n_categories)
        n_outputs = 1 if self.is_boosted and n_classes == 2 else n_classes
        expect_array(self.roots, np.int64, (None,), "trees")
        expect_array(self.nodes, np.int64, (None,), "trees")
        expect_array(self.leaves, np.float32, (None, n_outputs), "leaves")
        sizes = np.diff(self.roots, append=len(self.nodes))
        expect(len(sizes) and self.roots[0] == 0 and (sizes > 0).all(), "trees")
        place = np.arange(len(self.nodes)) - np.repeat(self.roots, sizes)
        child, feature = self.nodes >> 32, self.nodes >> 8 & 0xFFFFFF
        is_within_tree = (child > place) & (child + 1 < np.repeat(sizes, sizes))
        expect(np.where(child < 0, ~child < len(self.leaves), is_within_tree), "trees")
        expect(feature < len(n_categories), "trees")
