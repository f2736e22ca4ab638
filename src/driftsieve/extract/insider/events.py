"""The logs as batches of events and the staff directory as snapshots, under our field names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import polars as pl

from driftsieve.data.control import ControlTable
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import text
from driftsieve.extract.insider.config import (
    ACTIVITIES,
    DIRECTORY_FIELDS,
    LOG_FIELDS,
    Config,
    Layout,
)
from driftsieve.io.names import MALFORMED, match_names
from driftsieve.io.reading import Request
from driftsieve.io.source import open_bytes
from driftsieve.io.table import read_request
from driftsieve.io.times import find_date_order, parse_times

_CERT_HEADER, _CERT_TIME = re.compile(rb"\W*id\W+date\W+user\W+pc\W"), "%m/%d/%Y %H:%M:%S"
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d\d?[-/.]\d")
_OFFSET = r"(?i)((?:\d:\d\d|\dt\d{4})[\d:.,]*(?:\s*[ap]\.?m\.?)?) ?(?:utc|gmt)? ?[+-]\d\d?:?\d{0,2}"
_SYNONYMS = {
    **dict.fromkeys(("login", "log in", "log on", "signin", "sign in"), "logon"),
    **dict.fromkeys(("logout", "log out", "log off", "signout", "sign out"), "logoff"),
    **{f"{verb}ed": verb for verb in ("connect", "disconnect")},
    **{"sent": "send", "received": "receive"},
}
_DATED = re.compile(r"((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])(?:[-_]?([0-2]\d|3[01]))?(?!\d)")
ALWAYS = date(1, 1, 1)
Item = TypeVar("Item")


class TimeParser:
    """Reads the times of one company's logs and answers."""

    def __init__(self, files: dict[str, list[Path]], config: Config) -> None:
        self._files, self._config = files, config

    def date_order(self, dates: pl.Series) -> str | None:
        """The order of day and month. The logs are searched for it only if these dates are
        ambiguous.
        """
        return self._config.date_order or (self._shown_order if _need_order(dates) else None)

    @property
    def known_order(self) -> str | None:
        """The order that was given, or that the dates so far have needed."""
        return self._config.date_order or vars(self).get("_shown_order")

    def merge(self, other: "TimeParser") -> None:
        """Know the order too, if a copy of this one had to look for it."""
        if order := other.known_order:
            self._shown_order = order

    @cached_property
    def _shown_order(self) -> str | None:
        """CERT's order for its layout, or else that of the first unambiguous date in any log."""
        for log in LOG_FIELDS:
            for path in self._files.get(log, ()):
                with open_bytes(path) as file:
                    if _CERT_HEADER.match(file.read(64)):
                        return "mdy"
                for batch in read_fields(path, log, self._config.layout(log)):
                    if order := find_date_order(batch["date"]):
                        return order
                    if not _need_order(batch["date"]):
                        break
        return None

    def written(self, dates: pl.Series) -> pl.Series:
        """Drop UTC offsets unless a time zone is configured, so that 13:00-08:00 stays 13:00."""
        is_cut = not self._config.time_zone and dates.str.contains(_OFFSET).any()
        return dates.str.replace(_OFFSET, "$1") if is_cut else dates

    def local(self, times: pl.Series) -> pl.Series:
        zone = self._config.time_zone
        return times.dt.convert_time_zone(zone).dt.replace_time_zone(None) if zone else times

    def times(self, dates: pl.Series, path: Path, is_strict: bool) -> pl.Series:
        order = self.date_order(dates)
        times = _cert_times(dates) if order == "mdy" else None
        try:
            if times is None:
                is_strict = is_strict or (order is None and _need_order(dates))
                times = parse_times(self.written(dates), date_order=order, strict=is_strict)
        except InputError as error:
            raise InputError(f"{path}: {with_config_hint(error)}") from error
        return self.local(times)


def with_config_hint(error: InputError) -> str:
    """Point the message to --config, since this command has no --date-order."""
    cause = str(error).replace("say which with --date-order dmy|mdy", "write it like 2024-01-31")
    return f"{cause}, or set `date_order` in --config"


def _need_order(dates: pl.Series) -> bool:
    return any(map(_DAY_OR_MONTH_FIRST.match, dates.drop_nulls().head(100)))


def _cert_times(dates: pl.Series) -> pl.Series | None:
    """The times if all are spelled as CERT does, which is many times faster than finding out."""
    if not (dates.str.len_bytes() == len("01/31/2010 13:05:00")).all():
        return None
    times = dates.str.to_datetime(_CERT_TIME, time_unit="us", strict=False, cache=False)
    return times if times.null_count() == dates.null_count() else None


def name_key(column: str) -> pl.Expr:
    """Accounts and computers are the same in any letter case."""
    return text(column).str.to_lowercase()


def pick_fields(
    table: pl.DataFrame,
    required: Sequence[str],
    optional: Sequence[str],
    layout: Layout,
    path: Path,
) -> pl.DataFrame:
    """The fields that the table has, under our names."""
    spelled = {field: layout.columns.get(field, field) for field in (*required, *optional)}
    found = match_names(spelled.values(), table.columns)
    expected = (name for f, name in spelled.items() if f in required or f in layout.columns)
    if missing := [name for name in expected if name not in found]:
        raise InputError(
            f"{path}: no column {listing(missing)}; other spellings go under `columns` in --config"
        )
    return pl.DataFrame([table[found[n]].alias(f) for f, n in spelled.items() if n in found])


