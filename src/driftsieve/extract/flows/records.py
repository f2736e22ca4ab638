"""A batch of any sensor's records, sorted by kind and given the same names and units."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import polars as pl

from driftsieve.errors import InputError
from driftsieve.io.cells import read_numbers
from driftsieve.io.layouts import Layout, fields_of, layout_of, layouts
from driftsieve.io.names import MALFORMED, nameless
from driftsieve.io.times import NUMERIC_DATE, TIME, parse_times

VOLUMES = ("bytes_sent", "bytes_received", "packets_sent", "packets_received")
ENDS = ("source", "source_port", "destination", "destination_port")
COLUMNS = ("time", *ENDS, "protocol", "duration", *VOLUMES)

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# The bytes that each adds to an IP packet: for TCP, and for others. Headers have their least size.
LAYERS = {"ip": (0, 0), "ethernet": (14, 14), "payload": (-40, -28)}
# IANA's numbers, and the names on which sensors differ. Zeek has one name for both ICMPs.
_PROTOCOLS = {
    **{"0": "hopopt", "1": "icmp", "2": "igmp", "4": "ipip", "6": "tcp", "17": "udp", "41": "ipv6"},
    **{"47": "gre", "50": "esp", "51": "ah", "58": "icmp", "89": "ospf", "103": "pim"},
    **{"112": "vrrp", "132": "sctp", "ipv6-icmp": "icmp", "icmp6": "icmp", "icmpv6": "icmp"},
    **dict.fromkeys(("rtp", "rtcp", "udt"), "udp"),  # Argus names what UDP carries
}
_WITH_PORTS = ("tcp", "udp", "sctp")
_OTHER_LOG = Layout(name="other", holds="other", recognise=[])
NOT_IP = ("man", "arp", "rarp", "llc", "lldp", "stp", "ipx/spx")


class Records(NamedTuple):
    layout: Layout
    rows: pl.DataFrame
    places: pl.Series  # of the rows in their batch


def needed_columns(columns: Sequence[str], carried: Sequence[str]) -> list[str]:
    """Those that the layouts of such a table have a use for, and of flows the `carried` ones."""
    found = [layout for layout in layouts().values() if layout.recognises(columns)]
    used = [layout for layout in found if layout.holds != "other"]
    if found and not used:
        return list(columns)
    has_flows = not used or any(layout.holds == "flows" for layout in used)
    needed = [*fields_of(columns).values(), *carried] if has_flows else []
    for layout in used:
        needed += [*layout.locate(columns).values(), *layout.marks(columns)]
        needed += layout.find(layout.log_column, columns)
    return needed


def by_layout(batch: pl.DataFrame) -> Iterator[Records]:
    """The records of each log in the batch. Lines that could not be read count as flows."""
    places = pl.int_range(batch.height, eager=True)
    first = layout_of(batch.columns)
    if first is None or not first.log_column or _is_own_table(first, batch.columns):
        yield Records(first if first and first.fields else layouts()["plain"], batch, places)
        return
    logs = [each for each in layouts().values() if each.log and each.log_column == first.log_column]
    named = first.find(first.log_column, batch.columns)
    is_bad = batch[MALFORMED].is_not_null() if MALFORMED in batch else places < 0
    is_free = places >= 0
    logs = [each for each in logs if named or each.recognises(batch.columns)]
    for layout in logs:
        if named:
            is_own = (batch[named[0]].cast(pl.String) == layout.log).fill_null(False) & ~is_bad
        else:
            is_own = _has_marks(batch, layout, len(logs) > 1) & ~is_bad
        if layout.holds == "flows":
            is_own |= is_bad
        is_own &= is_free
        if is_own.all():
            yield Records(layout, batch, places)
            return
        if is_own.any():
            yield Records(layout, batch.filter(is_own), places.filter(is_own))
            is_free &= ~is_own
    if is_free.any():
        yield Records(_OTHER_LOG, batch.filter(is_free), places.filter(is_free))


def _is_own_table(layout: Layout, columns: Sequence[str]) -> bool:
    """Whether a user's table of flows merely has a sensor's ids: it has labels or volumes."""
    if layout.holds != "other" or layout.find(layout.log_column, columns):
        return False
    return bool(layout.find(["label"], columns) or fields_of(columns).keys() & VOLUMES)


def _has_marks(batch: pl.DataFrame, layout: Layout, is_mixed: bool) -> pl.Series:
    """Which rows have any of the fields that tell this log from the others."""
    fields = layout.locate(batch.columns)
    volumes = [fields[name] for name in VOLUMES if name in fields]
    columns = [
        name for name in (*layout.marks(batch.columns), *volumes) if name != fields.get("id")
    ]
    if not columns or (layout.holds == "flows" and not volumes and not is_mixed):
        return pl.repeat(True, batch.height, eager=True)
    return pl.select(pl.any_horizontal(batch[name].is_not_null() for name in columns)).to_series()


class Fields:
    """The fields of some records, typed. One that they lack is a column of nulls."""

    def __init__(self, records: Records, date_order: str | None = None) -> None:
        self.layout, self._rows, self._date_order = records.layout, records.rows, date_order
        names = self._rows.columns
        is_flow = self.layout.holds == "flows"
        self.columns = fields_of(names, self.layout) if is_flow else self.layout.locate(names)

    def __contains__(self, field: str) -> bool:
        return field in self.columns

    def cells(self, field: str) -> pl.Series:
        if field not in self.columns:
            return pl.repeat(None, self._rows.height, eager=True).alias(field)
        return self._rows[self.columns[field]].alias(field)

    def text(self, field: str) -> pl.Series:
        return self.cells(field).cast(pl.String)

    def numbers(self, field: str) -> pl.Series:
        cells = self.cells(field)
        if cells.dtype == pl.String:
            numbers, is_word = read_numbers(cells, None)
            if is_word.any():
                word = cells.filter(is_word)[0]
                raise InputError(f"column {self.columns[field]!r}: {word!r} is not a number")
            cells = numbers.alias(field)
        if cells.dtype.is_integer():
            return cells
        cells = cells.cast(pl.Float64)
        return cells.set(~cells.is_finite().fill_null(True), None)

    def counts(self, field: str) -> pl.Series:
        return self.numbers(field).round().cast(pl.Int64, strict=False)

    def times(self, field: str) -> pl.Series:
        """Null where a cell is no time, but dates whose order is in doubt are refused."""
        cells = self.cells(field).alias(self.columns.get(field, field))
        may_be_doubt = cells.dtype == pl.String and not self._date_order
        n_doubts = nameless(cells).str.contains(NUMERIC_DATE).sum() if may_be_doubt else 0
        strict = 2 * n_doubts > cells.count()  # one odd line must not cost the others
        return parse_times(cells, date_order=self._date_order, strict=strict).alias(field)

    def check_times(self) -> None:
        """Refuse a column in which no cell is a time."""
        if "time" in self and not self.times("time").count():
            parse_times(self._rows[self.columns["time"]], date_order=self._date_order)

    def addresses(self, end: str) -> pl.Series:
        cells = self.text(end).fill_null(self.text(f"{end}_v6")).str.strip_chars()
        return cells.set((cells == "").fill_null(False), None)

    def ports(self, end: str) -> pl.Series:
        """For other protocols each sensor puts something else there, such as ICMP's type."""
        return _ports(self.cells(f"{end}_port")).set(self.has_no_ports, None)

    @cached_property
    def has_no_ports(self) -> pl.Series:
        return ~self.protocols.is_in(_WITH_PORTS).fill_null(True)

    @cached_property
    def protocols(self) -> pl.Series:
        names = _protocols(self.text("protocol"))
        is_unknown = (names == "unknown_transport").fill_null(False)  # Zeek's word for the rest
        if not is_unknown.any():
            return names
        return _protocols(self.text("protocol_number")).zip_with(is_unknown, names).fill_null(names)

    def seconds(self) -> pl.Series:
        """The flows' durations."""
        if "duration" not in self and "end" in self:
            span = self.times("end") - self.times("time")
            return (span.dt.total_microseconds() / 1e6).alias("duration")
        seconds = self.numbers("duration").cast(pl.Float64) / _PER_SECOND[self.layout.duration_unit]
        is_zero_omitted = set(self.layout.spellings("duration")) & set(self.layout.omitted)
        return seconds.fill_null(0) if is_zero_omitted else seconds


