"""Series in time: each value beside the earlier ones of its series.

docs/extract.md defines the features. The rows of one series and time are a step. Values are
float64, and NaN is missing or unknown. All that is known of a series' past is a row of numbers of
fixed length, its memory, so a step costs the same however long the past is.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import kernel, step

FEATURES = (
    *("mean", "z", "trend", "spread", "peak", "over_peak", "recent_over_peak"),
    *("new_high_rate", "calm_steps", "rarity"),
)
# The settled past ends well before the present, so that a change which lasts for weeks does not
# become its own baseline.
SETTLING_STEPS, _RECENT_STEPS, _RARITY_STEPS = 60, 20, 250
_TREND_WEIGHT, _RATE_WEIGHT = (1 - 0.5 ** (1 / half_life) for half_life in (2, 5))
_ROUNDING = 1e-12
_LOGS = np.log(np.arange(1, _RARITY_STEPS + 2))
_LONGEST_DELAY = 365 * 86_400 * 10**6  # a row from further back shows that a clock was wrong

# A memory holds figures of all rows so far, of the latest step, and of the steps before that.
_N, _MEAN, _SQUARES, _N_STEPS, _PAST_MEAN, _PAST_SPREAD = range(6)
_PEAK, _STEP_N, _STEP_TOTAL, _STEP_TOP, _TREND, _RATE, _CALM = range(6, 13)
# Then come rings with a place per step: the spread and the peak up to it, and its own maximum.
_SETTLED_RING, _TOP_RING = SETTLING_STEPS + 1, SETTLING_STEPS + _RARITY_STEPS
_SPREADS, _PEAKS, _TOPS = 13, 13 + _SETTLED_RING, 13 + 2 * _SETTLED_RING


class Runs(NamedTuple):
    """The rows of a batch by series, each series' in the order in which they count."""

    rows: np.ndarray  # int64
    starts: np.ndarray  # int64 [series + 1]: where each series starts in `rows`
    slots: np.ndarray  # int64 [series]: its memory, or -1 if it is new and need not be kept
    opens: np.ndarray  # bool, as `rows`: whether the row is the first of a step


def memory_width(features: Collection[str]) -> int:
    """How many numbers a series has to remember for these features."""
    if {"rarity", "recent_over_peak"} & set(features):
        return _TOPS + _TOP_RING
    return _PEAK if set(features) <= {"mean", "z"} else _TOPS


@kernel
def find_steps(
    times: np.ndarray,
    runs: Runs,
    clocks: np.ndarray,
    gaps: np.ndarray,
    places: np.ndarray,
) -> int:
    """Fill `runs.opens`, and for each row the days since the step before and the number of steps
    before. A row that is earlier than its series' latest step joins that; returns their number.

    `clocks` is int64 [slots, 3]: the number of steps, and the times of the last two.
    """
    n_late = 0
    for series in range(len(runs.slots)):
        slot, n_steps, latest, previous = runs.slots[series], 0, 0, 0
        if slot >= 0:
            n_steps, latest, previous = clocks[slot, 0], clocks[slot, 1], clocks[slot, 2]
        for at in range(runs.starts[series], runs.starts[series + 1]):
            row = runs.rows[at]
            runs.opens[at] = not n_steps or not latest - _LONGEST_DELAY <= times[row] <= latest
            if runs.opens[at]:
                n_steps, latest, previous = n_steps + 1, times[row], latest
            n_late += times[row] < latest
            gaps[row] = (latest - previous) / 86_400e6 if n_steps > 1 else np.nan
            places[row] = n_steps - 1
        if slot >= 0:
            clocks[slot, 0], clocks[slot, 1], clocks[slot, 2] = n_steps, latest, previous
    return n_late


def compare_with_past(values: np.ndarray, runs: Runs, memories: np.ndarray) -> np.ndarray:
    """Float32 [FEATURES, rows], as far as the memories' width allows; those are carried on.

    `memories` is float64 [slots, width], and zeros are a series without a past.
    """
    width = memories.shape[1]
    features = np.full((2 if width == _PEAK else len(FEATURES), len(values)), np.nan, np.float32)
    _compare(values, runs, memories, np.empty(width), features)
    return features


@kernel
def _compare(
    values: np.ndarray, runs: Runs, memories: np.ndarray, spare: np.ndarray, out: np.ndarray
) -> None:
    for series in range(len(runs.slots)):
        spare[_N] = spare[_MEAN] = spare[_SQUARES] = spare[_N_STEPS] = 0
        memory = memories[runs.slots[series]] if runs.slots[series] >= 0 else spare
        for at in range(runs.starts[series], runs.starts[series + 1]):
            row = runs.rows[at]
            if runs.opens[at] or not memory[_N_STEPS]:
                _open_step(memory)
            if memory[_N_STEPS] > 1:
                _describe(values[row], memory, out, row)
            if values[row] == values[row]:
                _add(values[row], memory)


