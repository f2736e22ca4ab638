"""Keeps DNS, TLS and HTTP records until their flow is logged, and joins them to it."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from driftsieve.extract.flows.features import MEASURES, OF_CERTIFICATES, SUMMED, dtype_of
from driftsieve.extract.flows.lookup import distinct, first_places
from driftsieve.extract.flows.records import Fields
from driftsieve.extract.step import State, stacked

# What a flow brings along until it is joined.
ID, SERVICE, PLACE = "__id__", "__service__", "__place__"
_KEY, _DUE = "__key__", "__due__"

_SERVICES = {"dns": "dns", "tls": "ssl|tls", "http": "http"}
_PORTS = {"dns": 53, "tls": 443, "http": 80}  # for sensors that name no service
UNJOINED = "the model needs the flows' "  # how the error of a flow without its log starts
_GRACE_SECONDS = 10
_MOST_RECORDS = 2_000_000  # of each kind
_MOST_CERTIFICATES = _MOST_HELD = 200_000


def kinds_for(features: Sequence[str]) -> list[str]:
    """The kinds of record that these features come from."""
    kinds = [kind for kind in _SERVICES if any(name.startswith(kind) for name in features)]
    return kinds + ["certificates"] * any(name in OF_CERTIFICATES for name in features)


class Joins:
    """Joins DNS, TLS and HTTP records to their flows.

    Sensors usually log a flow after its other records. If a flow names a service whose record has
    not come, it waits, with the flows behind it, until one starts well after its end.
    """

    def __init__(self, features: Sequence[str]) -> None:
        self._features, self.kinds = list(features), kinds_for(features)
        self._records = {kind: pl.DataFrame() for kind in self.kinds}
        self._newcomers: dict[str, pl.DataFrame] = {}  # those of the present batch
        self._held = pl.DataFrame()
        self.may_wait = True  # false where the caller sees to it that records come first
        self.n_joined: Counter[str] = Counter()
        self._absent = [kind for kind in self.kinds if kind in _SERVICES]  # no record has come yet

    def add(self, fields: Fields, places: pl.Series) -> None:
        kind = fields.layout.holds
        self._absent = [each for each in self._absent if each != kind]
        measures = MEASURES[kind](fields)
        columns = {n: measures[n] for n in self._features if n in measures}
        if "certificate" in measures and "certificates" in self.kinds:
            columns["certificate"] = measures["certificate"]
        ids = columns["certificate"] if kind == "certificates" else fields.text("id")
        records = pl.DataFrame({ID: ids, _KEY: ids.hash(), PLACE: places, **columns}).drop_nulls(ID)
        self._newcomers[kind] = stacked([self._newcomers.get(kind, pl.DataFrame()), records])

    def push(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Take a batch's flows. Call `add` with the batch's other records first."""
        if flows.height and self.may_wait:
            flows = flows.with_columns(flows[ID].hash().alias(_KEY))
            self._held = stacked([self._held, flows.with_columns(self._due(flows))])
        for kind, records in self._newcomers.items():
            known = stacked([self._records[kind], records.drop(PLACE, strict=False)])
            if kind == "certificates" and known.height:
                known = known.unique(_KEY, keep="last", maintain_order=True)
            self._records[kind] = known
        self._newcomers.clear()
        final = self.release(None) if self.may_wait else self._joined(flows)
        for kind, records in self._records.items():
            most = _MOST_CERTIFICATES if kind == "certificates" else _MOST_RECORDS
            self._records[kind] = records.tail(most)
        return final

    def _due(self, flows: pl.DataFrame) -> pl.Expr:
        """In seconds, how long each flow waits. Null if it has its records."""
        waits = np.zeros(flows.height, bool)
        firsts, services = distinct(flows[SERVICE].hash().to_numpy())
        keys, places = flows[_KEY].to_numpy(), flows[PLACE].to_numpy()
        for kind in _SERVICES.keys() & set(self.kinds):
            is_named = flows[SERVICE].gather(firsts).str.contains(_SERVICES[kind]).fill_null(False)
            rows = np.flatnonzero(is_named.to_numpy()[services])
            if (earlier := self._records[kind]).height:
                rows = rows[first_places(keys[rows], earlier[_KEY].to_numpy()) < 0]
            if (new := self._newcomers.get(kind, pl.DataFrame())).height:
                found = first_places(keys[rows], new[_KEY].to_numpy())
                rows = rows[(found < 0) | (new[PLACE].to_numpy()[found] > places[rows])]
            waits[rows] = True
        return pl.when(pl.Series(waits)).then(_end() + _GRACE_SECONDS).alias(_DUE)

    def release(self, seconds: float | None) -> pl.DataFrame:
        """The flows that wait no longer, if nothing has been logged for `seconds`."""
        if not self._held.height:
            return pl.DataFrame()
        now = _start().cum_max(reverse=True) if seconds is None else _end().max() + seconds
        waiting = self._held.select((pl.col(_DUE) >= now).arg_true()).to_series()
        n_final = max(waiting[0], self._held.height - _MOST_HELD) if len(waiting) else None
        final = self._held[:n_final]
        self._held = self._held[final.height :]
        return self._joined(final.drop(_KEY, _DUE))

    def _joined(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not flows.height:
            return pl.DataFrame()
        keys = None
        found: dict[str, Any] = {name: pl.lit(None, dtype_of(name)) for name in self._features}
        for kind in _SERVICES.keys() & set(self.kinds):
            if not (records := self._records[kind]).height:
                continue
            keys = flows[ID].hash().to_numpy() if keys is None else keys
            rows = first_places(records[_KEY].to_numpy(), keys)
            is_own = pl.Series(rows >= 0)
            self._records[kind] = records.filter(~is_own)
            own = self._with_certificates(records.drop(ID, _KEY).filter(is_own))
            self.n_joined[kind] += own.height
            features = own[[name for name in self._features if name in own]]
            found |= _per_flow(features, rows[rows >= 0], flows.height).to_dict()
        return flows.with_columns(**found)

    def _with_certificates(self, records: pl.DataFrame) -> pl.DataFrame:
        certificates = self._records.get("certificates", pl.DataFrame())
        if "certificate" not in records or not certificates.height:
            return records
        keys = records["certificate"].hash().to_numpy()
        at = _places(first_places(keys, certificates[_KEY].to_numpy()))
        names = [name for name in OF_CERTIFICATES if name in records]
        return records.with_columns(certificates[n].gather(at).fill_null(records[n]) for n in names)

    def unjoined(self, flows: pl.DataFrame, has_services: bool) -> pl.Series:
        """An error for each flow whose kind of record has never come. It would pass for a flow
        that made no lookup or request."""
        errors = [pl.Series(dtype=pl.String).clear(flows.height)]
        for kind in self._absent:
            is_named = pl.col(SERVICE).str.contains(_SERVICES[kind])
            is_likely = (pl.col("destination_port") == _PORTS[kind]) & ~pl.col("failed")
            error = (
                f"{UNJOINED}{kind.upper()} records, and none came: give the sensor's whole folder, "
                f"or fit with --ignore '{kind}_*'"
            )
            is_due = is_named if has_services else is_likely
            errors.append(flows.select(pl.when(is_due).then(pl.lit(error))).to_series())
        return reduce(pl.Series.fill_null, errors)

    def n_left(self) -> dict[str, int]:
        """The records of each kind that have found no flow."""
        return {kind: each.height for kind, each in self._records.items() if kind in _SERVICES}

    def state(self) -> State:
        tables = {"joining": self._held, **self._records}
        state = {name: table.drop(_KEY) for name, table in tables.items() if table.height}
        come = [kind for kind in self.kinds if kind not in self._absent]
        return state | ({"kinds": pl.DataFrame({"kind": come})} if come else {})

    def restore(self, state: State) -> None:
        """Restore the state. Hashes are recomputed, since another version of polars may hash
        differently.
        """
        if "kinds" in state:
            self._absent = [kind for kind in self._absent if kind not in state["kinds"]["kind"]]
        for name in state.keys() & {"joining", *self.kinds}:
            table = state[name].with_columns(pl.col(ID).hash().alias(_KEY))
            if name == "joining":
                self._held = table
            else:
                self._records[name] = table


def _per_flow(records: pl.DataFrame, rows: np.ndarray, n_flows: int) -> pl.DataFrame:
    """For each flow, the sum or the greatest of the values in its `rows`. Null if it has none."""
    has_records = np.zeros(n_flows, bool)
    has_records[rows] = True
    numbers = np.cumsum(has_records, dtype=np.int32) - 1
    groups, columns = numbers[rows].astype(np.intp), []
    for values in records:
        merge, start = (np.add, 0.0) if values.name in SUMMED else (np.fmax, np.nan)
        merged = np.full(numbers[-1] + 1, start)
        merge.at(merged, groups, values.cast(pl.Float64).to_numpy())
        columns.append(pl.Series(values.name, merged, nan_to_null=True).cast(dtype_of(values.name)))
    return pl.DataFrame(columns).select(
        pl.all().gather(_places(np.where(has_records, numbers, -1)))
    )


def _places(places: np.ndarray) -> pl.Series:
    """With null for -1, which polars would take for the last."""
    return pl.Series(places).cast(pl.UInt32, strict=False)


def _start() -> pl.Expr:
    return pl.col("time").dt.epoch("us") / 1e6


def _end() -> pl.Expr:
    return _start() + pl.col("duration").fill_null(0)
