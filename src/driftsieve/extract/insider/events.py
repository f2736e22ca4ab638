"""One log as batches of events, under our own field names."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import text
from driftsieve.extract.insider.config import LOG_FIELDS, Config, Layout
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
