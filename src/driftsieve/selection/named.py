"""Features as users name them: by name, `*` pattern or position."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from driftsieve.errors import InputError
from driftsieve.io.names import expand_columns


def positions(wanted: Any, names: Sequence[str]) -> list[int]:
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
        found[positions(name, names)] = _price(name, price)
    return found


def _price(name: Any, price: Any) -> float:
    if not (isinstance(price, Real) and 0 <= float(price) < np.inf):
        raise InputError(f"the cost of {name!r} must be 0 or more, and finite, not {price!r}")
    return float(price)
