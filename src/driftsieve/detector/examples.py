"""The rows that a detector keeps, so that `adapt` needs no earlier data."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import number_copies
from driftsieve.detector.calibration import Calibration
from driftsieve.models.base import expect_rows

_ROWS, _CELLS = (200, 2000), 400_000  # of each side


@dataclass(frozen=True)
class Examples:
    """Distinct encoded rows, float32 [features, rows]."""

    attacks: np.ndarray
    benign: np.ndarray

    @classmethod
    def none(cls, n_features: int) -> "Examples":
        return cls(*np.empty((2, n_features, 0), np.float32))

    @classmethod
    def of(cls, data: Dataset, seed: int) -> "Examples":
        """A sample that favours recent rows, those with copies, and rare classes."""
        keys = number_copies(data.matrix) * np.int64(2) + data.is_attack
        _, rows, n_copies = np.unique(keys, return_index=True, return_counts=True)
        classes, size = data.y[rows], int(np.clip(_CELLS // data.n_features, *_ROWS))
        weights = data.recency_weights()[rows] * np.sqrt(n_copies / np.bincount(classes)[classes])
        rows = rows[np.argsort(np.random.default_rng(seed).exponential(size=len(rows)) / weights)]
        sides = (np.sort(rows[data.is_attack[rows] == side][:size]) for side in (True, False))
        return cls(*(data.matrix.take_rows(side).by_column() for side in sides))

    def check(self, n_categories: np.ndarray) -> None:
        for values in (self.attacks, self.benign):
            expect_rows(values, n_categories, "examples")


@dataclass(frozen=True)
class Site:
    """What the next run of `adapt` needs, besides the verdicts, which the model holds."""

    rows: np.ndarray  # float32 [features, rows]: a sample of the site's own
    fitted: Calibration  # that of the model before any adapting

    def check(self, n_categories: np.ndarray) -> None:
        expect_rows(self.rows, n_categories, "site's rows")
        self.fitted.check()
