"""Linear models' inner loops."""

import numpy as np

from driftsieve.kernels.jit import index, kernel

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


@kernel
def list_filled(
    terms: np.ndarray, cursors: np.ndarray, places: np.ndarray, values: np.ndarray
) -> None:
    """Write the cells of `terms` [terms, rows] that are not zero row by row, from `cursors` on."""
    for first in range(0, terms.shape[1], _BLOCK):
        own = cursors[first : first + _BLOCK]
        for term in range(len(terms)):
            cells = terms[term, first : first + _BLOCK]
            for i in range(len(cells)):
                if cells[i]:
                    places[index(own[i])], values[index(own[i])] = term, cells[i]
                    own[i] += 1


@kernel
def add_products(
    starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Add each listed row's weighted outer product to the lower triangle of `gram`."""
    for row in range(len(weights)):
        for one in range(starts[row], starts[row + 1]):
            line, weighted = gram[index(places[index(one)])], weights[row] * values[index(one)]
            for other in range(starts[row], one + 1):
                line[index(places[index(other)])] += weighted * values[index(other)]
