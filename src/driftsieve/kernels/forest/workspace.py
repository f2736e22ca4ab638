"""The rows that a tree grows on, and the space that it grows in."""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from driftsieve.kernels.cells import NO_CELLS, Cells, unusual_per_row
from driftsieve.kernels.jit import index, step
from driftsieve.kernels.rows import DistinctRows
from driftsieve.kernels.vectors import WIDTH, prefetch, short_loop, store_word

# A row in the bag is one int64: weight, class, row number. Partitioning then moves one word.
ROW_BITS, CLASS_BITS = 26, 10
MAX_ROWS, MAX_CLASSES = 1 << ROW_BITS, 1 << CLASS_BITS
WEIGHT_SHIFT = ROW_BITS + CLASS_BITS

LANES = 4  # features counted in one pass over a node's rows, which is written out for four
CLASS_STRIDE = LANES * 256 + 16  # the padding keeps classes in different cache sets
SUMS_STRIDE = 256 + 16
FEW_ROWS = 64
MAX_DEPTH = 10_000
_CROWD = 40  # a node is crowded if it has one row in so many; wide rows lower that share
_AHEAD = 24  # rows, which outlast a trip to memory
_TABLED_COUNTS, _QUANTILES = 16, 1024
_GOLDEN = np.int64(0x9E3779B97F4A7C15 - (1 << 64))


