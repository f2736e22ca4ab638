"""One table of flows from any sensor, with its DNS, TLS and HTTP records joined."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, ClassVar

import polars as pl

from driftsieve.data.frames import is_path, to_table
from driftsieve.errors import InputError, listing, no_such, notes
from driftsieve.extract.common import Summary
from driftsieve.extract.flows.features import FEATURES, dtype_of
from driftsieve.extract.flows.joins import ID, PLACE, SERVICE, Joins, kinds_for
from driftsieve.extract.flows.pairing import Pairing
from driftsieve.extract.flows.rarity import RARITY, Rarity
from driftsieve.extract.flows.reading import in_joining_order, is_joined_log
from driftsieve.extract.flows.records import (
    COLUMNS,
    NOT_IP,
    VOLUMES,
    Fields,
    Records,
    by_layout,
    counted_failure,
    flow_table,
    needed_columns,
    stated_failure,
)
from driftsieve.extract.step import Run, State, Step, Wanted, stacked
from driftsieve.io.folders import Sources, as_list, list_logs, own_log
from driftsieve.io.layouts import layout_of, layouts, spellings_of
from driftsieve.io.names import MALFORMED, fits, match_names
from driftsieve.io.reading import Request
from driftsieve.io.source import Source, source_name
from driftsieve.io.times import find_date_order, parse_times

JOINED = (RARITY, *FEATURES)
_OWN = (*COLUMNS, "failed", *JOINED)
_LAYERS = ("ip", "ethernet")


def extract_flows(
    data: Any,
    *,
    joins: bool = True,
    bytes_at: str | None = None,
    keep: Sequence[str] = (),
    date_order: str | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """A row per flow, with the same columns whichever sensor logged it.

    `data` is a table, or files and folders of logs. One-way records are paired, and unless `joins`
    is false, DNS, TLS and HTTP records become numbers of their flows. Labels pass through, as do
    the columns in `keep`. `bytes_at` is `ip` or `ethernet`; by default, as the sensor counts.

    >>> import polars as pl
    >>> records = pl.DataFrame({
    ...     "ts": [1700000000, 1700000000], "pr": [6, 6], "ipkt": [9, 8],
    ...     "sa": ["10.0.0.1", "10.0.0.2"], "sp": [5000, 80],
    ...     "da": ["10.0.0.2", "10.0.0.1"], "dp": [80, 5000],
    ... })
    >>> extract_flows(records).select("source", "protocol", "packets_received").rows()
    [('10.0.0.1', 'tcp', 8)]
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    wanted = [*COLUMNS, *(JOINED if joins else ()), *keep]
    step = Flows(bytes_at=bytes_at, date_order=date_order)
    run = step.start(wanted)
    table = stacked([*(run.push(*part) for part in step.read(data, wanted)), run.flush()])
    if not table.height:
        raise InputError(f"{_title(data)}: holds no flows")
    for name in keep:
        if not _named([name], table.columns):
            raise InputError(f"{_title(data)}: the flows have no column {name!r} to keep")
    if summary is not None:
        summary |= run.summary()
    return table


def _title(data: Any) -> str:
    return ", ".join(map(source_name, as_list(data)[:3])) if is_path(data) else "the table"


