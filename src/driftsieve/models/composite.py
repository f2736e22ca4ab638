"""Models made of other models."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.models.base import Model, expect, expect_array, likeliest_attack, softmax
from driftsieve.models.trees import TreeModel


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

    def assess(
        self, matrix: Matrix, benign: int, threshold: float, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Naming by trees is most of the work, and few rows need it."""
        if not isinstance(self.name, TreeModel):
            return super().assess(matrix, benign, threshold, n_jobs)
        scores = self.detect.scores(matrix, 0, n_jobs)
        if not len(alerts := np.flatnonzero(scores > threshold)):
            return scores, alerts
        chances = self.name.probabilities(matrix.take_rows(alerts), n_jobs)
        return scores, likeliest_attack(chances, benign)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        expect(0 <= self.benign < n_classes, "classes")
        self.detect.check(n_categories, 2)
        self.name.check(n_categories, n_classes - 1)


@dataclass(frozen=True)
class BlendModel(Model, kind="blend"):
    """The softmax of the sum of `weights[i] * log(probabilities of models[i] + floors[i])`.

    A floor keeps one member's certainty, such as a forest without a vote, from silencing the rest.
    """

    models: list[Model]
    weights: np.ndarray  # float64 [models]
    floors: np.ndarray  # float64 [models]

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        members = [model.probabilities(matrix, n_jobs) for model in self.models]
        return blend(members, self.weights, self.floors)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        expect_array(self.weights, np.float64, (len(self.models),), "blend")
        expect_array(self.floors, np.float64, (len(self.models),), "blend")
        expect(self.models and (self.floors > 0).all(), "blend")
        for model in self.models:
            model.check(n_categories, n_classes)


def blend(members: list[np.ndarray], weights: np.ndarray, floors: np.ndarray) -> np.ndarray:
    parts = zip(members, weights, floors, strict=True)
    return softmax(np.sum([weight * np.log(each + floor) for each, weight, floor in parts], axis=0))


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