@step
def _add(value: float, memory: np.ndarray) -> None:
    change = value - memory[_MEAN]
    memory[_N] += 1
    memory[_MEAN] += change / memory[_N]
    memory[_SQUARES] += change * (value - memory[_MEAN])
    if len(memory) > _PEAK:
        memory[_STEP_N] += 1
        memory[_STEP_TOTAL] += value
        memory[_STEP_TOP] = _larger(memory[_STEP_TOP], value)


@step
def _open_step(memory: np.ndarray) -> None:
    """The latest step becomes part of the past."""
    place, spread = int(memory[_N_STEPS]) - 1, np.sqrt(memory[_SQUARES] / memory[_N])
    if len(memory) > _PEAK:
        top, mean = memory[_STEP_TOP], memory[_STEP_TOTAL] / memory[_STEP_N]
        if place < 0:
            memory[_PEAK] = memory[_TREND] = memory[_RATE] = memory[_CALM] = np.nan
        else:
            if place:
                peak = memory[_PEAKS + _settled(place) % _SETTLED_RING]
                memory[_RATE] = _blend(memory[_RATE], _passes(top, peak), _RATE_WEIGHT)
                memory[_CALM] = _calm(top, memory)
            memory[_TREND] = _blend(memory[_TREND], mean, _TREND_WEIGHT)
            memory[_PEAK] = _larger(memory[_PEAK], top)
            memory[_SPREADS + place % _SETTLED_RING] = spread
            memory[_PEAKS + place % _SETTLED_RING] = memory[_PEAK]
            if len(memory) > _TOPS:
                memory[_TOPS + place % _TOP_RING] = top
        memory[_STEP_N], memory[_STEP_TOTAL], memory[_STEP_TOP] = 0, 0, np.nan
    memory[_PAST_MEAN], memory[_PAST_SPREAD] = memory[_MEAN] if memory[_N] else np.nan, spread
    memory[_N_STEPS] += 1


@step
def _describe(value: float, memory: np.ndarray, out: np.ndarray, row: int) -> None:
    mean, spread, place = memory[_PAST_MEAN], memory[_PAST_SPREAD], int(memory[_N_STEPS]) - 1
    out[0, row] = mean
    out[1, row] = _departure(value, mean, spread)
    if len(memory) == _PEAK:
        return
    settled = _settled(place)
    peak = memory[_PEAKS + settled % _SETTLED_RING]
    out[2, row] = _departure(_blend(memory[_TREND], value, _TREND_WEIGHT), mean, spread)
    out[3, row] = memory[_SPREADS + settled % _SETTLED_RING]
    out[4, row] = peak
    out[5, row] = value - peak
    out[7, row] = _blend(memory[_RATE], _passes(value, peak), _RATE_WEIGHT)
    out[8, row] = _calm(value, memory)
    if len(memory) == _TOPS:
        return
    recent = -np.inf
    for tops in _stretch(memory[_TOPS:], place - _RECENT_STEPS, place):
        for top in tops:
            recent = top if top > recent else recent
    out[6, row] = _larger(recent if recent > -np.inf else np.nan, value) - peak
    n_reaching = n_known = 0
    for tops in _stretch(memory[_TOPS:], settled + 1 - _RARITY_STEPS, settled + 1):
        for at in range(len(tops)):
            n_reaching += tops[at] >= value
            n_known += tops[at] == tops[at]
    if n_known and value == value:
        out[9, row] = _LOGS[n_known] - _LOGS[n_reaching]


@step
def _stretch(ring: np.ndarray, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of these steps: up to the end of the ring, and on from its start."""
    start = max(first, 0) % _TOP_RING
    stop = start + end - max(first, 0)
    return ring[start : min(stop, _TOP_RING)], ring[: max(stop - _TOP_RING, 0)]


@step
def _settled(place: int) -> int:
    """The last step of the settled past, for the step at `place`."""
    return max(place - 1 - SETTLING_STEPS, (place - 1) // 2)


@step
def _calm(value: float, memory: np.ndarray) -> float:
    mean, spread = memory[_PAST_MEAN], memory[_PAST_SPREAD]
    return 0.0 if value > mean + spread + _ROUNDING * (abs(mean) + spread) else memory[_CALM] + 1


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
