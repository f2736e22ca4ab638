"""Which subsets a search may propose."""

from dataclasses import dataclass

import numpy as np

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

    def funds(self, masks: np.ndarray) -> np.ndarray:
        """What is left to spend, for one mask or a batch; negative beyond the limit."""
        return self.max_cost + _ROUNDING - np.where(masks, self.costs, 0).sum(axis=-1)

    def additions(self, mask: np.ndarray) -> np.ndarray:
        """Bool [features]: those that could join `mask`."""
        return ~mask & (self.costs <= self.funds(mask)) & (mask.sum() < self.max_size)

    def allows(self, masks: np.ndarray) -> np.ndarray:
        """For one mask or a batch."""
        sizes = masks.sum(axis=-1)
        has_required = masks[..., self.required].all(axis=-1)
        return (sizes > 0) & (sizes <= self.max_size) & (self.funds(masks) >= 0) & has_required

    def fill(self, ranking: np.ndarray, size: int | None = None) -> np.ndarray:
        """The required features, then those of `ranking` in turn that still fit, up to `size`."""
        mask = self.required.copy()
        room = max(0, min(size or self.max_size, self.max_size) - int(mask.sum()))
        ranking = ranking[~mask[ranking]]
        if self.max_cost == np.inf:
            mask[ranking[:room]] = True
            return mask
        funds = self.funds(mask)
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
