"""Labels for flows, from rules that say which addresses were in which incident, and when."""

import ipaddress
import re
import socket
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

import polars as pl

from driftsieve.data.control import ControlTable, is_bare_date
from driftsieve.data.frames import to_table
from driftsieve.errors import InputError, listing, no_such, notes
from driftsieve.extract.common import BENIGN, UNKNOWN, Summary, class_counts, find_fields, text
from driftsieve.io.names import distinct_names, find_column, fold
from driftsieve.io.source import Source
from driftsieve.io.times import find_date_order, parse_times

_RULE_COLUMNS = ("address", "source", "destination", "port", "start", "end", "class", "note")
_NO_DAY = r"(?i)^(\d{4}([-/.]\d\d?|\d\d)?|(\d\d?|[a-z]+)\W+\d{4})$"  # a year or a month
_IPV4_IN_IPV6 = 0xFFFF << 32  # so that one range test serves both families


class _Rule(NamedTuple):
    label: str
    condition: pl.Expr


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
    flows = to_table(data, date_order=date_order, keep_ids=True)
    needed = sorted({name for rule in parsed for name in rule.condition.meta.root_names()})
    fields = _typed_fields(flows, needed, date_order)

    winner = pl.repeat(None, len(flows), dtype=pl.Int32, eager=True)
    doubtful = pl.repeat(False, len(flows), eager=True)
    n_matches = []
    for index, rule in enumerate(parsed):
        matches = fields.select(rule.condition).to_series()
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
    table = ControlTable(path)
    names = {column: fold(column) for column in table.cells.columns}
    for column, name in names.items():
        if name not in _RULE_COLUMNS:  # a misspelt column would widen every rule
            raise table.error(no_such("rule column", column, _RULE_COLUMNS))
        if list(names.values()).count(name) > 1:
            raise table.error(f"there are two columns called {name!r}")
    cells = table.cells.rename(names)
    edges = [cells[edge] for edge in ("start", "end") if edge in cells]
    date_order = date_order or (find_date_order(pl.concat(edges)) if edges else None)
    rules = cells.with_columns(table.times(edge, date_order) for edge in edges)
    if "end" in cells:  # a day is included whole; a workbook keeps a day as its midnight
        table.refuse(cells["end"].str.contains(_NO_DAY), "names no day to end on", cells["end"])
        is_day = is_bare_date(cells["end"]) | table.name.lower().endswith(".xlsx")
        is_day &= rules["end"].dt.time() == time.min
        days_end = rules["end"] + timedelta(days=1, microseconds=-1)
        rules = rules.with_columns(days_end.zip_with(is_day, rules["end"]))
    parsed = []
    for row, rule in enumerate(rules.iter_rows(named=True)):
        with table.at(row):
            parsed.append(_parse_rule({name: cell for name, cell in rule.items() if cell}))
    return parsed


def _parse_rule(cells: dict[str, Any]) -> _Rule:
    if "class" not in cells:
        raise ValueError("the rule has no class")
    conditions = [_within(end, cells[end]) for end in ("source", "destination") if end in cells]
    if address := cells.get("address"):
        conditions.append(_within("source", address) | _within("destination", address))
    if "port" in cells:
        conditions.append(pl.col("port").is_between(*_port_range(cells["port"])))
    if "start" in cells or "end" in cells:
        start, end = cells.get("start", datetime.min), cells.get("end", datetime.max)
        if end < start:
            raise ValueError("the rule ends before it starts")
        conditions.append(pl.col("time").is_between(start, end))
    if not conditions:
        raise ValueError("the rule has no address, port or time")
    return _Rule(cells["class"], pl.all_horizontal(conditions))


def _port_range(cell: str) -> tuple[int, int]:
    ends = re.split("[-\u2013]", cell.removesuffix(".0"), maxsplit=1)
    low, high = _port_number(ends[0]), _port_number(ends[-1])
    if low is None or high is None or low > high:
        raise ValueError(f"{cell!r} is not a port from 0 to 65535, nor a range such as 8000-8100")
    return low, high


def _within(end: str, block: str) -> pl.Expr:
    network = ipaddress.ip_network(block, strict=False)
    offset = _IPV4_IN_IPV6 if network.version == 4 else 0
    low, high = (pl.lit(offset + int(network[place]), pl.UInt128) for place in (0, -1))
    within = pl.col(end).is_between(low, high)
    is_wider_than_ipv4 = network.num_addresses > 2**32
    return within & ~_within(end, "0.0.0.0/0") if is_wider_than_ipv4 else within
