"""Ross's nearest-neighbour estimate of what a number says about the class, from a tally.

Other implementations break ties with noise. This one averages over every order of the tied rows,
so it needs no seed and its work grows with the distinct values.
"""

import numpy as np

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.tally import Tally

_MISSING = 1e35  # one more value, far from every number
_NEGLIGIBLE = 1e-13


def mean_log_crowding(
    tally: Tally, features: np.ndarray, neighbours: np.ndarray, digamma: np.ndarray
) -> np.ndarray:
    """Per feature, the mean digamma of the rows as near as a row's k-th neighbour in its class.

    `neighbours` is k for each class, at least 1 and below the class's size. `digamma` is a table.
    """
    means = np.empty(len(features))
    _mean_log_crowding(tally, features, neighbours, digamma, means)
    return means


@step
def _position(value: float) -> float:
    return _MISSING if np.isnan(value) else np.float64(value)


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
def _log_crowding(
    tally: Tally, first: int, last: int, at: int, need: int, digamma: np.ndarray
) -> float:
    """Walk outwards from entry `at`, one distance at a time, until `need` of its class are met."""
    values, labels, counts = tally.values, tally.labels, tally.counts
    centre, label = _position(values[at]), labels[at]
    left, right, n_nearer = at - 1, at + 1, 0
    distance, n_tied, n_own = 0.0, counts[at] - 1, counts[at] - 1
    while True:
        to_left = centre - _position(values[index(left)]) if left >= first else np.inf
        to_right = _position(values[index(right)]) - centre if right < last else np.inf
        nearest = min(to_left, to_right)
        if nearest > distance:
            if n_own >= need:
                return _mean_digamma(n_nearer, n_tied, n_own, need, digamma)
            n_nearer, need = n_nearer + n_tied, need - n_own
            distance, n_tied, n_own = nearest, 0, 0
        is_left = to_left <= to_right
        entry = index(left if is_left else right)
        left, right = left - is_left, right + 1 - is_left
        n_tied += counts[entry]
        n_own += counts[entry] * (labels[entry] == label)


@kernel
def _mean_log_crowding(
    tally: Tally,
    features: np.ndarray,
    neighbours: np.ndarray,
    digamma: np.ndarray,
    means: np.ndarray,
) -> None:
    for place, feature in enumerate(features):
        first, last = tally.starts[feature], tally.starts[feature + 1]
        total, n_rows = 0.0, 0
        for at in range(first, last):
            need = neighbours[tally.labels[at]]
            total += tally.counts[at] * _log_crowding(tally, first, last, at, need, digamma)
            n_rows += tally.counts[at]
        means[place] = total / n_rows
