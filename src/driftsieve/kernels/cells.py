"""Binned rows as lists of the cells that differ from their column's usual code.

Most cells of security data are the usual one. A histogram needs only the others, since the usual
code's bin follows from the total.
"""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.vectors import lowest_bit, unequal_bits

_RUN = 4  # a list's length is a multiple of this, which makes the end of its loop easier to predict
_SPARE_BINS = 16  # after the features' bins: they fill up lists, and a vector may reach into them
_BLOCK = 512


class Cells(NamedTuple):
    """Code `c` of feature `f` is bin `bin_starts[f] + c`."""

    usual: np.ndarray  # uint8 [features]
    bin_starts: np.ndarray  # int64 [features + 1]
    row_starts: np.ndarray  # int64 [rows + 1]: each row's list in `bins`
    bins: np.ndarray  # uint32

    @classmethod
    def of(cls, codes: np.ndarray) -> "Cells":
        """From uint8 [features, rows]."""
        usual, lengths = _usual_codes(_some_rows(codes)), np.zeros(codes.shape[1], np.int32)
        _count_unusual(codes, usual, lengths)
        bin_starts = np.r_[0, np.cumsum(codes.max(axis=1).astype(np.int64) + 1)]
        row_starts = np.r_[0, np.cumsum(lengths + -lengths % _RUN, dtype=np.int64)]
        cells = cls(usual, bin_starts, row_starts, np.empty(row_starts[-1], np.uint32))
        _list_unusual(codes, cells, np.empty(_BLOCK, np.int64))
        return cells

    @property
    def n_bins(self) -> int:
        return self.bin_starts[-1] + _SPARE_BINS


NO_CELLS = Cells(
    np.zeros(0, np.uint8), np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(0, np.uint32)
)


def unusual_per_row(codes: np.ndarray) -> float:
    """An estimate of the lists' length."""
    some = _some_rows(codes)
    return np.count_nonzero(some != _usual_codes(some)[:, None]) / some.shape[1]


def _some_rows(codes: np.ndarray) -> np.ndarray:
    return codes[:, :: 1 + codes.shape[1] // 32]


def _usual_codes(codes: np.ndarray) -> np.ndarray:
    """The median, which is the code of most rows if there is one."""
    return np.sort(codes, axis=1, kind="stable")[:, codes.shape[1] // 2].copy()


@step
def add_row(cells: Cells, row: int, weight: int, histogram: np.ndarray) -> None:
    entry, end = cells.row_starts[index(row)], cells.row_starts[index(row + 1)]
    while entry != end:
        for i in range(_RUN):
            histogram[cells.bins[index(entry + i)]] += weight
        entry += _RUN


@step
def others_than(value: int, array: np.ndarray, first: int) -> int:
    """A bit for each of up to 64 bytes, from `array[first]` on, that is not `value`."""
    if first + 64 <= len(array):
        return unequal_bits(array, first, value)
    bits = 0
    for at in range(len(array) - first):
        bits |= (array[index(first + at)] != value) << at
    return bits


@kernel
def _count_unusual(codes: np.ndarray, usual: np.ndarray, lengths: np.ndarray) -> None:
    for feature in range(len(codes)):
        own = usual[feature]
        for row in range(len(lengths)):
            lengths[row] += codes[feature, row] != own


@kernel
def _list_unusual(codes: np.ndarray, cells: Cells, cursors: np.ndarray) -> None:
    for first in range(0, codes.shape[1], _BLOCK):
        starts = cells.row_starts[first : first + _BLOCK + 1]
        for row in range(len(starts) - 1):
            cursors[row] = starts[row]
            for at in range(_RUN if starts[row + 1] > starts[row] else 0):
                spare = cells.bin_starts[-1] + (_RUN * row + at) % _SPARE_BINS
                cells.bins[index(starts[row + 1] - _RUN + at)] = spare
        for feature in range(len(codes)):
            own, first_bin = codes[feature, first : first + _BLOCK], cells.bin_starts[feature]
            for at in range(0, len(own), 64):
                bits = others_than(cells.usual[feature], own, at)
                while bits:
                    row = at + lowest_bit(bits)
                    bits &= bits - 1
                    cells.bins[index(cursors[index(row)])] = first_bin + own[index(row)]
                    cursors[index(row)] += 1
