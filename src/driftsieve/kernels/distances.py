"""Distances from rows to stored rows: the nearest, and radial similarities."""

import numpy as np

from driftsieve.kernels.jit import kernel

_BLOCK = 256
_FLOOR = np.float32(-60)  # keeps similarities clear of subnormal numbers, which are slow


def nearest(stored: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """Int64 [queries, k]: places in `stored`, nearest first, and the earlier of two as near.

    Both are float32 [terms, rows], and `stored` has at least `k` rows. Unlike a matrix product it
    adds in one order for every row, so equal rows get equal neighbours in any batch.
    """
    places = np.zeros((queries.shape[1], k), np.int64)
    _nearest(stored, queries, places, np.empty(k, np.float32), np.empty(_BLOCK, np.float32))
    return places


@kernel
def _nearest(
    stored: np.ndarray,
    queries: np.ndarray,
    places: np.ndarray,
    least: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for query in range(len(places)):
        found = places[query]
        for rank in range(len(least)):
            least[rank] = np.inf
        for first in range(0, stored.shape[1], _BLOCK):
            squares = scratch[: min(_BLOCK, stored.shape[1] - first)]
            for i in range(len(squares)):
                squares[i] = 0
            for term in range(len(stored)):
                cells, value = stored[term, first : first + _BLOCK], queries[term, query]
                for i in range(len(squares)):
                    gap = cells[i] - value
                    squares[i] += gap * gap
            farthest = least[-1]
            for i in range(len(squares)):
                if squares[i] < farthest:
                    rank = len(least) - 1
                    while rank and least[rank - 1] > squares[i]:
                        least[rank], found[rank] = least[rank - 1], found[rank - 1]
                        rank -= 1
                    least[rank], found[rank] = squares[i], first + i
                    farthest = least[-1]


def nearest_centre(
    terms: np.ndarray, centres: np.ndarray, precisions: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Float32 [rows]: the least `offset + sum(precision * (term - centre)^2)` of any centre.

    `terms` is [terms, rows]; `centres` and `precisions` are [centres, terms]. All are float32.
    """
    least = np.full(terms.shape[1], np.inf, np.float32)
    _nearest_centre(terms, centres, precisions, offsets, np.empty(_BLOCK, np.float32), least)
    return least


@kernel
def _nearest_centre(
    terms: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    offsets: np.ndarray,
    scratch: np.ndarray,
    least: np.ndarray,
) -> None:
    for first in range(0, len(least), _BLOCK):
        own = least[first : first + _BLOCK]
        for centre in range(len(centres)):
            for i in range(len(own)):
                scratch[i] = offsets[centre]
            for term in range(len(terms)):
                cells = terms[term, first : first + _BLOCK]
                value, precision = centres[centre, term], precisions[centre, term]
                for i in range(len(own)):
                    gap = cells[i] - value
                    scratch[i] += precision * gap * gap
            for i in range(len(own)):
                own[i] = min(own[i], scratch[i])


def similarities(terms: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-gamma |row - landmark|^2), float32 [rows, landmarks]; both inputs are [terms, ...].

    Unlike BLAS it adds in one order for every row, and spends nothing on a term that is zero.
    """
    result = np.empty((terms.shape[1], landmarks.shape[1]), np.float32)
    lengths = np.einsum("tl,tl->l", landmarks, landmarks)
    _exponents(np.ascontiguousarray(terms.T), landmarks, lengths, np.float32(gamma), result)
    return np.exp(result, out=result)


@kernel
def _exponents(
    rows: np.ndarray, landmarks: np.ndarray, lengths: np.ndarray, gamma: float, result: np.ndarray
) -> None:
    for row in range(len(rows)):
        squares, length = result[row], np.float32(0)
        for i in range(len(squares)):
            squares[i] = lengths[i]
        for term, value in enumerate(rows[row]):
            if value != 0:
                length += value * value
                coordinates, twice = landmarks[term], value + value
                for i in range(len(squares)):
                    squares[i] -= twice * coordinates[i]
        for i in range(len(squares)):
            squares[i] = max(-gamma * (squares[i] + length), _FLOOR)
