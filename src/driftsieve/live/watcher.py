"""The loop of `watch`.

Events are saved together with the state before they are written out. So a stop loses nothing, and
any event that is repeated afterwards is identical.
"""

import hashlib
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from driftsieve.analysis.staleness import StaleTest
from driftsieve.detector.detector import Detector, load
from driftsieve.detector.pipeline import ScoringOptions
from driftsieve.detector.policy.allow import AllowList
from driftsieve.detector.policy.incidents import DAY, SECOND, Incidents, timestamp
from driftsieve.detector.policy.triage import Triage, row_period
from driftsieve.detector.stream import ScoredBatch
from driftsieve.errors import InputError, no_such, notes
from driftsieve.extract.flows.joins import UNJOINED
from driftsieve.extract.flows.reading import is_joined_log
from driftsieve.io.folders import Sources, as_list
from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Reading
from driftsieve.io.source import STDIN, Source
from driftsieve.io.times import duration_seconds
from driftsieve.live.chunks import Chunk
from driftsieve.live.file_filter import first_time, is_wanted
from driftsieve.live.follow import Failure, FileOrder, Follower
from driftsieve.live.siem import FORMATS, Event
from driftsieve.live.staleness import RecentCounts
from driftsieve.live.state import Labels, Store, locked, open_store

_POLL_SECONDS = 0.1
_SAVE_SECONDS = 5  # save at least this often while rows arrive
_SAVING_SHARE = 0.1  # of the time, at most, goes on saving during a backlog
_MOST_UNSTAGED = 5000  # incidents or events in memory
_MOST_GATHERED = 20_000  # rows
_PATIENCE_SECONDS = 3  # how long --once waits for a file that is being copied
_SHORTEST_SILENCE = 900
_INCOMPLETE = "a record without a time, or without a source or user"
_MODEL, _MODEL_GIVEN, _MODEL_COPY = "model", "given.sieve", "before.sieve"


def watch(
    model: Detector | Source, paths: Sources, *, state: Source, **keywords: Any
) -> Iterator[Event]:
    """Follow growing logs, and yield incidents and health events as dictionaries.

    `model` is a detector or its file. `state` is a folder that remembers how far each log was read,
    so that the next call goes on from there. If you leave the loop early, the latest events come
    again on the next call. With `once=True`, it stops at the end of the logs.

    The other keywords are the options of `driftsieve watch`: `flush`, `format`, `allow`,
    `max_incidents`, `gap`, `silence`, `group`, `time`, `false_alarm_rate`, `date_order`, `decimal`
    and `jobs`.

    >>> import polars as pl
    >>> import driftsieve as ds
    >>> past = ds.make_drifting(500).select("stable_3", "label")
    >>> detector = ds.fit(past, method="all", model="linear")
    >>> pl.DataFrame({"host": ["pc1", "pc2"], "stable_3": [4.5, 0.0]}).write_csv("live.csv")
    >>> for event in ds.watch(detector, "live.csv", state="state", once=True):
    ...     print(event["kind"], event["entity"], event["predicted"])
    incident pc1 ransomware
    """
    with closing(event_batches(model, paths, state, **keywords)) as batches:
        for events in batches:
            yield from events


def event_batches(
    model: Detector | Source,
    paths: Sources,
    state: Source,
    *,
    once: bool = False,
    flush: bool = False,
    format: str = "jsonl",
    **keywords: Any,
) -> Generator[list[Event], None, None]:
    """Yield batches of events. Each counts as delivered when the next is asked for."""
    if format not in FORMATS:
        raise no_such("format", format, FORMATS)
    if flush and not once:
        raise InputError("--flush says that the logs are complete, so it needs --once")
    with ExitStack() as stack:
        stack.enter_context(locked(state))
        store = stack.enter_context(open_store(state, create=True))
        watcher = _Watcher(model, paths, Path(state), store, once, **keywords)
        stack.callback(watcher.follower.close)
        for events in watcher.run(flush):
            yield list(map(FORMATS[format], events))


