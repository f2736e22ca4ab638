"""What a detector remembers of its training rows, so that new rows can be compared with them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix, hash_rows
from driftsieve.kernels.counts import N_MARKS, count_bins
from driftsieve.models.base import expect, expect_array

NO_MARK = np.finfo(np.float32).max  # above every value
N_BINS = N_MARKS + 2
DOUBTFUL = 0.1  # a verdict is doubtful below this credibility
NEW, SEEN, UNCHECKED = range(3)

# Finer towards the ends, where the attacks often are.
_LEVELS = np.array([1, 2.5, 5, *range(10, 100, 10), 95, 97.5, 99]) / 100
_COMMON_VALUE = 0.07  # a value with this share gets its own bin, while there are edges left
_MOST_COMMON = (N_MARKS - len(_LEVELS) - 2) // 2
_LEAST_CATEGORY_ROWS = 3
_SAMPLE_ROWS, _SAMPLE_CELLS = (2_000, 100_000), 10_000_000
_MOST_HASHES = 500_000
_SPARE_HASH_BITS = 24  # one new row in 16 million passes for a training row


@dataclass(frozen=True)
class RowHashes:
    """Remembers which rows were trained on, in under four bytes per distinct row.

    Of very many rows, only the lowest hashes are kept. That is a random sample, and new rows with a
    hash in the same range can still be checked.
    """

    gaps: np.ndarray  # uint32: between the rising hashes
    shift: int  # the low bits that each hash has lost
    is_complete: bool

    @classmethod
    def of(cls, matrix: Matrix) -> "RowHashes":
        hashes = _distinct(hash_rows(matrix))
        shift = 64 - _SPARE_HASH_BITS - len(hashes).bit_length()
        gaps = np.diff(hashes[:_MOST_HASHES] >> np.uint64(shift), prepend=np.uint64(0))
        return cls(gaps.astype(np.uint32), shift, len(hashes) <= _MOST_HASHES)

    def look_up(self, matrix: Matrix) -> np.ndarray:
        """Int8 [rows]: NEW, SEEN or UNCHECKED."""
        known, hashes = self._hashes, hash_rows(matrix) >> np.uint64(self.shift)
        is_seen = known.take(np.searchsorted(known, hashes), mode="clip") == hashes
        is_checked = self.is_complete | (hashes <= known[-1])
        return np.where(is_checked, is_seen, UNCHECKED).astype(np.int8)

    @cached_property
    def _hashes(self) -> np.ndarray:
        return np.cumsum(self.gaps, dtype=np.uint64)

    def check(self) -> None:
        expect_array(self.gaps, np.uint32, (None,), "row hashes")
        expect(len(self.gaps) and 0 <= self.shift < 64, "row hashes")


@dataclass(frozen=True)
class Reference:
    marks: np.ndarray  # float32 [features, N_MARKS]: bin edges or categories, then NO_MARK
    counts: np.ndarray  # int64 [features, N_BINS], as `count_bins` fills them
    verdicts: np.ndarray  # int64: of the rows counted, those that alert and those in doubt
    attack_share: float
    span: list[int] | None  # the first and last time, in microseconds since 1970
    rows: RowHashes

    @classmethod
    def of(
        cls,
        data: Dataset,
        plain_rows: np.ndarray,
        classify: Callable[[Matrix], tuple[np.ndarray, ...]],
        seed: int,
    ) -> "Reference":
        """Summarise the training rows' selected features.

        `plain_rows` are a sample with the true class shares, and `classify` is the detector's. One
        part of the sample sets the bins and another is counted. If one part did both, categories
        that were common in it by chance would seem to shrink in any new sample.
        """
        size = min(len(plain_rows), int(np.clip(_SAMPLE_CELLS // data.n_features, *_SAMPLE_ROWS)))
        rows = np.random.default_rng(seed).choice(plain_rows, size, replace=False)
        layout, counted = (
            data.matrix.take_rows(np.sort(part)) for part in np.split(rows, [size // 4])
        )
        marks = np.full((data.n_features, N_MARKS), NO_MARK)
        for block in layout.column_blocks():
            for feature, column in enumerate(layout.take_columns(block).by_column(), block.start):
                values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
                choose = _commonest if layout.n_categories[feature] else _edges
                own = choose(values, counts) if len(values) else values
                marks[feature, : len(own)] = own
        _, alert, _, credibility = classify(counted)
        return cls(
            marks,
            histograms(marks, counted, np.zeros(counted.n_rows, np.int32), 1)[0],
            np.array([alert.sum(), (credibility < DOUBTFUL).sum()], np.int64),
            float(data.is_attack[plain_rows].mean()),
            None if data.time is None else [int(data.time.min()), int(data.time.max())],
            RowHashes.of(data.matrix),
        )

    @property
    def n_counted(self) -> int:
        return int(self.counts[0].sum())

    def check(self, n_categories: np.ndarray) -> None:
        what = "drift reference"
        expect_array(self.marks, np.float32, (len(n_categories), N_MARKS), what)
        expect_array(self.counts, np.int64, (len(n_categories), N_BINS), what)
        expect_array(self.verdicts, np.int64, (2,), what)
        is_text = n_categories > 0
        codes = self.marks[is_text]
        expect((codes == NO_MARK) | (codes >= 0) & (codes < n_categories[is_text, None]), what)
        expect((self.marks[:, 1:] > self.marks[:, :-1]) | (self.marks[:, 1:] == NO_MARK), what)
        expect(self.counts.min() >= 0 and self.n_counted > 0 and 0 <= self.attack_share <= 1, what)
        expect(self.counts.sum(axis=1) == self.n_counted, what)
        expect((self.verdicts >= 0) & (self.verdicts <= self.n_counted), what)
        expect(self.span is None or len(self.span) == 2, what)
        self.rows.check()


def histograms(marks: np.ndarray, matrix: Matrix, parts: np.ndarray, n_parts: int) -> np.ndarray:
    """Int64 [parts, features, N_BINS], where `parts` (int32) says which part each row is in."""
    blocks = []
    for block in matrix.column_blocks():
        values = matrix.take_columns(block).by_column()
        blocks.append(np.zeros((n_parts, len(values), N_BINS), np.int64))
        count_bins(values, marks[block], matrix.is_category[block], parts, blocks[-1])
    return np.concatenate(blocks, axis=1)


def _distinct(hashes: np.ndarray) -> np.ndarray:
    """As `np.unique`, which takes many times longer on integers."""
    hashes.sort()
    return hashes[np.r_[True, hashes[1:] != hashes[:-1]]]


def _commonest(categories: np.ndarray, counts: np.ndarray) -> np.ndarray:
    commonest = np.argsort(-counts, kind="stable")[:N_MARKS]
    return np.sort(categories[commonest[counts[commonest] >= _LEAST_CATEGORY_ROWS]])


def _edges(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Edges halfway between distinct values, so that rounding moves no common value across one."""
    reach = np.diff(values) / 2 if len(values) > 1 else np.array([0.5], np.float32)
    below = np.r_[values[0] - reach[0], values[1:] - reach[: len(values) - 1]]
    above_all = max(values[-1] + reach[-1], np.nextafter(values[-1], NO_MARK))
    shares = counts / counts.sum()
    common = np.flatnonzero(shares >= _COMMON_VALUE)
    common = common[np.argsort(-shares[common], kind="stable")[:_MOST_COMMON]]
    at_levels = np.searchsorted(np.cumsum(shares), _LEVELS)
    places = np.r_[0, common, common + 1, at_levels + 1, len(values)]
    return np.unique(np.r_[below, above_all][places])
