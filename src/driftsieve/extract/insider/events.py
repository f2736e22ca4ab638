"""The logs as batches of events and the staff directory as snapshots, under our field names."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import text
from driftsieve.extract.insider.config import DIRECTORY_FIELDS, LOG_FIELDS, Config, Layout
from driftsieve.io.names import match_names
from driftsieve.io.table import read_batches
from driftsieve.io.times import parse_times

_CERT_TIME = "%m/%d/%Y %H:%M:%S"


def read_fields(
    path: Path, required: Sequence[str], optional: Sequence[str], layout: Layout
) -> Iterator[pl.DataFrame]:
    """Batches of the fields that the file has. Only `size` is read as a number."""
    spelled = {field: layout.columns.get(field, field) for field in (*required, *optional)}
    names = list(spelled.values())
    as_text = [name for field, name in spelled.items() if field != "size"]
    for batch in read_batches(path, columns=names, text_columns=as_text):
        found = match_names(names, batch.columns)
        expected = (name for f, name in spelled.items() if f in required or f in layout.columns)
        if missing := [name for name in expected if name not in found]:
            raise InputError(
                f"{path}: no column {listing(missing)};"
                " other spellings go under `columns` in --config"
            )
        yield batch.select(
            **{f: pl.col(found[name]) for f, name in spelled.items() if name in found}
        )


def read_events(path: Path, log: str, config: Config) -> Iterator[pl.DataFrame]:
    """Batches with `time`, `user` and the log's other fields; `activity` is in lower case."""
    required, optional = LOG_FIELDS[log]
    layout = config.layout(log)
    activities = {theirs.lower(): ours.lower() for theirs, ours in layout.activities.items()}
    n_skipped = 0
    for batch in _read_ahead(read_fields(path, ("date", "user", *required), optional, layout)):
        events = batch.with_columns(time=local_times(batch["date"], path, config)).drop("date")
        if "activity" in events.columns:
            events = events.with_columns(text("activity").str.to_lowercase().replace(activities))
        events = events.drop_nulls(["time", "user"])
        n_skipped += len(batch) - len(events)
        yield events
    if n_skipped:
        notes.warning("%s: left out %s rows without a date or a user", path, f"{n_skipped:,}")


def _read_ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Reads the next batch while this one is counted, since much of reading uses one core."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def local_times(dates: pl.Series, path: Path, config: Config) -> pl.Series:
    """Times on the company's clock."""
    times = _cert_times(dates) if config.date_order == "mdy" else None
    if times is None:
        try:
            times = parse_times(dates, date_order=config.date_order)
        except InputError as error:
            raise InputError(f"{path}: {error}, or set `date_order` in --config") from error
    if config.time_zone:
        times = times.dt.convert_time_zone(config.time_zone).dt.replace_time_zone(None)
    return times


def _cert_times(dates: pl.Series) -> pl.Series | None:
    """The times if all are spelled as CERT does, which is many times faster than finding out."""
    if dates.dtype != pl.String or not (dates.str.len_bytes() == len("01/31/2010 13:05:00")).all():
        return None
    times = dates.str.to_datetime(_CERT_TIME, time_unit="us", strict=False, cache=False)
    return times if times.null_count() == dates.null_count() else None


_DATED = re.compile(r"((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])(?:[-_]?([0-2]\d|3[01]))?(?!\d)")
_ALWAYS = date(1, 1, 1)


def read_directory(paths: Sequence[Path], layout: Layout) -> pl.DataFrame:
    """Every snapshot's rows, with the `date` from which they were known, oldest first."""
    batches = [
        batch.with_columns(date=_known_from(path), user=text("user_id"))
        for path in paths
        for batch in read_fields(path, ["user_id"], ["email", *DIRECTORY_FIELDS], layout)
    ]
    return pl.concat(batches, how="diagonal_relaxed").sort("date", maintain_order=True)


def _known_from(path: Path) -> date:
    dated = _DATED.search(path.name)
    if dated is None:
        return _ALWAYS
    month = date(int(dated[1]), int(dated[2]), 1)
    if dated[3]:
        return month + timedelta(days=int(dated[3]))
    return (month + timedelta(days=31)).replace(day=1)


def with_roles(days: pl.DataFrame, directory: pl.DataFrame) -> pl.DataFrame:
    """`days`, which are in date order for each user, with what the directory then said.

    People who leave drop out of later snapshots, and insiders tend to leave. So a snapshot counts
    only once its date has passed, and a user keeps their last known entry for good.
    """
    fields = [field for field in DIRECTORY_FIELDS if field in directory.columns]
    undated = directory.filter(date=_ALWAYS)
    if len(undated) and len(days.join(undated, on="user", how="anti")):
        notes.warning(
            "an undated directory lacks some users, which may give away who left later:"
            " it is not used. Name it after its month, as in 2024-01.csv"
        )
        directory = directory.filter(pl.col("date") != _ALWAYS)
    if directory.is_empty():
        return days
    if n_early := (days["date"] < directory["date"][0]).sum():
        notes.warning("%s days have no role: no directory is older than they", f"{n_early:,}")
    known = directory.select("user", "date", *fields)
    joined = days.join_asof(known, on="date", by="user", check_sortedness=False)
    return joined.select("user", "date", *fields, *days.drop("user", "date").columns)
