"""Which rows of an update are new to the old detector, and which are held out to test the new
one.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from driftsieve.analysis.periods import spell_time
from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.data.runs import Runs
from driftsieve.data.splits import require_rows
from driftsieve.detector.detector import Detector
from driftsieve.detector.reference import NEW
from driftsieve.errors import InputError
from driftsieve.workflows.held_out import Plan, plan_rows, plan_table

_FEW = 0.25  # of the other rows
_MOST_REPEATS = 10


@dataclass(frozen=True)
class NewRows:
    data: Dataset
    is_new: np.ndarray  # later than the detector's training rows, or else unlike each of them
    are_later: bool
    is_added: np.ndarray  # these, and those that earlier updates have added without a search

    @classmethod
    def of(cls, detector: Detector, data: Dataset, matrix: Matrix | None) -> "NewRows":
        """`matrix` has the rows in the detector's features, if it can read them."""
        span, time = detector.reference and detector.reference.span, data.time
        is_new = np.ones(data.n_rows, bool)
        if matrix is not None and detector.reference is not None:
            is_new = detector.reference.rows.look_up(matrix) == NEW
        if time is None:
            return cls(data, is_new, False, is_new)
        end = span[1] if span else None
        if end is None and is_new.any():  # it knew no times, so the rows have to tell
            first = time[is_new].min()
            end = first - 1 if 2 * np.count_nonzero(time < first) > data.n_rows else None
        if end is None or time.max() <= end:
            return cls(data, is_new, False, is_new)
        since = detector.training.get("added_since")
        return cls(data, time > end, True, time > end if since is None else time >= since)

    @property
    def are_few(self) -> bool:
        return bool(0 < self.is_added.sum() <= _FEW * np.count_nonzero(~self.is_added))

    def repeats(self) -> np.ndarray | None:
        """How many times each row counts in training. If new rows are few, each counts several
        times.
        """
        n_new = int(self.is_new.sum())
        times = min(_MOST_REPEATS, int(_FEW * (self.data.n_rows - n_new) / n_new)) if n_new else 1
        return np.where(self.is_new, times, 1) if times > 1 else None

    def plan(self, runs: Runs | None, false_alarm_rate: float | None, seed: int) -> Plan:
        """Split the rows in the first way that they allow. Some new rows are tested, if there are
        any.
        """
        data = self.data
        if self.are_few and not runs and (self.are_later or data.groups is None):
            with suppress(InputError):
                return self._plan_for_few(false_alarm_rate, seed)
        if self.are_later or not self.is_new.any():
            with suppress(InputError):
                return self._checked(plan_table(data, runs, false_alarm_rate, seed, self._middle()))
        return plan_table(replace(data, time=None), runs, false_alarm_rate, seed)

    def _middle(self) -> int | None:
        """The median time of the later rows. No earlier row is held out."""
        if not self.are_later or self.data.time is None:
            return None
        later = np.sort(self.data.time[self.is_new])
        return int(later[len(later) // 2])

    def _plan_for_few(self, false_alarm_rate: float | None, seed: int) -> Plan:
        """All added rows train the model. None sets the threshold, since picked rows are not
        typical.
        """
        data, rows = self.data, np.flatnonzero(~self.is_added)
        # Only the copies and the labels matter to a plan, and the features may be many.
        old = replace(data, matrix=Matrix.of_numbers(data.copies[:, None])).take_rows(rows)
        require_rows(old, 2, "held-out rows")
        plan = None
        if self.are_later:
            with suppress(InputError):
                plan = plan_rows(old, false_alarm_rate, seed)
        plan = plan or plan_rows(replace(old, time=None), false_alarm_rate, seed)
        held, tests, cut = rows[plan.calibration], [], self._middle()
        if cut is not None and data.time is not None:
            tested = np.flatnonzero(data.time >= cut)
            words = f"the {len(tested):,} rows from {spell_time(cut)} on, in a trial run on the "
            words += "earlier rows"
        else:
            sets = np.random.default_rng(seed).permutation(np.unique(data.copies[self.is_new]))
            tested = np.flatnonzero(self.is_new & np.isin(data.copies, sets[::2]))
            tests = [(rows[setting], rows[judged]) for setting, judged in plan.tests]
            words = f"{len(held) + len(tested):,} held-out rows, in a trial run on the others"
        final = np.delete(np.arange(data.n_rows), held)
        trial = final[~np.isin(final, tested)]
        return self._checked(Plan(final, held, trial, [*tests, (held, tested)], words))

    def _checked(self, plan: Plan) -> Plan:
        if np.bincount(self.data.is_attack[plan.trial], minlength=2).min() < 2:
            raise InputError("too few rows are left for the trial run")
        return plan
