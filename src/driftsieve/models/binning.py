"""Features to one-byte codes, which is all that a tree sees."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.bins import MAX_EDGES, encode, find_edges
from driftsieve.kernels.tally import tally
from driftsieve.memory import require_memory
from driftsieve.models.base import expect, expect_array
from driftsieve.parallel import thread_map

# Among many categories, one that is seldom seen would be ranked by its own rows' labels.
_MANY_CATEGORIES, _RARE = 32, 5  # so the rarest are pooled
_SCARCE, _FOLDS = 100, 5  # and where categories must share codes, other folds place a scarce one
_SAMPLED_PER_CLASS = 50_000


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
        codes, sample = _empty_codes(matrix), _sample(y, counts)

        def fit_block(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            part, own = matrix.take_columns(block), codes[block]
            sizes, edges, missing = _edges(part, y, counts, sample)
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


def _sample(y: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """Of a long table: rows at random, with all those of the rare classes."""
    chances = np.minimum(_SAMPLED_PER_CLASS / np.maximum(counts, 1), 1)
    if 4 * chances @ counts > len(y):
        return None
    return np.flatnonzero(np.random.default_rng(0).random(len(y)) < chances[y])


def _edges(
    matrix: Matrix, y: np.ndarray, counts: np.ndarray, sample: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample serves if it fills all bins. Else rare values that it lacks could have their own."""
    if sample is not None and not matrix.is_sparse and not np.isnan(matrix.values).any():
        some = tally(matrix.take_rows(sample).values, y[sample], len(counts))
        found = find_edges(some, np.bincount(y[sample], minlength=len(counts)))
        if (found[0] >= MAX_EDGES - 1).all():
            return found
    return find_edges(tally(matrix.values, y, len(counts)), counts)


def _empty_codes(matrix: Matrix) -> np.ndarray:
    shape = (matrix.n_features, matrix.n_rows)
    require_memory(3 * shape[0] * shape[1], f"a tree model on {shape[0]:,} features")
    return np.empty(shape, np.uint8)


def rank_categories(
    values: np.ndarray, size: int, y: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A code per category with a last one for unseen values, and the code of each training row.

    The order is the first principal component of the categories' class shares, which with two
    classes is the attack share.
    """
    categories = np.nan_to_num(values, nan=size).astype(np.int64)
    n_rows = np.bincount(categories, minlength=size + 1)
    n_distinct = np.count_nonzero(n_rows)
    is_own = n_rows >= (_RARE if n_distinct > _MANY_CATEGORIES else 1)
    is_own[-1] = False
    pool = int(is_own.sum())
    groups = np.where(is_own, np.cumsum(is_own) - 1, pool)
    row_groups = groups[categories]
    counts = np.bincount(row_groups * n_classes + y, minlength=(pool + 1) * n_classes)
    counts = counts.reshape(pool + 1, n_classes)
    sizes, pulls = counts.sum(axis=1), _class_pulls(counts)
    sums = counts @ pulls
    scores = (sums / (sizes + 1)).round(12)
    order = np.argsort(scores, kind="stable")
    ladder = (np.arange(pool + 1) * min(pool + 1, 256) // (pool + 1)).astype(np.uint8)
    codes = ladder[np.argsort(order)][groups]

    row_codes = codes[categories]
    if n_distinct <= 256 or n_classes > 2:  # with more classes, the next code may be another's
        return codes, row_codes
    rows = np.flatnonzero((is_own & (n_rows < _SCARCE))[categories])
    own = row_groups[rows]
    cells = own * _FOLDS + np.random.default_rng(0).integers(_FOLDS, size=len(rows))
    n_others = sizes[own] - np.bincount(cells)[cells]
    others = (sums[own] - np.bincount(cells, pulls[y[rows]])[cells]) / np.maximum(n_others, 1)
    others *= sizes[own] / (sizes[own] + 1)  # shrunk as the category's own score is
    moved = ladder[np.searchsorted(scores[order], others).clip(max=pool)]
    row_codes[rows] = np.where(np.isclose(others, scores[own]), row_codes[rows], moved)
    return codes, row_codes


def _class_pulls(counts: np.ndarray) -> np.ndarray:
    """How far a row of each class draws its category along the component; 0 on average."""
    sizes, prior = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    departures = (counts + prior) / (sizes + 1) - prior
    component = np.linalg.eigh((departures * sizes).T @ departures)[1][:, -1]
    component *= np.sign(component[np.flatnonzero(np.abs(component) > 1e-6)[-1]])
    return component - prior @ component
