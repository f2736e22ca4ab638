"""k nearest neighbours on the terms of a `Design`."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.distances import nearest
from driftsieve.models.base import Model, expect, expect_array
from driftsieve.models.design import Design
from driftsieve.parallel import row_blocks, thread_map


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
