"""k nearest neighbours, by Euclidean distance between standardised terms."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.models.design import Design
from driftsieve.models.neighbours import NeighboursModel


@dataclass(frozen=True)
class Neighbours(Learner):
    k: int = 5

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> NeighboursModel:
        design = Design.fit(data.matrix)
        # Ties go to the earlier row, which must not favour the class that the table lists first.
        order = np.random.default_rng(seed).permutation(data.n_rows)
        stored = design.terms(data.matrix.take_rows(order))
        k = min(self.k, data.n_rows)
        return NeighboursModel(design, stored, data.y[order], k, data.n_classes)
