"""Models that are linear in the terms of a `Design`, or in one layer computed from them."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.distances import similarities
from driftsieve.kernels.linear import weighted_sums
from driftsieve.models.base import Model, expect, expect_array, softmax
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


@dataclass(frozen=True)
class NetworkModel(Model, kind="network"):
    """Rectified units, then log-odds per class; with two classes there is one output."""

    design: Design
    hidden_weights: np.ndarray  # float64 [units, terms]
    hidden_intercepts: np.ndarray  # float64 [units]
    weights: np.ndarray  # float64 [outputs, units]
    intercepts: np.ndarray  # float64 [outputs]

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        def predict_block(rows: slice) -> np.ndarray:
            terms = self.design.terms(matrix.take_rows(rows))
            sums = weighted_sums(terms, self.hidden_weights, self.hidden_intercepts)
            units = np.maximum(sums, 0, dtype=np.float32)
            return softmax(weighted_sums(units, self.weights, self.intercepts).T)

        blocks = row_blocks(matrix.n_rows, sum(self.hidden_weights.shape), n_jobs)
        return np.concatenate(thread_map(predict_block, blocks, n_jobs))

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        self.design.check(n_categories)
        expect_array(self.hidden_weights, np.float64, (None, len(self.design.features)), "weights")
        n_units, n_outputs = len(self.hidden_weights), 1 if n_classes == 2 else n_classes
        expect_array(self.hidden_intercepts, np.float64, (n_units,), "weights")
        expect_array(self.weights, np.float64, (n_outputs, n_units), "weights")
        expect_array(self.intercepts, np.float64, (n_outputs,), "weights")


@dataclass(frozen=True)
class RadialModel(Model, kind="radial"):
    """Log-odds are `weights @ exp(-gamma |terms - landmark|^2) + intercepts`.

    With two classes there is one output, for the second against the first.
    """

    design: Design
    landmarks: np.ndarray  # float32 [terms, landmarks]
    gamma: float
    weights: np.ndarray  # float64 [outputs, landmarks]
    intercepts: np.ndarray  # float64 [outputs]

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        def predict_block(rows: slice) -> np.ndarray:
            terms = self.design.terms(matrix.take_rows(rows))
            near = similarities(terms, self.landmarks, self.gamma)
            sums = [np.einsum("rl,l->r", near, weights) for weights in self.weights]
            return softmax(np.column_stack(sums) + self.intercepts)

        blocks = row_blocks(matrix.n_rows, max(self.landmarks.shape), n_jobs)
        return np.concatenate(thread_map(predict_block, blocks, n_jobs))

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        self.design.check(n_categories)
        n_outputs = 1 if n_classes == 2 else n_classes
        expect_array(self.landmarks, np.float32, (len(self.design.features), None), "landmarks")
        expect_array(self.weights, np.float64, (n_outputs, self.landmarks.shape[1]), "weights")
        expect_array(self.intercepts, np.float64, (n_outputs,), "weights")
        expect(0 < self.gamma < 1e30, "kernel width")
