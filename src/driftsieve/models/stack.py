"""A model per attack class and one that weighs their scores; and its nearest-neighbour base."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.distances import nearest
from driftsieve.models.base import Model, expect, expect_array
from driftsieve.models.design import Design
from driftsieve.parallel import row_blocks, thread_map

ALL_SCENARIOS = "one model, all scenarios"
_DOUBT = 1e-3  # keeps the odds of a unanimous learner finite


@dataclass(frozen=True)
class StackModel(Model, kind="stack"):
    """`bases` and `single` have two classes: benign, attack.

    The result is the top model's, mixed with a share `vote_weight` of the bases' own vote.
    """

    names: list[str]  # of the bases
    bases: list[Model]
    targets: np.ndarray  # int64 [bases]: the class that each detects
    benign: int
    top: Model  # takes `stacked` scores
    with_inputs: bool
    vote_weight: float
    single: Model  # all attacks as one class, for comparison

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        scores = np.array([base.probabilities(matrix, n_jobs)[:, 1] for base in self.bases])
        return self.combine(scores, matrix, n_jobs)

    def combine(self, scores: np.ndarray, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        """The probabilities, from the bases' `scores` [bases, rows]."""
        top = self.top.probabilities(stacked(scores, matrix, self.with_inputs), n_jobs)
        # Each base gives its class's odds against benign, so together they give every class's.
        odds = np.zeros(top.shape)
        odds[:, self.benign], odds[:, self.targets] = 1, (scores / (1 + _DOUBT - scores)).T
        return top + self.vote_weight * (odds / odds.sum(axis=1, keepdims=True) - top)

    def parts(self, matrix: Matrix, n_jobs: int | None = 1) -> dict[str, np.ndarray]:
        """The attack score of each base learner, and of one model trained on all scenarios."""
        models = zip([*self.names, ALL_SCENARIOS], [*self.bases, self.single], strict=True)
        return {name: model.probabilities(matrix, n_jobs)[:, 1] for name, model in models}

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        expect(len(self.names) == len(self.bases) > 0 <= self.vote_weight <= 1, "base learners")
        expect_array(self.targets, np.int64, (len(self.bases),), "classes")
        classes = np.r_[self.benign, self.targets]
        expect((classes >= 0) & (classes < n_classes), "classes")
        expect(self.targets != self.benign, "classes")
        for model in (*self.bases, self.single):
            model.check(n_categories, 2)
        scores = np.zeros(len(self.bases), np.int64)
        self.top.check(np.r_[scores, n_categories] if self.with_inputs else scores, n_classes)


def stacked(scores: np.ndarray, matrix: Matrix, with_inputs: bool) -> Matrix:
    """What the top model sees: `scores` [bases, rows], then the features if wanted."""
    above = Matrix.of_numbers(scores.T)
    if not with_inputs:
        return above
    values = np.asfortranarray(np.hstack([above.values, matrix.by_column().T]))
    return Matrix(values, np.r_[above.n_categories, matrix.n_categories])


@dataclass(frozen=True)
class NeighboursModel(Model, kind="neighbours"):
    """The class shares among the `k` stored rows nearest to a row."""

    design: Design
    stored: np.ndarray  # float32 [terms, rows]
    labels: np.ndarray  # int32 [rows]
    k: int
    n_classes: int

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        def predict_block(rows: slice) -> np.ndarray:
            terms = self.design.terms(matrix.take_rows(rows))
            votes = self.labels[nearest(self.stored, terms, self.k)]
            return np.column_stack([(votes == c).mean(axis=1) for c in range(self.n_classes)])

        blocks = row_blocks(matrix.n_rows, len(self.stored) + 2 * self.k, n_jobs)
        return np.concatenate(thread_map(predict_block, blocks, n_jobs))

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        self.design.check(n_categories)
        expect_array(self.labels, np.int32, (None,), "neighbours")
        shape = (len(self.design.features), len(self.labels))
        expect_array(self.stored, np.float32, shape, "neighbours")
        expect(1 <= self.k <= len(self.labels) and self.n_classes == n_classes, "neighbours")
        expect((self.labels >= 0) & (self.labels < n_classes), "neighbours")
