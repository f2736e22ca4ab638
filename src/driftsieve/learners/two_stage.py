"""Detect first, then name the attack."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.models.base import Model
from driftsieve.models.composite import TwoStageModel


@dataclass(frozen=True)
class TwoStage(Learner):
    """Learning all attacks as one class costs one fit, and carries over better to new attacks."""

    detect: Learner
    name: Learner

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        if data.n_classes == 2 or not data.is_attack.any():
            return self.detect.fit(data, seed, n_jobs)
        attacks = data.take_rows(np.flatnonzero(data.is_attack))
        attacks = replace(
            attacks,
            y=attacks.y - (attacks.y > data.benign),
            classes=np.delete(data.classes, data.benign),
            benign=0,
        )
        return TwoStageModel(
            self.detect.fit(data.against_rest(data.is_attack), seed, n_jobs),
            self.name.fit(attacks, seed, n_jobs),
            data.benign,
        )