def flow_table(fields: Fields, layer: str | None) -> pl.DataFrame:
    """The `COLUMNS`, with bytes counted at `layer` if the sensor's can be converted to it."""
    table = {"time": fields.times("time").cast(TIME)}
    for end in ("source", "destination"):
        table |= {end: fields.addresses(end), f"{end}_port": fields.ports(end)}
    table |= {"protocol": fields.protocols, "duration": fields.seconds()}
    table |= {name: fields.counts(name) for name in VOLUMES}
    for unit in ("bytes", "packets"):
        if f"{unit}_total" in fields and f"{unit}_received" not in fields:
            table[f"{unit}_received"] = fields.counts(f"{unit}_total") - table[f"{unit}_sent"]
    own = fields.layout.bytes
    if own != layer and own in LAYERS and layer in LAYERS:
        of_tcp, of_others = (to - of for to, of in zip(LAYERS[layer], LAYERS[own], strict=True))
        per_packet = table["protocol"].eq_missing("tcp").cast(pl.Int64) * (of_tcp - of_others)
        for way in ("sent", "received"):
            headers = table[f"packets_{way}"] * (per_packet + of_others)
            headers = headers if crosses_headers(own, layer) else headers.fill_null(0)
            table[f"bytes_{way}"] = (table[f"bytes_{way}"] + headers).clip(0)
    return pl.DataFrame(table)