@dataclass(frozen=True, kw_only=True)
class Flows(Step):
    kind: ClassVar[str] = "flows"

    label: str | None = None
    date_order: str | None = None
    bytes_at: str | None = None  # learned from the first sensor, and others' are converted to it

    @property
    def entity(self) -> str:
        return "source"

    @property
    def clock(self) -> str:
        return "time"

    def has_made(self, columns: Sequence[str]) -> bool:
        return set(columns).issuperset(COLUMNS)

    def start(self, wanted: Wanted = None) -> "FlowsRun":
        if self.bytes_at not in (None, *_LAYERS):
            raise no_such("--bytes-at", self.bytes_at, _LAYERS)
        return FlowsRun(self, wanted)

    def files(self, paths: Sources) -> list[Source]:
        """Those to join come first."""
        return sorted(list_logs(paths, _logs(FEATURES)), key=lambda file: not is_joined_log(file))

    def reads(self, file: Source, head: bytes, wanted: Wanted = None) -> bool:
        """Whether it has a use for a file with these first bytes."""
        return own_log(file, head) in (None, *_logs(_among(FEATURES, wanted)))

    def request(self, file: Source, wanted: Wanted = None) -> Request:
        return Request(
            text_columns=[*spellings_of("source"), *spellings_of("destination")],
            verbatim=["Sport", "Dport"],
            date_order=self.date_order,
            logs=_logs(_among(FEATURES, wanted)),
            choose=partial(self._needed, wanted),
        )

    def _needed(self, wanted: Wanted, columns: Sequence[str]) -> list[str]:
        made = _among(_OWN, wanted) if self.has_made(columns) else []
        return needed_columns(columns, [*self.carried(columns, wanted), *made])

    def carried(self, columns: Sequence[str], wanted: Wanted) -> list[str]:
        """The labels, and any other columns that are wanted as the sensor wrote them."""
        plain = layouts()["plain"]
        layout = layout_of(columns) or plain
        found = set(layout.find([*layout.labels, *plain.labels], columns))
        asked = [name for name in [*(wanted or ()), self.label] if name and name not in _OWN]
        found.update(_named(asked, columns), [MALFORMED])
        return [name for name in columns if name in found and name not in _OWN]

    def read(
        self, source: Any, wanted: Wanted = None, mark_malformed: bool = False
    ) -> Iterator[tuple[pl.DataFrame, Source]]:
        if not is_path(source):
            yield to_table(source), ""
            return
        request = replace(self.request("", wanted), mark_malformed=mark_malformed)
        is_empty = True
        for part in in_joining_order(self.files(source), request):
            is_empty = False
            yield part
        if is_empty:
            raise InputError(f"{_title(source)}: is empty, or has no log of flows such as conn.log")


def _among(names: Sequence[str], wanted: Wanted) -> list[str]:
    return [name for name in names if wanted is None or name in wanted]


def _named(patterns: Sequence[str], columns: Sequence[str]) -> list[str]:
    fitting = [c for pattern in patterns if "*" in pattern for c in columns if fits(c, pattern)]
    return [*match_names(patterns, columns).values(), *fitting]


def _logs(features: Sequence[str]) -> list[str]:
    kinds = ["flows", *kinds_for(features)]
    return [each.log for each in layouts().values() if each.log and each.holds in kinds]


