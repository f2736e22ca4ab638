"""Several learners, averaged in log-odds."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.learners.forest import Forest
from driftsieve.models.composite import BlendModel


@dataclass(frozen=True)
class Blend(Learner):
    members: tuple[Learner, ...]
    weights: tuple[float, ...]

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> BlendModel:
        floors = [1 / each.n_trees if isinstance(each, Forest) else 1e-6 for each in self.members]
        models = [member.fit(data, seed, n_jobs) for member in self.members]
        return BlendModel(models, np.array(self.weights), np.array(floors))
