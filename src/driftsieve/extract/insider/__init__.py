"""Logon, device, file, e-mail and web logs, streamed and added up per user and day."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from driftsieve.errors import InputError, notes
from driftsieve.extract.common import Summary, class_counts, files_under, text
from driftsieve.extract.insider.answers import Answers
from driftsieve.extract.insider.config import (
    LOG_FIELDS,
    Config,
    find_files,
    read_config,
)
from driftsieve.extract.insider.counts import (
    event_counts,
    is_activity,
    pc_counts,
)
from driftsieve.extract.insider.events import (
    Clock,
    name_key,
    read_directory,
    read_events,
    read_fields,
    with_roles,
)
from driftsieve.io.folders import as_list
from driftsieve.io.source import Source
from driftsieve.io.table import Sources

_DAY = ("user", "date")


def extract_insider(
    paths: Sources,
    *,
    config: Source | None = None,
    answers: Source | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """A row for each user and day with any activity, sorted by user and date.

    `paths` are logs, or folders with logs, `ldap/` and `answers/`. `config` is a TOML file. With
    answers, the last column is `scenario`; it is an `InputError` if none of them matches.
    """
    summary = {} if summary is None else summary
    settings = read_config(config) if config else Config()
    files = find_files([Path(path) for path in as_list(paths)], settings)
    if answers:
        files["answers"] = files_under(Path(answers))
    clock = Clock(files, settings)
    key = Answers(files["answers"], clock) if "answers" in files else None
    directory = read_directory(files["ldap"], settings.layout("ldap")) if "ldap" in files else None
    if "email" in files and not settings.domains:
        settings.domain = _likely_domain(files["email"][0], directory, settings)

    parts, summary["events"] = [], {}
    for log in filter(files.__contains__, LOG_FIELDS):
        counts, summary["events"][log] = _count_log(log, files[log], settings, clock, key)
        parts.append(counts)
    days = _added_up(parts, _DAY).sort(_DAY)
    if days.is_empty():
        raise InputError("no event has both a date and a user")
    if directory is not None:
        days = with_roles(days, directory)
    if key:
        days = key.label(days, summary)
        summary["classes"] = class_counts(days["scenario"])
    else:
        notes.info("no labels: to fit a detector, give the known incidents with --answers")
    # The first day's spelling, so that later logs never rename anyone.
    return days.with_columns(user=pl.col("name").first().over("user")).drop("name").sort(_DAY)


def _count_log(
    log: str, paths: Sequence[Path], config: Config, clock: Clock, answers: Answers | None
) -> tuple[pl.DataFrame, int]:
    """The log's features per user and day, and its number of events."""
    day = ("user", pl.col("time").dt.date().alias("date"))
    counts, logons = _Totals(_DAY), _Totals((*_DAY, "pc"))
    n_events = 0
    for path in paths:
        for events in read_events(path, log, config.layout(log), clock):
            n_events += len(events)
            fields = events.columns
            added = events.lazy().select(*day, **event_counts(log, fields, config))
            counts.add(added.group_by(_DAY).sum().collect().with_columns(name=text("user")))
            if "pc" in fields:
                used = events.filter(is_activity("logon", fields), text("pc").is_not_null())
                logons.add(used.group_by(*day, name_key("pc")).len("logons"))
            if answers:
                answers.look_for(log, events)
    if logons.parts:
        counts.add(pc_counts(logons.total()))
    return counts.total(), n_events


class _Totals:
    """Sums per key, merged often enough that memory follows the result and not the log."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self.parts: list[pl.DataFrame] = []

    def add(self, part: pl.DataFrame) -> None:
        self.parts.append(part)
        if sum(map(len, self.parts)) > 3 * len(self.parts[0]) + 1_000_000:
            self.parts = [self.total()]

    def total(self) -> pl.DataFrame:
        return _added_up(self.parts, self._keys)


def _added_up(parts: Sequence[pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    """A feature that a part lacks counts as zero. `name` is a spelling of the user."""
    stacked = pl.concat(parts, how="diagonal_relaxed").with_columns(name_key("user"))
    sums = pl.exclude(*keys, "name").cast(pl.Int64).sum()
    return stacked.drop_nulls("user").group_by(keys).agg(sums, pl.col("^name$").min())


def _likely_domain(email_log: Path, directory: pl.DataFrame | None, config: Config) -> list[str]:
    """The commonest domain in the directory, or else among the first senders."""
    if directory is not None and "email" in directory.columns:
        addresses = directory["email"]
    else:
        first = next(read_fields(email_log, "email", config.layout("email")))
        addresses = first["from"] if "from" in first.columns else pl.Series(dtype=pl.String)
    domains = addresses.str.extract(r"@([\w.-]+)").str.to_lowercase().drop_nulls()
    if domains.is_empty():
        notes.warning("external mail is not counted: set the company's `domain` in --config")
        return []
    domain = domains.mode().sort()[0]
    notes.info("taking %s as the company's mail domain; `domain` in --config changes it", domain)
    return [domain]
