"""Features to one-byte codes, which is all that a tree sees."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.bins import MAX_EDGES, encode, find_edges
from driftsieve.kernels.tally import tally
from driftsieve.memory import require_memory
from driftsieve.models.base import expect, expect_array
from driftsieve.models.categories import rank_categories
from driftsieve.parallel import thread_map


@dataclass(frozen=True)
class Binning:
    """Feature `f` owns `tables[starts[f]:starts[f + 1]]`.

    For a number these are rising edges, and its code is 1 + the count of edges below it. For a
    category they are the code of each value.
    """

    is_category: np.ndarray  # bool [features]
    starts: np.ndarray  # int64 [features + 1]
    tables: np.ndarray  # float32
    missing_codes: np.ndarray  # uint8 [features]

    @classmethod
    def fit(
        cls, matrix: Matrix, y: np.ndarray, n_classes: int, n_jobs: int | None
    ) -> tuple["Binning", np.ndarray]:
        """The binning, and the codes to learn from, uint8 [features, rows]."""
        counts = np.bincount(y, minlength=n_classes)
        codes = _empty_codes(matrix)

        def fit_block(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            part, own = matrix.take_columns(block), codes[block]
            sizes, edges, missing = find_edges(tally(part.values, y, n_classes), counts)
            numbers = np.zeros(part.n_features, bool)  # categories are put right below
            cls(numbers, np.r_[0, np.cumsum(sizes)], edges, missing)._encode(part, own, n_jobs)
            if not part.is_category.any():
                return sizes, edges, missing
            tables = np.split(edges, np.cumsum(sizes)[:-1])
            for column in np.flatnonzero(part.is_category):
                size = sizes[column] = part.n_categories[column]
                table, own[column] = rank_categories(part.values[:, column], size, y, n_classes)
                tables[column], missing[column] = table[:-1], table[-1]
            return sizes, np.concatenate(tables, dtype=np.float32), missing

        blocks = thread_map(fit_block, matrix.column_blocks(dense=False), n_jobs)
        sizes, tables, missing_codes = map(np.concatenate, zip(*blocks, strict=True))
        return cls(matrix.is_category, np.r_[0, np.cumsum(sizes)], tables, missing_codes), codes

    def codes(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        """Uint8 [features, rows]."""
        codes = _empty_codes(matrix)
        self._encode(matrix, codes, n_jobs)
        return codes

    def _encode(self, matrix: Matrix, codes: np.ndarray, n_jobs: int | None) -> None:
        def encode_block(block: slice) -> None:
            values = matrix.take_columns(block).by_column()
            starts = self.starts[block.start : block.stop + 1]
            is_category, missing_codes = self.is_category[block], self.missing_codes[block]
            encode(values, is_category, starts, self.tables, missing_codes, codes[block])

        thread_map(encode_block, matrix.column_blocks(), n_jobs)

    def keeping(self, is_kept: np.ndarray) -> "Binning":
        sizes = np.diff(self.starts)
        starts, tables = np.r_[0, np.cumsum(sizes[is_kept])], self.tables[is_kept.repeat(sizes)]
        return Binning(self.is_category[is_kept], starts, tables, self.missing_codes[is_kept])

    def check(self, n_categories: np.ndarray) -> None:
        n_features = len(n_categories)
        expect_array(self.is_category, np.bool_, (n_features,), "bins")
        expect_array(self.starts, np.int64, (n_features + 1,), "bins")
        expect_array(self.tables, np.float32, (self.starts[-1],), "bins")
        expect_array(self.missing_codes, np.uint8, (n_features,), "bins")
        sizes = np.diff(self.starts)
        expect(self.starts[0] == 0 and (sizes >= 0).all(), "bins")
        expect(self.is_category == (n_categories > 0), "bins")
        expect(np.where(self.is_category, sizes == n_categories, sizes <= MAX_EDGES), "bins")


def _empty_codes(matrix: Matrix) -> np.ndarray:
    shape = (matrix.n_features, matrix.n_rows)
    require_memory(3 * shape[0] * shape[1], f"a tree model on {shape[0]:,} features")
    return np.empty(shape, np.uint8)
