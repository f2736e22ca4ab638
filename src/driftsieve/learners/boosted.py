"""Gradient-boosted trees, with XGBoost's objective (doi:10.1145/2939672.2939785)."""

import threading
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.boosting import (
    SURE,
    ListedRows,
    Scratch,
    Settings,
    Trees,
    grow_trees,
    logistic,
)
from driftsieve.kernels.cells import Cells
from driftsieve.kernels.traversal import encode_leaf, shift_leaf_rows
from driftsieve.learners.base import Learner
from driftsieve.learners.shared import binned, shared
from driftsieve.memory import require_memory
from driftsieve.models.binning import Binning
from driftsieve.models.trees import TreeModel
from driftsieve.parallel import thread_map

_MOST_TREES, _FEWEST_ROUNDS = 2400, 8  # hundreds of classes get fewer rounds
_ROUNDS_AT_ONCE = 32  # of two classes; Ctrl-C is heard between them


@dataclass(frozen=True)
class Boosted(Learner):
    """A round grows a tree for each class, or one if there are two."""

    n_rounds: int = 150
    depth: int = 6
    learning_rate: float = 0.15
    feature_share: float | None = 0.5  # tried at each split; None tries the root of their number
    min_leaf_weight: float = 0.5
    is_monotone = True

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> TreeModel:
        return self.fit_with_importances(data, seed, n_jobs)[0]

    def fit_with_importances(
        self, data: Dataset, seed: int, n_jobs: int | None = 1
    ) -> tuple[TreeModel, np.ndarray]:
        """The total gain of each feature's splits."""
        binning, rows = _listed_rows(data, n_jobs)
        directions = data.directions()
        binning = replace(binning, missing_codes=binning.missing_codes * (directions == 0))
        is_binary = data.n_classes == 2
        log_priors = np.log(np.bincount(data.y, data.weights, data.n_classes) + 0.5)
        start = log_priors[1:] - log_priors[0] if is_binary else log_priors - log_priors.mean()
        margins = np.tile(start.astype(np.float32)[:, None], len(rows.labels))
        n_tries = max(1, int((self.feature_share or data.n_features**-0.5) * data.n_features))
        curvature = 1.0 if is_binary else 2.0
        settings = Settings(
            self.depth,
            float(self.learning_rate),
            n_tries,
            self.min_leaf_weight,
            curvature,
            directions,
        )
        gains, local = np.zeros((len(start), data.n_features)), threading.local()

        def grow(chances: np.ndarray, seeds: np.ndarray, output: int) -> Trees:
            if not hasattr(local, "work"):
                local.work = Scratch.sized(rows, self.depth)
            own = margins[output : output + 1], chances[output], output + is_binary
            return grow_trees(
                rows, *own, settings, seeds[:, output].copy(), local.work, gains[output]
            )

        n_rounds = min(self.n_rounds, max(_FEWEST_ROUNDS, _MOST_TREES // len(start)))
        seeds = np.random.default_rng(seed).integers(1 << 62, size=(n_rounds, len(start)))
        trees, n_at_once = [], _ROUNDS_AT_ONCE if is_binary else 1
        for first in range(0, n_rounds, n_at_once):
            grow_next = partial(grow, _chances(margins), seeds[first : first + n_at_once])
            trees += thread_map(grow_next, range(len(start)), n_jobs)
        return _to_model(binning, trees, start), gains.sum(axis=0)


@shared
def _listed_rows(data: Dataset, n_jobs: int | None) -> tuple[Binning, ListedRows]:
    binning, codes, distinct = binned(data, n_jobs)
    weights = np.bincount(distinct.inverse, data.weights).astype(np.float32)
    if len(weights) < data.n_rows:
        codes = distinct.by_column(len(codes))
    return binning, ListedRows(codes, distinct.labels, weights, Cells.of(codes))


def _chances(margins: np.ndarray) -> np.ndarray:
    """Float32 [outputs, rows]."""
    if len(margins) == 1:
        logistic(margins[0], (chances := np.empty_like(margins))[0])
        return chances
    odds = np.exp(np.maximum(margins - margins.max(axis=0), -SURE))
    return odds / odds.sum(axis=0)


def _to_model(binning: Binning, runs: list[Trees], start: np.ndarray) -> TreeModel:
    """The first tree is one leaf of the starting log-odds. The runs take turns by output."""
    n_leaves = np.array([1, *(len(run.steps) for run in runs)])
    n_nodes = np.array([1, *(len(run.nodes) for run in runs)])
    shape = (n_leaves.sum(), len(start))
    require_memory(4 * shape[0] * shape[1], f"a boosted model of {len(start):,} classes")
    leaves, first_leaves = np.zeros(shape, np.float32), n_leaves.cumsum() - n_leaves
    leaves[0] = start
    for place, (run, first) in enumerate(zip(runs, first_leaves[1:], strict=True)):
        leaves[first : first + len(run.steps), place % len(start)] = run.steps
    nodes = np.concatenate([[encode_leaf(0)], *(run.nodes for run in runs)])
    roots = [run.bounds[:-1] + first for run, first in zip(runs, n_nodes.cumsum(), strict=False)]
    nodes = shift_leaf_rows(nodes, first_leaves.repeat(n_nodes))
    return TreeModel(binning, np.concatenate([[0], *roots]), nodes, leaves, is_boosted=True)
