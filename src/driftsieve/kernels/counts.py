"""Counting: confusion matrices, and rows per bin for drift."""

import numpy as np

from driftsieve.kernels.jit import index, kernel

N_MARKS = 32  # a constant, so that the comparisons with one value are a few vector instructions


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


@kernel
def count_bins(
    values: np.ndarray,
    marks: np.ndarray,
    is_category: np.ndarray,
    parts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add float32 `values` [features, rows] to `counts` [parts, features, N_MARKS + 2].

    `marks` is float32 [features, N_MARKS], and `parts` int32 [rows]. Bin 0 takes missing numbers
    and unmarked categories. A number that reaches k marks goes to bin k + 1, and so does the
    category that is mark k.
    """
    for feature in range(len(values)):
        column, own = values[feature], marks[feature]
        for row in range(len(column)):
            value, place = column[row], np.int32(0)
            if is_category[feature]:
                for mark in range(N_MARKS):
                    place = np.int32(place + (mark + 1) * (value == own[mark]))
            elif value == value:
                place = np.int32(1)
                for mark in range(N_MARKS):
                    place = np.int32(place + (value >= own[mark]))
            counts[index(parts[row]), feature, index(place)] += 1
