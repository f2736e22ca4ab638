"""Logon, device, file, e-mail and web logs, streamed and added up per user and day."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from driftsieve.data.frames import cluster_for, is_path
from driftsieve.data.metadata import SETTING
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import Summary, class_counts, files_under, text
from driftsieve.extract.insider.answers import Answers
from driftsieve.extract.insider.config import (
    DIRECTORY_FIELDS,
    LOG_FIELDS,
    Config,
    find_files,
    log_of,
    read_config,
    stored_config,
)
from driftsieve.extract.insider.counts import event_counts, is_activity, pc_counts
from driftsieve.extract.insider.events import (
    ALWAYS,
    EventFile,
    TimeParser,
    directory_entries,
    log_request,
    name_key,
    read_ahead,
    read_directory,
    read_fields,
    with_roles,
)
from driftsieve.extract.step import Input, Run, State, Step, Wanted, stacked
from driftsieve.io.folders import Sources, as_list
from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Request
from driftsieve.io.source import Source, source_name
from driftsieve.io.spread import map_files
from driftsieve.io.table import read_request

_DAY = ("user", "date")
_PC_FEATURES = ("distinct_pcs", "other_pcs", "other_users_pcs")
_LATENESS = timedelta(hours=1)
_LONGEST_DELAY = timedelta(days=30)  # an event from further back shows that a clock was wrong
_MOST_REMEMBERED = 1_000_000  # names, and pairs of user and PC
_UNSTORED = {"stored": False}


def extract_insider(
    paths: Sources,
    *,
    config: Source | None = None,
    answers: Source | None = None,
    scheduler: Any = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    r"""Count each user's daily activity in logon, USB, file, e-mail and web logs.

    The result has a row for each user and day with any activity, sorted by user and date. `paths`
    are logs, or folders with logs, `ldap/` and `answers/`. `config` is a TOML file that describes
    logs which are not in the CERT layout. `answers` lists the malicious events, and adds the label
    `scenario`; it is an `InputError` if none of them matches. A `summary` dictionary is filled with
    what `--json` prints. With `scheduler`, a Dask
    client or address, each log is counted on one of its workers.

    >>> from pathlib import Path
    >>> import driftsieve as ds
    >>> _ = Path("logon.csv").write_text(
    ...     "id,date,user,pc,activity\n"
    ...     "1,2024-03-04 08:00:00,ann,PC-1,Logon\n"
    ...     "2,2024-03-04 23:30:00,ann,PC-1,Logon\n"
    ... )
    >>> ds.extract_insider("logon.csv").select("user", "logons").rows()
    [('ann', 2)]
    """
    step = Insider.of({"config": config, "answers": answers}).for_source(paths, None)
    step = replace(step, cluster=cluster_for(scheduler, paths))
    run = step.start()
    days = stacked(run.through(lambda: step.read(paths)))
    if summary is not None:
        summary |= run.summary()
    return days


@dataclass(frozen=True, kw_only=True)
class Insider(Step):
    kind = "insider"

    config: dict[str, Any] = field(default_factory=dict)  # with the domain and date order found
    counts: dict[str, list[str]] | None = None  # the columns that each log gave in fitting
    has_undated_directory: bool = True
    # For one whole source: its answers, if they lie elsewhere, and its files.
    answers: Source | None = field(default=None, metadata=_UNSTORED)
    found: dict[str, list[Path]] | None = field(default=None, metadata=_UNSTORED)

    def __post_init__(self) -> None:
        stored_config(self.config)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Insider":
        config = read_config(path) if (path := options.get("config")) else Config()
        config.date_order = options.get("date_order") or config.date_order
        return cls(config=_plain(config), answers=options.get("answers"))

    entity, clock, period, delay = "user", "date", 86_400, _LATENESS.seconds

    def has_made(self, columns: Sequence[str]) -> bool:
        counts = self.counts or {}  # the directory's columns are in raw input too
        return any(name in columns for log in LOG_FIELDS for name in counts.get(log, ()))

    def for_source(self, source: Any, wanted: Wanted) -> "Insider":
        if not is_path(source):
            raise InputError("insider logs are told apart by name, so give files or a folder")
        config, files = stored_config(self.config), self._find(source)
        if not files.keys() & LOG_FIELDS.keys():
            paths = listing(as_list(source))
            raise InputError(f"there is no activity log, {listing(LOG_FIELDS)}, in {paths}")
        for log, names in (self.counts or {}).items():
            if log not in files and (used := [n for n in names if wanted is None or n in wanted]):
                raise InputError(
                    f"there is no {log} log, which the model needs for {listing(used)}"
                )
        if self.answers:
            files["answers"] = files_under(Path(self.answers))
        if "email" in files and not config.domains and self.counts is None:
            config.domain = _likely_domain(files, config)
        return replace(self, config=_plain(config), found=files)

    def start(self, wanted: Wanted = None) -> "_InsiderRun":
        return _InsiderRun(self, wanted)

    def _find(self, paths: Sources) -> dict[str, list[Path]]:
        return find_files([Path(path) for path in as_list(paths)], stored_config(self.config))

    def files(self, paths: Sources) -> list[Source]:
        found = self._find(paths)
        return [file for log in ("ldap", *LOG_FIELDS) for file in found.get(log, ())]

    def request(self, file: Source, wanted: Wanted = None) -> Request:
        config = stored_config(self.config)
        if (log := log_of(Path(file), config)) in LOG_FIELDS:
            return log_request(log, config.layout(log))
        return Request(text_columns=["*"], verbatim=["*"])

    def read(
        self, source: Any, wanted: Wanted = None, mark_malformed: bool = False
    ) -> Iterator[tuple[pl.DataFrame, Source]]:
        config = stored_config(self.config)
        for file in map(Path, self.files(source)):
            if log_of(file, config) == "ldap":
                yield read_directory(file, config.layout("ldap")), file
            elif not self.cluster:  # else the run has its workers count them
                request = replace(self.request(file), mark_malformed=mark_malformed)
                yield from ((batch, file) for batch in read_ahead(read_request(file, request)))


class _InsiderRun(Run):
    """The logs come one after another, so no event closes a day: only `wait` and `flush` do."""

    step: Insider

    def __init__(self, step: Insider, wanted: Wanted) -> None:
        super().__init__(step)
        self._summary: Summary = {"events": {}}
        self._wanted, self._config, files = wanted, stored_config(step.config), step.found or {}
        self._clock = TimeParser(files, self._config)
        is_labelled = "answers" in files and self._wants("scenario")
        self._answers = Answers(files["answers"], self._clock) if is_labelled else None
        self._files: dict[Source, EventFile] = {}
        self._open = {log: _Totals(_DAY) for log in LOG_FIELDS} | {"pc": _Totals((*_DAY, "pc"))}
        self._latest: datetime | None = None  # of the events since the last wait that had any
        self._has_waited = True
        self._first_open = ALWAYS
        self._directory = pl.DataFrame()
        self._names = pl.DataFrame(schema={"user": pl.String, "name": pl.String})
        self._pcs = pl.DataFrame(schema={"user": pl.String, "pc": pl.String, "days": pl.Int64})

    def _wants(self, *names: str) -> bool:
        return self._wanted is None or any(name in self._wanted for name in names)

    def through(self, batches: Input) -> Iterator[pl.DataFrame]:
        if self.step.cluster:
            blank, found = deepcopy(self), self.step.found or {}
            # A worker has another working directory, and may have to search for the date order.
            places = {log: [*map(Path.absolute, files)] for log, files in found.items()}
            blank._clock = TimeParser(places, self._config)
            for directory, file in batches():
                self.push(directory, file)
            logs = [file for log in LOG_FIELDS for file in found.get(log, ())]
            for runs in map_files(partial(_count_log, blank), logs, self.step.cluster):
                self._merge(*runs)
        return super().through(list if self.step.cluster else batches)

    def _merge(self, other: "_InsiderRun") -> None:
        """Add what another run has counted."""
        self._files |= other._files
        self._clock.merge(other._clock)
        for log, count in other._summary["events"].items():
            self._summary["events"][log] = self._summary["events"].get(log, 0) + count
        for log, totals in other._open.items():
            for part in totals.parts:
                self._open[log].add(part)
        if self._answers and other._answers:
            self._answers.found |= other._answers.found

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        path, config = Path(file), self._config
        if (log := log_of(path, config)) == "ldap":
            entries = directory_entries(batch, path, config.layout(log))
            self._directory = stacked([self._directory, entries.drop("user_id")])
        elif log in LOG_FIELDS:
            if file not in self._files:
                self._files[file] = EventFile(path, log, config.layout(log), self._clock)
            events = self._files[file].events(batch, self.step.counts is None)
            n_marked = batch[MALFORMED].count() if MALFORMED in batch else 0
            self.n_incomplete += len(batch) - n_marked - len(events)
            self._count(log, events)
        else:
            raise InputError(f"{file}: its name is not that of a log, {listing(LOG_FIELDS)}")
        return pl.DataFrame()

    def _count(self, log: str, events: pl.DataFrame) -> None:
        self._summary["events"][log] = self._summary["events"].get(log, 0) + len(events)
        if events.is_empty():
            return
        own, fields = pl.col("time").dt.date(), events.columns
        if self._first_open != ALWAYS:
            is_late = own.is_between(self._first_open - _LONGEST_DELAY, self._first_open)
            own = pl.when(is_late).then(self._first_open).otherwise(own)
        day = ("user", own.alias("date"))
        counts = event_counts(log, fields, self._config)
        added = events.lazy().select(*day, **{k: n for k, n in counts.items() if self._wants(k)})
        self._open[log].add(added.group_by(_DAY).sum().collect().with_columns(name=text("user")))
        if "pc" in fields and self._wants(*_PC_FEATURES):
            used = events.filter(is_activity("logon", fields), text("pc").is_not_null())
            self._open["pc"].add(used.group_by(*day, name_key("pc")).len("logons"))
        if self._answers:
            self._answers.look_for(log, events)
        latest: Any = events["time"].max()
        self._latest = latest if self._has_waited else max(latest, self._latest or latest)
        self._has_waited = False

    def wait(self, seconds: float) -> pl.DataFrame:
        self._has_waited = True
        self._tell(is_whole=False)
        if self._latest is None:
            return pl.DataFrame()
        now = self._latest + timedelta(seconds=min(seconds, _LONGEST_DELAY.total_seconds()))
        return self._close((now - _LATENESS).date())

    def flush(self) -> pl.DataFrame:
        self._tell(is_whole=True)
        days = self._close(date.max)
        if self.step.found is None:
            return days
        if days.is_empty():
            raise InputError("no event has both a date and a user")
        self.step = replace(self.step, found=None, answers=None)
        return days.sort(_DAY)

    def _tell(self, is_whole: bool) -> None:
        for file in self._files.values():
            file.tell(is_whole)
        self._files.clear()

    def _close(self, end: date) -> pl.DataFrame:
        """The days before `end`, in order of time."""
        if all(totals.first_day >= end for totals in self._open.values()):
            return pl.DataFrame()
        logs = {log: totals.take(end) for log, totals in self._open.items() if totals.parts}
        if "pc" in logs:
            counts, pcs = pc_counts(logs.pop("pc"), self._pcs)
            logs["logon"] = _added_up([logs["logon"], counts], _DAY)
            self._pcs = pcs.head(_MOST_REMEMBERED)
        days = _added_up(list(logs.values()), _DAY).sort("date", "user")
        if days.is_empty():
            return days
        self._first_open = days["date"][-1] + timedelta(days=1)
        days = self._with_roles(days)
        if self.step.counts is None:
            self._learn(logs, days)
        days = self._as_fitted(days)
        if self._answers:
            days = self._labelled(days, self._answers)
        elif self._wanted is None:
            notes.info(
                "the days have no labels. Put known incidents in answers/ beside the logs, or give "
                "--answers to `fit` or `extract insider`; `fit --method novelty` needs none"
            )
        # The first day's spelling, so that later logs never rename anyone.
        names = pl.concat([self._names, days.select("user", "name")])
        names = names.unique("user", keep="first", maintain_order=True)
        self._names = names.tail(_MOST_REMEMBERED)
        return days.drop("name").with_columns(pl.col("user").replace_strict(*names))

    def _with_roles(self, days: pl.DataFrame) -> pl.DataFrame:
        if self._directory.is_empty():
            return days
        directory = self._directory.sort("date", maintain_order=True)
        undated = directory.filter(date=ALWAYS)
        if self.step.counts is None and len(undated) and len(days.join(undated, "user", "anti")):
            notes.warning(
                "an undated directory lacks some users, which may give away who left later:"
                " it is not used. Name it after its month, as in 2024-01.csv"
            )
            self.step = replace(self.step, has_undated_directory=False)
        if not self.step.has_undated_directory:
            directory = directory.filter(pl.col("date") != ALWAYS)
        is_coming = pl.col("date") >= self._first_open
        is_current = pl.struct("user", is_coming).is_last_distinct()
        self._directory = directory.filter(is_coming | is_current)
        return with_roles(days, directory) if len(directory) else days

    def _learn(self, logs: dict[str, pl.DataFrame], days: pl.DataFrame) -> None:
        counts = {"ldap": [name for name in DIRECTORY_FIELDS if name in days]}
        counts |= {log: totals.drop(*_DAY, "name").columns for log, totals in logs.items()}
        config = self.step.config | {"date_order": self._clock.known_order}
        self.step = replace(self.step, counts=counts, config=config)

    def _as_fitted(self, days: pl.DataFrame) -> pl.DataFrame:
        """A log in which nothing happened on these days counts zero."""
        columns = [
            pl.col(name) if name in days else blank.alias(name)
            for log, names in (self.step.counts or {}).items()
            for blank in [pl.lit(None, pl.String) if log == "ldap" else pl.lit(0, pl.Int64)]
            for name in filter(self._wants, names)
        ]
        settings = pl.lit(self._config.summary).alias(f"{SETTING}config")
        return days.select(*_DAY, "name", *columns, settings)

    def _labelled(self, days: pl.DataFrame, answers: Answers) -> pl.DataFrame:
        try:
            days = answers.label(days, self._summary)
        except InputError as error:
            if self._wanted is None:
                raise
            notes.warning("the days have no labels, since %s", error)
            return days
        self._summary["classes"] = class_counts(days["scenario"])
        return days

    def summary(self) -> Summary:
        return self._summary

    def state(self) -> State:
        clock = {"latest": self._latest, "has_waited": self._has_waited, "open": self._first_open}
        state = {log: totals.total() for log, totals in self._open.items() if totals.parts}
        state |= {"clock": pl.DataFrame([clock]), "names": self._names, "pcs": self._pcs}
        return state | ({"directory": self._directory} if len(self._directory) else {})

    def restore(self, state: State) -> None:
        self._latest, self._has_waited, self._first_open = state["clock"].row(0)
        self._names, self._pcs = state["names"], state["pcs"]
        self._directory = state.get("directory", self._directory)
        for log in self._open.keys() & state.keys():
            self._open[log].add(state[log])


def _count_log(blank: _InsiderRun, file: Source) -> Iterator[_InsiderRun]:
    """A run with the totals of one file. A fitted step passes over lines that cannot be read."""
    run, name = deepcopy(blank), Path(source_name(file))
    request = replace(run.step.request(name), mark_malformed=run.step.counts is not None)
    for batch in read_request(file, request):
        run.push(batch, name)
    yield run


class _Totals:
    """Sums per key, merged often enough that memory follows the result and not the log."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self.parts: list[pl.DataFrame] = []

    @property
    def first_day(self) -> date:
        firsts: list[Any] = [part["date"].min() for part in self.parts if len(part)]
        return min(firsts, default=date.max)

    def add(self, part: pl.DataFrame) -> None:
        self.parts.append(part)
        if sum(map(len, self.parts)) > 3 * len(self.parts[0]) + 1_000_000:
            self.total()

    def total(self) -> pl.DataFrame:
        self.parts = [_added_up(self.parts, self._keys)]
        return self.parts[0]

    def take(self, end: date) -> pl.DataFrame:
        """Remove the days before `end`."""
        total = self.total()
        self.parts = [total.filter(pl.col("date") >= end)]
        return total.filter(pl.col("date") < end)


