"""Features as numbers: what learners and models work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsieve.kernels.columns import to_columns

# Infinite and larger values become this, so that they stay the extremes and sums stay finite.
LARGEST = np.float32(1e30)
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Matrix:
    """Float32 [rows, features], in Fortran order or as CSC without stored zeros.

    NaN is a missing number or an unseen category. A category is its place in a vocabulary.
    """

    values: Any
    n_categories: np.ndarray  # int64 [features]; 0 for a number

    @classmethod
    def of_numbers(cls, values: Any, n_jobs: int | None = 1) -> "Matrix":
        """From a two-dimensional numpy array or scipy sparse matrix, which is left unchanged."""
        if isinstance(values, np.ndarray):
            if values.dtype not in (np.float32, np.float64):
                values = values.astype(np.float32)
            numbers = to_columns(values, LARGEST, n_jobs).T
        else:
            from scipy.sparse import csc_array

            numbers = csc_array(values, dtype=np.float32, copy=True)
            numbers.sum_duplicates()
            numbers.eliminate_zeros()
            np.clip(numbers.data, -LARGEST, LARGEST, out=numbers.data)
        return cls(numbers, np.zeros(values.shape[1], np.int64))

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def is_category(self) -> np.ndarray:
        return self.n_categories > 0

    def take_rows(self, rows: np.ndarray | slice) -> "Matrix":
        if self.is_sparse:
            return Matrix(self.values[rows], self.n_categories)
        if isinstance(rows, slice):
            return Matrix(np.asfortranarray(self.values[rows]), self.n_categories)
        return Matrix(self.values.T.take(rows, axis=1).T, self.n_categories)

    def take_columns(self, columns: np.ndarray | slice) -> "Matrix":
        if not isinstance(columns, slice) and len(columns) and (np.diff(columns) == 1).all():
            columns = slice(columns[0], columns[-1] + 1)  # a run of columns needs no copy
        values = self.values[:, columns] if self.is_sparse else self.values.T[columns].T
        return Matrix(values, self.n_categories[columns])

    def by_column(self) -> np.ndarray:
        """Dense float32 [features, rows]."""
        return (self.values.toarray(order="F") if self.is_sparse else self.values).T

    def column_blocks(self, dense: bool = True) -> Iterator[slice]:
        """Runs of columns small enough to work on in cache; by stored cells unless `dense`."""
        cells = self.n_rows if dense or not self.is_sparse else self.values.nnz // self.n_features
        step = int(np.clip(_BLOCK_CELLS // max(1, cells), 1, 4096))
        for start in range(0, self.n_features, step):
            yield slice(start, min(start + step, self.n_features))
