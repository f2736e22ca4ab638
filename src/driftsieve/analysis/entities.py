"""Figures per user, host or family: what an analyst who follows up alerts would find."""

from dataclasses import dataclass
from math import nan

import polars as pl

from driftsieve.search.metrics import ratio

_DAY = 86_400e6


@dataclass(frozen=True)
class Attacker:
    name: str
    caught: bool  # one of its attack rows alerted; an alert on its benign rows does not count
    days_to_first_alert: float | None  # from its first attack row; None if missed or undated


@dataclass(frozen=True)
class Entities:
    column: str
    total: int
    malicious: int  # those with an attack row
    caught: int
    falsely_alerted: int  # those with an alert and no attack row
    median_days_to_first_alert: float
    false_alerts_per_1000_per_day: float
    attackers: list[Attacker]  # the missed first, then the slowest to be caught


class EntityAccumulator:
    """Keeps one line of counts per entity, however many rows it has."""

    def __init__(self) -> None:
        self._column = ""
        self._lines: list[pl.DataFrame] = []
        self._days: set[int] = set()

    def add(self, rows: pl.DataFrame, column: str) -> None:
        """`rows` has `time`, `is_attack`, `alert` and `entity`, which was read from `column`."""
        self._column = column
        rows = rows.drop_nulls("entity")
        is_attack, alert, time = pl.col("is_attack"), pl.col("alert"), pl.col("time").dt.epoch("us")
        lines = rows.select(
            "entity",
            attacks=is_attack,
            hits=is_attack & alert,
            false_alerts=~is_attack & alert,
            began=pl.when(is_attack).then(time),
            noticed=pl.when(is_attack & alert).then(time),
        )
        merged = pl.concat([*self._lines, lines], how="vertical_relaxed").group_by("entity")
        sums = pl.col("attacks", "hits", "false_alerts").cast(pl.Int64).sum()
        self._lines = [merged.agg(sums, pl.min("began", "noticed"))]
        self._days.update(rows["time"].dt.epoch("d").drop_nulls().unique())

    def result(self) -> Entities | None:
        if not self._lines or self._lines[0].is_empty():
            return None
        (lines,) = self._lines
        attackers = (
            lines.filter(pl.col("attacks") > 0)
            .select("entity", caught=pl.col("hits") > 0, days=pl.col("noticed") - pl.col("began"))
            .with_columns(pl.col("days") / _DAY)
            .sort("caught", "days", "entity", descending=[False, True, False])
        )
        return Entities(
            self._column,
            lines.height,
            attackers.height,
            int(attackers["caught"].sum()),
            lines.filter(pl.col("attacks") == 0, pl.col("false_alerts") > 0).height,
            attackers.select(pl.median("days").fill_null(nan)).item(),
            ratio(1000 * int(lines["false_alerts"].sum()), lines.height * len(self._days)),
            [Attacker(*row) for row in attackers.iter_rows()],
        )