def _added_up(parts: Sequence[pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    """A feature that a part lacks counts as zero. `name` is a spelling of the user."""
    rows = pl.concat(parts, how="diagonal_relaxed").with_columns(name_key("user"))
    sums = pl.exclude(*keys, "name").cast(pl.Int64).sum()
    return rows.drop_nulls("user").group_by(keys).agg(sums, pl.col("^name$").min())


def _plain(config: Config) -> dict[str, Any]:
    content: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(config))
    return content


def _likely_domain(files: dict[str, list[Path]], config: Config) -> list[str]:
    """The commonest domain in the first directory, or else among the first senders."""
    rows = pl.DataFrame()
    for path in files.get("ldap", [])[:1]:
        rows = directory_entries(
            read_directory(path, config.layout("ldap")), path, config.layout("ldap")
        )
    if "email" in rows:
        addresses = rows["email"]
    else:
        first = next(read_fields(files["email"][0], "email", config.layout("email")))
        addresses = first["from"] if "from" in first.columns else pl.Series(dtype=pl.String)
    domains = addresses.str.extract(r"@([\w.-]+)").str.to_lowercase().drop_nulls()
    if domains.is_empty():
        notes.warning("external mail is not counted: set the company's `domain` in --config")
        return []
    domain = domains.mode().sort()[0]
    notes.info("taking %s as the company's mail domain; `domain` in --config changes it", domain)
    return [domain]
