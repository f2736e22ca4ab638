"""The rhythm of flows: the gaps between them, and how like a beacon they are."""

import numpy as np

from driftsieve.kernels.jit import index, kernel, step

# A pair of host and destination remembers its latest contacts. The pairs share a table of fixed
# size, in which each may take one of the few places of its set.
N_CONTACTS, _WAYS, N_PAIRS = 16, 4, 1 << 17
_KEY, _LATEST, _N_GAPS = range(3)
_BURST, _STALE = 10**6, 86_400 * 10**6  # microseconds
_FEWEST_GAPS, _DOUBT, _MOST_BEATS = 3, 2, 3
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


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


@kernel
def score_beacons(
    keys: np.ndarray,
    times: np.ndarray,
    sizes: np.ndarray,
    is_asked: np.ndarray,
    pairs: np.ndarray,
    contacts: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Remember each flow, and give those that are asked for the beacon score of their pair so far.

    Per flow: its pair's key (int64, not 0), time (int64, rising) and size (float32). `pairs` is
    int64 [N_PAIRS, 3], `contacts` float32 [N_PAIRS, 2, N_CONTACTS] for gaps and sizes, and
    `scratch` float32 [N_CONTACTS]. docs/extract.md defines the score.
    """
    for flow in range(len(keys)):
        slot = _slot(keys[flow], times[flow], pairs)
        gap, n_gaps = times[flow] - pairs[slot, _LATEST], pairs[slot, _N_GAPS]
        if pairs[slot, _KEY] != keys[flow] or abs(gap) > _STALE:
            pairs[slot, _KEY], pairs[slot, _LATEST], n_gaps = keys[flow], times[flow], 0
        elif gap >= _BURST:
            contacts[slot, 0, n_gaps % N_CONTACTS] = gap
            contacts[slot, 1, n_gaps % N_CONTACTS] = sizes[flow]
            pairs[slot, _LATEST], n_gaps = times[flow], n_gaps + 1
        pairs[slot, _N_GAPS] = n_gaps
        if is_asked[flow] and n_gaps >= _FEWEST_GAPS:
            n = min(n_gaps, N_CONTACTS)
            timing = _regularity(contacts[slot, 0, :n], _MOST_BEATS, scratch)
            size = _regularity(contacts[slot, 1, :n], 1, scratch)
            scores[flow] = timing * (1 + size) / 2 * n / (n + _DOUBT)


@step
def _slot(key: int, time: int, pairs: np.ndarray) -> int:
    """The pair's own place, or else that of a stale pair, or of the one with the fewest contacts:
    so the addresses of a scan push out one another, and no beacon."""
    first = int(np.int64((np.uint64(key) * _GOLDEN) >> np.uint64(40))) % (N_PAIRS // _WAYS) * _WAYS
    weakest, least = first, np.inf
    for slot in range(first, first + _WAYS):
        if pairs[slot, _KEY] == key:
            return slot
        age = abs(time - pairs[slot, _LATEST])
        is_free = not pairs[slot, _KEY] or age > _STALE
        strength = -1.0 if is_free else min(pairs[slot, _N_GAPS], N_CONTACTS) - age / _STALE
        if strength < least:
            weakest, least = slot, strength
    return weakest


@step
def _regularity(values: np.ndarray, most_beats: int, scratch: np.ndarray) -> float:
    """1 less the mean distance from the median, as a share of it and at most 1. A value near a
    multiple of the median, up to `most_beats`, is a missed beat and counts as half way off."""
    for n in range(len(values)):  # insertion sort
        at = n
        while at and scratch[at - 1] > values[n]:
            scratch[at], at = scratch[at - 1], at - 1
        scratch[at] = values[n]
    median, total = scratch[(len(values) - 1) // 2], 0.0
    for value in values:
        if value != median:
            ratio = value / median
            beats = min(max(np.rint(ratio), 1.0), most_beats)
            total += min(1.0, abs(ratio - beats) + 0.5 * (beats > 1))
    return 1 - total / len(values)
