"""Linear models' inner loops, and those that turn features into the terms of a `Design`."""

import numpy as np

from driftsieve.kernels.jit import index, kernel, step

_BLOCK = 1024
NUMBER, IS_MISSING = -1, -2

_LANES = 128  # separate running sums, since one sum's order of addition cannot be vectorised
_ONE, _ZERO, _LOG_2 = np.float32(1), np.float32(0), np.float32(np.log(2))
_ROOT_HALF_BITS = np.float32(np.sqrt(0.5)).view(np.int32)
_SERIES = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))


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


@step
def squash(value: np.float32) -> np.float32:
    """sign(x) log(1 + |x|) to float32 precision. The library's logarithm does not vectorise.

    With 1 + |x| = 2^e (1 + f) and 1 + f near 1, log(1 + f) is 2 atanh(f / (2 + f)).
    """
    size = abs(value)
    bits = np.float32(_ONE + size).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> 23
    rest = np.int32(bits - (exponent << 23)).view(np.float32) - _ONE if exponent else size
    ratio, series = rest / (_ONE + _ONE + rest), _ZERO
    for coefficient in _SERIES:
        series = series * ratio * ratio + coefficient
    return np.copysign(np.float32(np.int32(exponent)) * _LOG_2 + series * ratio, value)


@kernel
def make_terms(
    values: np.ndarray,
    features: np.ndarray,
    meanings: np.ndarray,
    numbers: tuple[np.ndarray, ...],
    is_log: bool,
    terms: np.ndarray,
) -> None:
    """Fill float32 `terms` [terms, rows] from float32 `values` [features, rows]."""
    lows, highs, centres, scales, fills = numbers
    for term in range(len(terms)):
        cells, made, meaning = values[features[term]], terms[term], np.float32(meanings[term])
        low, high, centre, scale = lows[term], highs[term], centres[term], scales[term]
        fill = fills[term]
        if meaning == NUMBER:
            for i in range(len(made)):
                number = low if cells[i] < low else high if cells[i] > high else cells[i]
                number = ((squash(number) if is_log else number) - centre) / scale
                made[i] = fill if np.isnan(cells[i]) else number
        else:
            for i in range(len(made)):
                made[i] = np.isnan(cells[i]) if meaning == IS_MISSING else cells[i] == meaning


def describe(values: np.ndarray, lows: np.ndarray, highs: np.ndarray, is_log: bool) -> np.ndarray:
    """Float64 [6, features] from float32 [features, rows] and each feature's range.

    The range's ends, squashed if `is_log`; how many values are known, and how many lie between the
    ends; the sum of their distances from the lower end, and of the squares of those.
    """
    figures = np.zeros((6, len(values)))
    _describe(values, lows, highs, is_log, np.empty((4, _LANES)), figures)
    return figures


@kernel
def _describe(
    values: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    is_log: bool,
    lanes: np.ndarray,
    figures: np.ndarray,
) -> None:
    for feature in range(len(values)):
        low, high = lows[feature], highs[feature]
        bottom = figures[0, feature] = squash(low) if is_log else low
        figures[1, feature] = squash(high) if is_log else high
        for kind in range(4):
            for i in range(_LANES):
                lanes[kind, i] = 0
        for first in range(0, values.shape[1], _LANES):
            cells = values[feature, first : first + _LANES]
            for i in range(len(cells)):
                cell = cells[i]
                offset = (squash(cell) if is_log else cell) - bottom
                distance = np.float64(_ZERO if np.isnan(cell) else offset)
                lanes[0, i] += not np.isnan(cell)
                lanes[1, i] += (cell > low) & (cell < high)
                lanes[2, i] += distance
                lanes[3, i] += distance * distance
        for i in range(_LANES):
            for kind in range(4):
                figures[2 + kind, feature] += lanes[kind, i]
