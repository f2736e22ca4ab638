"""A forest or boosted trees."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.rows import merge_rows
from driftsieve.kernels.single import looped_nodes
from driftsieve.kernels.traversal import Leaves, decode, encode_split, sum_leaves
from driftsieve.models.base import Model, expect, expect_array, softmax
from driftsieve.models.binning import Binning
from driftsieve.parallel import lazy_property, row_blocks, thread_map

_BLOCK_CELLS = 1 << 22  # many rows, since each block brings every tree into the cache
_WIDE = 128  # features, beyond which trees may leave most of them unused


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
        if matrix.n_features > _WIDE and 2 * len(self.on_used_features[1]) < matrix.n_features:
            model, used = self.on_used_features
            return model.probabilities(matrix.take_columns(used), n_jobs)

        def predict(codes: np.ndarray) -> np.ndarray:
            sums = sum_leaves(codes, self.roots, self.nodes, self._leaves)
            if self.is_boosted:
                return softmax(sums)
            return np.divide(sums, len(self.roots), dtype=np.float64, order="C")

        def predict_block(rows: slice) -> np.ndarray:
            codes = self.binning.codes(matrix.take_rows(rows))
            if len(codes) <= 2 * len(self.roots):  # else finding copies costs more than the trees
                distinct = merge_rows(codes, np.arange(len(codes)), 0, codes.shape[1])
                if len(distinct.counts) < 0.8 * codes.shape[1]:
                    return predict(distinct.by_column(len(codes))).take(distinct.inverse, axis=0)
            return predict(codes)

        blocks = row_blocks(matrix.n_rows, matrix.n_features, n_jobs, _BLOCK_CELLS)
        return np.concatenate(thread_map(predict_block, blocks, n_jobs))

    @lazy_property
    def _leaves(self) -> Leaves:
        return Leaves.of(self.leaves)

    @lazy_property
    def looped_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        return looped_nodes(self.roots, self.nodes)

    @lazy_property
    def on_used_features(self) -> tuple["TreeModel", np.ndarray]:
        """The same trees on only the features that they ask for, and those features."""
        node = decode(self.nodes)  # a leaf has feature 0, so one is always used and keeps its place
        is_used = np.bincount(node.feature, minlength=len(self.binning.is_category)) > 0
        used = np.flatnonzero(is_used)
        if is_used.all():
            return replace(self), used  # a twin, since caching itself would make a cycle
        nodes = encode_split(node.left, (np.cumsum(is_used) - 1)[node.feature], node.cut)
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
        node = decode(self.nodes)
        is_within_tree = (node.left > place) & (node.left + 1 < np.repeat(sizes, sizes))
        expect(np.where(node.is_split, is_within_tree, node.leaf_row < len(self.leaves)), "trees")
        expect(node.feature < len(n_categories), "trees")
