"""Telling rows apart. Model files hold these hashes, so they must never change."""

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.rows import hash_dense_rows


def hash_rows(matrix: Matrix) -> np.ndarray:
    """Uint64 [rows], the same for a dense and a sparse matrix."""
    hashes = np.ones(matrix.n_rows, np.uint64)
    for block in matrix.column_blocks():
        values = np.ascontiguousarray(matrix.take_columns(block).by_column())
        hash_dense_rows(values.view(np.uint32), hashes)
    hash_dense_rows(np.zeros((2, matrix.n_rows), np.uint32), hashes)  # stirs the last column in
    return hashes
