"""Which rows of a training table set the threshold, and which give the figures."""

import math
from dataclasses import dataclass, replace

import numpy as np

from driftsieve.analysis.periods import spell_time
from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import deal, require_time_cuts, time_cuts
from driftsieve.detector.calibration import benign_rows_needed
from driftsieve.errors import InputError, notes

HELD_OUT_SHARE = 0.2
_PLENTY = 10_000
_MOST_HELD_OUT = 0.5


@dataclass(frozen=True)
class Trial:
    training: Dataset
    tests: list[tuple[np.ndarray, np.ndarray]]  # rows that set a threshold, rows judged by it
    description: str


def calibration_rows(data: Dataset, false_alarm_rate: float | None, seed: int) -> np.ndarray:
    """Bool [rows]: a fifth, or as many more as the false-alarm rate takes."""
    n_benign = data.n_rows - int(data.is_attack.sum())
    need = 0 if false_alarm_rate is None else benign_rows_needed(false_alarm_rate)
    share = min(max(HELD_OUT_SHARE, 1.05 * need / n_benign), _MOST_HELD_OUT)
    if data.time is None:
        is_held = deal(data, [1 - share, share], seed) == 1
    else:
        is_held, rng = np.zeros(data.n_rows, bool), np.random.default_rng(seed)
        by_time = np.argsort(data.time, kind="stable")
        benign, attacks = by_time[~data.is_attack[by_time]], by_time[data.is_attack[by_time]]
        # Recent benign rows are most like the coming ones, so of plenty only those are drawn from.
        recent = benign[-math.ceil(max(_PLENTY, 5 * need) / share) :]
        # Attacks only serve credibility here, and the detector has more need of them.
        for rows, side_share in ((recent, share), (attacks, HELD_OUT_SHARE / 4)):
            is_held[rng.choice(rows, math.ceil(side_share * len(rows)), replace=False)] = True
    if (n_held := int((is_held & ~data.is_attack).sum())) < need:
        raise InputError(
            f"a false-alarm rate of {false_alarm_rate:g} takes {need:,} held-out benign rows to "
            f"promise, so about {math.ceil(need / _MOST_HELD_OUT):,} in all; of this table's "
            f"{n_benign:,}, {n_held:,} can be held out. Add benign rows or allow a higher rate"
        )
    return is_held


def plan_trial(data: Dataset, is_calibration: np.ndarray) -> Trial:
    if data.time is None:
        rows = np.flatnonzero(is_calibration)
        apart = "" if data.groups is None else ", from other groups"
        return Trial(
            data.take_rows(np.flatnonzero(~is_calibration)),
            [(rows[::2], rows[1::2]), (rows[1::2], rows[::2])],  # no row sets its own threshold
            f"{len(rows):,} held-out rows{apart}",
        )
    (cut,) = require_time_cuts(data, np.array([1 - HELD_OUT_SHARE]))
    return trial_from(data, is_calibration, cut)


def trial_from(data: Dataset, is_calibration: np.ndarray, cut: int) -> Trial:
    """Learn from the rows before the time `cut`, and judge the others."""
    assert data.time is not None
    is_past = data.time < cut
    past = data.take_rows(np.flatnonzero(is_past & ~is_calibration))
    if past.is_attack.all() or not past.is_attack.any() or not time_cuts(past, np.array([0.5])):
        notes.warning("too few periods to judge subsets on later rows in the trial run")
        past = replace(past, time=None)
    later = np.flatnonzero(~is_past)
    return Trial(
        past,
        [(np.flatnonzero(is_past & is_calibration), later)],
        f"the {len(later):,} rows from {spell_time(cut)} on, in a trial run on the earlier rows",
    )
