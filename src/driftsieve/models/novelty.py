"""How far a row lies from every cluster of benign rows."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.distances import nearest_centre
from driftsieve.models.base import Model, expect, expect_array, softmax
from driftsieve.models.design import Design
from driftsieve.parallel import row_blocks, thread_map


@dataclass(frozen=True)
class NoveltyModel(Model, kind="novelty"):
    """Gives the log-odds `slope * log(distance / radius)`, and 0 for a row within the radius.

    So it raises a blend's score for unusual rows, and leaves ordinary ones to the other members.
    """

    design: Design
    centres: np.ndarray  # float32 [clusters, terms]
    precisions: np.ndarray  # float32 [clusters, terms]: one over the variance
    offsets: np.ndarray  # float32 [clusters]: larger for a wide or a rare cluster
    radius: float
    slope: float  # negative if the second class is the benign one

    def distances(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        def measure(rows: slice) -> np.ndarray:
            terms = self.design.terms(matrix.take_rows(rows))
            return nearest_centre(terms, self.centres, self.precisions, self.offsets)

        blocks = row_blocks(matrix.n_rows, len(self.design.features), n_jobs)
        return np.concatenate(thread_map(measure, blocks, n_jobs), dtype=np.float64)

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        excess = np.maximum(self.distances(matrix, n_jobs) / self.radius, 1)
        return softmax(self.slope * np.log(excess)[:, None])

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        self.design.check(n_categories)
        expect_array(self.offsets, np.float32, (None,), "clusters")
        for each in (self.centres, self.precisions):
            expect_array(
                each, np.float32, (len(self.offsets), len(self.design.features)), "clusters"
            )
        expect(len(self.offsets) and n_classes == 2, "clusters")
        expect(0 < self.radius < np.inf and np.isfinite(self.slope), "clusters")
