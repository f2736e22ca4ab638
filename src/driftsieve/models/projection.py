"""A model behind a linear projection."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.linear import weighted_sums
from driftsieve.models.base import Model, expect_array
from driftsieve.models.design import Design
from driftsieve.parallel import row_blocks, thread_map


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
