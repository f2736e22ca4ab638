"""The user's `random_state` as a seed."""

from typing import Any

import numpy as np

from driftsieve.errors import InputError


def to_seed(random_state: Any) -> int:
    """An integer seed. None draws a fresh one, and leaves numpy's global state alone."""
    if isinstance(random_state, int | np.integer):
        return int(random_state) % (1 << 31)
    if not isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        raise InputError(f"the seed must be a whole number, not {random_state!r}")
    return int(np.random.default_rng(random_state).integers(1 << 31))
