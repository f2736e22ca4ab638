"""95% intervals for a mean over folds, from blocks of each fold's test rows. The recipe is ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

_TAIL = 0.025


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


class Measured(NamedTuple):
    """A figure of one run, or the difference between two runs on the same rows."""

    repeat: int
    fold: int
    value: float
    jackknife: np.ndarray  # the same without each block of test rows in turn


@dataclass(frozen=True)
class Resampling:
    """How the folds of a comparison depend on each other."""

    is_reshuffled: bool = False  # each repeat has folds of its own
    overlap: float = 0.0  # test rows per training row
    reuse: float = 1.0  # in how many folds of one repeat a tested row is tested
    is_timed: bool = False

    def interval(self, runs: Sequence[Measured]) -> Interval:
        """The interval for the mean of `runs`.

        Repeats reuse the same rows, so they reduce the variance from seeds but not that from
        sampling.
        """
        runs = [run for run in runs if not np.isnan(run.value)]
        if not runs:
            return Interval(nan, nan, nan)
        repeats = _grouped(runs, "repeat")
        of_seeds = _variance_of_mean(np.array([_mean(repeat) for repeat in repeats]))
        if self.is_reshuffled:
            samples = [[_pseudo_values([run]) for run in repeat] for repeat in repeats]
            # One repeat's variance includes that of its random folds, which averaging mostly
            # removes.
            of_one = float(np.mean(list(map(self._variance, samples))))
            variance = max(of_one - (len(repeats) - 1) * of_seeds, of_one / len(repeats))
        else:
            samples = [[_pseudo_values(fold) for fold in _grouped(runs, "fold")]]
            variance = self._variance(samples[0]) + of_seeds
        n_blocks = min(sum(map(len, folds)) for folds in samples)
        margin = float(stdtrit(n_blocks - 1, 1 - _TAIL)) * sqrt(variance)
        mean = _mean(runs)
        return Interval(mean, mean - margin, mean + margin)

    def _variance(self, folds: list[np.ndarray]) -> float:
        """The variance of the mean of these folds' jackknife pseudo-values.

        Folds share training rows, so the variance from training does not average out. We add it as
        the larger of the blocks' variance and the variance between folds that blocks do not
        explain, scaled by test rows per training row. With folds in time the second is left out,
        since it is mostly drift.
        """
        between = len(folds) * _variance_of_mean([fold.mean() for fold in folds])
        within = float(np.mean(list(map(_variance_of_mean, folds))))
        of_blocks = self.reuse * _variance_of_mean(np.concatenate(folds))
        unexplained = 0.0 if self.is_timed else between - within
        return of_blocks + self.overlap * max(of_blocks, unexplained)


def as_share(interval: Interval, n_rows: float = 0) -> Interval:
    """Clip an interval to between 0 and 1.

    For a share of `n_rows`, also widen it to Jeffreys' binomial interval, since blocks without any
    error show no variance.
    """
    low, high = interval.low, interval.high
    if n_rows:
        sides = n_rows * interval.mean + 0.5, n_rows * (1 - interval.mean) + 0.5
        least, most = betaincinv(*sides, [_TAIL, 1 - _TAIL])
        low, high = np.fmin(low, least), np.fmax(high, most)
    return Interval(interval.mean, *np.clip([low, high], 0, 1).tolist())


def _pseudo_values(runs: list[Measured]) -> np.ndarray:
    """The jackknife pseudo-value of each block, averaged over runs on the same rows."""
    value = _mean(runs)
    without = np.mean([run.jackknife for run in runs], axis=0)
    if len(without) < 2 or np.isnan(without).any():  # the fold is then one block
        return np.array([value])
    return value + (len(without) - 1) * (without.mean() - without)


def _mean(runs: Sequence[Measured]) -> float:
    return float(np.mean([run.value for run in runs]))


def _grouped(runs: list[Measured], key: str) -> list[list[Measured]]:
    groups: dict[int, list[Measured]] = {}
    for run in runs:
        groups.setdefault(getattr(run, key), []).append(run)
    return list(groups.values())


def _variance_of_mean(values: Sequence[float] | np.ndarray) -> float:
    return float(np.var(values, ddof=1)) / len(values) if len(values) > 1 else 0.0
