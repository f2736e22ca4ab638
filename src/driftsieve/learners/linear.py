"""Logistic regression with a ridge penalty."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dpotrs

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import LARGEST, Matrix
from driftsieve.kernels.linear import NUMBER, add_products, list_filled
from driftsieve.learners.base import Learner
from driftsieve.learners.shared import design_of
from driftsieve.models.design import Design
from driftsieve.models.linear import LinearModel
from driftsieve.parallel import serial_blas, thread_map

_NEWTON_TERMS = 512  # beyond this a Hessian costs more than the steps it saves
_INTERCEPT_RIDGE = 1e-3  # keeps the intercept finite for a class without rows
_TOLERANCE = 1e-4  # on the loss, in nats over all rows
_MONOTONE_RIDGE = 0.25  # times the usual one, since the signs already restrain the weights
_SURE = 40  # log-odds beyond which float32 would overflow or turn subnormal, which is slow
_PILOT_ROWS_PER_TERM = 16  # of each side
_FEWEST_FOR_PILOT = 8192  # rows
_BLOCK = 2048
_FEWEST_TERMS, _MOST_FILLED = 64, 0.12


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
        if len(rows) < data.n_rows:
            data = data.take_rows(rows)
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
    """One row for each set of copies with one label and `apart`, and what they weigh together."""
    keys = data.copies.astype(np.int64) * data.n_classes + data.y
    if apart is not None:
        keys = keys * (int(apart.max()) + 1) + apart
    _, rows, sets = np.unique(keys, return_index=True, return_inverse=True)
    return rows, np.bincount(sets, data.weights).astype(np.float64)


def ridge_penalties(n_terms: int, ridge: float) -> np.ndarray:
    return np.r_[_INTERCEPT_RIDGE, np.full(n_terms - 1, ridge)]


def fit_logistic(
    terms: np.ndarray,
    is_target: np.ndarray,
    counts: np.ndarray,
    ridge: float,
    directions: np.ndarray | None = None,
) -> np.ndarray:
    """Weights for float32 `terms` [terms, rows], of which the first is the intercept's ones.

    Where `directions` [terms] is 1 a weight is at least 0, and where it is -1 at most 0.
    """
    penalties, counts = ridge_penalties(len(terms), ridge), counts.astype(np.float32)
    signs = 1 - 2 * is_target.astype(np.float32)
    product = skipping_zeros(terms)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Loss, gradient, and each row's chance of the wrong side."""
        wrongness = signs * (product.T @ weights.astype(np.float32))
        odds = np.exp(np.clip(wrongness, -_SURE, _SURE))
        losses = counts * np.maximum(wrongness, np.log1p(odds))
        errors = odds / (1 + odds)
        gradient = product @ (signs * errors * counts) + penalties * weights
        return losses.sum(dtype=np.float64) + penalties @ weights**2 / 2, gradient, errors

    weights = _first_guess(terms, is_target, counts, ridge, directions)
    if len(terms) > _NEWTON_TERMS or directions is not None:
        return _by_lbfgs(lambda weights: evaluate(weights)[:2], weights, directions)

    loss, gradient, errors = evaluate(weights)
    lengths = np.einsum("tr,tr->r", terms, terms)
    factor, promise = np.eye(len(terms)), 0.0
    for _ in range(100):
        # The last Hessian serves for as long as each step leaves far less to gain.
        step = dpotrs(factor, gradient)[0]
        if gradient @ step >= promise / 30:
            hessian = rough_gram(product, lengths, counts * errors * (1 - errors), ridge)
            # The small addition outweighs float32 rounding where terms are collinear.
            hessian[np.diag_indices_from(hessian)] += penalties + 1e-6 * hessian.diagonal()
            factor = cholesky(hessian, check_finite=False)
            step = dpotrs(factor, gradient)[0]
        if (promise := gradient @ step) < 2 * _TOLERANCE + 1e-6 * loss:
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


def _by_lbfgs(evaluate: Any, start: np.ndarray, directions: np.ndarray | None) -> np.ndarray:
    from scipy.optimize import Bounds, minimize

    options, bounds = {"maxiter": 200, "ftol": 1e-6, "maxcor": 20}, None
    if directions is not None:
        bounds = Bounds(np.where(directions > 0, 0, -np.inf), np.where(directions < 0, 0, np.inf))
    return minimize(evaluate, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def _first_guess(
    terms: np.ndarray,
    is_target: np.ndarray,
    counts: np.ndarray,
    ridge: float,
    directions: np.ndarray | None,
) -> np.ndarray:
    """The fit to a sample of each side, if the rows are many; else the intercept alone."""
    size = max(_PILOT_ROWS_PER_TERM * len(terms), len(counts) // 32)
    if len(counts) < max(8 * size, _FEWEST_FOR_PILOT):
        share = (counts @ is_target + 0.5) / (counts.sum() + 1)
        return np.r_[np.log(share / (1 - share)), np.zeros(len(terms) - 1)]
    sides = np.flatnonzero(~is_target), np.flatnonzero(is_target)
    strides = [1 + len(side) // size for side in sides]
    rows = np.concatenate([side[::stride] for side, stride in zip(sides, strides, strict=True)])
    stands_for = counts[rows] * np.where(is_target[rows], strides[1], strides[0])
    return fit_logistic(terms.take(rows, axis=1), is_target[rows], stands_for, ridge, directions)


def skipping_zeros(terms: np.ndarray) -> Any:
    """The terms as they are, or in CSC form. Either takes `@`, `*` and `.T`."""
    if (
        len(terms) < _FEWEST_TERMS
        or np.mean(terms[:, :: 1 + terms.shape[1] // 64] != 0) > _MOST_FILLED
    ):
        return terms
    from scipy.sparse import csc_array

    starts = np.r_[0, np.cumsum((terms != 0).view(np.uint8).sum(axis=0, dtype=np.int32))]
    places, values = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.float32)
    list_filled(terms, starts[:-1].copy(), places, values)
    return csc_array((values, places, starts), terms.shape)


def weighted_gram(terms: Any, weights: np.ndarray) -> np.ndarray:
    """`terms @ diag(weights) @ terms.T`, float64."""
    gram = np.zeros((terms.shape[0], terms.shape[0]))
    if not isinstance(terms, np.ndarray):
        add_products(terms.indptr, terms.indices, terms.data, weights.astype(np.float64), gram)
        return gram + np.tril(gram, -1).T
    roots = np.sqrt(weights).astype(np.float32)
    for start in range(0, len(roots), _BLOCK):  # float32 blocks stay in cache
        block = terms[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
        gram += block @ block.T
    return gram


def rough_gram(terms: Any, lengths: np.ndarray, weights: np.ndarray, grain: float) -> np.ndarray:
    """`weighted_gram` to within about `grain`, given each row's squared length.

    Rows that the model is sure of add little, so one stands for a run of them that adds `grain`.
    """
    shares = np.minimum(weights * lengths / grain, 1)
    if shares.mean() > 0.4:
        return weighted_gram(terms, weights)
    rows = np.flatnonzero(np.diff(np.cumsum(shares, dtype=np.float64).astype(int), prepend=0) > 0)
    some = terms.take(rows, axis=1) if isinstance(terms, np.ndarray) else terms[:, rows]
    return weighted_gram(some, weights[rows] / shares[rows])
