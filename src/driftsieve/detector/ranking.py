"""Verdicts on rows, summed up as a list of users or hosts to look at."""

from typing import TYPE_CHECKING, Any

import polars as pl
import polars.selectors as cs

from driftsieve.detector.scoring import ERROR, Scoring, judged, kept_name
from driftsieve.errors import InputError, notes
from driftsieve.io.names import find_column, nameless, require_column
from driftsieve.io.times import parse_times

if TYPE_CHECKING:
    from driftsieve.detector.detector import Detector

_REASONS = cs.starts_with("reason_")


def rank_entities(
    detector: "Detector", source: Any, scoring: Scoring, group: str | None, time: str | None
) -> pl.DataFrame:
    """Memory follows the number of entities, and not that of rows."""
    group = group or detector.roles.group
    if group is None:
        raise InputError("the model has no group column; name the users or hosts with --group")
    clock = time or detector.roles.time
    needed, optional = [group, *filter(None, [time])], [clock] if clock else []
    tallies: list[pl.DataFrame] = []  # one, with a line per entity and predicted class
    n_rows, is_timed = 0, False
    for rows, verdicts in judged(detector, source, scoring, needed, optional, texts=[group]):
        name = require_column(group, rows.columns)
        if not tallies:
            is_timed = bool(time or (clock and find_column(clock, rows.columns)))
        when = pl.int_range(n_rows + 1, n_rows + rows.height + 1, eager=True)
        if clock and is_timed:
            times = rows[require_column(clock, rows.columns)]
            when = nameless(parse_times(times, date_order=scoring.date_order))
        lines = verdicts.select(
            "predicted",
            _REASONS,
            entity=nameless(rows[name]).cast(pl.String),
            peak_score="score",
            first_alert=pl.when("alert").then(when),
            alerts=pl.col("alert").cast(pl.Int64),
            rows=pl.lit(1, pl.Int64),
            unscored=pl.col(ERROR).is_not_null().cast(pl.Int64),
        )
        tallies = [_merged(pl.concat([*tallies, lines], how="diagonal"), ["entity", "predicted"])]
        n_rows += rows.height

    (tally,) = tallies
    if n_nameless := tally.filter(pl.col("entity").is_null())["rows"].sum():
        notes.warning("%s rows have no %r, and are listed as one", f"{n_nameless:,}", name)
    by_alerts = pl.col("predicted").sort_by("alerts", "peak_score", maintain_order=True).last()
    ranked = _merged(tally, ["entity"], pl.when(pl.sum("alerts") > 0).then(by_alerts))
    ranked = ranked.sort(
        "peak_score", "alerts", "entity", descending=[True, True, False], nulls_last=True
    ).select(
        "entity", "peak_score", "first_alert", "predicted", "alerts", "rows", "unscored", _REASONS
    )
    first_alert = "first_alert" if is_timed else "first_alert_row"
    entity = kept_name(name, ranked.drop("entity"))
    return ranked.rename({"entity": entity, "first_alert": first_alert})


def _merged(lines: pl.DataFrame, keys: list[str], *more: pl.Expr) -> pl.DataFrame:
    """Reasons are those of the highest score."""
    peak = pl.col("peak_score").fill_null(-1).arg_max()
    return lines.group_by(keys, maintain_order=True).agg(
        pl.max("peak_score"),
        pl.min("first_alert"),
        pl.sum("alerts", "rows", "unscored"),
        _REASONS.as_expr().get(peak),
        *more,
    )
