"""Which rows are like known attacks, or like rows with a verdict. The rules are ours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from driftsieve.data.matrix import Matrix, number_copies
from driftsieve.detector.examples import Examples
from driftsieve.models.adapted import VerdictRows
from driftsieve.models.prototypes import RESOLUTION, Embedding, PrototypeModel

# Of `Embedding.fit`. The share is small, so that a rare value stands out.
RANK_WEIGHT, RANGE_SHARE = 2.0, 0.005
_TYPICAL = 0.8  # this share of the known attacks would match the others
_LEAST_RADIUS, _LEAST_RATIO = 1.5 * RESOLUTION, 0.25
_LOOSE_RADIUS, _LOOSE_RATIO = 0.75, 0.5  # a row of another category is beyond this radius
# Distances are uninformative if an attack's nearest attack is typically over this share of the way
# to its nearest benign row.
_BLURRED = 0.75
_FLOOD_MARGIN = 2  # times the estimated number of attacks that matching missed
_REACH = 1.5  # those may be this many times further than nearly all known attacks are
_LEAST_COPY_RADIUS, _COPY_SHARE = 0.125, 0.5  # of the usual distance to the nearest other row
_STEEPEST = 0.5  # the most that rank adds, as a multiple of the relative change
_MOST_MEASURED = 500


class Matches(NamedTuple):
    """Bool [rows]."""

    close: np.ndarray  # as near to a known attack as those are to each other
    loose: np.ndarray  # or fairly near, and much nearer than to any benign training row


@dataclass(frozen=True)
class DistanceMetric:
    """Distances on one scale for the training rows, the site's and those with a verdict."""

    embedding: Embedding
    n_categories: np.ndarray
    n_jobs: int | None

    @classmethod
    def fit(
        cls, values: np.ndarray, n_categories: np.ndarray, rank_weight: float, n_jobs: int | None
    ) -> "DistanceMetric":
        embedding = Embedding.fit(Matrix(values.T, n_categories), rank_weight, RANGE_SHARE)
        # Two common values a few percent apart are far in rank, and yet near copies.
        knots = embedding.knots.astype(float)
        sizes = np.maximum(np.abs(knots[:, 1:] + knots[:, :-1]) / 2, np.finfo(float).tiny)
        steps = np.minimum(np.diff(embedding.ranks), _STEEPEST * np.diff(knots) / sizes)
        ranks = np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1, dtype=np.float32)
        return cls(replace(embedding, ranks=ranks), n_categories, n_jobs)

    def stored(self, values: np.ndarray, k: int = 1) -> PrototypeModel:
        return PrototypeModel.of(self.embedding, Matrix(values.T, self.n_categories), k)

    def distances(self, values: np.ndarray, to: np.ndarray) -> np.ndarray:
        """Both are [features, rows]."""
        matrix = Matrix(values.T, self.n_categories)
        return nearest(self.embedding, matrix, Matrix(to.T, self.n_categories), self.n_jobs)

    def spacing(self, values: np.ndarray) -> np.ndarray:
        """The distance from each row of `sample(values)` to the nearest other. Rows must be
        distinct.
        """
        return self.second_distances(sample(values), self.stored(values))

    def second_distances(self, values: np.ndarray, stored: PrototypeModel) -> np.ndarray:
        """The distance to the second nearest `stored` row, since the nearest may be the row
        itself.
        """
        if stored.prototypes.shape[1] < 2:
            return np.full(values.shape[1], np.inf)
        matrix = Matrix(np.asfortranarray(values.T), self.n_categories)
        first, both = (replace(stored, k=k).distances(matrix, self.n_jobs) for k in (1, 2))
        return 2 * both - first

    def near_copies(self, verdicts: np.ndarray, usual: np.ndarray) -> VerdictRows | None:
        """The verdicts' rows, with a radius well below the distance between `usual` rows."""
        if not verdicts.shape[1]:
            return None
        spacing = np.median(np.nan_to_num(self.spacing(usual), posinf=0))
        radius = max(_LEAST_COPY_RADIUS, _COPY_SHARE * float(spacing))
        return VerdictRows(verdicts, self.n_categories, self.embedding, radius)

    def matches(
        self, examples: Examples, values: np.ndarray, shortfalls: np.ndarray | None, few: float
    ) -> Matches:
        """Which of the rows in `values` resemble the known attacks.

        If more than `few` match, the next closest count too. Otherwise the unmatched part of a
        flood of attacks would fill the false-alarm budget.

        `shortfalls` is, for each row, the share of known attacks that score higher. It is used
        instead of distances when irrelevant features make all rows about equally far apart.
        """
        attacks, benign = examples.attacks, examples.benign
        spacing = np.nan_to_num(self.spacing(attacks), posinf=RESOLUTION)
        own_ratios = spacing / self.distances(sample(attacks), benign)
        radius = max(_LEAST_RADIUS, np.quantile(spacing, _TYPICAL))
        most_ratio = np.clip(np.quantile(own_ratios, _TYPICAL), _LEAST_RATIO, 1)
        distances = self.distances(values, attacks)
        if is_blurred := shortfalls is not None and np.median(own_ratios) > _BLURRED:
            ratios, own_ratios, most_ratio = shortfalls, np.linspace(0, 1, len(spacing)), _TYPICAL
            radius = _REACH * radius
        else:
            ratios = distances / self.distances(values, benign)
        close = (distances <= radius) & (ratios < most_ratio)

        recall = max(((spacing <= radius) & (own_ratios < most_ratio)).mean(), 0.5)
        n_missed = int(max(close.sum() - few, 0) * (1 / min(recall, _TYPICAL) - 1) * _FLOOD_MARGIN)
        widest, loosest = (_REACH * np.quantile(each, 0.99) for each in (spacing, own_ratios))
        others = np.flatnonzero(
            ~close & (distances <= widest) & (is_blurred | (ratios < min(loosest, 1)))
        )
        close[others[np.argsort(ratios[others], kind="stable")[:n_missed]]] = True
        if is_blurred:
            return Matches(close, close)
        return Matches(close, close | (distances <= _LOOSE_RADIUS) & (ratios < _LOOSE_RATIO))


def nearest(embedding: Embedding, rows: Matrix, to: Matrix, n_jobs: int | None) -> np.ndarray:
    """Each row's distance to the nearest row of `to`; infinite if there is none."""
    if not (rows.n_rows and to.n_rows):
        return np.full(rows.n_rows, np.inf)
    return once_per_copy(partial(PrototypeModel.of(embedding, to).distances, n_jobs=n_jobs), rows)


def once_per_copy(measure: Callable[[Matrix], np.ndarray], rows: Matrix) -> np.ndarray:
    copies = number_copies(rows)
    return measure(rows.take_rows(np.unique(copies, return_index=True)[1]))[copies]


def sample(values: np.ndarray, most: int = _MOST_MEASURED) -> np.ndarray:
    """Evenly spaced rows of [features, rows]."""
    return np.ascontiguousarray(values[:, :: 1 + (values.shape[1] - 1) // most or 1])
