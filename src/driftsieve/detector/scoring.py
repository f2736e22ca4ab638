"""Scored batches as tables: a verdict per row, or a ranked list of users or hosts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from driftsieve.data.batches import columns_of
from driftsieve.data.frames import cluster_for, is_stream
from driftsieve.data.matrix import Matrix
from driftsieve.data.metadata import SHORT_PAST
from driftsieve.data.roles import INPUT_PREFIX
from driftsieve.data.runs import verdict_per_run
from driftsieve.detector.pipeline import ScoringOptions, ScoringPipeline
from driftsieve.detector.reasons import contributions, shortfalls
from driftsieve.detector.stream import ScoredBatch, ScoringStream
from driftsieve.errors import InputError, notes
from driftsieve.io.names import expand_columns, match_names, nameless
from driftsieve.io.nested import simple
from driftsieve.io.sandbox.columns import REPORT, RUN
from driftsieve.io.times import TIME

Explain = bool | Literal["all"]  # whether alerts get reasons, or all rows
N_REASONS = 3
ERROR = "error"  # the column that says why a row has no verdict
_REASONS = cs.starts_with("reason_")


def verdict_tables(
    pipeline: ScoringPipeline,
    source: Any,
    options: ScoringOptions,
    keep: Sequence[str] = (),
    explain: Explain = False,
) -> Iterator[pl.DataFrame]:
    """The columns to `keep`, and then the verdicts."""
    options = replace(options, scheduler=cluster_for(options.scheduler, source))
    if any("*" in name for name in keep):
        if is_stream(source):
            raise InputError("--keep takes no * pattern on a stream; name each column")
        keep = expand_columns(
            keep, columns_of(pipeline.encoder, pipeline.extracted(source, options))
        )
    make_table = partial(verdict_table, explain=explain, jobs=options.jobs)
    for batch in ScoringStream(pipeline, options, keep=keep).tabulate(source, make_table):
        rows, verdicts = batch.rows, batch.verdicts
        are_reports = RUN in rows.columns
        keys = [REPORT] * are_reports + [*match_names(pipeline.keys, rows.columns).values()]
        names = expand_columns([*keys, *keep], rows.columns)
        names = [
            name for name in dict.fromkeys(names) if name != SHORT_PAST or name not in verdicts
        ]
        kept = [rows[name].alias(_kept_name(name, verdicts.columns)) for name in names]
        yield verdict_per_run(pl.DataFrame([*kept, *verdicts.get_columns()]), rows)


def without_quiet_rows(verdicts: pl.DataFrame) -> pl.DataFrame:
    """A row without a verdict stays, since it is not known to be benign."""
    return verdicts.filter(verdicts["alert"].fill_null(True))


def _kept_name(name: str, ours: Sequence[str]) -> str:
    """The output name of a kept column, which gets a prefix if it clashes with one of `ours`.

    `input.score` is prefixed again, or it would clash with the renamed `score`.
    """
    is_taken = name in ours or name.replace(INPUT_PREFIX, "") in ours
    return INPUT_PREFIX + name if is_taken else name


def verdict_table(
    pipeline: ScoringPipeline, batch: ScoredBatch, explain: Explain, jobs: int | None
) -> pl.DataFrame:
    predicted = pl.Series(pipeline.classes).gather(batch.verdicts.predicted)
    frame = pl.DataFrame(batch.verdicts._asdict() | {"predicted": predicted})
    if batch.errors.count():
        frame = frame.select(pl.when(batch.errors.is_null()).then(pl.all()))
    if explain:
        columns = partial(reason_columns, pipeline, batch.rows, batch.matrix, jobs=jobs)
        reasons = columns(np.flatnonzero(batch.verdicts.alert & batch.is_sound))
        if explain == "all":
            others = columns(np.flatnonzero(~batch.verdicts.alert & batch.is_sound), is_quiet=True)
            reasons = list(map(pl.Series.fill_null, reasons, others))
        frame = frame.hstack(reasons)
    if batch.short_past is not None:
        frame = frame.hstack([pl.Series(SHORT_PAST, batch.short_past)])
    return frame.hstack([batch.errors.alias(ERROR)])


def reason_columns(
    pipeline: ScoringPipeline,
    rows: pl.DataFrame,
    matrix: Matrix,
    explained: np.ndarray,
    jobs: int | None,
    is_quiet: bool = False,
) -> list[pl.Series]:
    """Three columns for each reason: the feature, its value as text, and its contribution.

    They are null except on the `explained` rows, which are alerts unless `is_quiet`.
    """
    reasons = partial(_reasons, jobs=jobs, is_quiet=is_quiet)
    if pipeline.newcomers is None or (found := pipeline.of_newcomers(rows)) is None:
        return reasons(pipeline, rows, matrix, explained)
    places, own = found
    columns = reasons(pipeline, rows, matrix, np.setdiff1d(explained, places))
    own_explained = np.flatnonzero(np.isin(places, explained))
    of_newcomers = reasons(pipeline.newcomers, rows[places], own, own_explained)
    return [each.scatter(places, new) for each, new in zip(columns, of_newcomers, strict=True)]


def _reasons(
    pipeline: ScoringPipeline,
    rows: pl.DataFrame,
    matrix: Matrix,
    explained: np.ndarray,
    jobs: int | None,
    is_quiet: bool,
) -> list[pl.Series]:
    features = np.full((rows.height, N_REASONS), -1)
    amounts = np.full(features.shape, np.nan)
    if len(explained):
        part = matrix.take_rows(explained)
        if is_quiet:
            found = shortfalls(pipeline.model, pipeline.benign, pipeline.known_attacks, part, jobs)
        else:
            found = contributions(pipeline.model, pipeline.benign, pipeline.baseline, part, jobs)
        features[explained] = found.strongest(N_REASONS)
        signed = -found.score if is_quiet else found.score
        amounts[explained] = np.take_along_axis(signed, features[explained], axis=1)
        amounts[features < 0] = np.nan

    names, spelled = pipeline.features, match_names(pipeline.features, rows.columns)
    columns = []
    for place, chosen in enumerate(features.T):
        values = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
        for feature in np.unique(chosen[chosen >= 0]):
            own = np.flatnonzero(chosen == feature)
            values.scatter(own, _as_written(nameless(rows[spelled[names[feature]]]).gather(own)))
        title = f"reason_{place + 1}"
        columns += [
            pl.Series(title, [*names, None], pl.String).gather(chosen),
            values.alias(f"{title}_value"),
            pl.Series(f"{title}_contribution", amounts[:, place], nan_to_null=True),
        ]
    return columns


def _as_written(cells: pl.Series) -> pl.Series:
    cells = simple(cells)
    text = cells.cast(pl.String)
    # Whole numbers become floats in a batch that has a gap.
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def rank_entities(
    pipeline: ScoringPipeline, source: Any, options: ScoringOptions, explain: Explain
) -> pl.DataFrame:
    """A row per user or host, by highest score. Memory grows with the entities, not the rows."""
    options = replace(options, group=options.group or pipeline.column_of("group"))
    if options.group is None:
        raise InputError("the model has no group column; name the users or hosts with --group")
    tallies: list[pl.DataFrame] = []  # one, with a line per entity and predicted class
    make_table = partial(verdict_table, explain=explain, jobs=options.jobs)
    for batch in ScoringStream(pipeline, options, ["time", "group"]).tabulate(source, make_table):
        assert batch.entities is not None
        if not tallies:
            name, is_timed = batch.entities.name, batch.times is not None
        numbers = pl.int_range(batch.rows.height, eager=True) + batch.first_row + 1
        times = pl.lit(None, TIME) if batch.times is None else pl.lit(batch.times)
        lines = batch.verdicts.select(
            "predicted",
            _REASONS,
            entity=batch.entities,
            peak_score="score",
            first_alert=pl.when("alert").then(times if is_timed else numbers),
            alerts=pl.col("alert").cast(pl.Int64),
            rows=pl.lit(1, pl.Int64),
            unscored=pl.col(ERROR).is_not_null().cast(pl.Int64),
        )
        tallies = [_merged(pl.concat([*tallies, lines], how="diagonal"), ["entity", "predicted"])]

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
    entity = _kept_name(name, ranked.columns[1:])
    return ranked.rename({"entity": entity, "first_alert": first_alert})


def _merged(lines: pl.DataFrame, keys: list[str], *more: pl.Expr) -> pl.DataFrame:
    """Combine the lines that share `keys`, keeping the reasons of the highest score."""
    peak = pl.col("peak_score").fill_null(-1).arg_max()
    return lines.group_by(keys, maintain_order=True).agg(
        pl.max("peak_score"),
        pl.min("first_alert"),
        pl.sum("alerts", "rows", "unscored"),
        _REASONS.as_expr().get(peak),
        *more,
    )
