"""Models made of other models."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.linear import weighted_sums
from driftsieve.models.base import Model, expect, expect_array, likeliest_attack, softmax
from driftsieve.models.design import Design
from driftsieve.models.trees import TreeModel
from driftsieve.parallel import row_blocks, thread_map

FLOOR = 1e-6  # added to every vote, so that a row which no member claims is shared by weight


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
        """Name the attack only for rows that alert, since naming by trees is most of the work."""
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

    The floors stop a member that gives a probability of 0 from overruling all the others.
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
    terms = zip(members, weights, floors, strict=True)
    return softmax(np.sum([weight * np.log(each + floor) for each, weight, floor in terms], axis=0))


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


@dataclass(frozen=True)
class VoteModel(Model, kind="vote"):
    """Each member says how likely its own class is; the weighted votes are scaled to sum to 1."""

    members: list[Model]  # classes: the rest, its own
    weights: np.ndarray  # float64 [classes]; a class of weight 0 has no member

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        votes = np.zeros((matrix.n_rows, len(self.weights)))
        for member, own in zip(self.members, np.flatnonzero(self.weights), strict=True):
            votes[:, own] = self.weights[own] * (member.probabilities(matrix, n_jobs)[:, 1] + FLOOR)
        return votes / votes.sum(axis=1, keepdims=True)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        expect_array(self.weights, np.float64, (n_classes,), "votes")
        expect(self.weights >= 0, "votes")
        expect(0 < np.count_nonzero(self.weights) == len(self.members), "votes")
        for member in self.members:
            member.check(n_categories, 2)


@dataclass(frozen=True)
class Projection:
    """Components are `weights @ terms + offsets`, rounded to float32."""

    design: Design
    weights: np.ndarray  # float64 [components, terms]
    offsets: np.ndarray  # float64 [components]

    def project(self, matrix: Matrix, n_jobs: int | None) -> Matrix:
        def project_block(rows: slice) -> np.ndarray:
            terms = self.design.terms(matrix.take_rows(rows))
            return weighted_sums(terms, self.weights, self.offsets)

        blocks = row_blocks(matrix.n_rows, len(self.design.features), n_jobs)
        return Matrix.of_numbers(np.hstack(thread_map(project_block, blocks, n_jobs)).T)


@dataclass(frozen=True)
class ProjectedModel(Model, kind="projected"):
    projection: Projection
    model: Model  # takes the components

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        return self.model.probabilities(self.projection.project(matrix, n_jobs), n_jobs)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        design, weights = self.projection.design, self.projection.weights
        design.check(n_categories)
        expect_array(weights, np.float64, (None, len(design.features)), "components")
        expect_array(self.projection.offsets, np.float64, (len(weights),), "components")
        self.model.check(np.zeros(len(weights), np.int64), n_classes)
