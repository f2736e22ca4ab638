"""Features as the complete, comparable numbers that linear models and distances need."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.memory import require_memory
from driftsieve.models.base import expect, expect_array

MAX_INDICATORS = 100  # per text column, for its commonest values
NUMBER, IS_MISSING = -1, -2

Scaling = Literal["log", "range", "none"]


@dataclass(frozen=True)
class Design:
    """A list of terms, each made from the feature `features[term]`, in the features' order.

    Where `meanings[term]` is NUMBER the term is the value, clipped to its training range, squashed
    by sign(x) log(1 + |x|) if `is_log`, less `centres`, over `scales`; a missing value gives
    `fills`. IS_MISSING gives 1 for a missing value, and a category's number gives 1 for it.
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
        """`log`: squashed, centred, and over two standard deviations, which suits a ridge penalty
        beside 0/1 terms; a feature of two values becomes 0/1. `range`: 0 to 1. `none`: unchanged.
        """
        blocks = [_describe(matrix, block, scaling) for block in matrix.column_blocks()]
        features, meanings, numbers = (
            np.concatenate(part, -1) for part in zip(*blocks, strict=True)
        )
        order = np.argsort(features, kind="stable")
        lows, highs, centres, scales, fills = np.ascontiguousarray(numbers[:, order], np.float32)
        is_log = scaling == "log"
        return cls(features[order], meanings[order], lows, highs, centres, scales, fills, is_log)

    def terms(self, matrix: Matrix) -> np.ndarray:
        """Float32 [terms, rows]."""
        shape = (len(self.features), matrix.n_rows)
        require_memory(4 * shape[0] * shape[1], f"a linear model on {matrix.n_features:,} features")
        terms = np.empty(shape, np.float32)
        step = max(1, (1 << 16) // max(1, matrix.n_rows))
        for start in range(0, len(terms), step):
            block = slice(start, start + step)
            values = matrix.take_columns(self.features[block]).by_column()
            meanings, made = self.meanings[block, None], terms[block]
            is_missing = np.isnan(values)
            if (meanings == NUMBER).any():
                np.clip(values, self.lows[block, None], self.highs[block, None], out=made)
                made[:] = _squash(made) if self.is_log else made
                made -= self.centres[block, None]
                made /= self.scales[block, None]
                np.copyto(made, self.fills[block, None], where=is_missing)
            if (meanings != NUMBER).any():
                indicators = np.where(meanings == IS_MISSING, is_missing, values == meanings)
                np.copyto(made, indicators, where=meanings != NUMBER)
        return terms

    def check(self, n_categories: np.ndarray) -> None:
        expect_array(self.features, np.int64, (None,), "terms")
        expect_array(self.meanings, np.int64, self.features.shape, "terms")
        for numbers in (self.lows, self.highs, self.centres, self.scales, self.fills):
            expect_array(numbers, np.float32, self.features.shape, "terms")
        expect((self.features >= 0) & (self.features < len(n_categories)), "terms")
        expect(self.scales > 0, "terms")


def _squash(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(values)), values)


def _describe(
    matrix: Matrix, block: slice, scaling: Scaling
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms of some features: feature, meaning, and (low, high, centre, scale, fill)."""
    part = matrix.take_columns(block)
    values = part.by_column()
    is_known = ~np.isnan(values)
    n_known = np.count_nonzero(is_known, axis=1)
    lows, highs = np.nan_to_num([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])
    transform = _squash if scaling == "log" else np.asarray
    bottoms, tops = transform(lows), transform(highs)
    offsets = np.where(is_known, transform(values) - bottoms[:, None], np.float32(0))
    mean_offsets = offsets.sum(axis=1, dtype=np.float64) / np.maximum(n_known, 1)
    centres, scales = bottoms.astype(np.float64), (tops - bottoms).astype(np.float64)
    if scaling == "log":
        squares = np.square(offsets).sum(axis=1, dtype=np.float64) / np.maximum(n_known, 1)
        is_graded = ((values > lows[:, None]) & (values < highs[:, None])).any(axis=1)
        deviations = np.sqrt(np.maximum(squares - mean_offsets**2, 0))
        centres = np.where(is_graded, bottoms + mean_offsets, centres)
        scales = np.where(is_graded, 2 * deviations, scales)
    scales = np.where(scales > 1e-30, scales, 1)
    if scaling == "none":
        lows, highs = np.full_like(lows, -3e38), np.full_like(highs, 3e38)
        centres, scales = np.zeros_like(centres), np.ones_like(scales)
    numbers = np.array([lows, highs, centres, scales, (bottoms + mean_offsets - centres) / scales])

    is_number = ~part.is_category
    features = [np.flatnonzero(is_number), np.flatnonzero(is_number & (n_known < part.n_rows))]
    meanings = [np.full(len(features[0]), NUMBER), np.full(len(features[1]), IS_MISSING)]
    for feature in np.flatnonzero(part.is_category):
        counts = np.bincount(values[feature, is_known[feature]].astype(np.int64), minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:MAX_INDICATORS]
        meanings.append(np.sort(commonest[: max(1, np.count_nonzero(counts))]))
        features.append(np.full(len(meanings[-1]), feature))
    owners = np.concatenate(features)
    return owners + block.start, np.concatenate(meanings), numbers[:, owners]
