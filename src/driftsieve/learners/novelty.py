"""Clusters of benign rows: a Gaussian mixture with diagonal covariances, fitted by k-means."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import LARGEST
from driftsieve.learners.base import Learner
from driftsieve.learners.linear import distinct_rows
from driftsieve.learners.shared import design_of
from driftsieve.models.novelty import NoveltyModel
from driftsieve.parallel import serial_blas

_MOST_ROWS, _ROWS_PER_CLUSTER, _ITERATIONS = 8000, 20, 8
_MOST_EXPLAINED = 500
_FEWEST_ROWS = 5  # a smaller cluster would give its rows away, and may be mislabelled attacks
_LEAST_SCALE = np.float32(1e-6)  # keeps the square of any term within float32
_LEAST_SPREAD = 0.05  # of a term, since one that is constant in benign rows would outweigh all
_LEAST_VARIANCE = 0.05  # within a cluster, as a share of that of all benign rows
_PRIOR_ROWS = 10  # a cluster's variance is drawn to the average as if by this many rows
_ORDINARY = 0.95  # the share of benign rows within the radius


@dataclass(frozen=True)
class Novelty(Learner):
    """For two classes. Of many benign rows, a sample is drawn by their weights."""

    n_clusters: int = 4

    @serial_blas
    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> NoveltyModel:
        design, rng = design_of(data), np.random.default_rng(seed)
        # A value beyond all that were seen is the plainest novelty, so nothing is clipped.
        highs = np.full_like(design.highs, LARGEST)
        scales = np.maximum(design.scales, _LEAST_SCALE)
        design = replace(design, lows=-highs, highs=highs, scales=scales)
        rows, weights = distinct_rows(data)
        rows, weights = rows[~data.is_attack[rows]], weights[~data.is_attack[rows]]
        drawn = np.argsort(rng.exponential(size=len(rows)) / weights)[:_MOST_ROWS]
        benign = data.matrix.take_rows(np.sort(rows[drawn]))
        points = design.terms(benign).T
        spreads = points.std(axis=0) + np.float32(_LEAST_SPREAD)
        points = points / spreads

        n_clusters = np.clip(len(points) // _ROWS_PER_CLUSTER, 1, self.n_clusters)
        is_member = _membership(k_means(points, n_clusters, rng), _FEWEST_ROWS)
        sizes = is_member.sum(axis=1, keepdims=True)
        centres = is_member @ points / sizes
        squares = np.maximum(is_member @ points**2 - sizes * centres**2, 0)
        prior = _PRIOR_ROWS * squares.sum(axis=0) / sizes.sum()
        variances = (squares + prior) / (sizes + _PRIOR_ROWS) + np.float32(_LEAST_VARIANCE)
        widths = np.log(variances / np.float32(_LEAST_VARIANCE)).sum(axis=1)
        offsets = widths + 2 * np.log(sizes.max() / sizes[:, 0]) + np.float32(0.1)
        precisions = 1 / (variances * spreads**2)
        model = NoveltyModel(design, centres * spreads, precisions, offsets, 1, 1)

        # Log-odds rise by 1 for each step as long as that from the median to the radius.
        median, radius = np.quantile(model.distances(benign, n_jobs), [0.5, _ORDINARY]).tolist()
        slope = 1 / max(float(np.log(radius / median)), 0.2)
        return replace(model, radius=radius, slope=-slope if data.benign else slope)

    def fit_with_importances(
        self, data: Dataset, seed: int, n_jobs: int | None = 1
    ) -> tuple[NoveltyModel, np.ndarray]:
        """How much more of the distance from the nearest cluster each feature makes in attacks."""
        model = self.fit(data, seed, n_jobs)

        def shares(rows: np.ndarray) -> np.ndarray:
            rows = rows[:: 1 + len(rows) // _MOST_EXPLAINED]
            points = model.design.terms(data.matrix.take_rows(rows)).T
            squares = model.precisions * (points[:, None] - model.centres) ** 2
            distances = squares.sum(axis=2) + model.offsets
            nearest = np.arange(len(rows)), distances.argmin(axis=1)
            by_term = (squares[nearest] / distances[nearest][:, None]).mean(axis=0)
            return np.bincount(model.design.features, by_term)

        attack, benign = (shares(np.flatnonzero(data.is_attack == side)) for side in (True, False))
        return model, np.maximum(attack - benign, 0)


def k_means(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """A cluster's number for each of float32 `points` [rows, terms], by Lloyd's algorithm."""
    centres = points[rng.choice(len(points), n_clusters, replace=False)]
    for _ in range(_ITERATIONS):
        clusters = ((centres**2).sum(axis=1) - 2 * (points @ centres.T)).argmin(axis=1)
        is_member = _membership(clusters, 1)
        centres = is_member @ points / is_member.sum(axis=1, keepdims=True)
    return clusters


def _membership(clusters: np.ndarray, fewest: int) -> np.ndarray:
    """Float32 [clusters, rows], for the largest cluster and any other of `fewest` rows or more."""
    sizes = np.bincount(clusters)
    return (np.flatnonzero(sizes >= min(fewest, sizes.max()))[:, None] == clusters).astype(
        np.float32
    )
