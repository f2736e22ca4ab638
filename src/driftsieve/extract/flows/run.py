"""The flows step at work: records in, and finished flows out."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import Summary
from driftsieve.extract.flows.features import FEATURES, dtype_of
from driftsieve.extract.flows.joins import ID, PLACE, SERVICE, Joins
from driftsieve.extract.flows.pairing import Pairing
from driftsieve.extract.flows.rarity import RARITY, Rarity
from driftsieve.extract.flows.records import (
    COLUMNS,
    LAYERS,
    NOT_IP,
    VOLUMES,
    Fields,
    Records,
    by_layout,
    counted_failure,
    crosses_headers,
    flow_table,
    stated_failure,
)
from driftsieve.extract.step import Input, Run, State, Wanted, stacked
from driftsieve.io.layouts import layouts, spellings_of
from driftsieve.io.names import MALFORMED
from driftsieve.io.source import Source
from driftsieve.io.times import find_date_order

if TYPE_CHECKING:
    from driftsieve.extract.flows import Flows

JOINED = (RARITY, *FEATURES)
_MOST_DEFERRED = 500_000  # flows
_LEARNED = ("date_order", "bytes_at")  # settings that the first flows settle


class FlowsRun(Run):
    step: "Flows"

    def __init__(self, step: "Flows", wanted: Wanted) -> None:
        super().__init__(step)
        self._wanted = wanted
        self._joined = [name for name in JOINED if wanted is None or name in wanted]
        self._pairing, self._rarity = Pairing(), Rarity()
        self._joins = Joins([name for name in self._joined if name != RARITY])
        self._seen: set[str] = set()  # the fields that flows have had
        self._sensors: Counter[str] = Counter()
        self._n_skipped, self._n_others = 0, 0
        self._is_made = self._came_joined = False
        self._told: set[str] = set()

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        return self._take(by_layout(batch), file)

    def through(self, batches: Input) -> Iterator[pl.DataFrame]:
        """Process a whole input. Flows are deferred, since their other records may follow in the
        file.
        """
        deferred: deque[tuple[Records, Source]] = deque()
        self._joins.may_wait = False
        most = _MOST_DEFERRED if self._joins.kinds else 0
        with_flows, with_others = set[Source](), set[Source]()
        for batch, file in batches():
            for records in by_layout(batch):
                if records.layout.holds == "flows":
                    with_flows.add(file)
                    deferred.append((records, file))
                    continue
                if records.layout.holds in self._joins.kinds:
                    with_others.add(file)
                yield self._take([records], file)
            are_apart = with_others and with_others.isdisjoint(with_flows)
            while sum(each.rows.height for each, _ in deferred) > (0 if are_apart else most):
                records, its_file = deferred.popleft()
                yield self._take([records], its_file)
        yield from (self._take([records], file) for records, file in deferred)
        yield self.flush()

    def wait(self, seconds: float) -> pl.DataFrame:
        flows = self._onward(self._pairing.release(seconds))
        return self._finished(stacked([flows, self._joins.release(seconds)]))

    def flush(self) -> pl.DataFrame:
        flows = self.wait(inf)
        if self._n_skipped:
            cause = "without a time or a source address, or not of IP"
            notes.warning("left out %s flows %s", f"{self._n_skipped:,}", cause)
        if self._n_others:
            notes.warning("left out %s records that hold no flow", f"{self._n_others:,}")
        for kind, n_left in self._joins.n_left().items():
            if n_left:
                notes.warning("%s %s records belong to none of the flows", f"{n_left:,}", kind)
        return flows

    def _take(self, parts: Iterable[Records], file: Source) -> pl.DataFrame:
        paired = []
        for records in parts:
            if records.layout.holds == "flows":
                try:
                    flows = self._flows(records)
                except InputError as error:
                    raise InputError(f"{file}: {error}" if file else str(error)) from None
                if self._is_made:
                    return self._finished(self._with_rarity(flows))
                paired.append(self._pairing.push(flows, records.layout))
            elif records.layout.holds in self._joins.kinds:
                self._joins.add(Fields(records, self.step.date_order), records.places)
            elif records.layout.holds == "other":
                self._n_others += records.rows.height
        return self._finished(self._onward(stacked(paired)))

    def _flows(self, records: Records) -> pl.DataFrame:
        """The records that are flows, under our names."""
        rows, fields = records.rows, self._fields(records)
        self._is_made = self.step.has_made(rows.columns)
        is_bad = rows.get_column(MALFORMED, default=pl.Series([None])).is_not_null()
        if not self._seen and not is_bad.all():
            _check_first(fields, rows)
        self._seen.update(fields.columns)
        flows = flow_table(fields, self.step.bytes_at).with_columns(
            stated_failure(fields).alias("failed"),
            fields.text("id").alias(ID),
            fields.text("service").alias(SERVICE),
            records.places.alias(PLACE),
            *map(rows.get_column, self.step.carried(rows.columns, self._wanted)),
        )
        if self._is_made:
            self._came_joined = any(name in rows for name in FEATURES)
            made = (name for name in self._joined if name in rows or name != RARITY)
            flows = flows.with_columns(_as_made(rows, name) for name in made)
        is_flow = is_ip = ~flows["protocol"].is_in(NOT_IP).fill_null(False)
        for field in self._seen & {"time", "source"}:
            # A table that we made has both columns, though its sensor may have had neither.
            if flows[field].count() or not self._is_made:
                is_flow = is_flow & flows[field].is_not_null()
        self.n_incomplete += int((is_ip & ~is_flow & ~is_bad).sum())
        kept = flows.filter(is_flow | is_bad)
        self._n_skipped += flows.height - kept.height
        self._sensors[records.layout.title] += kept.height
        return kept

    def _fields(self, records: Records) -> Fields:
        """The first flows settle the order of dates and how bytes are counted."""
        layout, fields = records.layout, Fields(records, self.step.date_order)
        if not self.step.date_order and (order := find_date_order(fields.cells("time"))):
            self.step = replace(self.step, date_order=order)
            fields = Fields(records, order)
        if not self.step.bytes_at and layout.bytes in LAYERS:
            self.step = replace(self.step, bytes_at=layout.bytes)
        if layout.title not in self._sensors:
            if crosses_headers(layout.bytes, self.step.bytes_at) and "packets_sent" not in fields:
                cause = "counts no packets, so its bytes cannot be converted and are left empty"
                notes.warning("%s %s", layout.title, cause)
            if "bytes_total" in fields and "bytes_sent" not in fields:
                notes.warning("%s: the flows do not say who sent their bytes", layout.title)
            lacking = [name for name in COLUMNS if name not in fields]
            if lacking and layout is layouts()["plain"]:
                notes.warning("the flows are of no known sensor, and lack %s", listing(lacking, 11))
        return fields

    def _onward(self, flows: pl.DataFrame) -> pl.DataFrame:
        flows = self._with_rarity(flows)
        return self._joins.push(flows) if self._joins.kinds else flows

    def _with_rarity(self, flows: pl.DataFrame) -> pl.DataFrame:
        is_due = flows.height and RARITY in self._joined and RARITY not in flows
        return flows.with_columns(self._rarity.measure(flows)) if is_due else flows

    def _finished(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not flows.height:
            return pl.DataFrame()
        flows = flows.with_columns(
            pl.col("duration").round(6), pl.col("failed").fill_null(counted_failure())
        )
        is_for_model = 0 < len(self._joined) < len(JOINED)
        flows = self._with_errors(flows) if is_for_model and not self._came_joined else flows
        names = dict.fromkeys([*COLUMNS, "failed", *self._joined, *flows.columns])
        return flows[[name for name in names if name not in (ID, SERVICE, PLACE)]]

    def _with_errors(self, flows: pl.DataFrame) -> pl.DataFrame:
        errors = self._joins.unjoined(flows, "service" in self._seen)
        if not errors.count():
            return flows
        for error in sorted({*errors.drop_nulls().unique()} - self._told):
            self._told.add(error)
            notes.warning("%s", error)
        errors = flows[MALFORMED].fill_null(errors) if MALFORMED in flows else errors
        return flows.with_columns(errors.alias(MALFORMED))

    def state(self) -> State:
        clock = pl.Series("clock", [self._pairing.clock], pl.Int64).to_frame()
        learned = pl.DataFrame({name: [getattr(self.step, name)] for name in _LEARNED})
        seen = pl.Series("field", sorted(self._seen), pl.String).to_frame()
        state = {"clock": clock, "fields": seen, "destinations": self._rarity.recent}
        state["learned"] = learned.cast(pl.String)
        held = {"pairing": self._pairing.held} if self._pairing.held.height else {}
        return state | held | self._joins.state()

    def restore(self, state: State) -> None:
        self._seen = set(state["fields"].to_series())
        learned = state["learned"].row(0, named=True)
        self.step = replace(self.step, **{k: getattr(self.step, k) or learned[k] for k in _LEARNED})
        self._pairing.clock = state["clock"].item()
        self._pairing.held = state.get("pairing", pl.DataFrame())
        self._rarity.recent = state["destinations"]
        self._joins.restore(state)

    def summary(self) -> Summary:
        return {
            "sensors": dict(self._sensors),
            "paired": self._pairing.n_pairs,
            "joined": dict(sorted(self._joins.n_joined.items())),
            "skipped": self._n_skipped,
        }


def _check_first(fields: Fields, rows: pl.DataFrame) -> None:
    """Refuse a first batch that is not of flows. Later records like these are just left out."""
    if not any(name in fields for name in ("source", "source_v6", *VOLUMES)):
        raise InputError(
            "the flows have no source column: it may be called"
            f" {listing(spellings_of('source'), 12)}, but there are {listing(rows.columns, 20)}"
        )
    if rows.height > 1:
        fields.check_times()


def _as_made(rows: pl.DataFrame, name: str) -> pl.Expr:
    """A joined column of a table that `extract flows` wrote."""
    dtype = pl.Float64 if name == RARITY else dtype_of(name)
    return pl.lit(rows.get_column(name, default=None)).cast(dtype, strict=False).alias(name)
