"""Flows summed up per host and window of time, since one flow says little.

A sensor logs a flow when it has ended, so a window stays open until a flow starts `lateness` after
its end. A flow counts in the window in which it started, or, if that has closed by the time the
flow ends or is read, in the oldest one that is still open.
"""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from driftsieve.data.encoding import as_text
from driftsieve.data.frames import cluster_for
from driftsieve.data.labels import MAX_CLASSES, LabelRule, as_keys, class_key, require_benign
from driftsieve.data.metadata import SETTING
from driftsieve.errors import InputError, held_notes, listing, notes
from driftsieve.extract.chain import Extraction, plan_steps, with_options
from driftsieve.extract.common import BENIGN, UNKNOWN, Summary, class_counts
from driftsieve.extract.flows.joins import UNJOINED
from driftsieve.extract.step import (
    DISORDER_SHARE,
    LONGEST_DELAY,
    Input,
    Run,
    State,
    Step,
    Wanted,
    stacked,
)
from driftsieve.extract.windows.features import (
    FEATURES,
    ON_REQUEST,
    OWN_NAMES,
    Beacons,
    aggregate_windows,
    fields_for,
)
from driftsieve.io.cells import MISSING_NUMBER
from driftsieve.io.names import MALFORMED, find_column
from driftsieve.io.source import Source
from driftsieve.io.times import TIME, duration_seconds

_LATENESS = 300  # Zeek logs a TCP flow that was never closed after so many idle seconds
_MICRO, _NEVER, _LONGEST_FLOW = 10**6, -(1 << 62), 366 * 86_400
# This many very late flows in a row mean that the clock was set back, or a new capture began.
_NEW_CAPTURE_FLOWS = 100
_MOST_OPEN_FLOWS, _FLOOD_SHARE, _PIECE_FLOWS = 1_000_000, 0.01, 1 << 18


