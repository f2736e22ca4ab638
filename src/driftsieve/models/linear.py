"""A linear model on the terms of a `Design`."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.linear import weighted_sums
from driftsieve.models.base import Model, expect_array, softmax
from driftsieve.models.design import Design
from driftsieve.parallel import row_blocks, thread_map


@dataclass(frozen=True)
class LinearModel(Model, kind="linear"):
    """Log-odds per class; with two classes, one output for the second against the first."""

    design: Design
    weights: np.ndarray  # float64 [outputs, terms]
    intercepts: np.ndarray  # float64 [outputs]

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        def predict_block(rows: slice) -> np.ndarray:
            terms = self.design.terms(matrix.take_rows(rows))
            return softmax(weighted_sums(terms, self.weights, self.intercepts).T)

        blocks = row_blocks(matrix.n_rows, len(self.design.features), n_jobs)
        return np.concatenate(thread_map(predict_block, blocks, n_jobs))

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        self.design.check(n_categories)
        n_outputs = 1 if n_classes == 2 else n_classes
        expect_array(self.weights, np.float64, (n_outputs, len(self.design.features)), "weights")
        expect_array(self.intercepts, np.float64, (n_outputs,), "weights")
