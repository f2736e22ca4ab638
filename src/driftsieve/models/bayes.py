"""Naive Bayes."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.bayes import Likelihoods, joint_log_likelihood
from driftsieve.models.base import Model, expect, expect_array, softmax
from driftsieve.parallel import row_blocks, thread_map


@dataclass(frozen=True)
class BayesModel(Model, kind="naive-bayes"):
    """`kernels.bayes.Likelihoods` describes the tables."""

    is_category: np.ndarray
    starts: np.ndarray
    tables: np.ndarray
    log_priors: np.ndarray  # float32 [classes]

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        likelihoods = Likelihoods(self.is_category, self.starts, self.tables)
        features = np.arange(matrix.n_features)

        def predict_block(rows: slice) -> np.ndarray:
            values = matrix.take_rows(rows).by_column()
            return softmax(
                joint_log_likelihood(values, features, likelihoods, self.log_priors)[0].T
            )

        blocks = row_blocks(matrix.n_rows, matrix.n_features, n_jobs)
        return np.concatenate(thread_map(predict_block, blocks, n_jobs))

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        sizes = np.where(n_categories > 0, n_categories, 3)
        expect_array(self.is_category, np.bool_, (len(sizes),), "likelihoods")
        expect_array(self.starts, np.int64, (len(sizes) + 1,), "likelihoods")
        expect_array(self.tables, np.float32, (n_classes, sizes.sum()), "likelihoods")
        expect_array(self.log_priors, np.float32, (n_classes,), "priors")
        expect(self.is_category == (n_categories > 0), "likelihoods")
        expect(self.starts == np.r_[0, np.cumsum(sizes)], "likelihoods")
