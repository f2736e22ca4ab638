"""Which subsets a search may propose, from features named by name, `*` pattern or position."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np

from driftsieve.errors import InputError, listing
from driftsieve.io.names import expand_columns

_ROUNDING = 1e-9  # 0.1 + 0.2 is within a limit of 0.3


@dataclass(frozen=True)
class Space:
    """Subsets that are not empty, hold the required features, and keep to the size and cost."""

    max_size: int
    required: np.ndarray  # bool [features]
    costs: np.ndarray  # float64 [features]
    max_cost: float = np.inf

    @property
    def n_features(self) -> int:
        return len(self.required)

    @property
    def affordable(self) -> np.ndarray:
        """Bool [features]: within the limit on cost when taken alone."""
        return self.costs <= self.max_cost

    @property
    def prices(self) -> np.ndarray:
        """The costs, lifted off zero so that a gain can be divided by them."""
        return self.costs + 1e-6 * max(self.costs.max(), 1e-6)

    def within(self, features: np.ndarray) -> "Space":
        """The same limits on a table of only these features."""
        size = min(self.max_size, len(features))
        return Space(size, self.required[features], self.costs[features], self.max_cost)

    def remaining_budget(self, masks: np.ndarray) -> np.ndarray:
        """What is left to spend, for one mask or a batch; negative beyond the limit."""
        return self.max_cost + _ROUNDING - np.where(masks, self.costs, 0).sum(axis=-1)

    def additions(self, mask: np.ndarray) -> np.ndarray:
        """Bool [features]: those that could join `mask`."""
        return ~mask & (self.costs <= self.remaining_budget(mask)) & (mask.sum() < self.max_size)

    def allows(self, masks: np.ndarray) -> np.ndarray:
        """For one mask or a batch."""
        sizes = masks.sum(axis=-1)
        has_required = masks[..., self.required].all(axis=-1)
        return (
            (sizes > 0)
            & (sizes <= self.max_size)
            & (self.remaining_budget(masks) >= 0)
            & has_required
        )

    def fill(self, ranking: np.ndarray, size: int | None = None) -> np.ndarray:
        """The required features, then those of `ranking` in turn that still fit, up to `size`."""
        mask = self.required.copy()
        room = max(0, min(size or self.max_size, self.max_size) - int(mask.sum()))
        ranking = ranking[~mask[ranking]]
        if self.max_cost == np.inf:
            mask[ranking[:room]] = True
            return mask
        funds = self.remaining_budget(mask)
        for feature in ranking:
            if room and self.costs[feature] <= funds:
                mask[feature] = True
                room, funds = room - 1, funds - self.costs[feature]
        return mask

    def random(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return self.fill(rng.permutation(self.n_features), size)

    def repair(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`mask` if it is allowed; else as much of it, taken at random, as is."""
        if self.allows(mask):
            return mask
        mask = self.fill(rng.permutation(np.flatnonzero(mask)))
        return mask if mask.any() else self.random(rng, 1)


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
