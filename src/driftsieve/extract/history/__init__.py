"""How each row of a table of users or hosts departs from their own past, and from their peers'.

A row's features depend on its own values and on rows with a strictly earlier time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.frames import cluster_for, is_stream, to_table
from driftsieve.data.metadata import PAST_STEPS, SETTING, SHORT_PAST
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import Summary, text
from driftsieve.extract.history.measures import choose_measures
from driftsieve.extract.history.memories import EntityMemories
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
from driftsieve.io.cells import read_numbers
from driftsieve.io.folders import Sources
from driftsieve.io.names import (
    expand_columns,
    match_names,
    nameless,
    require_column,
)
from driftsieve.io.reading import Request
from driftsieve.io.source import Source
from driftsieve.io.table import read_whole
from driftsieve.io.times import find_date_order, parse_times
from driftsieve.kernels.history import (
    FEATURES,
    SETTLING_STEPS,
    compare_with_past,
    memory_width,
)
from driftsieve.parallel import thread_map

SINCE_PREVIOUS = "history:days_since_previous"
_FEWEST_SHUFFLED = 1000  # a smaller batch of a live log may be mostly long flows


def extract_history(
    data: Any,
    *,
    group: str,
    time: str,
    label: str | None = None,
    peer: str | None = None,
    ignore: Sequence[str] = (),
    use: Sequence[str] = (),
    date_order: str | None = None,
    scheduler: Any = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """Add features that compare each row with the past of its own user or host.

    Each numeric column gets columns named `COLUMN:FEATURE`, and the rows keep their order. `group`
    names the user or host. `label`, `ignore` and columns named like a label get no history, unless
    `use` names the last kind. With `peer`, a column such as a role, rows are also compared with the
    past of their peers.
    With `scheduler`, a Dask client or address, its workers read the files.

    >>> import polars as pl
    >>> import driftsieve as ds
    >>> days = [f"2024-03-{day:02}" for day in range(1, 22)]
    >>> table = pl.DataFrame({"user": "ann", "day": days, "copies": [2, 3] * 10 + [90]})
    >>> rows = ds.extract_history(table, group="user", time="day")
    >>> rows["copies:z"].tail(3).round().to_list()  # standard deviations from her usual
    [-1.0, 1.0, 10.0]
    """
    names = [name for name in (group, peer) if name]
    cluster = cluster_for(scheduler, data)
    table = to_table(data, date_order=date_order, verbatim=names, keep_ids=True, cluster=cluster)
    expand_columns([*ignore, *use], table.columns)  # refuses a misspelt name
    run = History(
        group=group,
        time=time,
        label=label and require_column(label, table.columns),
        peer=peer,
        ignore=list(ignore),
        use=list(use),
        date_order=date_order,
    ).start()
    (rows,) = run.through(lambda: [(table, "")])
    if summary is not None:
        summary |= {"measures": run.step.measures, "added": rows.columns[table.width :]}
    return rows


@dataclass(frozen=True, kw_only=True)
class History(Step):
    kind = "history"

    group: str = ""
    time: str = ""
    label: str | None = None
    peer: str | None = None
    ignore: list[str] = field(default_factory=list)
    use: list[str] = field(default_factory=list)
    date_order: str | None = None
    decimal: str | None = None
    measures: list[str] | None = None  # the columns that get a history, chosen in fitting
    follows_log: bool = False  # flows come as they were logged, so a little out of order

    @property
    def entity(self) -> str:
        return self.group

    @property
    def clock(self) -> str:
        return self.time

    def after(self, previous: Step | None) -> "History":
        group, time = self.group, self.time
        if previous:
            group, time = group or previous.entity or "", previous.clock or time
        if not group or not time:
            raise InputError("history needs --group for the user or host, and --time")
        kind = previous and previous.kind
        label = self.label or {"insider": "scenario", "windows": "label"}.get(kind or "")
        return replace(self, group=group, time=time, label=label, follows_log=kind == "flows")

    def fitting(self, keywords: dict[str, Any]) -> dict[str, Any]:
        return keywords | {"group": self.group, "time": self.time}

    def has_made(self, columns: Sequence[str]) -> bool:
        endings = tuple(f":{feature}" for feature in (*FEATURES, "peer_z"))
        own = {f"{name}{ending}" for name in self.measures or () for ending in endings}
        return SINCE_PREVIOUS in columns or not own.isdisjoint(columns)

    def needs(self, wanted: Wanted) -> Wanted:
        if wanted is None or self.measures is None:
            return None
        measures = [name for name in self.measures if self.features_of(name, wanted)]
        return {*wanted, *measures, self.group, self.time, *filter(None, [self.peer])}

    def features_of(self, measure: str, wanted: Wanted) -> list[str]:
        features = [*FEATURES, *(["peer_z"] if self.peer else [])]
        return [each for each in features if wanted is None or f"{measure}:{each}" in wanted]

    def start(self, wanted: Wanted = None) -> "_HistoryRun":
        return _HistoryRun(self, wanted)

    def request(self, file: Source, wanted: Wanted = None) -> Request:
        return Request(
            optional=sorted(self.needs(wanted) or ()),
            number_columns=[name for name in self.measures or () if name not in self.use],
            verbatim=[name for name in (self.group, self.peer) if name],
            keep_ids=True,
            decimal=self.decimal,
        )

    def read_files(
        self, source: Sources, wanted: Wanted, mark_malformed: bool
    ) -> Iterator[tuple[pl.DataFrame, Source]]:
        if self.measures is None and not is_stream(source):
            # The measures are chosen by type, and only the whole of a column shows that.
            return iter([(read_whole(source, self.request(""))[0], "")])
        return super().read_files(source, wanted, mark_malformed)


class _HistoryRun(Run):
    step: History

    def __init__(self, step: History, wanted: Wanted) -> None:
        super().__init__(step)
        self._wanted, self._has_told = wanted, step.follows_log
        self._own, self._peers = EntityMemories(), EntityMemories()
        if step.measures is not None:
            self._plan(step.measures)

    def _plan(self, measures: list[str]) -> None:
        self.step = replace(self.step, measures=measures)
        self._features = {name: self.step.features_of(name, self._wanted) for name in measures}
        for name, features in self._features.items():
            if own := set(features) - {"peer_z"}:
                self._own.memories[name] = np.zeros((0, memory_width(own)))
            if "peer_z" in features:
                self._peers.memories[name] = np.zeros((0, memory_width(["z"])))

    def through(self, batches: Input) -> Iterator[pl.DataFrame]:
        """Process a whole table, in any order. Nothing is remembered afterwards."""
        if (table := stacked(batch for batch, _ in batches())).is_empty():
            return
        if self.step.follows_log and _is_in_order_of_log(self._times(table)):
            yield self._in_turn(table)
        else:
            yield self._with_history(table, is_whole=True)

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        """Process a batch in order of time, even if it is sorted by user, and return it in its own
        order.
        """
        if batch.height < 2 or (times := self._times(batch)).is_sorted():
            return self._in_turn(batch)
        if self.step.follows_log and (len(times) < _FEWEST_SHUFFLED or _is_in_order_of_log(times)):
            return self._in_turn(batch)
        order = times.to_frame("time").with_row_index().sort("time", maintain_order=True)["index"]
        return self._in_turn(batch[order])[order.arg_sort()]

    def _in_turn(self, batch: pl.DataFrame) -> pl.DataFrame:
        parts = []
        while batch.height:
            n_rows = self._own.make_room(self._names(batch, self.step.group))
            if self._peers.memories:
                n_rows = self._peers.make_room(self._names(batch[:n_rows], self.step.peer or ""))
            parts.append(self._with_history(batch[:n_rows], is_whole=False))
            batch = batch[n_rows:]
        return stacked(parts)

    def _names(self, batch: pl.DataFrame, column: str) -> pl.Series:
        cells = nameless(batch[require_column(column, batch.columns)])
        if cells.dtype.is_float():  # whole numbers become floats in a batch that has a gap
            cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return cells.to_frame("name").select(text("name")).to_series()

    def _with_history(self, table: pl.DataFrame, is_whole: bool) -> pl.DataFrame:
        if self.step.measures is None:
            self._plan(choose_measures(table, self.step))
        times = self._times(table)
        own, gaps, places = self._own.follow(self._names(table, self.step.group), times, is_whole)
        if self._peers.memories:
            peers = self._peers.follow(self._names(table, self.step.peer or ""), times, is_whole)[0]
        if is_whole and (n_unplaced := table.height - len(own.rows)):
            notes.warning("%s rows lack a group or a time, so have no past", f"{n_unplaced:,}")
        if not self._has_told and self._own.n_late + self._peers.n_late:
            notes.warning("rows are not in order of time: a late one counts as of the latest time")
            self._has_told = True
        measures = [name for name, features in self._features.items() if features]
        spelled = match_names(measures, table.columns)
        if missing := [name for name in measures if name not in spelled]:
            raise InputError(f"the data lacks columns that the model needs: {listing(missing)}")

        def history_of(name: str) -> list[pl.Series]:
            values, found = _numbers(table[spelled[name]], self.step.decimal), {}
            if name in self._own.memories:
                features = compare_with_past(values, own, self._own.memories[name])
                found = dict(zip(FEATURES, features, strict=False))
            if name in self._peers.memories:
                found["peer_z"] = compare_with_past(values, peers, self._peers.memories[name])[1]
            return [_column(f"{name}:{each}", found[each]) for each in self._features[name]]

        added = [_column(SINCE_PREVIOUS, gaps)]
        added += chain.from_iterable(thread_map(history_of, measures, None if is_whole else 1))
        added += [pl.Series(PAST_STEPS, places), pl.Series(SHORT_PAST, places < SETTLING_STEPS)]
        if self.step.peer:
            added.append(pl.repeat(self.step.peer, len(table), eager=True).alias(f"{SETTING}peer"))
        if taken := set(table.columns).intersection(column.name for column in added):
            raise InputError(f"the table already has history columns: {listing(sorted(taken), 3)}")
        return table.hstack(added)

    def _times(self, table: pl.DataFrame) -> pl.Series:
        column = table[require_column(self.step.time, table.columns)]
        order = self.step.date_order or find_date_order(column)
        self.step = replace(self.step, date_order=order)
        times = parse_times(column, date_order=order, strict=self._wanted is None)
        return nameless(times).dt.epoch("us")

    def state(self) -> State:
        return {"own": self._own.table(), "peers": self._peers.table()}

    def restore(self, state: State) -> None:
        self._own.restore(state["own"])
        self._peers.restore(state["peers"])


def _is_in_order_of_log(times: pl.Series) -> bool:
    return ((times.cum_max() - times) > LONGEST_DELAY).sum() <= DISORDER_SHARE * len(times)


def _numbers(column: pl.Series, decimal: str | None) -> np.ndarray:
    cells = nameless(column)
    cells = read_numbers(cells, decimal)[0] if cells.dtype == pl.String else cells
    values = cells.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def _column(name: str, values: np.ndarray) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)