class Rows(NamedTuple):
    """Merged rows. A crowded node reads them by column. Any other has its rows gathered side by
    side, where they stay in the cache for all the nodes below it."""

    by_column: np.ndarray  # uint8 [columns, rows], flat
    by_row: np.ndarray  # uint64 [rows, words]
    width: int  # of a row, in bytes
    crowd: int  # a node with more rows is crowded
    few: int  # the most rows for `few_rows`; 0 if each histogram is one vector, which is quicker
    labels: np.ndarray
    counts: np.ndarray
    highest: np.ndarray  # uint8 [columns]: no code is above this
    cells: Cells  # of no rows, unless few cells are unusual

    @classmethod
    def of(cls, rows: DistinctRows, n_columns: int, most_unusual: float = 0) -> "Rows":
        """The cells are listed if fewer than `most_unusual` of a row are unusual."""
        columns, cells = rows.by_column(n_columns), NO_CELLS
        if most_unusual > 0 and unusual_per_row(columns) < most_unusual:
            cells = Cells.of(columns)
        n_rows, width = rows.codes.shape
        crowd = max(FEW_ROWS, n_rows // max(_CROWD, width // 2))
        highest = columns.max(axis=1, initial=0)
        few = FEW_ROWS if highest.max(initial=0) >= WIDTH else 0
        layouts = columns.ravel(), rows.codes.view(np.uint64), width, crowd, few
        return cls(*layouts, rows.labels, rows.counts, highest, cells)


class Workspace(NamedTuple):
    """One thread's scratch space. After `grow_trees`, `nodes` and `leaves` start with the tree."""

    nodes: np.ndarray  # int64 [nodes]
    leaves: np.ndarray  # float32 [mixed leaves, classes]
    importances: np.ndarray  # the Gini impurity that each feature has removed, over all trees
    bag: np.ndarray  # int64 [2, rows]: nodes of even depth use the first, the others the second
    probes: np.ndarray  # likewise; a probe's number takes the place of the weight
    near_rows: np.ndarray  # uint8 [crowd, width], flat: the gathered rows
    near_probes: np.ndarray
    verdicts: np.ndarray  # int16 [probes]: the class of each one's leaf, or -1 for a mixed leaf
    histogram: np.ndarray  # weight per (class, lane, code); all zero between nodes
    blocks: np.ndarray  # for each lane, a bit per block of codes that its rows fall in
    sums: np.ndarray
    cell_counts: np.ndarray  # int32 [classes, bins]: the weight of a node's unusual cells
    few_codes: np.ndarray  # per (lane, row)
    ranks: np.ndarray  # of each lane's best cut
    features: np.ndarray  # shuffled in place, and put back after each node
    constant_in: np.ndarray  # [features, 2]: a range of the bag in which it is known to be constant
    lanes: np.ndarray
    present: np.ndarray  # the classes of a node
    best_left: np.ndarray  # the weight per class on the left of the best cut
    pending: np.ndarray  # stack of nodes: id, seed, depth, bag range, probe range
    pending_totals: np.ndarray  # their weight per class
    poisson: np.ndarray
    normal: np.ndarray
    max_depth: int

    @classmethod
    def sized(
        cls, rows: Rows, probes: Rows | None, n_classes: int, max_depth: int = MAX_DEPTH
    ) -> "Workspace":
        n_rows, n_features = len(rows.labels), len(rows.highest)
        n_probes, near = (len(probes.labels), probes.crowd) if probes else (0, 0)
        depth = min(n_rows, max_depth) + 2
        n_cells, n_sums = n_classes * CLASS_STRIDE, n_classes * SUMS_STRIDE
        vectors = _aligned_zeros(n_cells + n_sums + LANES * FEW_ROWS)
        return cls(
            np.empty(2 * n_rows, np.int64),
            np.empty((n_rows // 2 + 1, n_classes), np.float32),
            np.zeros(n_features),
            np.empty((2, n_rows + 1), np.int64),
            np.empty((2, n_probes), np.int64),
            np.empty(rows.crowd * rows.width, np.uint8),
            np.empty(near * rows.width, np.uint8),
            np.empty(n_probes, np.int16),
            vectors[:n_cells],
            np.zeros(LANES, np.int64),
            vectors[n_cells : n_cells + n_sums],
            np.empty((n_classes, rows.cells.n_bins), np.int32),
            vectors[n_cells + n_sums :],
            np.empty(LANES, np.int64),
            np.arange(n_features, dtype=np.int64),
            np.empty((n_features, 2), np.int64),
            np.zeros(LANES, np.int64),
            np.empty(n_classes + 1, np.int64),
            np.empty(n_classes, np.int64),
            np.empty((depth, 7), np.int64),
            np.empty((depth, n_classes), np.int64),
            *quantile_tables(),
            int(max_depth),
        )


def _aligned_zeros(size: int) -> np.ndarray:
    """Int32, so that no vector straddles two cache lines."""
    zeros = np.zeros(size + 15, np.int32)
    return zeros[-zeros.ctypes.data // 4 % 16 :][:size]


@step
def label_of(entry: int) -> int:
    return entry >> ROW_BITS & (MAX_CLASSES - 1)


@step
def weight_of(entry: int) -> int:
    return entry >> WEIGHT_SHIFT


@step
def row_of(entry: int) -> int:
    return entry & (MAX_ROWS - 1)


@step
def gather(rows: Rows, entries: np.ndarray, near: np.ndarray) -> None:
    """Copy the entries' rows into `near`, and number them by their places there."""
    n_words = rows.by_row.shape[1]
    for at in range(len(entries)):
        coming = row_of(entries[index(min(at + _AHEAD, len(entries) - 1))])
        for word in range(0, n_words, 8):
            short_loop()
            prefetch(rows.by_row, coming * n_words + word)
        prefetch(rows.by_row, coming * n_words + n_words - 1)
        row = row_of(entries[at])
        for word in range(n_words):
            short_loop()
            store_word(near, at * rows.width + 8 * word, rows.by_row[index(row), word])
        entries[at] += at - row


@cache
def quantile_tables() -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of Poisson(0), Poisson(1), ... and of the standard normal."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    poisson = np.empty((_TABLED_COUNTS, _QUANTILES), np.uint8)
    for mean in range(_TABLED_COUNTS):
        chances = np.exp(-mean) * np.cumprod(np.r_[1, mean / np.arange(1, 64)])
        poisson[mean] = np.searchsorted(np.cumsum(chances), levels)
    return poisson, np.array([NormalDist().inv_cdf(level) for level in levels])


@step
def draw(seed: int, turn: int) -> int:
    """64 random bits: SplitMix64's output at this turn."""
    bits = np.uint64(seed + turn * _GOLDEN)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@step
def poisson_draw(mean: int, bits: int, poisson: np.ndarray, normal: np.ndarray) -> int:
    """From the tables of `quantile_tables` and ten random bits."""
    quantile = bits & (_QUANTILES - 1)
    if mean < _TABLED_COUNTS:
        return np.int64(poisson[index(mean), quantile])  # type: ignore[return-value]
    return int(mean + np.sqrt(mean) * normal[quantile] + 0.5)
