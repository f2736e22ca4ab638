"""Naive Bayes: Gaussian on numbers, frequency tables on categories. Missing values are skipped."""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel

_BLOCK = 1024
_LANES = 64  # separate running sums, since one sum's order of addition cannot be vectorised
_FAR = np.float32(1e15)  # a distance whose square, summed over columns, still fits float32


class Likelihoods(NamedTuple):
    """Column `c` owns `tables[:, starts[c]:starts[c + 1]]`, which has a row per class.

    A category has a log-probability per value. A number has (mean, scale, peak), and the
    log-density `peak - ((value - mean) * scale) ** 2`.
    """

    is_category: np.ndarray
    starts: np.ndarray
    tables: np.ndarray  # float32


def class_moments(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Count, mean and variance (float64 [3, columns, classes]) of the values that are not missing.

    `values` is float32 [columns, rows], with class `k` in rows `bounds[k]:bounds[k + 1]`.
    """
    moments = np.empty((3, len(values), len(bounds) - 1))
    _class_moments(values, bounds, np.empty((3, _LANES)), moments)
    return moments


@kernel
def _class_moments(
    values: np.ndarray, bounds: np.ndarray, lanes: np.ndarray, moments: np.ndarray
) -> None:
    for column in range(len(values)):
        for label in range(len(bounds) - 1):
            cells = values[column, bounds[label] : bounds[label + 1]]
            origin = 0.0  # measuring from one of the values keeps the sums from cancelling
            for cell in cells:
                if not np.isnan(cell):
                    origin = np.float64(cell)
                    break
            n_lanes = min(_LANES, len(cells))
            for i in range(n_lanes):
                lanes[0, i] = lanes[1, i] = lanes[2, i] = 0
            for first in range(0, len(cells), _LANES):
                some = cells[first : first + _LANES]
                for i in range(len(some)):
                    offset = 0.0 if np.isnan(some[i]) else some[i] - origin
                    lanes[0, i] += not np.isnan(some[i])
                    lanes[1, i] += offset
                    lanes[2, i] += offset * offset
            count = total = squares = 0.0
            for i in range(n_lanes):
                count, total, squares = (
                    count + lanes[0, i],
                    total + lanes[1, i],
                    squares + lanes[2, i],
                )
            mean = total / max(count, 1)
            moments[0, column, label] = count
            moments[1, column, label] = origin + mean
            moments[2, column, label] = max(squares / max(count, 1) - mean * mean, 0.0)


def joint_log_likelihood(
    values: np.ndarray, columns: np.ndarray, likelihoods: Likelihoods, log_priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Float32 [classes, rows] from these columns of `values`, and each row's likeliest class."""
    joint = np.empty((len(log_priors), values.shape[1]), np.float32)
    likeliest = np.empty(values.shape[1], np.int32)
    _joint(values, columns, likelihoods, log_priors, np.empty(_BLOCK, np.float32), joint, likeliest)
    return joint, likeliest


@kernel
def _joint(
    values: np.ndarray,
    columns: np.ndarray,
    likelihoods: Likelihoods,
    log_priors: np.ndarray,
    highest: np.ndarray,
    joint: np.ndarray,
    likeliest: np.ndarray,
) -> None:
    is_category, starts, tables = likelihoods
    for first in range(0, values.shape[1], _BLOCK):
        winners = likeliest[first : first + _BLOCK]
        size = len(winners)
        for i in range(size):
            winners[i] = 0
            highest[i] = -np.inf
        for label in range(len(log_priors)):
            sums = joint[label, first : first + size]
            for i in range(size):
                sums[i] = log_priors[label]
            for column in columns:
                cells = values[column, first : first + size]
                table = tables[label, starts[column] : starts[column + 1]]
                if is_category[column]:
                    for i in range(size):
                        if 0 <= cells[i] < len(table):
                            sums[i] += table[index(np.int32(cells[i]))]
                else:
                    mean, scale, peak = table[0], table[1], table[2]
                    for i in range(size):
                        distance = abs((cells[i] - mean) * scale)
                        distance = distance if distance < _FAR else _FAR
                        term = peak - distance * distance
                        sums[i] += np.float32(0) if np.isnan(cells[i]) else term
            for i in range(size):
                is_higher = sums[i] > highest[i]
                winners[i] = np.int32(label) if is_higher else winners[i]
                highest[i] = sums[i] if is_higher else highest[i]
