"""The ask/tell protocol."""

from collections.abc import Generator
from typing import Protocol

import numpy as np

# Yields a batch of masks, is sent their merits, and returns its choice (None: the best it saw).
Steps = Generator[np.ndarray, np.ndarray, np.ndarray | None]


class Strategy(Protocol):
    """Proposes subsets and hears how good they are. It sees no data.

    The search returns the best subset told, unless the strategy ends with a mask in an attribute
    `choice`. To be resumed from a checkpoint, its proposals must follow from its seed and merits.
    """

    def ask(self) -> np.ndarray | None:
        """The next batch, bool [subsets, features], or None when finished."""

    def tell(self, masks: np.ndarray, merits: np.ndarray) -> None:
        """The batch's merits: [subsets], or [subsets, metrics]. Higher is better; -inf failed."""


class Stepwise:
    """A strategy written as one generator, which keeps its state in local variables."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._merits: np.ndarray | None = None
        self.choice: np.ndarray | None = None

    def ask(self) -> np.ndarray | None:
        try:
            return next(self._steps) if self._merits is None else self._steps.send(self._merits)
        except StopIteration as finished:
            self.choice = finished.value
            return None

    def tell(self, masks: np.ndarray, merits: np.ndarray) -> None:
        self._merits = merits
