"""Series in time: each value beside the earlier ones, and the rhythm of events.

docs/extract.md defines the features. The rows of one series and time are a step. Values are
float64, and NaN is missing or unknown.
"""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel, step

FEATURES = (
    *("mean", "z", "trend", "spread", "peak", "over_peak", "recent_over_peak"),
    *("new_high_rate", "calm_steps", "rarity"),
)
# The settled past ends well before the present, so that a change which lasts for weeks does not
# become its own baseline.
_SETTLING_STEPS, _RECENT_STEPS, _RARITY_STEPS = 60, 20, 250
_TREND_WEIGHT, _RATE_WEIGHT = (1 - 0.5 ** (1 / half_life) for half_life in (2, 5))
_ROUNDING = 1e-12
_LOGS = np.log(np.arange(1, _RARITY_STEPS + 2))


class Steps(NamedTuple):
    """Int64 arrays. A row in no step gets NaN for every feature."""

    rows: np.ndarray  # by series, and then by time
    starts: np.ndarray  # [steps + 1]: where each step starts in `rows`
    places: np.ndarray  # [steps]: how many earlier steps its series has


def own_history(values: np.ndarray, steps: Steps) -> np.ndarray:
    """Float32 [FEATURES, rows]."""
    features = np.full((len(FEATURES), len(values)), np.nan, np.float32)
    _compare(values, *steps, _summaries(values, steps), features)
    return features


def departures(values: np.ndarray, steps: Steps) -> np.ndarray:
    """Float32 [rows]: the feature `z` alone."""
    z = np.full(len(values), np.nan, np.float32)
    _depart(values, *steps, _summaries(values, steps), z)
    return z


def _summaries(values: np.ndarray, steps: Steps) -> np.ndarray:
    summaries = np.empty((5, len(steps.places)))
    _summarise(values, *steps, summaries)
    return summaries


@kernel
def _summarise(
    values: np.ndarray, rows: np.ndarray, starts: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Per step: its mean and maximum, and the series' mean, deviation and maximum up to its end."""
    n, mean, squares, peak = 0, 0.0, 0.0, np.nan
    for at in range(len(places)):
        if not places[at]:
            n, mean, squares, peak = 0, 0.0, 0.0, np.nan
        n_before, total, top = n, 0.0, np.nan
        for place in range(starts[at], starts[at + 1]):
            value = values[rows[place]]
            if value == value:
                n, total, top, change = n + 1, total + value, _larger(top, value), value - mean
                mean += change / n
                squares += change * (value - mean)
        peak = _larger(peak, top)
        out[0, at], out[1, at] = total / (n - n_before), top
        out[2, at], out[3, at], out[4, at] = mean if n else np.nan, np.sqrt(squares / n), peak


@kernel
def _depart(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    summaries: np.ndarray,
    z: np.ndarray,
) -> None:
    for at in range(len(places)):
        if places[at]:
            for row in rows[starts[at] : starts[at + 1]]:
                z[row] = _departure(values[row], summaries[2, at - 1], summaries[3, at - 1])


@kernel
def _compare(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    summaries: np.ndarray,
    out: np.ndarray,
) -> None:
    tops = summaries[1]
    trend = rate = calm = np.nan
    for at in range(len(places)):
        first = at - places[at]
        if at == first:
            trend, rate, calm = summaries[0, at], np.nan, np.nan
            continue
        settled = first + max(places[at] - 1 - _SETTLING_STEPS, (places[at] - 1) // 2)
        mean, spread, peak = summaries[2, at - 1], summaries[3, at - 1], summaries[4, settled]
        high = mean + spread + _ROUNDING * (abs(mean) + spread)
        recent = -np.inf
        for top in tops[max(first, at - _RECENT_STEPS) : at]:
            recent = top if top > recent else recent
        recent = recent if recent > -np.inf else np.nan
        window = tops[max(first, settled + 1 - _RARITY_STEPS) : settled + 1]
        for row in rows[starts[at] : starts[at + 1]]:
            value = values[row]
            out[0, row] = mean
            out[1, row] = _departure(value, mean, spread)
            out[2, row] = _departure(_blend(trend, value, _TREND_WEIGHT), mean, spread)
            out[3, row] = summaries[3, settled]
            out[4, row] = peak
            out[5, row] = value - peak
            out[6, row] = _larger(recent, value) - peak
            out[7, row] = _blend(rate, _passes(value, peak), _RATE_WEIGHT)
            out[8, row] = 0.0 if value > high else calm + 1
            out[9, row] = _rarity(value, window)
        trend = _blend(trend, summaries[0, at], _TREND_WEIGHT)
        rate = _blend(rate, _passes(tops[at], peak), _RATE_WEIGHT)
        calm = 0.0 if tops[at] > high else calm + 1


@step
def _larger(one: float, other: float) -> float:
    return other if other > one or one != one else one


@step
def _passes(value: float, peak: float) -> float:
    return np.float64(value > peak) if value == value and peak == peak else np.nan


@step
def _blend(average: float, value: float, weight: float) -> float:
    """A moving average, carried one value further."""
    blended = average + weight * (value - average)
    return blended if blended == blended else _larger(average, value)


@step
def _departure(value: float, mean: float, spread: float) -> float:
    """A z-score that stays within 10 of zero, even after a past that never varied."""
    change = value - mean
    is_rounding = abs(change) <= _ROUNDING * abs(mean)
    return 0.0 if is_rounding else change / np.sqrt(spread * spread + 0.01 * change * change)


@step
def _rarity(value: float, past: np.ndarray) -> float:
    n_reaching = n_known = 0
    for at in range(len(past)):
        n_reaching += past[at] >= value
        n_known += past[at] == past[at]
    return _LOGS[n_known] - _LOGS[n_reaching] if n_known and value == value else np.nan


def gap_moments(series: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per series, the mean and the standard deviation of the gaps between its events; NaN if none.

    `series` (int32) numbers each event's series from 0, and `times` (int64) are rising.
    """
    n_series = int(series.max()) + 1
    latest, sums = np.empty(n_series, np.int64), np.zeros((n_series, 3))
    _add_gaps(series, times, latest, sums)
    n_events, means, squares = sums.T
    n_gaps = np.where(n_events > 1, n_events - 1, np.nan)
    return np.where(n_events > 1, means, np.nan), np.sqrt(squares / n_gaps)


@kernel
def _add_gaps(series: np.ndarray, times: np.ndarray, latest: np.ndarray, sums: np.ndarray) -> None:
    for event in range(len(series)):
        own = index(series[event])
        n_gaps = sums[own, 0]
        if n_gaps:
            gap = times[event] - latest[own]
            change = gap - sums[own, 1]
            sums[own, 1] += change / n_gaps
            sums[own, 2] += change * (gap - sums[own, 1])
        sums[own, 0] += 1
        latest[own] = times[event]
