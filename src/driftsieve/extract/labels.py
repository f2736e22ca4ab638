"""Labels for flows, from rules that say which addresses were in which incident, and when."""

import ipaddress
import socket
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from driftsieve.data.frames import to_table
from driftsieve.errors import InputError, listing, no_such, notes
from driftsieve.extract.common import BENIGN, UNKNOWN, Summary, class_counts, find_fields, text
from driftsieve.io.names import distinct_names, find_column, fold
from driftsieve.io.source import Source
from driftsieve.io.table import read_table
from driftsieve.io.times import parse_times

_RULE_COLUMNS = ("address", "source", "destination", "port", "start", "end", "class")
_ALIASES = {"label": "class", "ip": "address", "cidr": "address"}
_IPV4_IN_IPV6 = 0xFFFF << 32  # so that one range test serves both families


@dataclass
class _Rule:
    label: str
    conditions: list[pl.Expr]


def extract_labels(
    data: Any,
    rules: Source,
    *,
    otherwise: str = BENIGN,
    date_order: str | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """The flows with a `label`: the class of the first rule that matches, or else `otherwise`.

    `rules` is a table with the column `class` and any of `address` (either end), `source`,
    `destination`, `port`, `start` and `end`. A flow that lacks a field which a rule needs in order
    to decide is `unknown`. Raises `InputError` if no rule matches any flow.
    """
    parsed = _read_rules(rules, date_order)
    flows = to_table(data, date_order=date_order)
    conditions = [pl.all_horizontal(rule.conditions) for rule in parsed]
    needed = sorted({name for each in conditions for name in each.meta.root_names()})
    fields = _typed_fields(flows, needed, date_order)

    winner = pl.repeat(None, len(flows), dtype=pl.Int32, eager=True)
    doubtful = pl.repeat(False, len(flows), eager=True)
    n_matches = []
    for index, condition in enumerate(conditions):
        matches = fields.select(condition).to_series()
        n_matches.append(int(matches.sum()))
        doubtful |= matches.is_null()
        if n_matches[-1]:
            winner = winner.set(matches.fill_null(False) & winner.is_null(), index)
    if not any(n_matches):
        raise InputError(f"{rules}: no rule matches any of {len(flows):,} flows{_span(fields)}")

    classes = pl.Series("label", [rule.label for rule in parsed])
    labels = classes.gather(winner).set(winner.is_null() & doubtful, UNKNOWN).fill_null(otherwise)
    if idle := [number for number, count in enumerate(n_matches, 1) if not count]:
        notes.warning("%s: these rules match no flow: %s", rules, listing(idle))
    if summary is not None:
        summary["classes"] = class_counts(labels)
        summary["rules"] = [
            {"rule": index + 1, "class": rule.label, "matches": n_matches[index]}
            for index, rule in enumerate(parsed)
        ]
    return _without_label(flows).with_columns(labels)


def _without_label(flows: pl.DataFrame) -> pl.DataFrame:
    old = find_column("label", flows.columns)
    if old is None:
        return flows
    kept = distinct_names([*flows.columns, "previous_label"])[-1]
    notes.warning("the flows' own column %r is kept as %r", old, kept)
    return flows.rename({old: kept})


def _span(fields: pl.DataFrame) -> str:
    if "time" not in fields.columns:
        return ""
    return f", which run from {fields['time'].min()!s} to {fields['time'].max()!s} (UTC)"


def _typed_fields(flows: pl.DataFrame, needed: list[str], date_order: str | None) -> pl.DataFrame:
    columns = find_fields(flows.columns, needed)
    fields = {}
    for field in needed:
        values = flows[columns[field]]
        if field == "time":
            fields[field] = parse_times(values, date_order=date_order)
        elif field == "port" and values.dtype.is_numeric():
            fields[field] = values
        else:
            values = flows.select(text(values.name)).to_series()
            distinct = values.drop_nulls().unique()
            number = _port_number if field == "port" else _address_number
            numbers = pl.Series(list(map(number, distinct)), dtype=pl.UInt128)
            fields[field] = values.replace_strict(distinct, numbers, default=None)
    return pl.DataFrame(fields)


def _address_number(address: str) -> int | None:
    try:
        if ":" in address:
            return int.from_bytes(socket.inet_pton(socket.AF_INET6, address))
        return _IPV4_IN_IPV6 + int.from_bytes(socket.inet_pton(socket.AF_INET, address))
    except (OSError, ValueError):
        return None


def _port_number(port: str) -> int | None:
    try:
        number = int(port, 16 if port.lower().startswith("0x") else 10)
    except ValueError:
        return None
    return number if 0 <= number < 2**16 else None


def _read_rules(path: Source, date_order: str | None) -> list[_Rule]:
    table = read_table([path])  # dates stay text, which shows whether they have a time
    names: dict[str, str] = {}
    for column in table.columns:
        name = _ALIASES.get(fold(column), fold(column))
        if name in names:
            raise InputError(f"{path}: the columns {names[name]!r} and {column!r} say the same")
        # A misspelt column would otherwise widen every rule in silence.
        if name not in (*_RULE_COLUMNS, "note"):
            raise InputError(f"{path}: {no_such('rule column', column, (*_RULE_COLUMNS, 'note'))}")
        names[name] = column
    cells = table.select(text(column).alias(name) for name, column in names.items())
    rules = []
    for number, row in enumerate(cells.iter_rows(named=True), 1):
        try:
            rules.append(_parse_rule({k: v for k, v in row.items() if v}, date_order))
        except ValueError as error:
            raise InputError(f"{path}: rule {number}: {error}") from error
    if not rules:
        raise InputError(f"{path}: there are no rules")
    return rules


def _parse_rule(cells: dict[str, str], date_order: str | None) -> _Rule:
    if "class" not in cells:
        raise ValueError("it has no class")
    conditions = [_within(end, cells[end]) for end in ("source", "destination") if end in cells]
    if address := cells.get("address"):
        conditions.append(_within("source", address) | _within("destination", address))
    if "port" in cells:
        port = _port_number(cells["port"].removesuffix(".0"))
        if port is None:
            raise ValueError(f"{cells['port']!r} is not a port from 0 to 65535")
        conditions.append(pl.col("port") == port)
    times: dict[str, datetime] = {
        edge: parse_times(pl.Series(edge, [cells[edge]]), date_order=date_order).item()
        for edge in ("start", "end")
        if edge in cells
    }
    if "start" in times:
        conditions.append(pl.col("time") >= times["start"])
    if "end" in times:
        is_bare = ":" not in cells["end"] and sum(map(str.isdigit, cells["end"])) <= len("yyyymmdd")
        if is_bare and times["end"].time() == datetime.min.time():
            times["end"] += timedelta(days=1, microseconds=-1)  # a bare date includes its day
        if times["end"] < times.get("start", datetime.min):
            raise ValueError("it ends before it starts")
        conditions.append(pl.col("time") <= times["end"])
    if not conditions:
        raise ValueError("it has no address, port or time")
    return _Rule(cells["class"], conditions)


def _within(end: str, block: str) -> pl.Expr:
    network = ipaddress.ip_network(block, strict=False)
    offset = _IPV4_IN_IPV6 if network.version == 4 else 0
    low, high = (pl.lit(offset + int(network[place]), pl.UInt128) for place in (0, -1))
    within = pl.col(end).is_between(low, high)
    is_wider_than_ipv4 = network.num_addresses > 2**32
    return within & ~_within(end, "0.0.0.0/0") if is_wider_than_ipv4 else within
