"""Which rows train the model, which set the threshold, and which give the figures."""

import math
from dataclasses import dataclass

import numpy as np

from driftsieve.analysis.periods import spell_time
from driftsieve.data.dataset import Dataset
from driftsieve.data.runs import Runs
from driftsieve.data.splits import partition, require_time_cuts
from driftsieve.detector.calibration import benign_rows_needed
from driftsieve.errors import InputError

HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT, _WIDENINGS = 0.5, 8
_PLENTY = 10_000  # of benign rows, for a threshold


@dataclass(frozen=True)
class Plan:
    """Row numbers. Without a time column the trial's rows are the final ones."""

    final: np.ndarray  # teach the detector
    calibration: np.ndarray  # set its threshold
    trial: np.ndarray  # teach the model that is judged
    tests: list[tuple[np.ndarray, np.ndarray]]  # rows that set a threshold, rows judged by it
    description: str  # of the rows judged

    @property
    def tested(self) -> np.ndarray:
        return np.concatenate([test for _, test in self.tests])


def plan_rows(
    data: Dataset, false_alarm_rate: float | None, seed: int, earliest_cut: int | None = None
) -> Plan:
    """A fifth of the benign rows is held out, or as many more as the false-alarm rate takes.

    With a time column the latest fifth is judged, or less if that would precede `earliest_cut`.
    """
    n_benign = data.n_rows - int(data.is_attack.sum())
    need = 0 if false_alarm_rate is None else benign_rows_needed(false_alarm_rate)
    share = min(max(HELD_OUT_SHARE, 1.05 * need / n_benign), _MOST_HELD_OUT)
    if data.time is None:
        plan = _plan_at_random(data, share, need, seed)
    else:
        plan = _plan_by_time(data, share, max(_PLENTY, 5 * need), seed, earliest_cut)
    if (n_held := np.count_nonzero(~data.is_attack[plan.calibration])) < need:
        raise InputError(
            f"a false-alarm rate of {false_alarm_rate:g} takes {need:,} held-out benign rows to "
            f"promise, so about {math.ceil(need / _MOST_HELD_OUT):,} in all; of this table's "
            f"{n_benign:,}, {n_held:,} can be held out. Add benign rows or allow a higher rate"
        )
    return plan


def plan_table(
    data: Dataset,
    runs: Runs | None,
    false_alarm_rate: float | None,
    seed: int,
    earliest_cut: int | None = None,
) -> Plan:
    """With `runs`, the plan for a row per run, and all starts of a run go where that row is."""
    if not runs:
        return plan_rows(data, false_alarm_rate, seed, earliest_cut)
    plan = plan_rows(data.take_rows(runs.last_rows), false_alarm_rate, seed, earliest_cut)
    tests = [(runs.rows_of(first), runs.rows_of(second)) for first, second in plan.tests]
    description = plan.description.replace(" rows", " runs").replace(", from other groups", "")
    final, calibration, trial = map(runs.rows_of, (plan.final, plan.calibration, plan.trial))
    return Plan(final, calibration, trial, tests, f"the starts of {description}")


def _plan_at_random(data: Dataset, share: float, need: int, seed: int) -> Plan:
    """Groups and copies stay together, so `need` benign rows may take more than the share."""
    for wider in np.linspace(share, _MOST_HELD_OUT, _WIDENINGS):
        is_held = partition(data, [1 - wider, wider], seed) == 1
        if np.count_nonzero(is_held & ~data.is_attack) >= need:
            break
    taught, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    halves = [(held[::2], held[1::2]), (held[1::2], held[::2])]  # no row sets its own threshold
    apart = "" if data.groups is None else ", from other groups"
    return Plan(taught, held, taught, halves, f"{len(held):,} held-out rows{apart}")


def _plan_by_time(
    data: Dataset, share: float, plenty: int, seed: int, earliest_cut: int | None
) -> Plan:
    assert data.time is not None
    (cut,) = require_time_cuts(data, np.array([1 - HELD_OUT_SHARE]))
    cut = cut if earliest_cut is None else max(cut, earliest_cut)
    by_time = np.argsort(data.time, kind="stable")
    draws = np.random.default_rng(seed).random(data.n_rows)

    def held_among(rows: np.ndarray) -> np.ndarray:
        is_held = np.zeros(data.n_rows, bool)
        # Recent benign rows are most like the coming ones, so of plenty only those are drawn from.
        benign = rows[~data.is_attack[rows]][-math.ceil(plenty / share) :]
        # Attacks only serve credibility here, and the detector has more need of them.
        for side, part in ((benign, share), (rows[data.is_attack[rows]], HELD_OUT_SHARE / 4)):
            count = min(math.ceil(part * len(side)), len(side) - 1)
            is_held[side[np.argsort(draws[side])[:count]]] = True
        return is_held

    is_past = data.time < cut
    is_held, is_held_in_trial = held_among(by_time), held_among(by_time[is_past[by_time]])
    later = np.flatnonzero(~is_past)
    return Plan(
        np.flatnonzero(~is_held),
        np.flatnonzero(is_held),
        np.flatnonzero(is_past & ~is_held & ~is_held_in_trial),
        [(np.flatnonzero(is_held_in_trial), later)],
        f"the {len(later):,} rows from {spell_time(cut)} on, in a trial run on the earlier rows",
    )
