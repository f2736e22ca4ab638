"""How seldom a value was reached before."""

import numpy as np

from driftsieve.kernels.jit import kernel


def rarity(
    values: np.ndarray, past: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """-ln((1 + k) / (1 + n)), where k of the n numbers in `past[start:stop]` reach the value.

    Values are float64, and NaN is missing. Without a value or a past, the result is NaN.
    """
    shares = np.empty(len(values))
    _shares_reaching(values, past, starts, stops, shares)
    return np.log(1 / shares)


@kernel
def _shares_reaching(
    values: np.ndarray, past: np.ndarray, starts: np.ndarray, stops: np.ndarray, shares: np.ndarray
) -> None:
    for row in range(len(values)):
        value, window = values[row], past[starts[row] : stops[row]]
        n_reaching = n_below = 0
        for i in range(len(window)):
            n_reaching += window[i] >= value
            n_below += window[i] < value
        n_known = n_reaching + n_below
        shares[row] = (1 + n_reaching) / (1 + n_known) if n_known else np.nan
