"""The rhythm of events in time."""

import numpy as np

from driftsieve.kernels.jit import index, kernel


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