def _fields(log: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that it must have, and those that it may."""
    return ("date", "user", *LOG_FIELDS[log][0]), LOG_FIELDS[log][1]


def log_request(log: str, layout: Layout) -> Request:
    """Only `size` is read as a number."""
    names = {field: layout.columns.get(field, field) for field in sum(_fields(log), ())}
    as_text = [name for field, name in names.items() if field != "size"]
    return Request(list(names.values()), text_columns=as_text, verbatim=[names["user"]])


def read_fields(path: Path, log: str, layout: Layout) -> Iterator[pl.DataFrame]:
    for batch in read_request(path, log_request(log, layout)):
        yield pick_fields(batch, *_fields(log), layout, path)


class EventFile:
    """Turns the batches of one file into events, and tells what it could not count."""

    def __init__(self, path: Path, log: str, layout: Layout, clock: TimeParser) -> None:
        self._path, self._log, self._layout, self._clock = path, log, layout, clock
        self._activities: Counter[str] = Counter()
        self._n_skipped = 0

    def events(self, batch: pl.DataFrame, is_strict: bool) -> pl.DataFrame:
        """With `time`, `user` and the log's other fields; `activity` is in our words.

        Unless `is_strict`, an event with an unreadable date is left out, and such a size is none.
        """
        if MALFORMED in batch.columns:
            batch = batch.filter(pl.col(MALFORMED).is_null())
        if batch.is_empty():
            return batch
        batch = pick_fields(batch, *_fields(self._log), self._layout, self._path)
        if "size" in batch and batch["size"].dtype == pl.String:
            if is_strict:
                raise InputError(f"{self._path}: the size column holds text")
            batch = batch.with_columns(pl.col("size").cast(pl.Float64, strict=False))
        times = self._clock.times(batch["date"], self._path, is_strict)
        events = batch.with_columns(time=times).drop("date").drop_nulls(["time", "user"])
        if "activity" in events:
            own = {theirs.lower(): ours.lower() for theirs, ours in self._layout.activities.items()}
            words = name_key("activity").replace(_SYNONYMS | own).fill_null("")
            events = events.with_columns(words)
            self._activities.update(dict(events["activity"].value_counts().iter_rows()))
        self._n_skipped += len(batch) - len(events)
        return events

    def tell(self, is_whole: bool) -> None:
        if self._n_skipped:
            count = f"{self._n_skipped:,}"
            notes.warning("%s: left out %s rows without a date or a user", self._path, count)
        _name_unknown(self._activities, self._log, self._path, is_whole)


def _name_unknown(activities: Counter[str], log: str, path: Path, is_whole: bool) -> None:
    """Report unknown activities. A log with no known one is refused, unless it also gives a
    total.
    """
    known, has_total = ACTIVITIES[log], log in ("file", "http")
    unknown = sorted(a for a in activities if not (a.endswith(known) if has_total else a in known))
    remedy = f"map them to {listing(known)} under `activities` in --config"
    if is_whole and unknown and len(unknown) == len(activities) and not has_total:
        raise InputError(f"{path}: the activities are {listing(unknown)}; {remedy}")
    if n_events := sum(activities[each] for each in unknown):
        found = f"{n_events:,} events have the unknown activities {listing(unknown)}"
        notes.warning("%s: %s; to count them, %s", path, found, remedy)


def read_ahead(batches: Iterator[Item]) -> Iterator[Item]:
    """Reads the next batch while this one is counted, since much of reading uses one core."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def read_directory(path: Path, layout: Layout) -> pl.DataFrame:
    """The cells of one snapshot, which must not give a user two entries."""
    table = ControlTable(path)
    rows = directory_entries(table.cells, path, layout)
    entry = pl.struct("user", *(field for field in DIRECTORY_FIELDS if field in rows))
    is_again = pl.col("user").is_not_null() & ~pl.col("user").is_first_distinct()
    differs = rows.select(is_again & entry.is_first_distinct()).to_series()
    table.refuse(differs, "has another entry above", rows["user_id"])
    return table.cells


def directory_entries(cells: pl.DataFrame, path: Path, layout: Layout) -> pl.DataFrame:
    """With the `date` from which they were known."""
    rows = pick_fields(cells, ["user_id"], ["email", *DIRECTORY_FIELDS], layout, path)
    return rows.with_columns(date=_known_from(path), user=name_key("user_id"))


def _known_from(path: Path) -> date:
    dated = _DATED.search(path.name)
    if dated is None:
        return ALWAYS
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
    if n_early := (days["date"] < directory["date"][0]).sum():
        notes.warning("%s days have no role: no directory is older than they", f"{n_early:,}")
    known = directory.select("user", "date", *fields)
    joined = days.join_asof(known, on="date", by="user", check_sortedness=False)
    return joined.select("user", "date", *fields, *days.drop("user", "date").columns)
