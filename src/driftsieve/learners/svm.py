"""Support vector machines."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dposv
from scipy.special import expit

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError, no_such
from driftsieve.kernels.distances import similarities
from driftsieve.learners.base import Learner
from driftsieve.learners.linear import distinct_rows
from driftsieve.models.base import Model
from driftsieve.models.design import Design
from driftsieve.models.linear import LinearModel, RadialModel
from driftsieve.parallel import row_blocks, serial_blas, thread_map

_MAX_ROWS = 1 << 17  # that a radial machine learns from
_PILOT_STRIDE = 16
_NEWTON_TERMS = 1024
_JITTER = 1e-4  # bounds the weights of landmarks that nearly coincide
_LEAST_VARIANCE = 1e-3
_BLOCK = 2048
_MAX_STEPS = 100
_TOLERANCE = 1e-6  # on the loss, as a share of it


@dataclass(frozen=True)
class SVM(Learner):
    """The squared hinge; several classes are each fitted against the rest.

    The radial machine is exact up to `n_landmarks` distinct rows, and beyond that is Nyström's
    approximation. Log-odds are a multiple of the margin, so a probability of 0.5 is its zero.
    """

    kernel: str = "rbf"  # or "linear"
    C: float = 10.0
    gamma: float | None = None  # by default 1 over the summed variance of the terms
    n_landmarks: int = 512

    def __post_init__(self) -> None:
        if self.kernel not in ("rbf", "linear"):
            raise no_such("kernel", self.kernel, ("rbf", "linear"))
        if self.C <= 0 or self.n_landmarks < 1 or (self.gamma is not None and self.gamma <= 0):
            raise InputError(f"C, gamma and n_landmarks must be above 0 in {self!r}")

    @serial_blas
    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        design, (rows, counts) = Design.fit(data.matrix), distinct_rows(data)
        if self.kernel == "linear":
            terms = design.terms(data.matrix.take_rows(rows), with_ones=True).T
            weights = self._log_odds(terms, data.y[rows], data.n_classes, counts, None, n_jobs)
            return LinearModel(design, weights[:, 1:].copy(), weights[:, 0].copy())

        rng = np.random.default_rng(seed)
        kept, stands_for = even_sample(data.y[rows], _MAX_ROWS, rng)
        rows, counts = rows[kept], counts[kept] * stands_for
        matrix, y = data.matrix.take_rows(rows), data.y[rows]
        landmarks = design.terms(matrix.take_rows(even_sample(y, self.n_landmarks, rng)[0]))
        gamma = self.gamma or 1 / max(float(landmarks.var(axis=1).sum()), _LEAST_VARIANCE)
        near = np.ones((len(rows), 1 + landmarks.shape[1]), np.float32)

        def measure(block: slice) -> None:
            near[block, 1:] = similarities(design.terms(matrix.take_rows(block)), landmarks, gamma)

        thread_map(measure, row_blocks(len(rows), max(landmarks.shape), n_jobs), n_jobs)
        products = landmarks.T.astype(np.float64) @ landmarks
        squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
        penalty = block_diag(1, np.exp(-gamma * squares)) + _JITTER * np.eye(near.shape[1])
        weights = self._log_odds(near, y, data.n_classes, counts, penalty, n_jobs)
        return RadialModel(design, landmarks, gamma, weights[:, 1:].copy(), weights[:, 0].copy())

    def _log_odds(
        self,
        terms: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        counts: np.ndarray,
        penalty: np.ndarray | None,
        n_jobs: int | None,
    ) -> np.ndarray:
        """Weights [outputs, terms] for `terms` [rows, terms]. No `penalty` is the plain ridge."""

        def fit_one(target: int) -> np.ndarray:
            weights = _fit_margin(terms, y == target, self.C * counts, penalty)
            return weights * _slope(terms @ weights.astype(np.float32), y == target, counts)

        return np.array(thread_map(fit_one, [1] if n_classes == 2 else range(n_classes), n_jobs))


def even_sample(
    y: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` rows, as evenly from the classes as may be; and how many each stands for."""
    shuffled = rng.permutation(len(y))
    by_class, sizes = shuffled[np.argsort(y[shuffled], kind="stable")], np.bincount(y)
    turns = np.arange(len(y)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(by_class[np.argsort(turns, kind="stable")[:most]])
    return rows, sizes[y[rows]] / np.bincount(y[rows])[y[rows]]


def _fit_margin(
    terms: np.ndarray, is_target: np.ndarray, costs: np.ndarray, penalty: np.ndarray | None
) -> np.ndarray:
    if penalty is None:
        if terms.shape[1] > _NEWTON_TERMS and 0 < is_target.sum() < len(is_target):
            from sklearn.svm import LinearSVC

            machine = LinearSVC(fit_intercept=False, dual=False)
            return machine.fit(terms, is_target, costs).coef_[0]
        penalty = np.eye(terms.shape[1])
    machine = SquaredHinge(is_target, costs, penalty / 2)
    if len(terms) > _PILOT_STRIDE * terms.shape[1]:
        # From a pilot's weights most rows start outside the margin, and so cost nothing.
        pilot = slice(None, None, _PILOT_STRIDE)
        machine.weights = _fit_margin(terms[pilot], is_target[pilot], costs[pilot], penalty)
    return machine.solve(terms)


def _slope(margins: np.ndarray, is_target: np.ndarray, counts: np.ndarray) -> float:
    """Platt scaling without an offset. Its softened targets keep the slope finite on separable
    rows.
    """
    n_targets, n_others = counts @ is_target, counts @ ~is_target
    targets = np.where(is_target, (n_targets + 1) / (n_targets + 2), 1 / (n_others + 2))

    low, high = 0.5, 10.0
    while high - low > 0.02:  # the loss is convex in the slope
        middle = (low + high) / 2
        is_past = (counts * margins) @ (expit(middle * margins) - targets) > 0
        low, high = (low, middle) if is_past else (middle, high)
    return (low + high) / 2


class SquaredHinge:
    """Minimises `w @ penalty @ w + sum(costs * max(0, 1 - signs * (terms @ w)) ** 2)`.

    Inside the margin the problem is least squares, so each Newton step is one small solve. Its
    Gram matrix is kept, and only rows that cross the margin change it; solving again after a
    small change therefore costs little more than a pass over the rows.
    """

    def __init__(self, is_target: np.ndarray, costs: np.ndarray, penalty: np.ndarray) -> None:
        self.weights = np.zeros(len(penalty))
        self._signs = np.where(is_target, np.float32(1), np.float32(-1))
        self._costs, self._penalty = costs.astype(np.float32), penalty
        self._is_inside = np.zeros(len(costs), bool)
        self._hessian, self._pull = penalty.copy(), np.zeros(len(penalty))

    def solve(self, terms: np.ndarray) -> np.ndarray:
        """The weights for float32 `terms` [rows, terms], starting from the present ones."""
        slack = self._slack(terms, self.weights)
        loss = self._loss(self.weights, slack)
        for _ in range(_MAX_STEPS):
            self._move_margin(terms, slack > 0)
            weights = self._least_squares()
            step = weights - self.weights
            if step @ self._hessian @ step <= _TOLERANCE * loss:
                self.weights = weights
                break
            new_slack = self._slack(terms, weights)
            for _ in range(20):
                if (new_loss := self._loss(weights, new_slack)) < loss:
                    break
                weights, new_slack = (weights + self.weights) / 2, (new_slack + slack) / 2
            else:
                break
            self.weights, slack, loss = weights, new_slack, new_loss
        return self.weights

    def keep(self, kept: np.ndarray) -> None:
        """Go on with only these terms, in this order."""
        pairs = np.ix_(kept, kept)
        self._penalty, self._hessian = self._penalty[pairs], self._hessian[pairs]
        self._pull = self._pull[kept]
        self.weights = self._least_squares()

    def _least_squares(self) -> np.ndarray:
        return dposv(self._hessian, self._pull)[1]

    def _slack(self, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return 1 - self._signs * (terms @ weights.astype(np.float32))

    def _loss(self, weights: np.ndarray, slack: np.ndarray) -> float:
        shortfall = np.maximum(slack, 0)
        return weights @ self._penalty @ weights + float((self._costs * shortfall) @ shortfall)

    def _move_margin(self, terms: np.ndarray, is_inside: np.ndarray) -> None:
        crossed = np.flatnonzero(is_inside != self._is_inside)
        for sign, rows in ((1, crossed[is_inside[crossed]]), (-1, crossed[~is_inside[crossed]])):
            for start in range(0, len(rows), _BLOCK):
                part = rows[start : start + _BLOCK]
                roots = np.sqrt(self._costs[part], dtype=np.float64)
                block = terms[part] * roots[:, None]
                self._hessian += sign * (block.T @ block)
                self._pull += sign * ((self._signs[part] * roots) @ block)
        self._is_inside = is_inside
