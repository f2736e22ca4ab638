"""Coordinate descent for a quadratic loss with an L1 penalty."""

import numpy as np

from driftsieve.kernels.jit import kernel

_MOST_SWEEPS = 2000


@kernel
def coordinate_descent(
    hessian: np.ndarray,
    gradient: np.ndarray,
    penalties: np.ndarray,
    tolerance: float,
    weights: np.ndarray,
) -> None:
    """Move `weights` to the minimum, and `gradient` with them. All are float64.

    It stops after a sweep in which no weight's move lowered the loss by `tolerance`.
    """
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for term in range(len(weights)):
            row = hessian[term]
            pull = row[term] * weights[term] - gradient[term]
            best = (pull - min(max(pull, -penalties[term]), penalties[term])) / row[term]
            move = best - weights[term]
            if move != 0:
                weights[term] = best
                largest = max(largest, row[term] * move * move / 2)
                for other in range(len(weights)):
                    gradient[other] += move * row[other]
        if largest < tolerance:
            return
