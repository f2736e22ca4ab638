"""A plain merit function, counted and saved as a scorer's figures are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftsieve.scoring.checkpoint import Checkpoint
from driftsieve.scoring.digest import digest
from driftsieve.scoring.scorer import mask_keys

Merit = Callable[[np.ndarray], np.ndarray]


@dataclass
class SavedMerit:
    """The checkpoint knows a function by its `place` among the searches and its first answer."""

    judge: Merit
    checkpoint: Checkpoint | None
    place: int
    evaluations: int = 0
    _section: str = ""

    def merit(self, masks: np.ndarray) -> np.ndarray:
        if not self.checkpoint:
            self.evaluations += len(masks)
            return self.judge(masks)
        self._section = self._section or digest((self.place, masks[0], self.judge(masks[:1])))
        keys, known = mask_keys(masks), self.checkpoint.section(self._section)
        if new := {key: place for place, key in enumerate(keys) if key not in known}:
            merits = self.judge(masks[list(new.values())]).tolist()
            self.checkpoint.add(self._section, dict(zip(new, merits, strict=True)))
            self.evaluations += len(new)
        return np.array([known[key] for key in keys])
