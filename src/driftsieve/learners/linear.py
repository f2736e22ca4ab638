"""Logistic regression with a ridge penalty."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import LARGEST, Matrix
from driftsieve.kernels.linear import NUMBER
from driftsieve.learners.base import Learner
from driftsieve.learners.logistic import fit_logistic
from driftsieve.learners.shared import design_of
from driftsieve.models.design import Design
from driftsieve.models.linear import LinearModel
from driftsieve.parallel import serial_blas, thread_map

_MONOTONE_RIDGE = 0.25  # times the usual one, since the signs already restrain the weights
_MOST_DISTINCT = 0.8  # of the rows, for merging their copies to pay


@dataclass(frozen=True)
class Linear(Learner):
    """Several classes are each fitted against the rest."""

    ridge: float = 1.0
    is_monotone = True

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> LinearModel:
        return self.fit_with_importances(data, seed, n_jobs)[0]

    @serial_blas
    def fit_with_importances(
        self, data: Dataset, seed: int, n_jobs: int | None = 1
    ) -> tuple[LinearModel, np.ndarray]:
        """The sum of the squared weights of each feature's terms, as in SVM-RFE."""
        design, directions = _with_directions(design_of(data), data)
        rows, counts = distinct_rows(data)
        if len(rows) < _MOST_DISTINCT * data.n_rows:
            data = data.take_rows(rows)
        else:
            counts = np.ones(data.n_rows) if data.weights is None else data.weights
        terms, y = design.terms(data.matrix, with_ones=True), data.y
        targets = [1] if data.n_classes == 2 else range(data.n_classes)
        ridge = self.ridge
        if directions is not None and directions[1:].all():
            ridge *= _MONOTONE_RIDGE

        def fit(target: int) -> np.ndarray:
            return fit_logistic(terms, y == target, counts, ridge, directions)

        fitted = np.array(thread_map(fit, targets, n_jobs))
        model = LinearModel(design, fitted[:, 1:].copy(), fitted[:, 0].copy())
        return model, np.bincount(design.features, (model.weights**2).sum(axis=0))


def _with_directions(design: Design, data: Dataset) -> tuple[Design, np.ndarray | None]:
    """The sign that each weight must have, from the intercept on, if any must.

    A raisable feature that is missing gets its lowest value, and being missing may only lower the
    score further. So filling it in cannot lower the score either.
    """
    if not (directions := data.directions()[design.features]).any():
        return design, None
    lowest = design.terms(Matrix.of_numbers(np.full((1, data.n_features), -LARGEST)))[:, 0]
    design = replace(design, fills=np.where(directions, lowest, design.fills))
    return design, np.r_[0, np.where(design.meanings == NUMBER, directions, -directions)]


def distinct_rows(data: Dataset, apart: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """One row for each set of copies that share a label and `apart`, and each set's total
    weight.
    """
    keys = data.copies.astype(np.int64) * data.n_classes + data.y
    if apart is not None:
        keys = keys * (int(apart.max()) + 1) + apart
    _, rows, sets = np.unique(keys, return_index=True, return_inverse=True)
    return rows, np.bincount(sets, data.weights).astype(np.float64)
