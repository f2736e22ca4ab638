"""The stale test on a stream: the scores of the latest two days, judged as each day ends."""

from typing import Any

import numpy as np
from msgspec import Struct

from driftsieve.analysis.staleness import StaleTest
from driftsieve.detector.policy.incidents import DAY

_FEWEST_ROWS = 200  # a day with fewer is joined to the next


class RecentCounts(Struct):
    scale: list[Any] | None = None  # the model and false-alarm rate that the counts are for
    day: int = 0
    latest: list[int] = []
    before: list[int] = []

    def add(
        self, test: StaleTest, scores: np.ndarray, clocks: np.ndarray
    ) -> tuple[int, str] | None:
        """Count the scores, and test each day that they end. Returns the last stale day and the
        reason.
        """
        found, days = None, np.maximum(clocks, 0) // DAY
        starts = np.flatnonzero(np.diff(days, prepend=days[:1] - 1))
        for day, own in zip(days[starts].tolist(), np.split(scores, starts[1:]), strict=False):
            if day != self.day and sum(self.latest) >= _FEWEST_ROWS:
                found = self.judge(test) or found
                self.before, self.latest = self.latest, []
            self.day, self.latest = day, (test.count(own) + (self.latest or 0)).tolist()
        return found

    def judge(self, test: StaleTest) -> tuple[int, str] | None:
        counts = np.add(self.latest or 0, self.before or 0)
        if counts.sum() < _FEWEST_ROWS or not (verdict := test.judge(counts)).stale:
            return None
        return self.day, verdict.reason
