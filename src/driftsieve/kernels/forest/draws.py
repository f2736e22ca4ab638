"""Random draws that follow from a seed alone, with no state to carry."""

from functools import cache
from statistics import NormalDist

import numpy as np

from driftsieve.kernels.jit import index, step

_TABLED_COUNTS, _QUANTILES = 16, 1024
_GOLDEN = np.int64(0x9E3779B97F4A7C15 - (1 << 64))


@cache
def quantile_tables() -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of Poisson(0), Poisson(1), ... and of the standard normal."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    poisson = np.empty((_TABLED_COUNTS, _QUANTILES), np.uint8)
    for mean in range(_TABLED_COUNTS):
        chances = np.exp(-mean) * np.cumprod(np.r_[1, mean / np.arange(1, 64)])
        poisson[mean] = np.searchsorted(np.cumsum(chances), levels)
    return poisson, np.array([NormalDist().inv_cdf(level) for level in levels])


@step
def draw(seed: int, turn: int) -> int:
    """64 random bits: SplitMix64's output at this turn."""
    bits = np.uint64(seed + turn * _GOLDEN)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@step
def poisson_draw(mean: int, bits: int, poisson: np.ndarray, normal: np.ndarray) -> int:
    """From the tables of `quantile_tables` and ten random bits."""
    quantile = bits & (_QUANTILES - 1)
    if mean < _TABLED_COUNTS:
        return np.int64(poisson[index(mean), quantile])  # type: ignore[return-value]
    return int(mean + np.sqrt(mean) * normal[quantile] + 0.5)
