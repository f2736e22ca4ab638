"""Class counts per distinct value of each column: what bins and information gain are made from.

Only cells that are not zero are sorted, so sparse and mostly-zero columns cost what they hold.
"""

from typing import Any, NamedTuple

import numpy as np

from driftsieve.kernels.cells import others_than
from driftsieve.kernels.jit import index, kernel
from driftsieve.kernels.vectors import lowest_bit

MAX_COLUMNS = 1 << 15
_SIGN = 1 << 31
_MISSING = (1 << 32) - 1  # sorts after every number


class Tally(NamedTuple):
    """Column `c` owns entries `starts[c]:starts[c + 1]`, by rising value and then label.

    Missing values come last, as NaN.
    """

    starts: np.ndarray  # int64 [columns + 1]
    values: np.ndarray  # float32 [entries]
    labels: np.ndarray  # int32 [entries]
    counts: np.ndarray  # int64 [entries]


def tally(values: Any, labels: np.ndarray, n_classes: int) -> Tally:
    """Tally float32 `values` [rows, at most MAX_COLUMNS], in Fortran order or CSC."""
    n_columns = values.shape[1]
    totals = np.bincount(labels, minlength=n_classes)
    if isinstance(values, np.ndarray):
        keys, is_filled = np.empty(values.size, np.int64), np.empty(len(labels), np.uint8)
        keys = keys[: _dense_keys(values.T.view(np.uint32), labels, is_filled, keys)]
    else:
        keys = np.empty(values.nnz, np.int64)
        starts = values.indptr.astype(np.int64)
        _sparse_keys(values.data.view(np.uint32), labels[values.indices], starts, keys)
    keys.sort()
    most = len(keys) + n_columns * n_classes
    result = Tally(
        np.empty(n_columns + 1, np.int64),
        np.empty(most, np.float32),
        np.empty(most, np.int32),
        np.empty(most, np.int64),
    )
    _count_runs(keys, totals, totals.copy(), result.values.view(np.uint32), result)
    return Tally(result.starts, *(part[: result.starts[-1]] for part in result[1:]))


@kernel
def _key(column: int, bits: int, label: int) -> int:
    """An integer that sorts as (column, the float with these bits, label)."""
    ordered = bits ^ _MISSING if bits & _SIGN else bits | _SIGN
    if bits & (_SIGN - 1) > 0x7F800000:
        ordered = _MISSING
    return column << 48 | ordered << 16 | label


@kernel
def _dense_keys(
    bits: np.ndarray, labels: np.ndarray, is_filled: np.ndarray, keys: np.ndarray
) -> int:
    n_keys = 0
    for column in range(bits.shape[0]):
        for row in range(bits.shape[1]):
            is_filled[row] = bits[column, row] & (_SIGN - 1) != 0
        for first in range(0, bits.shape[1], 64):
            filled = others_than(0, is_filled, first)
            while filled:
                at = index(first + lowest_bit(filled))
                filled &= filled - 1
                keys[index(n_keys)] = _key(column, np.int64(bits[column, at]), labels[at])
                n_keys += 1
    return n_keys


@kernel
def _sparse_keys(
    bits: np.ndarray, labels: np.ndarray, starts: np.ndarray, keys: np.ndarray
) -> None:
    for column in range(len(starts) - 1):
        for at in range(starts[column], starts[column + 1]):
            keys[at] = _key(column, np.int64(bits[at]), labels[at])


@kernel
def _count_runs(
    keys: np.ndarray, totals: np.ndarray, zeros: np.ndarray, value_bits: np.ndarray, out: Tally
) -> None:
    at = n_entries = 0
    for column in range(len(out.starts) - 1):
        first = out.starts[column] = n_entries
        for label in range(len(totals)):
            zeros[label] = totals[label]
        first_positive = first
        while at < len(keys) and keys[at] >> 48 == column:
            key, run_start = keys[at], at
            while at < len(keys) and keys[index(at)] == key:
                at += 1
            ordered = key >> 16 & _MISSING
            value_bits[n_entries] = ordered ^ _SIGN if ordered & _SIGN else ordered ^ _MISSING
            out.labels[n_entries] = key & 0xFFFF
            out.counts[n_entries] = at - run_start
            zeros[key & 0xFFFF] -= at - run_start
            n_entries += 1
            first_positive += ordered < _SIGN
        # The zeros are what is left of each class. They go between the negatives and the rest.
        n_zero_entries = 0
        for count in zeros:
            n_zero_entries += count > 0
        for entry in range(n_entries - 1, first_positive - 1, -1):
            value_bits[entry + n_zero_entries] = value_bits[entry]
            out.labels[entry + n_zero_entries] = out.labels[entry]
            out.counts[entry + n_zero_entries] = out.counts[entry]
        for label in range(len(totals)):
            if zeros[label]:
                value_bits[first_positive] = 0
                out.labels[first_positive] = label
                out.counts[first_positive] = zeros[label]
                first_positive += 1
        n_entries += n_zero_entries
    out.starts[len(out.starts) - 1] = n_entries
