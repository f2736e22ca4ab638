"""The solver of logistic regression with a ridge penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dpotrs

from driftsieve.data.matrix import pick_rows
from driftsieve.kernels.linear import add_products, list_filled

_NEWTON_TERMS = 512  # beyond this a Hessian costs more than the steps it saves
_TERMS_PER_STEP = 32  # a Hessian costs as much as a step for every so many terms
_INTERCEPT_RIDGE = 1e-3  # keeps the intercept finite for a class without rows
_TOLERANCE = 1e-5  # the share of the loss that a step has to remove
_SURE = 40  # log-odds beyond which float32 would overflow or turn subnormal, which is slow
_PILOT_ROWS_PER_TERM = 16  # of each side
_FEWEST_FOR_PILOT = 8192  # rows
_BLOCK = 2048
_FEWEST_TERMS, _MOST_FILLED = 64, 0.12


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

    weights = _first_guess(terms, is_target, counts, ridge, directions)
    problem = _Logistic(product, signs, counts, penalties)
    if len(terms) > _NEWTON_TERMS or directions is not None:
        return problem.solve_by_lbfgs(weights, directions)
    return problem.solve(weights, np.einsum("tr,tr->r", terms, terms), ridge)


@dataclass(frozen=True)
class _Logistic:
    """The penalised log loss. A row's margin is its log-odds of the wrong side."""

    terms: Any  # [terms, rows], dense or CSC
    signs: np.ndarray  # float32 [rows]: -1 for the target, else 1
    counts: np.ndarray  # float32 [rows]
    penalties: np.ndarray

    def margins(self, weights: np.ndarray) -> np.ndarray:
        return self.signs * (self.terms.T @ weights.astype(np.float32))

    def loss(self, weights: np.ndarray, margins: np.ndarray) -> tuple[float, np.ndarray]:
        """Also each row's chance of the wrong side."""
        odds = np.exp(np.clip(margins, -_SURE, _SURE))
        losses = self.counts * np.maximum(margins, np.log1p(odds))
        return losses.sum(dtype=np.float64) + self.penalties @ weights**2 / 2, odds / (1 + odds)

    def gradient(self, weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return self.terms @ (self.signs * errors * self.counts) + self.penalties * weights

    def solve(self, weights: np.ndarray, lengths: np.ndarray, ridge: float) -> np.ndarray:
        """Conjugate gradients, preconditioned by a Hessian. That is renewed the less often the more
        terms there are; with few, this is Newton's method."""
        margins = self.margins(weights)
        loss, errors = self.loss(weights, margins)
        steps_per_hessian = 1 + len(weights) // _TERMS_PER_STEP
        step = last_gradient = np.zeros_like(weights)
        factor, promise = None, 1.0
        for n_steps in range(200):
            gradient, last_promise = self.gradient(weights, errors), promise
            if is_fresh := n_steps % steps_per_hessian == 0:
                factor = self._hessian_factor(lengths, errors, ridge)
            newton = dpotrs(factor, gradient)[0]
            promise = gradient @ newton
            if not promise > 0:
                break
            kept = 0 if is_fresh else max(0, (promise - last_gradient @ newton) / last_promise)
            step, last_gradient = newton + kept * step, gradient
            before = loss
            weights, margins, loss, errors = self._along(step, weights, margins, loss, errors)
            if before - loss < _TOLERANCE * loss:
                break
        return weights

    def _hessian_factor(self, lengths: np.ndarray, errors: np.ndarray, ridge: float) -> np.ndarray:
        hessian = rough_gram(self.terms, lengths, self.counts * errors * (1 - errors), ridge)
        # The small addition outweighs float32 rounding where terms are collinear.
        hessian[np.diag_indices_from(hessian)] += self.penalties + 1e-6 * hessian.diagonal()
        return cholesky(hessian.T, overwrite_a=True, check_finite=False)

    def _along(
        self,
        step: np.ndarray,
        weights: np.ndarray,
        margins: np.ndarray,
        loss: float,
        errors: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
        """Near the least loss on a line, by Newton's method. This takes no pass over the terms."""
        shifts, pulls = self.margins(step), self.penalties * step
        weighted, damping, went = self.counts * shifts, 1.0, 0.0
        for _ in range(20):
            slope = weighted @ errors + pulls @ weights
            length = (
                damping * slope / ((weighted * shifts) @ (errors * (1 - errors)) + pulls @ step)
            )
            if abs(length) <= abs(went) / 10:
                break
            moved = weights - length * step, margins - np.float32(length) * shifts
            if (trial := self.loss(*moved))[0] < loss:
                (weights, margins), (loss, errors), went, damping = moved, trial, went + length, 1.0
            else:
                damping /= 2
        return weights, margins, loss, errors

    def solve_by_lbfgs(self, start: np.ndarray, directions: np.ndarray | None) -> np.ndarray:
        from scipy.optimize import Bounds, minimize

        def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
            loss, errors = self.loss(weights, self.margins(weights))
            return loss, self.gradient(weights, errors)

        options, bounds = {"maxiter": 200, "ftol": 1e-6, "maxcor": 20}, None
        if directions is not None:
            lowest = np.where(directions > 0, 0, -np.inf)
            bounds = Bounds(lowest, np.where(directions < 0, 0, np.inf))
        return minimize(
            evaluate, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x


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
    return fit_logistic(pick_rows(terms, rows), is_target[rows], stands_for, ridge, directions)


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
    some = pick_rows(terms, rows) if isinstance(terms, np.ndarray) else terms[:, rows]
    return weighted_gram(some, weights[rows] / shares[rows])
