"""Ross's nearest-neighbour estimate of what a number says about the class, from a tally.

Other implementations break ties with noise. This one averages over every order of the tied rows,
so it needs no seed and its work grows with the distinct values.
"""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.tally import Tally

_MISSING = 1e35  # one more value, far from every number
_NEGLIGIBLE = 1e-13


class _Line(NamedTuple):
    """One column's entries, counted from 1, between two that are infinitely far."""

    positions: np.ndarray  # float64
    n_below: np.ndarray  # the rows in earlier entries
    before: np.ndarray  # the last entry of the same class
    after: np.ndarray  # the next one
    latest: np.ndarray  # [classes]: scratch


def mean_log_crowding(
    tally: Tally, features: np.ndarray, neighbours: np.ndarray, digamma: np.ndarray
) -> np.ndarray:
    """Per feature, the mean digamma of the rows as near as a row's k-th neighbour in its class.

    `neighbours` is k for each class, at least 1 and below the class's size. `digamma` is a table.
    """
    means, size = np.empty(len(features)), np.diff(tally.starts).max() + 2
    n_below, before, after = np.empty((3, size), np.int64)
    line = _Line(np.empty(size), n_below, before, after, np.empty(len(neighbours), np.int64))
    _mean_log_crowding(tally, features, neighbours, digamma, line, means)
    return means


@step
def _lay_out(tally: Tally, first: int, size: int, line: _Line) -> None:
    positions, n_below, before, after, latest = line
    positions[0], positions[size + 1], n_below[1] = -np.inf, np.inf, 0
    for label in range(len(latest)):
        latest[label] = 0
    for at in range(1, size + 1):
        value, label = tally.values[first + at - 1], tally.labels[first + at - 1]
        positions[at] = _MISSING if np.isnan(value) else value
        n_below[at + 1] = n_below[at] + tally.counts[first + at - 1]
        before[at], after[at] = latest[label], size + 1
        after[latest[label]] = at
        latest[label] = at


@step
def _mean_digamma(n_nearer: int, n_tied: int, n_own: int, need: int, digamma: np.ndarray) -> float:
    """Over all orders of the tied rows, digamma of the place of the `need`-th of the own class."""
    if n_own == n_tied:
        return digamma[n_nearer + need]
    if n_nearer == 0:
        return digamma[need] + digamma[n_tied + 1] - digamma[n_own + 1]
    chance, mean = 1.0, 0.0
    for drawn in range(need):
        chance *= (n_own - drawn) / (n_tied - drawn)
    unspent = 1.0
    for place in range(need, n_tied - n_own + need + 1):
        mean += chance * digamma[n_nearer + place]
        unspent -= chance
        if unspent < _NEGLIGIBLE:
            break
        chance *= place * (n_tied - place - n_own + need) / (place - need + 1) / (n_tied - place)
    return mean


@step
def _farthest(positions: np.ndarray, at: int, beyond: int, distance: float) -> int:
    """The last entry from `at` towards `beyond` that is within `distance` of it."""
    centre = positions[index(at)]
    while abs(beyond - at) > 1:
        middle = (at + beyond) >> 1
        is_within = abs(positions[index(middle)] - centre) <= distance
        at, beyond = (middle if is_within else at), (beyond if is_within else middle)
    return at


@step
def _log_crowding(line: _Line, at: int, need: int, digamma: np.ndarray) -> float:
    """Walk outwards from entry `at` through its own class until `need` rows are met.

    The other classes' rows on the way are then counted, so their number costs nothing.
    """
    positions, n_below, before, after, _ = line
    centre, left, right = positions[at], before[at], after[at]
    distance, n_own = 0.0, n_below[at + 1] - n_below[at] - 1
    while True:
        to_left, to_right = centre - positions[index(left)], positions[index(right)] - centre
        nearest = min(to_left, to_right)
        if nearest > distance:
            if n_own >= need:
                break
            distance, need, n_own = nearest, need - n_own, 0
        is_left = to_left <= to_right
        entry = left if is_left else right
        n_own += n_below[index(entry + 1)] - n_below[index(entry)]
        left, right = (before[index(left)], right) if is_left else (left, after[index(right)])

    low, high = _farthest(positions, at, left, distance), _farthest(positions, at, right, distance)
    n_within, n_nearer = n_below[index(high + 1)] - n_below[index(low)] - 1, 0
    if distance:
        while centre - positions[index(low)] == distance:
            low += 1
        while positions[index(high)] - centre == distance:
            high -= 1
        n_nearer = n_below[index(high + 1)] - n_below[index(low)] - 1
    return _mean_digamma(n_nearer, n_within - n_nearer, n_own, need, digamma)


@kernel
def _mean_log_crowding(
    tally: Tally,
    features: np.ndarray,
    neighbours: np.ndarray,
    digamma: np.ndarray,
    line: _Line,
    means: np.ndarray,
) -> None:
    for place, feature in enumerate(features):
        first, last = tally.starts[feature], tally.starts[feature + 1]
        _lay_out(tally, first, last - first, line)
        total = 0.0
        for at in range(first, last):
            need = neighbours[tally.labels[at]]
            total += tally.counts[at] * _log_crowding(line, at - first + 1, need, digamma)
        means[place] = total / line.n_below[last - first + 1]
