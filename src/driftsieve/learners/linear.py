"""Logistic regression with a ridge penalty."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.special import expit

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.models.design import Design
from driftsieve.models.linear import LinearModel
from driftsieve.parallel import serial_blas, thread_map

_NEWTON_TERMS = 400  # beyond this a Hessian costs more than the steps it saves
_INTERCEPT_RIDGE = 1e-3  # keeps the intercept finite for a class without rows
_TOLERANCE = 1e-4  # on the loss, in nats over all rows
_BLOCK = 2048


@dataclass(frozen=True)
class Linear(Learner):
    """Several classes are each fitted against the rest."""

    ridge: float = 1.0

    @serial_blas
    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> LinearModel:
        design = Design.fit(data.matrix)
        rows, counts = distinct_rows(data)
        terms, y = with_intercept(design.terms(data.matrix.take_rows(rows))), data.y[rows]
        targets = [1] if data.n_classes == 2 else range(data.n_classes)
        fitted = np.array(
            thread_map(lambda k: fit_logistic(terms, y == k, counts, self.ridge), targets, n_jobs)
        )
        return LinearModel(design, fitted[:, 1:].copy(), fitted[:, 0].copy())


def distinct_rows(data: Dataset, apart: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """One row for each set of copies with one label and `apart`, and what they weigh together."""
    keys = data.copies.astype(np.int64) * data.n_classes + data.y
    if apart is not None:
        keys = keys * (int(apart.max()) + 1) + apart
    _, rows, sets = np.unique(keys, return_index=True, return_inverse=True)
    return rows, np.bincount(sets, data.weights).astype(np.float64)


def with_intercept(terms: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones((1, terms.shape[1]), np.float32), terms])


def ridge_penalties(n_terms: int, ridge: float) -> np.ndarray:
    return np.r_[_INTERCEPT_RIDGE, np.full(n_terms - 1, ridge)]


def weighted_gram(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`terms @ diag(weights) @ terms.T`, float64, from float32 blocks that stay in cache."""
    roots = np.sqrt(weights).astype(np.float32)
    gram = np.zeros((len(terms), len(terms)))
    for start in range(0, len(roots), _BLOCK):
        block = terms[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
        gram += block @ block.T
    return gram


def fit_logistic(
    terms: np.ndarray,
    is_target: np.ndarray,
    counts: np.ndarray,
    ridge: float,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Weights for float32 `terms` [terms, rows], of which the first is the intercept's ones."""
    penalties = ridge_penalties(len(terms), ridge)
    signs = np.where(is_target, np.float32(-1), np.float32(1))

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Loss, gradient, and each row's chance of the wrong side."""
        wrongness = signs * (weights.astype(np.float32) @ terms)
        losses = np.maximum(wrongness, 0) + np.log1p(np.exp(-np.abs(wrongness)))
        errors = expit(wrongness)
        gradient = terms @ (signs * errors * counts).astype(np.float32) + penalties * weights
        return counts @ losses + penalties @ weights**2 / 2, gradient, errors

    if start is None:
        share = (counts @ is_target + 0.5) / (counts.sum() + 1)
        start = np.r_[np.log(share / (1 - share)), np.zeros(len(terms) - 1)]
    if len(terms) > _NEWTON_TERMS:
        options = {"maxiter": 200, "ftol": 1e-6, "maxcor": 20}
        return minimize(
            lambda w: evaluate(w)[:2], start, jac=True, method="L-BFGS-B", options=options
        ).x

    weights = start
    loss, gradient, errors = evaluate(weights)
    for _ in range(100):
        hessian = weighted_gram(terms, counts * errors * (1 - errors))
        # The small addition outweighs float32 rounding where terms are collinear.
        hessian[np.diag_indices_from(hessian)] += penalties + 1e-6 * hessian.diagonal()
        step = cho_solve(cho_factor(hessian, check_finite=False), gradient, check_finite=False)
        if gradient @ step < 2 * _TOLERANCE + 1e-6 * loss:
            return weights - step
        for _ in range(20):
            trial = evaluate(weights - step)
            if trial[0] < loss:
                break
            step /= 2
        else:
            break
        weights = weights - step
        loss, gradient, errors = trial
    return weights
