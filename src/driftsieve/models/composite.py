"""Models made of other models."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.models.base import Model, expect, expect_array


@dataclass(frozen=True)
class TwoStageModel(Model, kind="two-stage"):
    """One model tells attack from benign; another, which knows only attacks, says which."""

    detect: Model  # classes: benign, attack
    name: Model  # classes: all but `benign`, in order
    benign: int

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        benign, attack = self.detect.probabilities(matrix, n_jobs).T
        attacks = self.name.probabilities(matrix, n_jobs) * attack[:, None]
        return np.insert(attacks, self.benign, benign, axis=1)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        expect(0 <= self.benign < n_classes, "classes")
        self.detect.check(n_categories, 2)
        self.name.check(n_categories, n_classes - 1)


@dataclass(frozen=True)
class OnColumns(Model, kind="on-columns"):
    """A model that sees only some of the features."""

    model: Model
    columns: np.ndarray  # int64

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        return self.model.probabilities(matrix.take_columns(self.columns), n_jobs)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        expect_array(self.columns, np.int64, (None,), "columns")
        expect((self.columns >= 0) & (self.columns < len(n_categories)), "columns")
        self.model.check(n_categories[self.columns], n_classes)
