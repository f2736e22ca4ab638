"""The prices of features, from a file or a dictionary."""

from collections.abc import Mapping, Sequence
from typing import Any

from driftsieve.data.control import ControlTable
from driftsieve.io.names import find_column
from driftsieve.io.text.cells import read_numbers
from driftsieve.search.space import prices
from driftsieve.workflows.prepare import Prepared


def read_costs(costs: Any, prepared: Prepared) -> list[float] | None:
    """A price per feature. `costs` may name columns that are no features."""
    if costs is None:
        return None
    listed = costs if isinstance(costs, Mapping) else _read_price_list(costs, prepared.columns)
    by_column = dict(zip(prepared.columns, prices(listed, prepared.columns).tolist(), strict=True))
    return [by_column[name] for name in prepared.encoder.names]


def _read_price_list(source: Any, columns: Sequence[str]) -> dict[str, float]:
    table = ControlTable(source)
    header = table.cells.columns
    if len(header) < 2:
        raise table.error("a price list has two columns, feature and cost")
    cells = table.cells[find_column("cost", header) or header[1]]
    others = table.cells.drop(cells.name)
    names = others[find_column("feature", others.columns) or others.columns[0]]
    table.refuse(names.is_null() | cells.is_null(), "a feature or its cost is missing")
    numbers, _ = read_numbers(cells, None)
    table.refuse(numbers.is_null(), "is not a number, or its decimal mark is in doubt", cells)
    listed: dict[str, float] = {}
    for row, (name, price) in enumerate(zip(names, numbers, strict=True)):
        with table.at(row):
            prices({name: price}, columns)
        if listed.setdefault(name, price) != price:
            raise table.error(f"{name!r} has another cost above", row)
    return listed
