"""Features as numbers: what learners and models work on, and telling their rows apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsieve.errors import InputError
from driftsieve.kernels.rows import hash_dense_rows, hash_sparse_rows, number_keys, to_columns
from driftsieve.parallel import lazy_property

# Infinite and larger values become this, so that they stay the extremes and sums stay finite.
LARGEST = np.float32(1e30)
_BLOCK_CELLS = 1 << 18
_LONG_COLUMN = 4096  # rows, from which a call for each column costs less than a copy
_NATIVE_TYPES = (np.float32, np.float64, np.int64, np.int32, np.uint8, np.bool_)


@dataclass(frozen=True)
class Matrix:
    """Float32 [rows, features], in Fortran order or as CSC without stored zeros.

    NaN is a missing number or an unseen category. A category is its place in a vocabulary.
    """

    values: Any
    n_categories: np.ndarray  # int64 [features]; 0 for a number

    @staticmethod
    def of_numbers(values: Any) -> "Matrix":
        """From a two-dimensional numpy array or scipy sparse matrix, which is left unchanged."""
        if isinstance(values, np.ndarray):
            return Matrix(ArrayMatrix(values, 1).values, np.zeros(values.shape[1], np.int64))
        from scipy.sparse import csc_array

        numbers = csc_array(values, dtype=np.float32, copy=True)
        numbers.sum_duplicates()
        numbers.eliminate_zeros()
        np.clip(numbers.data, -LARGEST, LARGEST, out=numbers.data)
        return Matrix(numbers, np.zeros(values.shape[1], np.int64))

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def n_features(self) -> int:
        return len(self.n_categories)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def is_category(self) -> np.ndarray:
        return self.n_categories > 0

    @lazy_property
    def is_flag(self) -> np.ndarray:
        """Bool [features]: the numbers that are 0 or 1 in every row."""
        if self.is_sparse:
            n_others = np.diff(np.r_[0, np.cumsum(self.values.data != 1)][self.values.indptr])
            return (n_others == 0) & ~self.is_category
        blocks = (self.take_columns(block).values for block in self.column_blocks())
        is_binary = [((each == 0) | (each == 1)).all(axis=0) for each in blocks]
        return np.concatenate(is_binary) & ~self.is_category

    def take_rows(self, rows: np.ndarray | slice) -> "Matrix":
        if self.is_sparse:
            return Matrix(self.values[rows], self.n_categories)
        if isinstance(rows, slice):
            return Matrix(np.asfortranarray(self.values[rows]), self.n_categories)
        return Matrix(pick_rows(self.values.T, rows).T, self.n_categories)

    def take_columns(self, columns: np.ndarray | slice) -> "Matrix":
        if not isinstance(columns, slice) and len(columns) and (np.diff(columns) == 1).all():
            columns = slice(columns[0], columns[-1] + 1)  # a run of columns needs no copy
        values = self.values[:, columns] if self.is_sparse else self.values.T[columns].T
        return Matrix(values, self.n_categories[columns])

    def take(self, rows: np.ndarray, columns: np.ndarray) -> "Matrix":
        """Some rows of some columns, without first copying those columns whole."""
        if self.is_sparse or self.n_rows < _LONG_COLUMN:
            return self.take_columns(columns).take_rows(rows)
        rows = np.arange(self.n_rows).take(rows)  # checked once, as in `pick_rows`
        picked = np.empty((len(columns), len(rows)), np.float32)
        for column, out in zip(columns, picked, strict=True):
            self.values[:, column].take(rows, out=out, mode="wrap")
        return Matrix(picked.T, self.n_categories[columns])

    def by_column(self) -> np.ndarray:
        """Dense float32 [features, rows], each feature's values side by side in memory."""
        return np.ascontiguousarray(
            (self.values.toarray(order="F") if self.is_sparse else self.values).T
        )

    def column_blocks(self, dense: bool = True) -> list[slice]:
        """Slices of columns small enough for the CPU's cache. Unless `dense`, zeros do not
        count.
        """
        cells = self.n_rows if dense or not self.is_sparse else self.values.nnz // self.n_features
        return column_blocks(self.n_features, cells)


def pick_rows(by_column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`by_column[:, rows]`. numpy would check each cell's place, and take four times as long."""
    return by_column.take(np.arange(by_column.shape[1]).take(rows), axis=1, mode="wrap")


def column_blocks(n_columns: int, n_cells_each: int) -> list[slice]:
    step = min(max(_BLOCK_CELLS // max(1, n_cells_each), 1), 4096)
    return [slice(start, min(start + step, n_columns)) for start in range(0, n_columns, step)]


class ArrayMatrix(Matrix):
    """Columns of the user's array, converted only as far as they are asked for.

    A search may look at few of a wide array's columns, and a model takes a block of rows at a time.
    """

    _array: np.ndarray
    _columns: np.ndarray
    _n_jobs: int | None

    def __init__(self, array: np.ndarray, n_jobs: int | None, columns: np.ndarray | None = None):
        if array.dtype not in _NATIVE_TYPES or not array.flags.forc:
            array = array.astype(np.float32)
        if columns is None:
            columns = np.arange(array.shape[1])
        elif columns.max(initial=-1) >= array.shape[1]:  # the kernel would read past the array
            raise InputError(f"X has {array.shape[1]} features, fewer than the model needs")
        n_categories = np.zeros(len(columns), np.int64)
        vars(self).update(_array=array, _columns=columns, _n_jobs=n_jobs, n_categories=n_categories)

    @lazy_property
    def values(self) -> np.ndarray:
        return to_columns(self._array, range(self.n_rows), self._columns, LARGEST, self._n_jobs).T

    @property
    def n_rows(self) -> int:
        return len(self._array)

    @property
    def is_sparse(self) -> bool:
        return False

    def take_rows(self, rows: np.ndarray | slice) -> Matrix:
        if "values" in vars(self) or not isinstance(rows, slice) or rows.step:
            return super().take_rows(rows)
        values = to_columns(self._array, range(self.n_rows)[rows], self._columns, LARGEST, 1)
        return Matrix(values.T, self.n_categories)

    def take_columns(self, columns: np.ndarray | slice) -> Matrix:
        if "values" in vars(self):
            return super().take_columns(columns)
        return ArrayMatrix(self._array, self._n_jobs, self._columns[columns])

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self.values, self.n_categories)


def hash_rows(matrix: Matrix) -> np.ndarray:
    """Uint64 [rows], alike for dense and sparse. Model files hold them, so they never change."""
    hashes = np.ones(matrix.n_rows, np.uint64)
    for block in matrix.column_blocks():
        values = matrix.take_columns(block).by_column()
        hash_dense_rows(values.view(np.uint32), hashes)
    hash_dense_rows(np.zeros((2, matrix.n_rows), np.uint32), hashes)  # stirs the last column in
    return hashes


def number_copies(matrix: Matrix) -> np.ndarray:
    """Int32 [rows]: equal rows share a number, in order of first appearance."""
    if not matrix.is_sparse:
        return number_keys(hash_rows(matrix))
    values, hashes = matrix.values, np.ones(matrix.n_rows, np.uint64)  # costs only what is stored
    rows, starts = values.indices.astype(np.int64), values.indptr.astype(np.int64)
    hash_sparse_rows(values.data.view(np.uint32), rows, starts, hashes)
    return number_keys(hashes)
