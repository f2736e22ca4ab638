"""MDL discretisation, information gain, symmetric uncertainty and CFS merit, as WEKA has them."""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.tally import Tally

_TIE = 1e-12  # entropies closer than this are equal, whatever order their terms were added in


def discretise(
    tally: Tally, is_category: np.ndarray, n_classes: int, missing_is_value: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each tally entry starts a new bin, and each column's gain.

    Each category is a bin. Rows that lack the value are spread over the bins in proportion to the
    bins' sizes, unless `missing_is_value`.
    """
    n_rows = int(tally.counts[: tally.starts[1]].sum())
    counts = np.arange(n_rows + 1, dtype=np.float64)
    n_log_n = counts * np.log2(np.maximum(counts, 1))
    starts_bin = np.zeros(len(tally.values) + 1, np.bool_)
    gains = np.empty(len(is_category))
    sides = np.empty((3, n_classes), np.int64)
    _discretise(tally, is_category, missing_is_value, n_log_n, sides, starts_bin, gains)
    return starts_bin[:-1], gains


@step
def _add_up(tally: Tally, start: int, stop: int, totals: np.ndarray) -> int:
    for label in range(len(totals)):
        totals[label] = 0
    n_rows = 0
    for at in range(start, stop):
        totals[tally.labels[at]] += tally.counts[at]
        n_rows += tally.counts[at]
    return n_rows


@step
def _entropy(totals: np.ndarray, n_log_n: np.ndarray) -> tuple[float, int]:
    """Entropy, and how many classes are present."""
    n_rows, n_present, terms = 0, 0, 0.0
    for count in totals:
        n_rows += count
        n_present += count > 0
        terms += n_log_n[count]
    return (n_log_n[n_rows] - terms) / n_rows, n_present


@step
def _best_cut(tally: Tally, start: int, stop: int, n_log_n: np.ndarray, sides: np.ndarray) -> int:
    """The entry at which MDL cuts this interval, or -1."""
    left, right = sides[0], sides[1]
    n_rows = _add_up(tally, start, stop, right)
    _add_up(tally, start, start, left)
    entropy, n_present = _entropy(right, n_log_n)
    terms = n_log_n[n_rows] - entropy * n_rows
    lowest, cut, n_left, n_candidates = np.inf, -1, 0, 0
    for at in range(start, stop - 1):
        label, count = tally.labels[at], tally.counts[at]
        terms += n_log_n[left[label] + count] - n_log_n[left[label]]
        terms += n_log_n[right[label] - count] - n_log_n[right[label]]
        left[label] += count
        right[label] -= count
        n_left += count
        if tally.values[at + 1] != tally.values[at]:
            n_candidates += 1
            remaining = (n_log_n[n_left] + n_log_n[n_rows - n_left] - terms) / n_rows
            if remaining < lowest - _TIE:
                lowest, cut = remaining, at + 1
    if cut < 0 or entropy - lowest <= _TIE:
        return -1
    _add_up(tally, start, cut, left)
    _add_up(tally, cut, stop, right)
    left_entropy, n_left_classes = _entropy(left, n_log_n)
    right_entropy, n_right_classes = _entropy(right, n_log_n)
    # WEKA prices the cut by the number of candidates, where the textbook has the rows less one.
    price = np.log2(n_candidates) + n_present * np.log2(3.0) + np.log2(1 - 2 * 3.0**-n_present)
    price += n_left_classes * left_entropy + n_right_classes * right_entropy - n_present * entropy
    return cut if entropy - lowest > price / n_rows else -1


@kernel
def _discretise(
    tally: Tally,
    is_category: np.ndarray,
    missing_is_value: bool,
    n_log_n: np.ndarray,
    sides: np.ndarray,
    starts_bin: np.ndarray,
    gains: np.ndarray,
) -> None:
    in_bin, missing = sides[0], sides[2]
    for column in range(len(gains)):
        first, last = tally.starts[column], tally.starts[column + 1]
        n_rows = _add_up(tally, first, last, in_bin)
        class_entropy, _ = _entropy(in_bin, n_log_n)
        known_end = last
        while known_end > first and np.isnan(tally.values[known_end - 1]):
            known_end -= 1
        n_missing = _add_up(tally, known_end, last, missing)
        starts_bin[first] = starts_bin[known_end] = True
        for at in range(first + 1, known_end if is_category[column] else first):
            starts_bin[at] = tally.values[at] != tally.values[at - 1]

        # The marks made so far serve as the stack of the recursion.
        remaining, n_bins, start = 0.0, 0, first
        while start < known_end:
            stop = start + 1
            while not starts_bin[stop]:
                stop += 1
            cut = _best_cut(tally, start, stop, n_log_n, sides)
            if cut >= 0:
                starts_bin[cut] = True
                continue
            size = _add_up(tally, start, stop, in_bin)
            share = 0.0 if missing_is_value else size / (n_rows - n_missing)
            for label in range(len(in_bin)):
                cell = in_bin[label] + share * missing[label]
                if cell > 0:
                    remaining -= cell * np.log2(cell / (size + share * n_missing))
            n_bins += 1
            start = stop
        if missing_is_value and n_missing:
            remaining += n_missing * _entropy(missing, n_log_n)[0]
            n_bins += 1
        gain = class_entropy - remaining / n_rows
        gains[column] = gain if n_bins > 1 and gain > _TIE else 0.0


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
