"""Kernels over whole rows: transposing them, merging equal ones, and assigning them to folds."""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel
from driftsieve.kernels.vectors import prefetch
from driftsieve.parallel import thread_map

_BLOCK = 256
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_TILE, _WIDE_TILE = 64, 4  # rows at a time; the processor follows only so many long rows
_CELLS_PER_TASK = 1 << 20


class DistinctRows(NamedTuple):
    codes: np.ndarray  # uint8 [distinct rows, columns padded to a multiple of 8]
    labels: np.ndarray  # int32 [distinct rows]
    counts: np.ndarray  # int32 [distinct rows]
    inverse: np.ndarray  # int32 [rows]: which distinct row each row became

    def by_column(self, n_columns: int) -> np.ndarray:
        columns = np.empty((n_columns, len(self.codes)), np.uint8)
        _unpack_words(self.codes.view(np.uint64), np.empty(_BLOCK, np.uint64), columns)
        return columns


def merge_rows(
    codes: np.ndarray, columns: np.ndarray, start: int, stop: int, labels: np.ndarray | None = None
) -> DistinctRows:
    """Merge the rows of `codes[columns, start:stop]` (uint8) that are equal, label included."""
    n_rows, n_words = stop - start, -(-len(columns) // 8)
    words = np.empty((n_rows, n_words), np.uint64)
    merged_labels, counts, inverse = np.empty((3, n_rows), np.int32)
    n_distinct = _merge_rows(
        codes,
        np.ascontiguousarray(columns, np.int64),
        start,
        np.zeros(n_rows, np.int32) if labels is None else labels,
        np.empty((n_words + 1, _BLOCK), np.uint64),
        _hash_table(n_rows),
        words,
        merged_labels,
        counts,
        inverse,
    )
    kept = slice(n_distinct)
    return DistinctRows(words[kept].view(np.uint8), merged_labels[kept], counts[kept], inverse)


def _hash_table(n_rows: int) -> np.ndarray:
    return np.full(2 << n_rows.bit_length(), -1, np.int32)


@kernel
def _merge_rows(
    codes: np.ndarray,
    columns: np.ndarray,
    start: int,
    labels: np.ndarray,
    block: np.ndarray,
    table: np.ndarray,
    words: np.ndarray,
    merged_labels: np.ndarray,
    counts: np.ndarray,
    inverse: np.ndarray,
) -> int:
    n_rows, n_words = words.shape
    hashes = block[n_words]
    n_distinct = 0
    for first in range(0, n_rows, _BLOCK):
        size = min(_BLOCK, n_rows - first)
        for i in range(size):
            hashes[i] = labels[index(first + i)]
        for word in range(n_words):
            packed = block[word]
            for i in range(size):
                packed[i] = 0
            for byte in range(min(8, len(columns) - 8 * word)):
                column = codes[columns[8 * word + byte]]
                for i in range(size):
                    packed[i] |= np.uint64(column[index(start + first + i)]) << np.uint64(8 * byte)
            for i in range(size):
                mixed = (hashes[i] * _GOLDEN + packed[i]) * _GOLDEN
                hashes[i] = mixed ^ (mixed >> np.uint64(32))
        for i in range(size):
            hashes[i] = (hashes[i] * _GOLDEN) >> np.uint64(32) & np.uint64(len(table) - 1)
            prefetch(table, np.int64(hashes[i]))
        for i in range(size):
            label, slot = labels[first + i], np.int64(hashes[i])
            while True:
                slot &= len(table) - 1
                found = table[index(slot)]
                if found < 0:
                    found = table[index(slot)] = n_distinct
                    for word in range(n_words):
                        words[n_distinct, word] = block[word, i]
                    merged_labels[n_distinct] = label
                    counts[n_distinct] = 0
                    n_distinct += 1
                    break
                difference = np.uint64(merged_labels[index(found)] ^ label)
                for word in range(n_words):
                    difference |= words[index(found), word] ^ block[word, i]
                if not difference:
                    break
                slot += 1
            counts[index(found)] += 1
            inverse[first + i] = found
    return n_distinct


@kernel
def _unpack_words(words: np.ndarray, packed: np.ndarray, columns: np.ndarray) -> None:
    for first in range(0, len(words), _BLOCK):
        size = min(_BLOCK, len(words) - first)
        for word in range(words.shape[1]):
            for i in range(size):
                packed[i] = words[index(first + i), word]
            for byte in range(min(8, len(columns) - 8 * word)):
                column = columns[8 * word + byte, first:]
                for i in range(size):
                    column[i] = packed[i] >> np.uint64(8 * byte)


@kernel
def hash_dense_rows(bits: np.ndarray, hashes: np.ndarray) -> None:
    """Fold the columns of `bits` (uint32 [columns, rows]) into `hashes` (uint64 [rows])."""
    for column in range(len(bits)):
        values = bits[column]
        for row in range(len(hashes)):
            mixed = (hashes[row] + np.uint64(values[row])) * _GOLDEN
            hashes[row] = mixed ^ (mixed >> np.uint64(29))


@kernel
def hash_sparse_rows(
    bits: np.ndarray, rows: np.ndarray, starts: np.ndarray, hashes: np.ndarray
) -> None:
    """The same for the parts of a CSC matrix."""
    for column in range(len(starts) - 1):
        for at in range(starts[column], starts[column + 1]):
            cell = np.uint64(column << 32) + np.uint64(bits[at])
            mixed = (hashes[rows[at]] + cell) * _GOLDEN
            hashes[rows[at]] = mixed ^ (mixed >> np.uint64(29))


def number_keys(keys: np.ndarray) -> np.ndarray:
    """Number distinct uint64 keys 0, 1, ... by first appearance. Returns int32 [keys]."""
    numbers = np.empty(len(keys), np.int32)
    _number_keys(keys, _hash_table(len(keys)), numbers)
    return numbers


@kernel
def _number_keys(keys: np.ndarray, table: np.ndarray, numbers: np.ndarray) -> None:
    n_distinct = 0
    for row in range(len(keys)):
        slot = np.int64((keys[row] * _GOLDEN) >> np.uint64(32)) & (len(table) - 1)
        while table[slot] >= 0 and keys[table[slot]] != keys[row]:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = row
            numbers[row] = n_distinct
            n_distinct += 1
        else:
            numbers[row] = numbers[table[slot]]


@kernel
def assign_groups(
    order: np.ndarray, sizes: np.ndarray, strata: np.ndarray, room: np.ndarray, parts: np.ndarray
) -> None:
    """Put each unit, in `order`, in the part with most `room` [strata, parts] for its stratum."""
    for unit in order:
        stratum = strata[unit]
        roomiest = 0
        for part in range(1, room.shape[1]):
            if room[stratum, part] > room[stratum, roomiest]:
                roomiest = part
        room[stratum, roomiest] -= sizes[unit]
        parts[unit] = roomiest


def to_columns(
    values: np.ndarray, rows: range, columns: np.ndarray, largest: np.float32, n_jobs: int | None
) -> np.ndarray:
    """Float32 [columns, rows] within +-`largest` and without -0.0, from contiguous `values`."""
    found = np.empty((len(columns), len(rows)), np.float32)
    row_step, column_step = (1, len(values)) if values.flags.f_contiguous else (values.shape[1], 1)
    cells = values.ravel("K").view()
    cells.flags.writeable = False  # so that numba compiles for one kind of array, not two
    offsets = rows.start * row_step + columns * column_step
    size = _TILE * max(1, _CELLS_PER_TASK // (_TILE * max(1, len(columns))))
    thread_map(
        lambda start: _to_columns(
            cells, offsets, row_step, start, min(start + size, len(rows)), largest, found
        ),
        range(0, len(rows), size),
        n_jobs,
    )
    return found


@kernel
def _to_columns(
    cells: np.ndarray,
    offsets: np.ndarray,
    row_step: int,
    start: int,
    stop: int,
    largest: np.float32,
    columns: np.ndarray,
) -> None:
    tile = stop - start if row_step == 1 else _TILE if row_step < 2048 else _WIDE_TILE
    for first in range(start, stop, tile):
        for column in range(len(columns)):
            found = columns[column, first : min(first + tile, stop)]
            at = offsets[column] + first * row_step
            for i in range(len(found)):
                if row_step > 1:  # the cell that the next tile needs
                    prefetch(cells, at + (i + tile) * row_step)
                cell = np.float32(cells[index(at + i * row_step)])
                cell = largest if cell > largest else cell
                cell = -largest if cell < -largest else cell
                found[i] = cell + np.float32(0)