class _Watcher:
    def __init__(
        self,
        model: Detector | Source,
        paths: Sources,
        folder: Path,
        store: Store,
        once: bool,
        allow: Source | None = None,
        max_incidents: int | str | None = None,
        gap: str | int | None = None,
        silence: str | int | None = None,
        output: Source | None = None,
        **scoring: Any,
    ) -> None:
        self._store, self._once, self._folder = store, once, folder
        self._saved = saved = store.saved()
        self._health, self._options = saved.health, ScoringOptions(**scoring)
        self._silence = silence and duration_seconds(silence, "silence")
        self._roots = [self._root(path) for path in as_list(paths)]
        incidents = Incidents(saved.progress, store.incidents(only_open=True), store.closed_ids())
        self._triage = Triage(self._options, gap, max_incidents, incidents)
        if isinstance(model, Detector):
            model.save(folder / _MODEL_GIVEN)
            model = folder / _MODEL_GIVEN
        self._model_file, self._allow_file = model, allow
        ours = [Path(path) for path in (folder, model, allow, output) if path]
        self.follower = Follower(self._roots, saved.places, self._rank, ours)
        self._versions = {path: _version(path) for path in (model, allow) if path}
        self._has_staged_events = False
        self._reading: Reading | None = None
        self._first_fault = ""
        self._gathered: list[pl.DataFrame] = []
        self._sound_schema: pl.Schema | None = None  # of the latest rows, if all were scored
        self._load_allow_list()
        self._start_model()
        self._is_unsaved, self._saved_at, self._next_save = True, time.monotonic(), 0.0

    def run(self, flush: bool) -> Iterator[list[Event]]:
        yield from self._save()  # records the start, and yields what the last run left undelivered
        deadline = None
        while True:
            self._reload()
            looked = time.time()
            for chunk in self.follower.chunks(self._once, flush):
                self._take(chunk)
                if self._is_save_due(is_caught_up=False):
                    yield from self._save()
                    self._reload()
            self._push_gathered()
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if self._once and not (self.follower.is_waiting and time.monotonic() < deadline):
                break
            if not self._once:
                if time.time() - looked < 1:  # after a backlog, more may have come meanwhile
                    self._tell_silence(looked)
                    self._pass_time(looked)
                if self._is_save_due(is_caught_up=True):
                    yield from self._save()
            time.sleep(_POLL_SECONDS)
        if flush:
            self._take_batches(self._stream.flush())
        else:
            self._tell_silence(looked)
        self._pass_time(looked)
        self._triage.incidents.write_grown()
        self._tell_stale(self._saved.tally.judge(self._stale_test))
        yield from self._save(is_last=True)
        if self._first_fault and not self._saved.places.logged:  # nothing was ever read
            raise InputError(self._first_fault)

    def _root(self, path: Source) -> Path:
        root = Path(path).absolute()
        if path == STDIN or (root.exists() and not (root.is_file() or root.is_dir())):
            raise InputError(f"{path}: watch keeps its place in files; score takes a stream")
        # Between a rotation and the sensor's next line there is no file.
        if not root.exists() and str(root) not in self._saved.places.since:
            if self._once or not root.parent.is_dir():
                raise InputError(f"{path}: no such file or folder")
            notes.warning("%s: waiting for it to appear", path)
        return root

    def _start_model(self) -> None:
        """Load the model. If it was replaced while stopped, the old one first restores the steps'
        state.
        """
        detector, name, content = _read_model(self._model_file)
        if self._saved.model not in (None, name) and (before := self._store.part(_MODEL)):
            (copy := self._folder / _MODEL_COPY).write_bytes(before)
            self._use(load(copy), self._saved.model, before)
            copy.unlink()
            self._stream.restore(self._store.steps())
            self._replace_model(detector, name, content)
        else:
            self._use(detector, name, content)
            self._stream.restore(self._store.steps())

    def _use(self, detector: Detector, name: str, content: bytes) -> None:
        self._stream = self._triage.use(detector, name)
        self._stale_test = StaleTest(detector, self._options.false_alarm_rate)
        if self._saved.tally.scale != (scale := [name, self._options.false_alarm_rate]):
            self._saved.tally = RecentCounts(scale)
        self._detector, self._saved.model, self._sound_schema = detector, name, None
        self._unsaved_parts = {_MODEL: content}
        self._saved.labels = Labels(detector.roles.label, detector.classes, detector.benign)

    def _replace_model(self, detector: Detector, name: str, content: bytes) -> None:
        if self._options.false_alarm_rate is not None:
            detector.calibration.require(self._options.false_alarm_rate)
        has_same_steps = detector.steps == self._detector.steps
        if not has_same_steps:
            self._take_batches(self._stream.flush())
        state = self._stream.state() if has_same_steps else {}
        self._use(detector, name, content)
        self._stream.restore(state)
        self.follower.reconsider()
        afresh = "" if has_same_steps else ", whose steps differ and so start afresh"
        self._health.add("model", name, f"{self._model_file}: now using model {name}{afresh}")

    def _load_allow_list(self) -> None:
        if self._allow_file:
            self._triage.allow = AllowList(self._allow_file, self._options.date_order)

    def _reload(self) -> None:
        """Load a changed model or allow-list. One that is still being written is tried again
        later.
        """
        for path, version in self._versions.items():
            if (latest := _version(path)) == version:
                continue
            try:
                if path == self._allow_file:
                    self._load_allow_list()
                elif (model := _read_model(path))[1] != self._saved.model:
                    self._replace_model(*model)
            except InputError as error:
                if latest and abs(time.time() - latest[-1]) < 1:
                    continue
                self._health.add("not_loaded", str(path), f"{error}; the one before stays in use")
            self._versions[path] = latest

    def _rank(self, chunk: Chunk) -> FileOrder | None:
        if not is_wanted(chunk, self._detector, self._stream):
            return None
        leads = bool(self._detector.steps and is_joined_log(chunk.path))
        return FileOrder(first_time(chunk, self._detector, self._options), leads)

    def _take(self, chunk: Chunk | Failure) -> None:
        if isinstance(chunk, Failure):
            self._tell_fault(chunk.path, str(chunk.error))
            return
        name, n_scored, is_faulty = str(chunk.path), 0, False
        try:
            request = self._stream.request(chunk.path)
            for table in chunk.tables(request):
                if not (is_gathered := self._can_gather(table)):
                    self._push_gathered()
                if self._reading is None or self._reading.name != name:
                    self._reading = Reading(name, request)
                if is_gathered:
                    self._gathered.append(table)
                n_marked = 0 if is_gathered else self._push(table, self._reading)
                n_scored, is_faulty = n_scored + table.height - n_marked, n_marked > 0
        except InputError as error:
            self._tell_fault(chunk.path, str(error))
            is_faulty = True
        # A file that fails from its first row stays unread, so that a later model can read it.
        if n_scored > 0 or chunk.n_before or not is_faulty:
            self.follower.accept()
            self._is_unsaved = True

    def _can_gather(self, table: pl.DataFrame) -> bool:
        """Whether a small table can join the previous ones in one batch, which saves its fixed
        cost.

        Steps other than `flows` need each file's name, so their files are never joined.
        """
        is_small = table.height + sum(map(len, self._gathered)) < _MOST_GATHERED
        is_alike = table.schema == self._sound_schema and not _marks(table).count()
        return is_small and is_alike and all(s.kind == "flows" for s in self._detector.steps[:1])

    def _push_gathered(self) -> None:
        if self._gathered and self._reading:
            table, self._gathered = pl.concat(self._gathered, rechunk=True), []
            try:
                self._push(table, self._reading)
            except InputError as error:
                self._tell_fault(Path(self._reading.name), str(error))

    def _push(self, table: pl.DataFrame, file: Reading) -> int:
        """Returns the number of rows that get no verdict.

        Those that the reader marked are counted here, since steps hold rows back or sum them up.
        """
        n_before, self._sound_schema = self._stream.n_incomplete, None
        batches = self._stream.push(table, file)
        n_marked = self._tell_marked(_marks(table))
        if n_incomplete := self._stream.n_incomplete - n_before:
            self._tell_marked(pl.repeat(_INCOMPLETE, n_incomplete, eager=True))
        n_marked += n_incomplete + self._take_batches(batches)
        self._sound_schema = None if n_marked else table.schema
        return n_marked

    def _take_batches(self, batches: list[ScoredBatch]) -> int:
        """Returns the number of rows that get no verdict, though the reader took them."""
        incidents, n_marked = self._triage.incidents, 0
        for batch in batches:
            self._is_unsaved = True
            is_untold = _marks(batch.rows).str.starts_with(UNJOINED).fill_null(True)
            n_marked += self._tell_marked(batch.errors.filter(is_untold))
            for scores, clocks in self._triage.push(batch):
                self._tell_stale(self._saved.tally.add(self._stale_test, scores, clocks))
                if max(len(incidents.written), len(incidents.changed)) > _MOST_UNSTAGED:
                    self._stage()
        return n_marked

    def _tell_marked(self, errors: pl.Series) -> int:
        if n_rows := errors.count():
            name = self._reading.name if self._reading else str(self._roots[0])
            cause = f"{name}: {errors.drop_nulls()[0]}"
            message = f"{{count}} of the rows could not be scored, such as {cause}"
            self._health.add("unreadable", name, message, n_rows)
            self._first_fault = self._first_fault or f"no row could be scored: {cause}"
        return n_rows

    def _tell_fault(self, path: Path, cause: str) -> None:
        cause = cause if cause.startswith(str(path)) else f"{path}: {cause}"
        self._health.add("unreadable", str(path), cause)
        self._first_fault = self._first_fault or cause

    def _tell_silence(self, now: float) -> None:
        places = self._saved.places
        limit = self._silence or max(_SHORTEST_SILENCE, 3 * row_period(self._detector))
        for root in map(str, self._roots):
            latest = places.logged.get(root, places.since[root] / 1e9)
            if self._health.has_changed(f"silent {root}", is_silent := now - latest > limit):
                since = f"nothing has been logged since {timestamp(int(latest) * SECOND)[:19]}Z"
                check, news = ("silent", since) if is_silent else ("resumed", "rows come again")
                self._health.add(check, root, f"{root}: {news}")

    def _pass_time(self, now: float) -> None:
        if logged := self._saved.places.logged:
            seconds = max(0, now - max(logged.values()))
            self._take_batches(self._stream.wait(seconds))
            self._triage.wait(seconds)

    def _tell_hidden(self) -> None:
        triage = self._triage
        for rule, n_alerts in sorted(triage.n_allowed.items()):
            subject = f"{self._allow_file}, rule {rule}"
            self._health.add("allowed", subject, f"{{count}} hidden by {subject}", n_alerts)
        triage.n_allowed.clear()
        days = self._saved.progress.budget.days
        held = {timestamp(n * DAY)[:10]: day.n_held for n, day in days.items() if day.n_held}
        for day, n_held in held.items() - self._health.conditions.get("held", {}).items():
            self._health.add("held_back", day, f"{{count}} held back on {day}", n_held, adds=False)
        self._health.has_changed("held", held)

    def _tell_stale(self, found: tuple[int, str] | None) -> None:
        if found and self._health.has_changed("stale", [self._saved.model, found[0]]):
            message = f"the model looks stale on {timestamp(found[0] * DAY)[:10]}. {found[1]}"
            self._health.add("stale", str(self._saved.model), message)

    def _is_save_due(self, is_caught_up: bool) -> bool:
        now, incidents = time.monotonic(), self._triage.incidents
        if incidents.written or self._has_staged_events or self._health.has_news():
            return is_caught_up or now >= self._next_save
        is_late = now >= max(self._saved_at + _SAVE_SECONDS, self._next_save)
        return is_late and (self._is_unsaved or bool(incidents.changed))

    def _stage(self, health: Sequence[Event] = ()) -> None:
        incidents = self._triage.incidents
        events = [*(each.as_event() for each in incidents.written), *health]
        self._store.stage(incidents.changed.values(), self._triage.samples, events)
        self._triage.clear()
        self._has_staged_events |= bool(events)

    def _save(self, is_last: bool = False) -> Iterator[list[Event]]:
        self._push_gathered()
        self._tell_hidden()
        self._stage(self._health.events(self._saved.model, is_last))
        began = time.monotonic()
        parts = self._unsaved_parts | {"saved": msgspec.json.encode(self._saved)}
        self._store.commit(parts, self._stream.state())
        self._unsaved_parts, self._saved_at = {}, time.monotonic()
        self._is_unsaved = self._has_staged_events = False
        self._next_save = began + (self._saved_at - began) / _SAVING_SHARE
        yield from self._store.undelivered()


def _marks(rows: pl.DataFrame) -> pl.Series:
    return rows.get_column(MALFORMED, default=pl.Series(dtype=pl.String).clear(rows.height))


def _read_model(path: Source) -> tuple[Detector, str, bytes]:
    """The model, its name in events, and its file."""
    while True:
        version, detector = _version(path), load(path)
        content = Path(path).read_bytes()
        if _version(path) == version:
            return detector, hashlib.sha256(content).hexdigest()[:12], content


def _version(path: Source) -> tuple[int, int, float] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime
