"""How far a row lies from the nearest of some stored rows."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.matrix import LARGEST, Matrix
from driftsieve.kernels.neighbours import NeighbourSearch
from driftsieve.models.base import Model, expect, expect_array, softmax
from driftsieve.models.design import NUMBER, Design
from driftsieve.parallel import lazy_property, row_blocks, thread_map

RESOLUTION = 0.02  # rows closer than this count as alike, so that rounding decides no verdict
_N_KNOTS = 17
_LEAST_SCALE = np.float32(1e-6)  # keeps the square of any term within float32


@dataclass(frozen=True)
class Embedding:
    """Turns rows into points, for measuring distances.

    A point has the terms of `design`. Some also get the value's rank among normal rows added: the
    logarithm separates extreme values, and the rank separates crowded ones.
    """

    design: Design
    ranked: np.ndarray  # int64: the terms that have a rank added
    knots: np.ndarray  # float32 [ranked, knots]: rising values of the feature
    ranks: np.ndarray  # float32 [ranked, knots]: what each adds; between them it is interpolated

    @classmethod
    def fit(cls, normal: Matrix, rank_weight: float = 1.0, range_share: float = 0.1) -> "Embedding":
        """Scale numbers to a standard deviation of at most 1/2, and let ranks span `rank_weight`.

        Two categories are 1.41 apart, and a rare or unseen one is 1 from any other. `range_share`
        of a term's range is added to its deviation, so that one rare value cannot outweigh all
        else.
        """
        design = Design.fit(normal)
        # A value beyond all that were seen is the plainest novelty, so nothing is clipped.
        highs = np.full_like(design.highs, LARGEST)
        scales = np.maximum(design.scales, _LEAST_SCALE)
        design = replace(design, lows=-highs, highs=highs, scales=scales)
        terms = design.terms(normal)
        lows, tops = terms.min(axis=1, keepdims=True), terms.max(axis=1, keepdims=True)
        ranges = np.where(tops > lows, tops - lows, 1)[:, 0]
        spreads = 2 * (terms.std(axis=1) + np.float32(range_share) * ranges)
        design = replace(design, scales=scales * spreads, fills=design.fills / spreads)

        is_graded = ((terms > lows) & (terms < tops)).any(axis=1) & (design.meanings == NUMBER)
        ranked = np.flatnonzero(is_graded)
        knots, ranks = np.zeros((2, len(ranked), _N_KNOTS), np.float32)
        for at, values in enumerate(normal.take_columns(design.features[ranked]).by_column()):
            values = np.sort(values[~np.isnan(values)])
            knots[at] = values[np.linspace(0, len(values) - 1, _N_KNOTS).astype(int)]
            middles = values.searchsorted(knots[at]) + values.searchsorted(knots[at], "right")
            ranks[at] = rank_weight * (middles - middles[0]) / (2 * len(values))
        return cls(design, ranked, knots, ranks)

    @property
    def n_terms(self) -> int:
        return len(self.design.features)

    def points(self, matrix: Matrix) -> np.ndarray:
        """Float32 [terms, rows]."""
        points = self.design.terms(matrix)
        columns = matrix.take_columns(self.design.features[self.ranked]).by_column()
        columns = np.fmax(columns, -LARGEST)  # a missing value ranks lowest
        for term, *curve in zip(self.ranked, columns, self.knots, self.ranks, strict=True):
            points[term] += np.interp(*curve)
        return points

    def check(self, n_categories: np.ndarray) -> None:
        self.design.check(n_categories)
        expect_array(self.ranked, np.int64, (None,), "ranks")
        for each in (self.knots, self.ranks):
            expect_array(each, np.float32, (len(self.ranked), _N_KNOTS), "ranks")
        expect((self.ranked >= 0) & (self.ranked < self.n_terms), "ranks")
        expect(np.diff(self.knots) >= 0, "ranks")


@dataclass(frozen=True)
class PrototypeModel(Model, kind="prototypes"):
    """Gives the log-odds `slope * log(distance / radius)`.

    The distance is the mean, over the `k` nearest prototypes, of `hypot(distance, RESOLUTION)`.
    """

    embedding: Embedding
    prototypes: np.ndarray  # float32 [terms, prototypes]
    k: int = 1
    radius: float = 1.0
    slope: float = 1.0  # negative if the second class is the benign one

    @classmethod
    def of(cls, embedding: Embedding, rows: Matrix, k: int = 1) -> "PrototypeModel":
        """With each of the rows as a prototype."""
        return cls(embedding, embedding.points(rows), min(k, rows.n_rows))

    @lazy_property
    def _search(self) -> NeighbourSearch:
        return NeighbourSearch(self.prototypes)

    def nearest(self, matrix: Matrix, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each row's distance, float64, and the place of its nearest prototype."""
        search = self._search

        def measure(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            squares, places = search.nearest(self.embedding.points(matrix.take_rows(rows)), self.k)
            return np.sqrt(squares + RESOLUTION**2).mean(axis=1), places[:, 0]

        blocks = row_blocks(matrix.n_rows, self.embedding.n_terms + self.k, n_jobs)
        distances, places = zip(*thread_map(measure, blocks, n_jobs), strict=True)
        return np.concatenate(distances), np.concatenate(places)

    def distances(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        return self.nearest(matrix, n_jobs)[0]

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        return softmax(self.slope * np.log(self.distances(matrix, n_jobs) / self.radius)[:, None])

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        self.embedding.check(n_categories)
        expect_array(self.prototypes, np.float32, (self.embedding.n_terms, None), "prototypes")
        expect(0 < self.k <= self.prototypes.shape[1] and n_classes == 2, "prototypes")
        expect(0 < self.radius < np.inf and np.isfinite(self.slope), "prototypes")
