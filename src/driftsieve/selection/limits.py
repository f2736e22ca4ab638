"""The limits on a subset, from features as users name them: by name, `*` pattern or position."""

from collections.abc import Sequence
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np

from driftsieve.errors import InputError, listing
from driftsieve.io.names import expand_columns
from driftsieve.search.space import Space


def make_space(
    names: list[str],
    max_size: int | None,
    default_size: int | None,
    require: Any,
    costs: Any,
    max_cost: float | None,
) -> Space:
    """Limits that no subset can meet are refused. A default size gives way to what is required."""
    required = np.zeros(len(names), bool)
    require = [require] if isinstance(require, str | Integral) else require
    for wanted in () if require is None else require:
        required[_positions(wanted, names)] = True
    size = max_size or max(default_size or len(names), int(required.sum()))
    max_cost = np.inf if max_cost is None else max_cost
    space = Space(min(int(size), len(names)), required, prices(costs, names), max_cost)
    if required.sum() > size:
        raise InputError(f"{required.sum()} features are required, but at most {size} allowed")
    if not space.allows(space.fill(np.argsort(space.costs)[:1], 1)):
        least = space.costs[required].sum() if required.any() else space.costs.min()
        which = listing(compress(names, required)) or "the cheapest feature"
        raise InputError(f"the cost of {which} is {least:g}, and at most {max_cost:g} is allowed")
    return space


def _positions(wanted: Any, names: Sequence[str]) -> list[int]:
    if isinstance(wanted, str):
        found = set(expand_columns([wanted], names))
        return [place for place, name in enumerate(names) if name in found]
    is_position = isinstance(wanted, int | np.integer) and not isinstance(wanted, bool)
    if not (is_position and -len(names) <= wanted < len(names)):
        raise InputError(f"there is no feature {wanted!r}; there are {len(names)}")
    return [wanted]


def prices(costs: Any, names: Sequence[str]) -> np.ndarray:
    """Float64 [features], from a price for each or from prices by name.

    A feature that is not named costs 1. Its own price wins over a pattern's.
    """
    found = np.ones(len(names))
    if costs is None:
        return found
    if not hasattr(costs, "items"):  # a pandas Series too is matched by name
        if np.shape(costs) != found.shape:
            raise InputError(f"costs must give each of {len(names)} features a price")
        return np.array(list(map(_price, names, costs)))
    for name, price in sorted(costs.items(), key=lambda item: "*" not in str(item[0])):
        found[_positions(name, names)] = _price(name, price)
    return found


def _price(name: Any, price: Any) -> float:
    if not (isinstance(price, Real) and 0 <= float(price) < np.inf):
        raise InputError(f"the cost of {name!r} must be 0 or more, and finite, not {price!r}")
    return float(price)
