"""Symmetric uncertainty between binned features, and the CFS merit that is made of it."""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel, step


class Binned(NamedTuple):
    """Feature `f` is in bin `usual[f]`, except in the rows listed at `starts[f]:starts[f + 1]`.

    Bin number `n_bins[f]` means missing.
    """

    n_bins: np.ndarray  # int64 [features]
    usual: np.ndarray  # int64 [features]
    starts: np.ndarray  # int64 [features + 1]
    rows: np.ndarray  # uint32 [entries]
    bins: np.ndarray  # uint16 [entries]

    def column(self, feature: int, n_rows: int) -> np.ndarray:
        entries = slice(self.starts[feature], self.starts[feature + 1])
        bins = np.full(n_rows, self.usual[feature], np.uint16)
        bins[self.rows[entries]] = self.bins[entries]
        return bins


def symmetric_uncertainty(
    pivot: np.ndarray, n_bins: int, binned: Binned, features: np.ndarray
) -> np.ndarray:
    """2 I(a; b) / (H(a) + H(b)) between `pivot` (uint16 [rows]) and each of `features`."""
    totals = np.bincount(pivot, minlength=n_bins + 1)
    width = int(binned.n_bins.max()) + 1
    result = np.empty(len(features), np.float32)
    table, sums = np.empty((width, n_bins + 1)), np.empty(width)
    _symmetric_uncertainty(pivot, totals, binned, features, table, sums, result)
    return result


def cfs_merits(masks: np.ndarray, relevance: np.ndarray, redundancy: np.ndarray) -> np.ndarray:
    """Per mask, its summed `relevance` over the root of its size plus its pairs' `redundancy`."""
    merits = np.empty(len(masks))
    members = np.empty(len(relevance), np.int64)
    _cfs_merits(np.ascontiguousarray(masks), relevance, redundancy, members, merits)
    return merits


@step
def _n_log_n(count: float) -> float:
    return count * np.log(count) if count > 0 else 0.0


@step
def _spread_missing(table: np.ndarray, height: int, totals: np.ndarray, sums: np.ndarray) -> None:
    """Share the last row and column out over the others, in proportion to what is known."""
    width, n_rows = len(totals) - 1, 0.0
    for i in range(height + 1):
        sums[i] = 0
        for j in range(width + 1):
            sums[i] += table[i, j]
        n_rows += sums[i]
    row_known, column_known = n_rows - sums[height], n_rows - totals[width]
    both_known = row_known - totals[width] + table[height, width]
    for i in range(height):
        for j in range(width):
            table[i, j] += (
                table[i, j] * table[height, width] / max(both_known, 1)
                + table[height, j] * sums[i] / max(row_known, 1)
                + table[i, width] * totals[j] / max(column_known, 1)
            )


@step
def _of_table(table: np.ndarray, height: int, width: int) -> float:
    n_rows = cells = margins = 0.0
    for i in range(height):
        total = 0.0
        for j in range(width):
            total += table[i, j]
            cells += _n_log_n(table[i, j])
        margins += _n_log_n(total)
        n_rows += total
    for j in range(width):
        total = 0.0
        for i in range(height):
            total += table[i, j]
        margins += _n_log_n(total)
    entropies, shared = 2 * _n_log_n(n_rows) - margins, _n_log_n(n_rows) + cells - margins
    return 2 * shared / entropies if shared > 1e-12 * n_rows else 0.0


@kernel
def _symmetric_uncertainty(
    pivot: np.ndarray,
    totals: np.ndarray,
    binned: Binned,
    features: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    result: np.ndarray,
) -> None:
    for place, feature in enumerate(features):
        height, usual = binned.n_bins[feature], binned.usual[feature]
        for i in range(height + 1):
            for j in range(len(totals)):
                table[i, j] = totals[j] if i == usual else 0
        for at in range(binned.starts[feature], binned.starts[feature + 1]):
            table[binned.bins[index(at)], pivot[binned.rows[index(at)]]] += 1
        for i in range(height + 1):
            for j in range(len(totals) if i != usual else 0):
                table[usual, j] -= table[i, j]
        _spread_missing(table, height, totals, sums)
        result[place] = _of_table(table, height, len(totals) - 1)


@kernel
def _cfs_merits(
    masks: np.ndarray,
    relevance: np.ndarray,
    redundancy: np.ndarray,
    members: np.ndarray,
    merits: np.ndarray,
) -> None:
    for subset in range(len(masks)):
        size, relevant, redundant = 0, 0.0, 0.0
        for feature in range(masks.shape[1]):
            if masks[subset, feature]:
                relevant += relevance[feature]
                for member in members[:size]:
                    redundant += redundancy[feature, index(member)]
                members[size] = feature
                size += 1
        merits[subset] = relevant / np.sqrt(size + 2 * redundant) if size else 0.0
