"""A fitted model, with what has been learned of one site. The formula is ours."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.models.base import Model, expect, expect_array, likeliest_attack, softmax
from driftsieve.models.prototypes import PrototypeModel

# Added to the chances of attack and of benign. The trees' low chances say nothing of attacks that
# they never saw, so among such rows the distance from the site's rows decides.
FITTED_FLOORS, TREE_FLOORS = (1e-3, 1e-3), (0.02, 1e-3)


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
    dismissed: PrototypeModel | None = None  # a row within its radius scores 0
    confirmed: PrototypeModel | None = None  # likewise 1, which prevails

    def as_fitted(self, matrix: Matrix) -> Matrix:
        """With the categories that `fitted` never saw as missing."""
        if not len(grown := np.flatnonzero(matrix.n_categories > self.fitted_categories)):
            return matrix
        values = matrix.by_column().copy()
        for feature in grown:
            values[feature, values[feature] >= self.fitted_categories[feature]] = np.nan
        return Matrix(values.T, self.fitted_categories)

    def unusualness(self, distances: np.ndarray) -> np.ndarray:
        assert self.normal is not None
        excess = np.log(np.maximum(distances / self.normal.radius, 1))
        return self.unusual_weight * np.log2(1 + self.normal.slope * excess)

    def scores(self, matrix: Matrix, benign: int, n_jobs: int | None = 1) -> np.ndarray:
        odds = np.zeros(matrix.n_rows)
        if self.trust:
            scores = self.fitted.scores(self.as_fitted(matrix), self.benign, n_jobs)
            odds += self.trust * log_odds(scores, FITTED_FLOORS)
        if self.trees:
            odds += log_odds(self.trees.scores(matrix, 0, n_jobs), TREE_FLOORS)
        if self.normal and self.unusual_weight:
            odds += self.unusualness(self.normal.distances(matrix, n_jobs))
        scores = softmax(odds[:, None])[:, 1].copy()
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
        chances = self.fitted.probabilities(self.as_fitted(matrix), n_jobs)
        chances = np.delete(chances, self.benign, axis=1) + np.finfo(float).tiny
        return chances / chances.sum(axis=1, keepdims=True)

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        known, what = self.fitted_categories, "adapted model"
        expect_array(known, np.int64, n_categories.shape, what)
        expect((known >= np.minimum(n_categories, 1)) & (known <= n_categories), what)
        expect(0 <= self.benign < n_classes and 0 <= self.trust <= 1, what)
        expect(
            0 <= self.unusual_weight < np.inf and (not self.normal or self.normal.slope > 0), what
        )
        self.fitted.check(known, n_classes)
        for part in (self.trees, self.normal, self.dismissed, self.confirmed):
            if part:
                part.check(n_categories, 2)


def log_odds(scores: np.ndarray, floors: tuple[float, float]) -> np.ndarray:
    return np.log((scores + floors[0]) / (1 - scores + floors[1]))


def is_near(rows: PrototypeModel | None, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    if rows is None:
        return np.zeros(matrix.n_rows, bool)
    return rows.distances(matrix, n_jobs) <= rows.radius
