"""Linear models' inner loop."""

import numpy as np

from driftsieve.kernels.jit import kernel

_BLOCK = 1024


def weighted_sums(terms: np.ndarray, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """`weights @ terms + intercepts` as float64 [outputs, rows], from float32 [terms, rows].

    Unlike BLAS it adds in one order for every row, so equal rows get equal scores in any batch.
    """
    sums = np.empty((len(weights), terms.shape[1]))
    _weighted_sums(terms, weights, intercepts, sums)
    return sums


@kernel
def _weighted_sums(
    terms: np.ndarray, weights: np.ndarray, intercepts: np.ndarray, sums: np.ndarray
) -> None:
    for first in range(0, terms.shape[1], _BLOCK):
        for output in range(len(weights)):
            totals = sums[output, first : first + _BLOCK]
            for i in range(len(totals)):
                totals[i] = intercepts[output]
            for term in range(len(terms)):
                cells, weight = terms[term, first : first + _BLOCK], weights[output, term]
                for i in range(len(totals)):
                    totals[i] += weight * cells[i]