class FlowsRun(Run):
    step: Flows

    def __init__(self, step: Flows, wanted: Wanted) -> None:
        super().__init__(step)
        self._wanted, self._joined = wanted, _among(JOINED, wanted)
        self._pairing, self._rarity = Pairing(), Rarity()
        self._joins = Joins(_among(FEATURES, wanted))
        self._sensors: Counter[str] = Counter()
        self._n_skipped = 0

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        parts = []
        for records in by_layout(batch):
            if records.layout.holds == "flows":
                flows = self._flows(records, f"{file}: " if file else "")
                if self.step.has_made(batch.columns):
                    return self._finished(flows)
                parts.append(self._pairing.push(flows, records.layout))
            elif records.layout.holds in self._joins.kinds:
                self._joins.add(Fields(records, self.step.date_order), records.places)
        return self._finished(self._onward(stacked(parts)))

    def wait(self, seconds: float) -> pl.DataFrame:
        flows = self._onward(self._pairing.release(seconds))
        return self._finished(stacked([flows, self._joins.release(seconds)]))

    def flush(self) -> pl.DataFrame:
        flows = self.wait(inf)
        if self._n_skipped:
            cause = "without a time or a source address, or not of IP"
            notes.warning("left out %s flows %s", f"{self._n_skipped:,}", cause)
        for kind, n_left in self._joins.n_left().items():
            if n_left:
                notes.warning("%s %s records belong to none of the flows", f"{n_left:,}", kind)
        return flows

    def _flows(self, records: Records, place: str) -> pl.DataFrame:
        """The records that are flows, under our names."""
        rows, layout = records.rows, records.layout
        fields = self._fields(records)
        if not any(name in fields for name in ("source", "source_v6", *VOLUMES)):
            raise InputError(
                f"{place}the flows have no source column: it may be called"
                f" {listing(spellings_of('source'), 12)}, but there are {listing(rows.columns, 20)}"
            )
        try:
            flows = flow_table(fields, self.step.bytes_at)
            if not self._sensors and "time" in fields and flows["time"].count() < 1 < len(flows):
                parse_times(rows[fields.columns["time"]], date_order=self.step.date_order)  # why
        except InputError as error:
            raise InputError(f"{place}{error}") from None
        flows = flows.with_columns(
            stated_failure(fields).alias("failed"),
            fields.text("id").alias(ID),
            fields.text("service").alias(SERVICE),
            records.places.alias(PLACE),
            *map(rows.get_column, self.step.carried(rows.columns, self._wanted)),
        )
        if self.step.has_made(rows.columns):
            flows = flows.with_columns(_as_made(rows, name) for name in self._joined)
        is_flow = ~flows["protocol"].is_in(NOT_IP).fill_null(False)
        for field in filter(fields.__contains__, ("time", "source")):
            is_flow &= flows[field].is_not_null()
        if MALFORMED in flows:
            is_flow |= flows[MALFORMED].is_not_null()
        self._n_skipped += flows.height - int(is_flow.sum())
        self._sensors[layout.title] += int(is_flow.sum())
        return flows.filter(is_flow)

    def _fields(self, records: Records) -> Fields:
        """The first flows settle the order of dates and how bytes are counted."""
        fields = Fields(records, self.step.date_order)
        if not self.step.date_order and (order := find_date_order(fields.cells("time"))):
            self.step = replace(self.step, date_order=order)
            fields = Fields(records, order)
        layer = records.layout.bytes
        if not self.step.bytes_at and layer in _LAYERS:
            self.step = replace(self.step, bytes_at=layer)
        elif self.step.bytes_at and layer == "payload" and fields.layout.title not in self._sensors:
            notes.warning("%s counts bytes without headers, unlike others", fields.layout.title)
        return fields

    def _onward(self, flows: pl.DataFrame) -> pl.DataFrame:
        if flows.height and RARITY in self._joined:
            flows = flows.with_columns(self._rarity.measure(flows["destination"]))
        return self._joins.push(flows) if self._joins.kinds else flows

    def _finished(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not flows.height:
            return pl.DataFrame()
        flows = flows.with_columns(
            pl.col("duration").round(6), pl.col("failed").fill_null(counted_failure())
        )
        names = dict.fromkeys([*COLUMNS, "failed", *self._joined, *flows.columns])
        return flows[[name for name in names if name not in (ID, SERVICE, PLACE)]]

    def state(self) -> State:
        clock = pl.Series("clock", [self._pairing.clock], pl.Int64).to_frame()
        state = {"clock": clock, "destinations": self._rarity.recent.to_frame()}
        held = {"pairing": self._pairing.held} if self._pairing.held.height else {}
        return state | held | self._joins.state()

    def restore(self, state: State) -> None:
        self._pairing.clock = state["clock"].item()
        self._pairing.held = state.get("pairing", pl.DataFrame())
        self._rarity.recent = state["destinations"].to_series()
        self._joins.restore(state)

    def summary(self) -> Summary:
        return {
            "sensors": dict(self._sensors),
            "paired": self._pairing.n_pairs,
            "joined": dict(sorted(self._joins.n_joined.items())),
            "skipped": self._n_skipped,
        }


def _as_made(rows: pl.DataFrame, name: str) -> pl.Expr:
    """A joined column of a table that `extract flows` wrote."""
    dtype = pl.Float64 if name == RARITY else dtype_of(name)
    return pl.lit(rows.get_column(name, default=None)).cast(dtype, strict=False).alias(name)
