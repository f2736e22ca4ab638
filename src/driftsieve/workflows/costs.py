"""The prices of features."""

from collections.abc import Mapping
from typing import Any

from driftsieve.data.frames import to_table
from driftsieve.errors import InputError
from driftsieve.io.names import find_column
from driftsieve.search.space import prices
from driftsieve.workflows.prepare import Prepared


def read_costs(costs: Any, prepared: Prepared) -> list[float] | None:
    """A price per feature, from a dict or a table of column (or `*` pattern) and cost.

    It may name columns that are no features.
    """
    if costs is None:
        return None
    listed = costs if isinstance(costs, Mapping) else _read_price_list(costs)
    by_column = dict(zip(prepared.columns, prices(listed, prepared.columns).tolist(), strict=True))
    return [by_column[name] for name in prepared.encoder.names]


def _read_price_list(source: Any) -> dict[str, Any]:
    table = to_table(source)
    if table.width < 2:
        raise InputError(f"{source}: a price list has two columns, feature and cost")
    cost = find_column("cost", table.columns) or table.columns[1]
    name = next(column for column in table.columns if column != cost)
    return {str(feature): price for feature, price in table[[name, cost]].iter_rows()}
