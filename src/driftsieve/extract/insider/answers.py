"""The answer files, which say which events belong to which scenario."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from driftsieve.data.control import LINE, ControlTable, is_bare_date
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import BENIGN, Summary
from driftsieve.extract.insider.config import LOG_FIELDS, Layout
from driftsieve.extract.insider.events import TimeParser, name_key, pick_fields, with_config_hint
from driftsieve.io.blocks import read_text
from driftsieve.io.times import find_date_order

_INCIDENT_NAME = re.compile(r"(?<![a-zA-Z])r(?P<release>\d+(?:\.\d+)?)(?:-(?P<scenario>\d+))?")
_PROSE = {".txt", ".md"}


class Answers:
    """The malicious events: `log`, `time`, `user`, `release` and `scenario`.

    They come from incident files, which list log rows. Without those, every day from `start` to
    `end` in an index (`insiders.csv`) counts. That is a last resort, since most such days are
    ordinary.
    """

    def __init__(self, paths: Sequence[Path], clock: TimeParser) -> None:
        tables = {path: _read(path) for path in paths if _PROSE.isdisjoint(path.suffixes)}
        incidents = {path: table for path, table in tables.items() if "log" in table.cells}
        indexes = {path: table for path, table in tables.items() if path not in incidents}
        if incidents:
            scenarios = {k: v for each in indexes.items() for k, v in _scenario_of_file(*each)}
            parts = [_incident(*each, scenarios, clock) for each in incidents.items()]
        elif indexes:
            notes.warning("no incident files: every day from an insider's start to end is labelled")
            parts = [_spans(*each, clock) for each in indexes.items()]
        else:
            raise InputError(f"there are no answers in {listing(paths)}")
        self._events = pl.concat(parts).with_row_index("answer")
        self.found: set[int] = set()  # the answers that the logs have shown

    def look_for(self, log: str, events: pl.DataFrame) -> None:
        """Note which answers occur among these events of `log`."""
        answers = self._events.filter(log=log)
        suspects = events.select("user", "time").join(answers, on="time", suffix="_answer")
        self.found.update(suspects.filter(name_key("user") == pl.col("user_answer"))["answer"])

    def label(self, days: pl.DataFrame, summary: Summary) -> pl.DataFrame:
        """`days` with their `scenario`. Raises `InputError` if no answer falls on any of them."""
        answers = self._events.with_columns(
            date=pl.col("time").dt.date(), found=pl.col("answer").is_in(list(self.found))
        )
        matched = answers.join(days, on=["user", "date"], how="semi")
        if matched.is_empty():
            raise InputError(
                f"none of {len(answers):,} answers matches a user and day of the logs: the answers"
                f" name {_extent(answers)}, the logs {_extent(days)}"
            )
        # One folder holds the answers of every release, and releases share user names.
        fit = matched.group_by("release").agg(pl.col("found").sum(), pl.len())
        release = fit.sort("found", "len", "release")["release"][-1]
        matched, n_answers = matched.filter(release=release), len(answers.filter(release=release))
        if n_others := len(answers) - n_answers:
            notes.info("set aside %s answers of other releases than %s", f"{n_others:,}", release)
        labels = matched.group_by("user", "date").agg(pl.col("scenario").min())
        summary["answers"] = {
            "total": n_answers,
            "matched": len(matched),
            "found_in_logs": matched["found"].sum(),
            "days": len(labels),
            "users": labels["user"].n_unique(),
        }
        labelled = days.join(labels, on=["user", "date"], how="left", maintain_order="left")
        return labelled.with_columns(pl.col("scenario").fill_null(BENIGN))


def _extent(rows: pl.DataFrame) -> str:
    users, dates = rows["user"].unique().sort(), rows["date"]
    return f"{listing(users, 2)} from {dates.min()!s} to {dates.max()!s}"


def _read(path: Path) -> ControlTable:
    """An incident file has no header, and its rows are as long as those of their logs."""
    lines = csv.reader(io.StringIO(read_text(path), newline=""))
    try:
        rows = [(lines.line_num, *[*row, "", "", ""][:4]) for row in lines if row]
    except csv.Error as error:
        raise InputError(f"{path}, line {lines.line_num}: {error}") from error
    if not rows or str(rows[0][1]).strip().lower() not in LOG_FIELDS:
        return ControlTable(path)
    return ControlTable(pl.DataFrame(rows, [LINE, "log", "id", "date", "user"], orient="row"), path)


def _scenario_of_file(path: Path, index: ControlTable) -> Iterator[tuple[str, str]]:
    fields = pick_fields(index.cells, ["user"], ["details", "scenario"], Layout(), path)
    if "details" in fields and "scenario" in fields:
        for _, details, scenario in fields.drop_nulls(["details", "scenario"]).iter_rows():
            yield _stem(details), scenario


def _stem(name: str) -> str:
    return name.partition(".csv")[0]


def _incident(
    path: Path, table: ControlTable, scenarios: dict[str, str], clock: TimeParser
) -> pl.DataFrame:
    named = _INCIDENT_NAME.search(path.name)
    release, scenario = named.groups() if named else ("", None)
    rows = table.cells
    is_short = rows["date"].is_null() | rows["user"].is_null()
    table.refuse(is_short, "the row does not start with log, id, date and user")
    return rows.select(
        name_key("log"),
        name_key("user"),
        release=pl.lit(release),
        scenario=pl.lit(scenarios.get(_stem(path.name)) or scenario or "insider"),
        time=_times(table, rows["date"], clock),
    )


def _spans(path: Path, table: ControlTable, clock: TimeParser) -> pl.DataFrame:
    needed = ["user", "start", "end"]
    index = pick_fields(table.cells, needed, ["scenario", "dataset"], Layout(), path)
    for field in needed:
        table.refuse(index[field].is_null(), f"the {field} is missing")
    order = find_date_order(pl.concat([index["start"], index["end"]]))
    start, end = (_times(table, index[edge], clock, order).dt.date() for edge in needed[1:])
    table.refuse(end < start, "the span ends before it starts")
    spans = index.select(
        log=pl.lit(""),
        user=name_key("user"),
        release=pl.col("dataset").fill_null("") if "dataset" in index else pl.lit(""),
        scenario=pl.col("scenario") if "scenario" in index else None,
        time=pl.date_ranges(start, end),
    )
    return spans.explode("time").with_columns(
        pl.col("time").cast(pl.Datetime("us")), pl.col("scenario").fill_null("insider")
    )


def _times(
    table: ControlTable, cells: pl.Series, clock: TimeParser, order: str | None = None
) -> pl.Series:
    try:
        times = table.times(clock.written(cells), order or clock.date_order(cells))
    except InputError as error:
        raise InputError(with_config_hint(error)) from error
    return times.zip_with(is_bare_date(cells), clock.local(times))  # a day has no time zone
