"""A vote among one model per class."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.models.base import Model, expect, expect_array

FLOOR = 1e-6  # added to every vote, so that a row which no member claims is shared by weight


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
