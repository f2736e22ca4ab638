"""The counts that metrics are made from."""

import numpy as np

from driftsieve.kernels.jit import index, kernel


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Int64 [true class, predicted class] from int32 class numbers."""
    matrix = np.zeros((n_classes, n_classes), np.int64)
    _count_pairs(truth, predicted, matrix)
    return matrix


@kernel
def _count_pairs(truth: np.ndarray, predicted: np.ndarray, matrix: np.ndarray) -> None:
    if len(matrix) != 2:
        for row in range(len(truth)):
            matrix[index(truth[row]), index(predicted[row])] += 1
        return
    # With two classes three plain sums say it all, and those vectorise.
    n_true = n_predicted = n_both = 0
    for row in range(len(truth)):
        n_true += truth[row]
        n_predicted += predicted[row]
        n_both += truth[row] & predicted[row]
    matrix[1, 1], matrix[1, 0], matrix[0, 1] = n_both, n_true - n_both, n_predicted - n_both
    matrix[0, 0] = len(truth) - n_true - n_predicted + n_both
