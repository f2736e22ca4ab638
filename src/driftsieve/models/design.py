"""Features as the complete, comparable numbers that linear models and distances need."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.linear import IS_MISSING, NUMBER, describe, make_terms
from driftsieve.memory import require_memory
from driftsieve.models.base import expect, expect_array

MAX_INDICATORS = 100  # per text column, for its commonest values

Scaling = Literal["log", "none"]


@dataclass(frozen=True)
class Design:
    """How to make a design matrix. Each term comes from the feature `features[term]`, in order.

    `meanings[term]` says what the term is:

    - NUMBER: the value, clipped to its training range, squashed by sign(x) log(1 + |x|) if
      `is_log`, minus `centres` and divided by `scales`. A missing value gives `fills`.
    - IS_MISSING: 1 for a missing value.
    - A category's number: 1 for that category.
    """

    features: np.ndarray  # int64 [terms]
    meanings: np.ndarray  # int64 [terms]
    lows: np.ndarray  # float32 [terms], as are the rest
    highs: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    fills: np.ndarray
    is_log: bool

    @classmethod
    def fit(cls, matrix: Matrix, scaling: Scaling = "log") -> "Design":
        """Learn the terms. With `scaling` "none", numbers stay as they are.

        With "log" they are squashed, centred and divided by two standard deviations, so that a
        ridge penalty treats them like 0/1 terms. A feature with two values becomes 0/1, and one
        that is nearly always at its lowest value keeps that as 0.
        """
        blocks = [_describe(matrix, block, scaling) for block in matrix.column_blocks()]
        features, meanings, numbers = (
            np.concatenate(part, -1) for part in zip(*blocks, strict=True)
        )
        order = np.argsort(features, kind="stable")
        lows, highs, centres, scales, fills = np.ascontiguousarray(numbers[:, order], np.float32)
        is_log = scaling == "log"
        return cls(features[order], meanings[order], lows, highs, centres, scales, fills, is_log)

    def terms(self, matrix: Matrix, with_ones: bool = False) -> np.ndarray:
        """Float32 [terms, rows], after a row of ones for an intercept if `with_ones`."""
        shape = (with_ones + len(self.features), matrix.n_rows)
        require_memory(4 * shape[0] * shape[1], f"a linear model on {matrix.n_features:,} features")
        terms = np.empty(shape, np.float32)
        terms[:with_ones] = 1
        made = terms[with_ones:]
        numbers = self.lows, self.highs, self.centres, self.scales, self.fills
        for block in matrix.column_blocks():
            own = slice(*np.searchsorted(self.features, (block.start, block.stop)))
            values = matrix.take_columns(block).by_column()
            features = self.features[own] - block.start
            parts = tuple(each[own] for each in numbers)
            make_terms(values, features, self.meanings[own], parts, self.is_log, made[own])
        return terms

    def check(self, n_categories: np.ndarray) -> None:
        expect_array(self.features, np.int64, (None,), "terms")
        expect_array(self.meanings, np.int64, self.features.shape, "terms")
        for numbers in (self.lows, self.highs, self.centres, self.scales, self.fills):
            expect_array(numbers, np.float32, self.features.shape, "terms")
        expect((self.features >= 0) & (self.features < len(n_categories)), "terms")
        expect(np.diff(self.features) >= 0, "terms")
        expect(self.scales > 0, "terms")


def _describe(
    matrix: Matrix, block: slice, scaling: Scaling
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms of some features: feature, meaning, and (low, high, centre, scale, fill)."""
    values, is_category = matrix.take_columns(block).by_column(), matrix.n_categories[block] > 0
    lows, highs = np.nan_to_num([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])
    bottoms, tops, n_known, n_between, *sums = describe(values, lows, highs, scaling == "log")
    mean_offsets, squares = sums / np.maximum(n_known, 1)
    centres, scales = bottoms, tops - bottoms
    if scaling == "log":
        deviations = np.sqrt(np.maximum(squares - mean_offsets**2, 0))
        is_off_centre = (n_between > 0) & (2 * mean_offsets > deviations)
        centres = np.where(is_off_centre, bottoms + mean_offsets, centres)
        scales = np.where(n_between > 0, 2 * deviations, scales)
    scales = np.where(scales > 1e-30, scales, 1)
    if scaling == "none":
        lows, highs = np.full_like(lows, -3e38), np.full_like(highs, 3e38)
        centres, scales = np.zeros_like(centres), np.ones_like(scales)
    numbers = np.array([lows, highs, centres, scales, (bottoms + mean_offsets - centres) / scales])

    is_number = ~is_category
    features = [np.flatnonzero(is_number), np.flatnonzero(is_number & (n_known < matrix.n_rows))]
    meanings = [np.full(len(features[0]), NUMBER), np.full(len(features[1]), IS_MISSING)]
    for feature in np.flatnonzero(is_category):
        known = values[feature, ~np.isnan(values[feature])]
        counts = np.bincount(known.astype(np.int64), minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:MAX_INDICATORS]
        meanings.append(np.sort(commonest[: max(1, np.count_nonzero(counts))]))
        features.append(np.full(len(meanings[-1]), feature))
    owners = np.concatenate(features)
    return owners + block.start, np.concatenate(meanings), numbers[:, owners]
