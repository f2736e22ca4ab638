"""Products of float32 terms [terms, rows], which skip the zeros where those are most cells."""

from typing import Any

import numpy as np

from driftsieve.kernels.linear import add_products, list_filled

_BLOCK = 2048
_FEWEST_TERMS, _MOST_FILLED = 64, 0.12


def skipping_zeros(terms: np.ndarray) -> Any:
    """The terms as they are, or in CSC form. Either takes `@`, `*` and `.T`."""
    if (
        len(terms) < _FEWEST_TERMS
        or np.mean(terms[:, :: 1 + terms.shape[1] // 64] != 0) > _MOST_FILLED
    ):
        return terms
    from scipy.sparse import csc_array

    starts = np.r_[0, np.cumsum((terms != 0).view(np.uint8).sum(axis=0, dtype=np.int32))]
    places, values = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.float32)
    list_filled(terms, starts[:-1].copy(), places, values)
    return csc_array((values, places, starts), terms.shape)


def weighted_gram(terms: Any, weights: np.ndarray) -> np.ndarray:
    """`terms @ diag(weights) @ terms.T`, float64."""
    gram = np.zeros((terms.shape[0], terms.shape[0]))
    if not isinstance(terms, np.ndarray):
        add_products(terms.indptr, terms.indices, terms.data, weights.astype(np.float64), gram)
        return gram + np.tril(gram, -1).T
    roots = np.sqrt(weights).astype(np.float32)
    for start in range(0, len(roots), _BLOCK):  # float32 blocks stay in cache
        block = terms[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
        gram += block @ block.T
    return gram


def rough_gram(terms: Any, lengths: np.ndarray, weights: np.ndarray, grain: float) -> np.ndarray:
    """`weighted_gram` to within about `grain`, given each row's squared length.

    Rows that the model is sure of add little, so one stands for a run of them that adds `grain`.
    """
    shares = np.minimum(weights * lengths / grain, 1)
    if shares.mean() > 0.4:
        return weighted_gram(terms, weights)
    rows = np.flatnonzero(np.diff(np.cumsum(shares, dtype=np.float64).astype(int), prepend=0) > 0)
    some = terms.take(rows, axis=1) if isinstance(terms, np.ndarray) else terms[:, rows]
    return weighted_gram(some, weights[rows] / shares[rows])
