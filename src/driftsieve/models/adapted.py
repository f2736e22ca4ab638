"""A fitted model, with what has been learned of one site. The formula is ours."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.models.base import (
    Model,
    expect,
    expect_array,
    expect_rows,
    likeliest_attack,
    softmax,
)
from driftsieve.models.composite import TwoStageModel
from driftsieve.models.prototypes import Embedding, PrototypeModel
from driftsieve.parallel import lazy_property

# Added to the probabilities of attack and of benign. The trees know nothing of attacks that they
# never saw, so their floor is high: among their low scores, distance from normal decides.
FITTED_FLOORS, TREE_FLOORS = (1e-3, 1e-3), (0.02, 1e-3)


@dataclass(frozen=True)
class VerdictRows:
    """The rows that analysts dismissed, or those they confirmed, and how far a verdict reaches."""

    rows: np.ndarray  # float32 [features, rows]
    n_categories: np.ndarray  # int64 [features]
    embedding: Embedding
    radius: float  # a row within this distance is a near copy, and shares the verdict

    @lazy_property
    def neighbours(self) -> PrototypeModel:
        return PrototypeModel.of(self.embedding, Matrix(self.rows.T, self.n_categories))

    def check(self, n_categories: np.ndarray) -> None:
        expect_array(self.n_categories, np.int64, n_categories.shape, "verdicts")
        expect(self.n_categories == n_categories, "verdicts")
        expect_rows(self.rows, n_categories, "verdicts")
        expect(self.rows.size > 0 and 0 < self.radius < np.inf, "verdicts")
        self.embedding.check(n_categories)
        self.neighbours.check(n_categories, 2)


@dataclass(frozen=True)
class AdaptedModel(Model, kind="adapted"):
    """Adds three log-odds, and lets analysts' verdicts overrule the sum.

    They are those of `fitted`, times `trust`; those of `trees`; and, beyond the radius of `normal`,
    `unusual_weight * log2(1 + slope * log(distance / radius))`.
    """

    fitted: Model
    fitted_categories: np.ndarray  # int64 [features]; the site's own categories come after these
    benign: int
    trust: float
    trees: Model | None = None  # classes: the site's rows, known attacks
    normal: PrototypeModel | None = None
    unusual_weight: float = 0.0
    dismissed: VerdictRows | None = None  # a row within its radius scores 0
    confirmed: VerdictRows | None = None  # likewise 1, which prevails

    def as_fitted(self, matrix: Matrix) -> Matrix:
        """The matrix for `fitted`: categories that it never saw become missing."""
        if not len(grown := np.flatnonzero(matrix.n_categories > self.fitted_categories)):
            return matrix
        values = matrix.by_column().copy()
        for feature in grown:
            values[feature, values[feature] >= self.fitted_categories[feature]] = np.nan
        return Matrix(values.T, self.fitted_categories)

    def combine(self, fitted: Any, trees: Any, distances: Any) -> np.ndarray:
        """The final scores, from those of `fitted` and `trees` and the distances of `normal`.

        A part that has no weight may be None.
        """
        parts = []
        if self.trust:
            parts.append(self.trust * _log_odds(fitted, FITTED_FLOORS))
        if self.trees:
            parts.append(_log_odds(trees, TREE_FLOORS))
        if self.normal and self.unusual_weight:
            excess = np.log(np.maximum(distances / self.normal.radius, 1))
            parts.append(self.unusual_weight * np.log2(1 + self.normal.slope * excess))
        return softmax(np.sum(parts, axis=0)[:, None])[:, 1].copy()

    def scores(self, matrix: Matrix, benign: int, n_jobs: int | None = 1) -> np.ndarray:
        scores = self.combine(
            self.trust and self.fitted.scores(self.as_fitted(matrix), self.benign, n_jobs),
            self.trees and self.trees.scores(matrix, 0, n_jobs),
            self.unusual_weight and self.normal and self.normal.distances(matrix, n_jobs),
        )
        for verdicts, score in ((self.dismissed, 0), (self.confirmed, 1)):
            scores[is_near(verdicts, matrix, n_jobs)] = score
        return scores

    def assess(
        self, matrix: Matrix, benign: int, threshold: float, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = self.scores(matrix, benign, n_jobs)
        if not len(alerts := np.flatnonzero(scores > threshold)):
            return scores, alerts
        return scores, likeliest_attack(self._shares(matrix.take_rows(alerts), n_jobs), benign)

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        scores = self.scores(matrix, self.benign, n_jobs)
        attacks = self._shares(matrix, n_jobs) * scores[:, None]
        return np.insert(attacks, self.benign, 1 - scores, axis=1)

    def _shares(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """[rows, attack classes]: `fitted` still names the attack."""
        rows = self.as_fitted(matrix)
        if isinstance(self.fitted, TwoStageModel):
            return self.fitted.name.probabilities(rows, n_jobs)
        chances = np.delete(self.fitted.probabilities(rows, n_jobs), self.benign, axis=1)
        chances += np.finfo(float).tiny
        return chances / chances.sum(axis=1, keepdims=True)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        known, what = self.fitted_categories, "adapted model"
        expect_array(known, np.int64, n_categories.shape, what)
        expect((known >= np.minimum(n_categories, 1)) & (known <= n_categories), what)
        expect(0 <= self.benign < n_classes and 0 <= self.trust <= 1, what)
        expect(
            0 <= self.unusual_weight < np.inf and (not self.normal or self.normal.slope > 0), what
        )
        expect(bool(self.trust or self.trees or (self.normal and self.unusual_weight)), what)
        self.fitted.check(known, n_classes)
        for part in (self.trees, self.normal):
            if part:
                part.check(n_categories, 2)
        for verdicts in (self.dismissed, self.confirmed):
            if verdicts:
                verdicts.check(n_categories)


def _log_odds(scores: np.ndarray, floors: tuple[float, float]) -> np.ndarray:
    return np.log((scores + floors[0]) / (1 - scores + floors[1]))


def is_near(rows: VerdictRows | None, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    """Bool [rows of `matrix`]: a near copy of one of `rows`."""
    if rows is None:
        return np.zeros(matrix.n_rows, bool)
    return rows.neighbours.distances(matrix, n_jobs) <= rows.radius
