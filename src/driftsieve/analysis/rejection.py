"""Quality once the least credible verdicts are set aside for a person to judge."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from driftsieve.search.metrics import Alerts

LEVELS = (0.0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class RejectionLevel:
    """The effect of setting aside verdicts below one credibility. The rates are of those kept."""

    credibility_below: float
    share: float  # of all rows
    attacks: int  # among those set aside
    mistakes: int  # missed attacks and false alarms among them
    detection_rate: float
    false_alarm_rate: float
    precision: float
    f1: float


class RejectionAccumulator:
    """Counts outcomes by level of credibility. The levels are fixed, not tuned to these rows."""

    def __init__(self) -> None:
        self._counts = np.zeros((len(LEVELS), 4), np.int64)  # in the order of `Alerts`

    def add(self, rows: pl.DataFrame) -> None:
        levels = np.searchsorted(LEVELS, rows["credibility"].to_numpy(), side="right") - 1
        kinds = 2 * ~rows["is_attack"].to_numpy() + ~rows["alert"].to_numpy()
        self._counts += np.bincount(4 * levels + kinds, minlength=self._counts.size).reshape(-1, 4)

    def result(self) -> list[RejectionLevel]:
        points = []
        for place, level in enumerate(LEVELS):
            parts = np.split(self._counts, [place])
            aside, kept = (Alerts(*part.sum(axis=0).tolist()) for part in parts)
            share = aside.n_rows / (aside.n_rows + kept.n_rows)
            counts = aside.caught + aside.missed, aside.missed + aside.false_alarms
            figures = kept.detection_rate, kept.false_alarm_rate, kept.precision, kept.f1
            points.append(RejectionLevel(level, share, *counts, *figures))
        return points
