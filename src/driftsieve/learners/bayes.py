"""Naive Bayes: Gaussian on numbers, and Laplace-smoothed frequencies on categories."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.data.splits import Fold
from driftsieve.kernels.bayes import Likelihoods, class_moments, joint_log_likelihood
from driftsieve.learners.base import FoldPredictor, Learner, Prediction
from driftsieve.memory import require_memory
from driftsieve.models.base import softmax
from driftsieve.models.bayes import BayesModel
from driftsieve.parallel import thread_map

# scikit-learn's share, but of the feature's own variance and not the largest feature's, so that
# the units of one column cannot drown the others.
_VARIANCE_FLOOR = 1e-9
_NEVER = -3e38  # the log-prior of a class without training rows


@dataclass(frozen=True)
class NaiveBayes(Learner):
    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> BayesModel:
        classes = _ByClass(data, np.arange(data.n_rows))
        return BayesModel(*classes.likelihoods(data.matrix, n_jobs), classes.log_priors)

    def on_fold(self, data: Dataset, fold: Fold, seed: int) -> FoldPredictor:
        return _BayesOnFold(self, data, fold, seed)


class _BayesOnFold(FoldPredictor):
    """A feature's likelihoods do not depend on the subset, so a subset needs no fitting."""

    def __init__(self, learner: NaiveBayes, data: Dataset, fold: Fold, seed: int) -> None:
        super().__init__(learner, data, fold, seed)
        self._classes = _ByClass(data, fold.train)
        self._test = np.empty((0, 0), np.float32)  # [slots, test rows]
        self._likelihoods: Likelihoods

    def _append(self, columns: np.ndarray, n_jobs: int | None) -> None:
        n_cells = (self._n_prepared + len(columns)) * len(self.fold.test)
        require_memory(8 * n_cells, f"naive Bayes on {len(columns):,} more features")
        matrix = self.data.matrix.take_columns(columns)
        self._test = self._extended(self._test, matrix.take_rows(self.fold.test).by_column())
        new = self._classes.likelihoods(matrix, n_jobs)
        self._likelihoods = _join([self._likelihoods, new]) if self._n_prepared else new

    def predict(self, columns: np.ndarray) -> Prediction:
        joint, likeliest = joint_log_likelihood(
            self._test, self.slots[columns], self._likelihoods, self._classes.log_priors
        )
        return Prediction(lambda: softmax(joint.T), likeliest)


class _ByClass:
    """Training rows in order of class."""

    def __init__(self, data: Dataset, rows: np.ndarray) -> None:
        y = data.y[rows]
        self.counts = np.bincount(y, minlength=data.n_classes)
        self.rows = rows[np.argsort(y.astype(np.int16), kind="stable")]
        self.bounds = np.r_[0, np.cumsum(self.counts)]
        shares = np.maximum(self.counts, 1) / len(rows)
        self.log_priors = np.where(self.counts > 0, np.log(shares), _NEVER).astype(np.float32)

    def likelihoods(self, matrix: Matrix, n_jobs: int | None) -> Likelihoods:
        def fit_block(block: slice) -> Likelihoods:
            part = matrix.take_columns(block)
            values = part.take_rows(self.rows).by_column()
            starts = np.r_[0, np.cumsum(np.where(part.is_category, part.n_categories, 3))]
            tables, is_number = (
                np.empty((len(self.counts), starts[-1]), np.float32),
                ~part.is_category,
            )
            places = starts[:-1][is_number, None] + np.arange(3)
            tables[:, places] = self._gaussians(values)[is_number].swapaxes(0, 1)
            for column in np.flatnonzero(part.is_category):
                frequencies = self._frequencies(values[column], part.n_categories[column])
                tables[:, starts[column] : starts[column + 1]] = frequencies
            return Likelihoods(part.is_category, starts, tables)

        return _join(thread_map(fit_block, matrix.column_blocks(), n_jobs))

    def _gaussians(self, values: np.ndarray) -> np.ndarray:
        """[features, classes, (mean, scale, peak)]."""
        counts, means, variances = class_moments(values, self.bounds)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        mean = (shares * means).sum(axis=1, keepdims=True)
        variance = (shares * (variances + (means - mean) ** 2)).sum(axis=1, keepdims=True)
        # A class that never has the value looks like all rows; a constant says nothing at all.
        means = np.where(counts > 0, means, mean)
        # A class whose few rows all agree still gets some variance.
        variances = np.where(variances > 0, variances, variance / np.maximum(counts, 1))
        variances += _VARIANCE_FLOOR * variance
        varies = variance > 1e-60
        variances = np.where(varies, variances, 1)
        scales, peaks = np.sqrt(0.5 / variances), -0.5 * np.log(2 * np.pi * variances)
        return np.stack([means, scales * varies, peaks * varies], axis=-1)

    def _frequencies(self, values: np.ndarray, size: int) -> np.ndarray:
        """Log-frequencies [classes, categories]. A category that training lacks gets 0 for all."""
        categories = np.nan_to_num(values, nan=size).astype(np.int64)
        parts = np.split(categories, self.bounds[1:-1])
        counts = np.array([np.bincount(part, minlength=size + 1)[:size] for part in parts])
        is_seen = counts.any(axis=0)
        totals = counts.sum(axis=1, keepdims=True) + max(1, is_seen.sum())
        return np.log((counts + 1) / totals) * is_seen


def _join(parts: list[Likelihoods]) -> Likelihoods:
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    return Likelihoods(
        np.concatenate([part.is_category for part in parts]),
        np.r_[0, np.cumsum(sizes)],
        np.ascontiguousarray(np.hstack([part.tables for part in parts])),
    )
