"""Counting feature values in fixed bins."""

import numpy as np

from driftsieve.kernels.jit import index, kernel

N_MARKS = 32  # a constant, so that the comparisons with one value are a few vector instructions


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