def extract_windows(
    data: Any,
    *,
    window: str | int = "5m",
    lateness: str | int | None = None,
    label: str | None = None,
    benign: Sequence[str] = (),
    unlabelled: Sequence[str] = (),
    date_order: str | None = None,
    scheduler: Any = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """Sum up each host's flows per time window, which shows scans, floods and beacons.

    The result has a row for each source address and window, in time order. `window` is its length,
    and `lateness` how long it waits for flows that are logged late. Both are seconds, or a number
    with s, m, h or d. If the flows are labelled, a window takes its commonest attack class. Without
    an attack it is `benign`, or `unknown` if any of its flows is unlabelled.
    With `scheduler`, a Dask client or address, its workers read the files.

    >>> import polars as pl
    >>> import driftsieve as ds
    >>> flows = pl.DataFrame({
    ...     "time": ["2024-03-04 09:00", "2024-03-04 09:01", "2024-03-04 09:07"],
    ...     "source": "10.0.0.1", "destination": "10.0.0.2", "destination_port": [22, 23, 80],
    ... })
    >>> ds.extract_windows(flows, window="5m").select("host", "flows").rows()
    [('10.0.0.1', 2), ('10.0.0.1', 1)]
    """
    options = {"window": window, "lateness": lateness, "label": label, "date_order": date_order}
    labels = {"benign": as_keys(benign), "unlabelled": as_keys(unlabelled)}
    steps = plan_steps("windows", options | labels)
    extraction = Extraction(with_options(steps, cluster=cluster_for(scheduler, data)), data)
    if not extraction.is_needed:
        raise InputError("the table holds windows already")
    windows = stacked(extraction)
    unlogged = [each.name for each in windows if not each.count() and "gap_" not in each.name]
    windows = windows.drop(
        unlogged, *([] if windows["distinct_ports"].max() else ["distinct_ports"])
    )
    windows = windows.rename({label: "label"}) if label else windows
    if summary is not None:
        summary |= {"flows": windows["flows"].sum(), "skipped": extraction.summary["skipped"]}
        summary |= {"classes": class_counts(windows["label"])} if "label" in windows else {}
    return windows


@dataclass(frozen=True, kw_only=True)
class Windows(Step):
    kind = "windows"

    window: int = 300  # seconds
    lateness: int = _LATENESS
    label: str | None = None
    benign: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    is_fitted: bool = False  # later flows need no labels, and no benign ones

    entity, clock = "host", "window"

    def __post_init__(self) -> None:
        if not (0 < self.window < 1e11 and 0 <= self.lateness < 1e11):
            raise InputError("inconsistent length of windows")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Step:
        window, lateness = options.get("window"), options.get("lateness")
        window = cls.window if window is None else duration_seconds(window, "window")
        if lateness is None:
            lateness = min(window, _LATENESS)
        else:
            lateness = 0 if str(lateness) in ("0", "0s") else duration_seconds(lateness, "lateness")
        return super().of({**options, "window": window, "lateness": lateness})

    @property
    def period(self) -> int:
        return self.window

    @property
    def delay(self) -> int:
        return self.lateness

    def fitting(self, keywords: dict[str, Any]) -> dict[str, Any]:
        groups = {"group": self.entity} if keywords.get("group") else {}
        return super().fitting(keywords) | groups | {"benign": None, "unlabelled": None}

    def has_made(self, columns: Sequence[str]) -> bool:
        return not {f"{SETTING}window", *OWN_NAMES}.isdisjoint(columns) or {"host", "flows"} <= {
            *columns
        }

    def needs(self, wanted: Wanted) -> Wanted:
        if wanted is None:
            return None
        label = {self.label or "label"}.intersection(wanted)
        return {"time", "duration", *fields_for(wanted), *label}

    def start(self, wanted: Wanted = None) -> "_WindowsRun":
        return _WindowsRun(self, wanted)


class _WindowsRun(Run):
    """Holds the flows of the open windows, in the order read. Times are in microseconds, and
    windows are numbered from 1970."""

    step: Windows

    def __init__(self, step: Windows, wanted: Wanted) -> None:
        super().__init__(step)
        self._wanted, self._label = wanted, step.label or "label"
        asked = FEATURES if wanted is None else wanted
        self._features = [name for name in (*FEATURES, *ON_REQUEST) if name in asked]
        self._length, self._lateness = step.window * _MICRO, step.lateness * _MICRO
        self._classes = _Classes(step) if wanted is None or self._label in wanted else None
        self._beacons = Beacons()
        self._held: list[pl.DataFrame] = []
        self._unsorted = pl.DataFrame()  # of a backlog that is in no log's order
        self._clock = self._first_open = _NEVER
        self._most_open, self._has_told = _MOST_OPEN_FLOWS, False
        self._n_behind = 0  # of the latest flows, one after another
        self._n_flows = self._n_all_behind = self._n_captures = self._n_overflows = 0

    def through(self, batches: Input) -> Iterator[pl.DataFrame]:
        """A table that is not in a log's order, such as one sorted by host, is put in order."""
        parts, self._most_open = [], sys.maxsize  # the input ends, so each host gets one row
        with held_notes() as held:  # a second reading would repeat them
            for batch, _ in batches():
                for piece in self._slim(batch).iter_slices(_PIECE_FLOWS):
                    parts += [] if self._n_captures else self._take(piece, stops_at_jump=True)
                if self._n_captures:
                    break
        if self._n_captures or self._is_disorderly:
            again = _WindowsRun(self.step, self._wanted)
            again._most_open = self._most_open
            flows = stacked(again._slim(batch) for batch, _ in batches())
            parts = [*again._take(flows.sort("time", maintain_order=True)), again.flush()]
            self.step = again.step
        else:
            for level, note in held:
                notes.log(level, "%s", note)
            parts.append(self.flush())
        return iter(parts)

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        """A backlog that is in no log's order waits for its end, to be put in order."""
        flows = self._slim(batch)
        is_shuffled = _is_shuffled(flows)
        if is_shuffled or self._unsorted.height:
            self._unsorted = stacked([self._unsorted, flows])
            if is_shuffled and self._unsorted.height < _MOST_OPEN_FLOWS:
                return pl.DataFrame()
            flows = self._sorted_backlog()
        rows = stacked(self._take(flows))
        if self._is_disorderly and self._n_flows >= _NEW_CAPTURE_FLOWS and not self._has_told:
            notes.warning(
                "the flows are far from the order of time, so many count in later windows than "
                "their own; `score` puts a file in order first"
            )
            self._has_told = True
        return rows

    def _sorted_backlog(self) -> pl.DataFrame:
        flows, self._unsorted = self._unsorted, pl.DataFrame()
        return flows.sort("time", maintain_order=True) if flows.height else flows

    @property
    def _is_disorderly(self) -> bool:
        return self._n_all_behind > DISORDER_SHARE * self._n_flows

    def _slim(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Only what the features need, with `time` and `end` as numbers."""
        if MALFORMED in flows.columns:  # a flow that lacks only its joins passes its error on
            flows = flows.filter(pl.col(MALFORMED).str.starts_with(UNJOINED).fill_null(True))
        for name in ("time", "source"):
            if flows.height and not flows[name].count():
                raise InputError(f"the flows have no {name} column, which windows need")
        starts = flows["time"].dt.epoch("us")
        lasting = flows["duration"].fill_nan(None).fill_null(0).clip(0, _LONGEST_FLOW) * _MICRO
        columns = [starts, (starts + lasting.cast(pl.Int64)).alias("end"), flows["source"]]
        others = flows.select(
            *fields_for(self._features)[1:], cs.by_name(MALFORMED, require_all=False)
        )
        columns += [column for column in others if column.count()]
        if self._classes and (label := find_column(self._label, flows.columns)):
            columns.append(self._classes.read(flows[label]))
        return pl.DataFrame(columns).drop_nulls(["time", "source"])

    def _take(self, flows: pl.DataFrame, stops_at_jump: bool = False) -> list[pl.DataFrame]:
        parts = []
        while flows.height and not (stops_at_jump and self._n_captures):
            room = self._most_open - sum(map(len, self._held))
            flows = flows[self._hold(flows[: min(room, _PIECE_FLOWS)]) :]
            parts.append(self._close((self._clock - self._lateness) // self._length))
            if self._n_behind == _NEW_CAPTURE_FLOWS:
                held = stacked(self._held)
                self._held = [held[:-_NEW_CAPTURE_FLOWS]]
                flows = stacked([held[-_NEW_CAPTURE_FLOWS:].drop("window"), flows])
                parts.append(self._close(-_NEVER))
                self._clock, self._first_open, self._n_behind = _NEVER, _NEVER, 0
                self._n_captures += 1
            elif sum(map(len, self._held)) >= self._most_open:
                parts.append(self._overflow())
        return parts

    def _hold(self, flows: pl.DataFrame) -> int:
        """Give flows their windows, up to any that show a new capture. Returns how many."""
        starts, ends = flows["time"].to_numpy(), flows["end"].to_numpy()
        clocks = np.maximum(np.maximum.accumulate(starts), self._clock)
        is_behind, n_taken, n_behind = ends < clocks - LONGEST_DELAY, len(flows), 0
        if is_behind.any():
            places = np.arange(len(flows))
            runs = places - np.maximum.accumulate(np.where(is_behind, -1 - self._n_behind, places))
            n_taken = int(np.r_[np.flatnonzero(runs == _NEW_CAPTURE_FLOWS) + 1, n_taken][0])
            n_behind = int(runs[n_taken - 1])
        due = np.maximum(starts, np.maximum(ends, clocks) - self._lateness)
        windows = np.maximum(due // self._length, self._first_open)
        self._held.append(flows.hstack([pl.Series("window", windows)])[:n_taken])
        self._clock, self._n_behind = int(clocks[n_taken - 1]), n_behind
        self._n_flows += n_taken
        self._n_all_behind += int(is_behind[:n_taken].sum())
        return n_taken

    def wait(self, seconds: float) -> pl.DataFrame:
        parts = self._take(self._sorted_backlog())
        if self._clock == _NEVER:
            return pl.DataFrame()
        now = self._clock + int(min(seconds, _LONGEST_FLOW) * _MICRO)
        # A live log's latest flow started a little before it was logged.
        if 0 < (lag := time.time_ns() // 1000 - now) <= self._lateness:
            now += lag
        rows = self._close((now - self._lateness) // self._length)
        self._n_behind = 0 if rows.height else self._n_behind
        return stacked([*parts, rows])

    def flush(self) -> pl.DataFrame:
        if not self.step.is_fitted:
            if self._classes:
                self._classes.check()
            self.step = replace(self.step, is_fitted=True)
        parts = self._take(self._sorted_backlog())
        self._n_behind, reached = 0, self._clock // self._length + 1
        rows = self._close(-_NEVER)
        self._first_open = min(self._first_open, reached)  # a long flow's window may lie ahead
        return stacked([*parts, rows])

    def _close(self, end: int) -> pl.DataFrame:
        """The rows of the windows before `end`."""
        if not any((part["window"] < end).any() for part in self._held):
            self._held = [stacked(self._held).rechunk()] if len(self._held) > 16 else self._held
            return pl.DataFrame()
        held = stacked(self._held)
        flows = self._release(held, held["window"] < end)
        self._first_open = max(self._first_open, int(flows["window"].to_numpy().max()) + 1)
        return self._rows(flows)

    def _overflow(self) -> pl.DataFrame:
        """Free memory by closing some hosts' windows early.

        Floods go first, and then the smallest hosts, such as those of a spoofed scan. Later flows
        of such a host give another row for the same window.
        """
        if not self._n_overflows:
            notes.warning(
                "the open windows hold %s flows, so some hosts get several rows per window; a "
                "shorter --window holds fewer",
                f"{_MOST_OPEN_FLOWS:,}",
            )
        self._n_overflows, self._n_behind = self._n_overflows + 1, 0
        held, size = stacked(self._held), pl.col("len")
        hosts = held.group_by("source", maintain_order=True).len()
        is_flood = size > _FLOOD_SHARE * _MOST_OPEN_FLOWS
        hosts = hosts.sort(pl.when(is_flood).then(0).otherwise(size), maintain_order=True)
        leaving = hosts.filter(size.cum_sum() - size < _MOST_OPEN_FLOWS // 2)["source"]
        return self._rows(self._release(held, held["source"].is_in(leaving.implode())))

    def _release(self, held: pl.DataFrame, is_leaving: pl.Series) -> pl.DataFrame:
        self._held = [held.filter(~is_leaving)]
        return held.filter(is_leaving)

    def _rows(self, flows: pl.DataFrame) -> pl.DataFrame:
        rows = aggregate_windows(flows, self._features, self._beacons)
        settings = {"window": self.step.window, "lateness": self.step.lateness}
        return rows.select(
            (pl.col("window") * self._length).cast(TIME),
            pl.exclude("window", "label"),
            *(pl.lit(seconds, pl.Int64).alias(SETTING + k) for k, seconds in settings.items()),
            *([pl.col("label").alias(self._label)] if "label" in rows else []),
        )

    def state(self) -> State:
        clock = {"clock": self._clock, "first_open": self._first_open, "behind": self._n_behind}
        state = {"clock": pl.DataFrame([clock]), "beacons": self._beacons.table()}
        waiting = {"flows": stacked(self._held), "unsorted": self._unsorted}
        return state | {name: flows for name, flows in waiting.items() if flows.height}

    def restore(self, state: State) -> None:
        self._clock, self._first_open, self._n_behind = state["clock"].row(0)
        self._held = [state["flows"]] if "flows" in state else []
        self._unsorted = state.get("unsorted", pl.DataFrame())
        self._beacons.restore(state["beacons"])


def _is_shuffled(flows: pl.DataFrame) -> bool:
    """Whether many of them ended long before an earlier one of them started."""
    is_behind = flows["end"] < flows["time"].cum_max() - LONGEST_DELAY
    return is_behind.sum() >= max(_NEW_CAPTURE_FLOWS, DISORDER_SHARE * flows.height)


class _Classes:
    """Reads labels batch by batch. An attack class keeps its first spelling."""

    def __init__(self, step: Windows) -> None:
        self._step, self._rule = step, LabelRule().given(step.benign, step.unlabelled)
        self._title: str | None = None
        self._classes: dict[str, str] = {}  # by cell
        self._spellings: dict[str, str] = {}  # by key

    def read(self, column: pl.Series) -> pl.Series:
        """Each flow's own attack class, or else BENIGN or UNKNOWN."""
        self._title, distinct = column.name, column.unique(maintain_order=True)
        if len(distinct) + len(self._classes) > 2 * MAX_CLASSES:
            self._rule.read(pl.concat([as_text(distinct), self._cells()]).alias(column.name))
        classes = pl.Series([*map(self._class_of, as_text(distinct))], dtype=pl.String)
        if len(distinct) < 2:
            return classes.alias("label").new_from_index(0, len(column))
        return column.replace_strict(distinct, classes).alias("label")

    def _class_of(self, cell: str) -> str:
        if cell not in self._classes:
            if self._rule.is_benign(cell):
                self._classes[cell] = BENIGN
            elif self._rule.is_unlabelled(cell) or class_key(cell) in MISSING_NUMBER:
                self._classes[cell] = UNKNOWN
            else:
                self._classes[cell] = self._spellings.setdefault(class_key(cell), cell)
        return self._classes[cell]

    def _cells(self) -> pl.Series:
        return pl.Series(self._title or "", list(self._classes), pl.String)

    def check(self) -> None:
        if self._title is None:
            if self._step.label:
                raise InputError(f"the flows have no column {self._step.label!r}")
            return
        labels = self._rule.read(self._cells())
        require_benign(labels, self._step.benign)
        if doubt := self._rule.doubt(labels.classes):
            raise InputError(f"column {self._title!r} {doubt}")
        if labels.benign is None and len(labels.classes) > 1:
            raise InputError(
                f"column {self._title!r} has no benign flow; name its benign class with --benign:"
                f" there are {listing(labels.classes)}"
            )