def crosses_headers(own: str | None, layer: str | None) -> bool:
    """Whether one counts payload and the other whole packets, which for small ones is far more."""
    return own in LAYERS and layer in LAYERS and (own == "payload") != (layer == "payload")


def stated_failure(fields: Fields) -> pl.Series:
    """Whether each flow was never set up, where the sensor says so."""
    if "state" in fields and fields.layout.failed_states:
        return fields.text("state").is_in(fields.layout.failed_states).alias("failed")
    cells = fields.cells("failed")
    return (read_numbers(cells, None)[0] if cells.dtype == pl.String else cells).cast(pl.Boolean)


def counted_failure() -> pl.Expr:
    """Infer failure from counts: no reply came, or TCP sent one packet and so never shook hands."""
    is_refused = (pl.col("protocol") == "tcp") & (pl.col("packets_sent") == 1)
    is_unanswered = pl.coalesce("packets_received", "bytes_received") == 0
    return pl.when(is_unanswered.is_not_null()).then(is_unanswered | is_refused.fill_null(False))


def _protocols(cells: pl.Series) -> pl.Series:
    spellings = cells.unique().drop_nulls()
    names = spellings.str.strip_chars().str.to_lowercase().str.replace(r"^0*(\d+)(\.0)?$", "$1")
    names = names.replace(_PROTOCOLS)
    return cells if names.equals(spellings) else cells.replace(spellings, names)


def _ports(cells: pl.Series) -> pl.Series:
    """As numbers. Argus writes some in hexadecimal and, unless told not to, by their service."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Int64, strict=False)
    numbers = cells.cast(pl.Int64, strict=False)
    odd = cells.filter(numbers.is_null()).drop_nulls().unique()
    known = pl.Series([_port(cell.strip()) for cell in odd], dtype=pl.Int64)
    return numbers.fill_null(cells.replace_strict(odd, known, default=None, return_dtype=pl.Int64))


def port_number(cell: str) -> int | None:
    with suppress(ValueError):
        number = int(cell, 16 if cell.lower().startswith("0x") else 10)
        return number if 0 <= number < 2**16 else None
    return None


def _port(cell: str) -> int | None:
    if (number := port_number(cell.removesuffix(".0"))) is not None:
        return number
    with suppress(OSError, ValueError):
        return socket.getservbyname(cell)
    return None
