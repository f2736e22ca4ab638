"""The answer files, which say which events belong to which scenario."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import BENIGN, Summary, text
from driftsieve.extract.insider.config import LOG_FIELDS, Config, Layout
from driftsieve.extract.insider.events import local_times, read_fields
from driftsieve.io.source import open_bytes

_INCIDENT_NAME = re.compile(r"(?<![a-zA-Z])r(?P<release>\d+(?:\.\d+)?)(?:-(?P<scenario>\d+))?")
_SCHEMA = dict.fromkeys(("log", "date", "user", "release", "scenario"), pl.String)


class Answers:
    """Malicious events: `log`, `time`, `user`, `release` and `scenario`.

    They come from incident files, whose rows are log rows. Only where there are none does each day
    from `start` to `end` of an index (`insiders.csv`) count, since most such days are ordinary.
    """

    def __init__(self, paths: Sequence[Path], config: Config) -> None:
        rows = {path: _incident_rows(path) for path in paths}
        indexes = [path for path in paths if not rows[path] and ".txt" not in path.suffixes]
        if any(rows.values()):
            scenarios = _scenario_of_file(indexes)
            parts = [_incident(path, rows[path], scenarios, config) for path in paths if rows[path]]
        elif indexes:
            notes.warning("no incident files: every day from an insider's start to end is labelled")
            parts = [_spans(path, config) for path in indexes]
        else:
            raise InputError(f"there are no answers in {listing(paths)}")
        self._events = pl.concat(parts).with_row_index("answer")
        self._found: set[int] = set()

    def look_for(self, log: str, events: pl.DataFrame) -> None:
        """Note which answers occur among these events of `log`."""
        answers = self._events.filter(log=log)
        suspects = events.select("user", "time").join(answers, on="time", suffix="_answer")
        self._found.update(suspects.filter(text("user") == pl.col("user_answer"))["answer"])

    def label(self, days: pl.DataFrame, summary: Summary) -> pl.DataFrame:
        """`days` with their `scenario`. Raises `InputError` if no answer falls on any of them."""
        answers = self._events.with_columns(
            date=pl.col("time").dt.date(), found=pl.col("answer").is_in(list(self._found))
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


def _incident_rows(path: Path) -> list[tuple[str, str, str]]:
    """The log, date and user of each row, or nothing if this is no incident file."""
    with open_bytes(path) as stream:
        lines = csv.reader(io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline=""))
        try:
            rows = [row for row in lines if row]
        except csv.Error as error:
            raise InputError(f"{path}: line {lines.line_num}: {error}") from error
    if not rows or rows[0][0] not in LOG_FIELDS:
        return []
    if short := [number for number, row in enumerate(rows, 1) if len(row) < 4]:
        raise InputError(f"{path}: row {short[0]} does not start with log, id, date and user")
    return [(log, date, user.strip()) for log, _, date, user, *_ in rows]


def _scenario_of_file(indexes: Sequence[Path]) -> dict[str, str]:
    return {
        _stem(details): scenario
        for path in indexes
        for batch in read_fields(path, [], ["details", "scenario"], Layout())
        if batch.width == 2
        for details, scenario in batch.drop_nulls().iter_rows()
    }


def _stem(name: str) -> str:
    return name.strip().partition(".csv")[0]


def _incident(
    path: Path, rows: list[tuple[str, str, str]], scenarios: dict[str, str], config: Config
) -> pl.DataFrame:
    named = _INCIDENT_NAME.search(path.name)
    release, scenario = named.groups() if named else ("", None)
    scenario = scenarios.get(_stem(path.name)) or scenario or "insider"
    events = pl.DataFrame([(*row, release, scenario) for row in rows], _SCHEMA, orient="row")
    return events.with_columns(time=local_times(events["date"], path, config)).drop("date")


def _spans(path: Path, config: Config) -> pl.DataFrame:
    batches = read_fields(path, ["user", "start", "end"], ["scenario", "dataset"], Layout())
    index = pl.concat(batches)
    start, end = (local_times(index[edge], path, config).dt.date() for edge in ("start", "end"))
    spans = index.select(
        log=pl.lit(""),
        user=text("user"),
        release=text("dataset").fill_null("") if "dataset" in index.columns else pl.lit(""),
        scenario=text("scenario") if "scenario" in index.columns else None,
        time=pl.date_ranges(start, end),
    )
    return spans.explode("time").with_columns(
        pl.col("time").cast(pl.Datetime("us")), pl.col("scenario").fill_null("insider")
    )
