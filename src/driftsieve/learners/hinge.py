"""The soft margin under the squared hinge: the problem that scikit-learn's LinearSVC solves."""

import numpy as np
from scipy.linalg.lapack import dposv

_BLOCK = 2048
_MAX_STEPS = 100
_TOLERANCE = 1e-6  # on the loss, as a share of it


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
