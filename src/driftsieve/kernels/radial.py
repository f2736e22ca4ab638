"""The radial basis function between rows and landmarks."""

import numpy as np

from driftsieve.kernels.jit import kernel

_FLOOR = np.float32(-60)  # keeps similarities clear of subnormal numbers, which are slow


def similarities(terms: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-gamma |row - landmark|^2), float32 [rows, landmarks]; both inputs are [terms, ...].

    Unlike BLAS it adds in one order for every row, and spends nothing on a term that is zero.
    """
    result = np.empty((terms.shape[1], landmarks.shape[1]), np.float32)
    lengths = np.einsum("tl,tl->l", landmarks, landmarks)
    _exponents(np.ascontiguousarray(terms.T), landmarks, lengths, np.float32(gamma), result)
    return np.exp(result, out=result)


@kernel
def _exponents(
    rows: np.ndarray, landmarks: np.ndarray, lengths: np.ndarray, gamma: float, result: np.ndarray
) -> None:
    for row in range(len(rows)):
        squares, length = result[row], np.float32(0)
        for i in range(len(squares)):
            squares[i] = lengths[i]
        for term, value in enumerate(rows[row]):
            if value != 0:
                length += value * value
                coordinates, twice = landmarks[term], value + value
                for i in range(len(squares)):
                    squares[i] -= twice * coordinates[i]
        for i in range(len(squares)):
            squares[i] = max(-gamma * (squares[i] + length), _FLOOR)
