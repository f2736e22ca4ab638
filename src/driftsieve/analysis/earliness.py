"""How early a detector catches a sandbox run: its figures against calls or seconds."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from driftsieve.data.runs import Runs
from driftsieve.io.sandbox.columns import RUN_COLUMNS, start_column
from driftsieve.search.metrics import Curve, alarm_rates, ratio


@dataclass(frozen=True)
class Earliness:
    """Detection by how much of a run has been seen. A run stays alerted from its first alert on.

    `detection_at_1_percent` and `auc` use each length's own scores, whatever the threshold.
    """

    unit: str  # calls or seconds
    points: list[dict[str, float]]

    @classmethod
    def of(
        cls, runs: Runs, is_attack: np.ndarray, alert: np.ndarray, scores: np.ndarray
    ) -> "Earliness":
        def count(rows: np.ndarray) -> int:
            return len(np.unique(runs.of_row[rows]))

        starts, points = runs.starts, []
        for length in starts.lengths:
            attacks, benign = (side & (runs.lengths <= length) for side in (is_attack, ~is_attack))
            own = is_attack[runs.lengths == length], scores[runs.lengths == length]
            curve = Curve.trace(*own)
            at_1_percent = np.mean(alarm_rates(*own) <= 0.01) if curve.is_defined else np.nan
            points.append(
                {
                    starts.unit: int(length) if length.is_integer() else length,
                    "runs": count(attacks | benign),
                    "detection_rate": ratio(count(attacks & alert), count(attacks)),
                    "false_alarm_rate": ratio(count(benign & alert), count(benign)),
                    "detection_at_1_percent": float(at_1_percent),
                    "auc": curve.auc,
                }
            )
        return cls(starts.unit, points)


class EarlinessAccumulator:
    """Gathers the outcomes of rows that describe the start of a run, and ignores other rows."""

    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame, is_labelled: np.ndarray, outcomes: pl.DataFrame) -> None:
        """`outcomes` are those of the labelled rows."""
        if start_column(rows.columns):
            own = rows[[name for name in RUN_COLUMNS if name in rows.columns]].cast(pl.String)
            self._parts.append(
                own.filter(is_labelled).hstack(outcomes["is_attack", "alert", "score"])
            )

    def result(self) -> Earliness | None:
        rows = pl.concat(self._parts, how="diagonal") if self._parts else pl.DataFrame()
        outcomes = (rows[name].to_numpy() for name in ("is_attack", "alert", "score"))
        return Earliness.of(runs, *outcomes) if (runs := Runs.find(rows)) else None
