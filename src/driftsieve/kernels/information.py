"""Fayyad and Irani's MDL discretisation and information gain, in bits, as WEKA computes them."""

import numpy as np

from driftsieve.kernels.jit import kernel, step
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
