"""Rules that pick out flows by address, port and time: for labels, and for `watch --allow`."""

import ipaddress
import re
import socket
from datetime import datetime, time, timedelta
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from driftsieve.data.control import ControlTable, is_bare_date
from driftsieve.errors import no_such
from driftsieve.extract.common import text
from driftsieve.extract.flows.records import port_number
from driftsieve.io.names import normalise_name
from driftsieve.io.source import Source
from driftsieve.io.times import find_date_order, parse_times

_RULE_COLUMNS = ("address", "source", "destination", "port", "start", "end", "class", "note")
_NO_DAY = r"(?i)^(\d{4}([-/.]\d\d?|\d\d)?|(\d\d?|[a-z]+)\W+\d{4})$"  # a year or a month
_IPV4_IN_IPV6 = 0xFFFF << 32  # so that one range test serves both families


class Rule(NamedTuple):
    label: str | None
    condition: pl.Expr  # over columns that `typed_field` gives
    block: tuple[int, int] | None  # the lowest and highest address, between which an end must lie


def typed_field(field: str, values: pl.Series, date_order: str | None = None) -> pl.Series:
    """Times as times, and addresses and ports as numbers."""
    if field == "time":
        return parse_times(values, date_order=date_order)
    if field == "port" and values.dtype.is_numeric():
        return values
    values = values.to_frame("cell").select(text("cell")).to_series()
    distinct = values.drop_nulls().unique()
    number = port_number if field == "port" else _address_number
    numbers = pl.Series(list(map(number, distinct)), dtype=pl.UInt128)
    return values.replace_strict(distinct, numbers, default=None, return_dtype=pl.UInt128)


def _address_number(address: str) -> int | None:
    try:
        if ":" in address:
            return int.from_bytes(socket.inet_pton(socket.AF_INET6, address))
        return _IPV4_IN_IPV6 + int.from_bytes(socket.inet_pton(socket.AF_INET, address))
    except (OSError, ValueError):
        return None


def read_rules(path: Source, date_order: str | None, for_alerts: bool = False) -> list[Rule]:
    """A rule for alerts may name an `entity`, and needs no `class`."""
    known = (*_RULE_COLUMNS, "entity") if for_alerts else _RULE_COLUMNS
    table = ControlTable(path)
    names = {column: normalise_name(column) for column in table.cells.columns}
    for column, name in names.items():
        if name not in known:  # a misspelt column would widen every rule
            raise table.error(no_such("rule column", column, known))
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
            if not for_alerts and not rule.get("class"):
                raise ValueError("the rule has no class")
            parsed.append(_parse_rule({name: cell for name, cell in rule.items() if cell}))
    return parsed


def _parse_rule(cells: dict[str, Any]) -> Rule:
    conditions = [_within(end, cells[end]) for end in ("source", "destination") if end in cells]
    if address := cells.get("address"):
        conditions.append(_within("source", address) | _within("destination", address))
    if entity := cells.get("entity"):
        conditions.append(pl.col("entity").str.to_lowercase() == entity.lower())
    if "port" in cells:
        conditions.append(pl.col("port").is_between(*_port_range(cells["port"])))
    if "start" in cells or "end" in cells:
        start, end = cells.get("start", datetime.min), cells.get("end", datetime.max)
        if end < start:
            raise ValueError("the rule ends before it starts")
        conditions.append(pl.col("time").is_between(start, end))
    if not conditions:
        raise ValueError("the rule has no address, port or time")
    blocks = (_bounds(cells[end]) for end in ("source", "destination", "address") if end in cells)
    return Rule(cells.get("class"), pl.all_horizontal(conditions), next(blocks, None))


def _port_range(cell: str) -> tuple[int, int]:
    ends = re.split("[-\u2013]", cell.removesuffix(".0"), maxsplit=1)
    low, high = port_number(ends[0]), port_number(ends[-1])
    if low is None or high is None or low > high:
        raise ValueError(f"{cell!r} is not a port from 0 to 65535, nor a range such as 8000-8100")
    return low, high


def _bounds(block: str) -> tuple[int, int]:
    network = ipaddress.ip_network(block, strict=False)
    offset = _IPV4_IN_IPV6 if network.version == 4 else 0
    return offset + int(network[0]), offset + int(network[-1])


def _within(end: str, block: str) -> pl.Expr:
    low, high = _bounds(block)
    within = pl.col(end).is_between(pl.lit(low, pl.UInt128), pl.lit(high, pl.UInt128))
    is_wider_than_ipv4 = high - low >= 2**32
    return within & ~_within(end, "0.0.0.0/0") if is_wider_than_ipv4 else within


def rows_in_blocks(fields: pl.DataFrame, rules: list[Rule]) -> pl.Series:
    """The flows with an end that is unknown or in some rule's block. It can match no others."""
    blocks = sorted(rule.block for rule in rules if rule.block)
    lows = pl.Series([low for low, _ in blocks], dtype=pl.UInt128)
    # How far the blocks that start at or before an address reach.
    reach = pl.Series([None, *accumulate((high for _, high in blocks), max)], dtype=pl.UInt128)
    is_near = pl.repeat(False, fields.height, eager=True)
    for end in (fields[name] for name in ("source", "destination") if name in fields):
        is_near |= end.is_null() | (end <= reach.gather(lows.search_sorted(end, "right")))
    return is_near.arg_true()
