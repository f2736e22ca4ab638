"""Exact nearest neighbours among a few thousand stored points, skipping coordinates of zero."""

import numpy as np

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.vectors import WIDTH, count_below, load, spread, store

_TILE = 4 * WIDTH  # stored points whose sums are held in registers together


class NeighbourSearch:
    """Over float32 `points` [terms, stored].

    Unlike a matrix product it adds in one order for every query, so equal rows get equal answers
    in any batch.
    """

    def __init__(self, points: np.ndarray) -> None:
        n_terms, self.n_stored = points.shape
        spare = -self.n_stored % _TILE
        tiles = np.pad(points, ((0, 0), (0, spare))).reshape(n_terms, -1, _TILE)
        self._tiles = np.ascontiguousarray(tiles.swapaxes(0, 1)).reshape(-1, n_terms * _TILE)
        self._lengths = np.einsum("ts,ts->s", points, points, dtype=np.float64)
        self._halves = np.r_[self._lengths / 2, np.full(spare, np.inf)].astype(np.float32)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances, float64 [queries, k], and the stored points' places, nearest first.

        `queries` is float32 [terms, queries], and `k` at most `n_stored`.
        """
        n_queries = queries.shape[1]
        starts = np.r_[0, np.count_nonzero(queries, axis=0).cumsum()]
        sparse = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        _compress(queries, starts[:-1].copy(), *sparse[1:])
        least, places = np.full((n_queries, k), np.inf, np.float32), np.zeros((n_queries, k), int)
        _search(self._tiles, self._halves, *sparse, np.empty(WIDTH, np.float32), least, places)
        squares = self._lengths[places]
        _measure(self._tiles, *sparse, places, squares)
        return np.maximum(squares, 0), places


@kernel
def _compress(queries: np.ndarray, ends: np.ndarray, cells: np.ndarray, values: np.ndarray) -> None:
    """List each query's coordinates that are not zero, and where their terms start in a tile."""
    for term in range(len(queries)):
        for query, value in enumerate(queries[term]):
            if value != 0:
                cells[ends[query]], values[ends[query]] = term * _TILE, value
                ends[query] += 1


@kernel
def _search(
    tiles: np.ndarray,
    halves: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    least: np.ndarray,
    places: np.ndarray,
) -> None:
    """Orders by `|point|^2 / 2 - query . point`: half the squared distance, less a constant."""
    for first in range(0, len(halves), _TILE):
        tile = tiles[first // _TILE]
        for query in range(len(least)):
            a, b = load(halves, first), load(halves, first + WIDTH)
            c, d = load(halves, first + 2 * WIDTH), load(halves, first + 3 * WIDTH)
            for at in range(starts[query], starts[query + 1]):
                cell, value = cells[index(at)], spread(values[index(at)])
                a = a - value * load(tile, cell)
                b = b - value * load(tile, cell + WIDTH)
                c = c - value * load(tile, cell + 2 * WIDTH)
                d = d - value * load(tile, cell + 3 * WIDTH)
            worst = spread(least[query, -1])
            for start, part in ((0, a), (WIDTH, b), (2 * WIDTH, c), (3 * WIDTH, d)):
                if count_below(part, worst):
                    store(sums, 0, part)
                    _insert(sums, first + start, least[query], places[query])


@step
def _insert(sums: np.ndarray, first: int, least: np.ndarray, places: np.ndarray) -> None:
    for i in range(WIDTH):
        if sums[i] < least[-1]:
            rank = len(least) - 1
            while rank and least[index(rank - 1)] > sums[i]:
                least[index(rank)] = least[index(rank - 1)]
                places[index(rank)] = places[index(rank - 1)]
                rank -= 1
            least[rank], places[rank] = sums[i], first + i


@kernel
def _measure(
    tiles: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    squares: np.ndarray,
) -> None:
    """In double precision, since the distance of near points is a small difference of sums."""
    for query in range(len(places)):
        for rank, place in enumerate(places[query]):
            coordinates, total = tiles[place // _TILE, place % _TILE :], 0.0
            for at in range(starts[query], starts[query + 1]):
                value = np.float64(values[index(at)])
                total += value * (value - 2.0 * coordinates[index(cells[index(at)])])
            squares[query, rank] += total
