"""A model per attack class, and one above them that weighs their scores."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.models import neighbours, network  # noqa: F401  (registers their kinds)
from driftsieve.models.base import Model, expect

ALL_SCENARIOS = "one model, all scenarios"


@dataclass(frozen=True)
class StackModel(Model, kind="stack"):
    """`bases` and `single` have two classes: benign, attack."""

    names: list[str]  # of the bases
    bases: list[Model]
    top: Model  # takes `stacked` scores
    with_inputs: bool
    single: Model  # all attacks as one class, for comparison

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        scores = [base.probabilities(matrix, n_jobs)[:, 1] for base in self.bases]
        return self.top.probabilities(stacked(scores, matrix, self.with_inputs), n_jobs)

    def parts(self, matrix: Matrix, n_jobs: int | None = 1) -> dict[str, np.ndarray]:
        """The attack score of each base learner, and of one model trained on all scenarios."""
        models = zip([*self.names, ALL_SCENARIOS], [*self.bases, self.single], strict=True)
        return {name: model.probabilities(matrix, n_jobs)[:, 1] for name, model in models}

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        expect(len(self.names) == len(self.bases) > 0, "base learners")
        for model in (*self.bases, self.single):
            model.check(n_categories, 2)
        scores = np.zeros(len(self.bases), np.int64)
        self.top.check(np.r_[scores, n_categories] if self.with_inputs else scores, n_classes)


def stacked(scores: list[np.ndarray], matrix: Matrix, with_inputs: bool) -> Matrix:
    """What the top model sees: a column per base learner, then the features if wanted."""
    columns, n_categories = np.array(scores, np.float32), np.zeros(len(scores), np.int64)
    if not with_inputs:
        return Matrix(columns.T, n_categories)
    columns = np.ascontiguousarray(np.vstack([columns, matrix.by_column()]))
    return Matrix(columns.T, np.r_[n_categories, matrix.n_categories])
