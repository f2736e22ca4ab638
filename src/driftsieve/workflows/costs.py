"""The prices of features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from driftsieve.data.frames import to_table
from driftsieve.errors import InputError
from driftsieve.io.names import expand_columns, find_column
from driftsieve.workflows.prepare import Prepared


def read_costs(costs: Any, prepared: Prepared) -> list[float] | None:
    """A price per feature, from a dict or a table of column (or `*` pattern) and cost.

    A feature that is not named costs 1. A column's own price wins over a pattern's.
    """
    if costs is None:
        return None
    prices = dict.fromkeys(prepared.columns, 1.0)
    listed = costs if isinstance(costs, Mapping) else _read_price_list(costs)
    for name in sorted(listed, key=lambda name: "*" not in name):
        if not isinstance(listed[name], int | float | np.number) or not listed[name] >= 0:
            raise InputError(f"the cost of {name!r} must be 0 or more, not {listed[name]!r}")
        prices |= dict.fromkeys(expand_columns([name], prepared.columns), float(listed[name]))
    return [prices[name] for name in prepared.encoder.names]


def _read_price_list(source: Any) -> dict[str, Any]:
    table = to_table(source)
    if table.width < 2:
        raise InputError(f"{source}: a price list has two columns, feature and cost")
    cost = find_column("cost", table.columns) or table.columns[1]
    name = next(column for column in table.columns if column != cost)
    return {str(feature): price for feature, price in table[[name, cost]].iter_rows()}
