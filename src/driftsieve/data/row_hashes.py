"""Telling rows apart."""

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.rows import hash_dense_rows, hash_sparse_rows, number_keys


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
