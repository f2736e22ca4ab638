"""Gradient-boosted trees, with XGBoost's objective (doi:10.1145/2939672.2939785)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.boosting import ListedRows, Settings, grow_tree
from driftsieve.kernels.traversal import Leaves, encode_leaf, shift_leaf_rows, sum_leaves
from driftsieve.learners.base import Learner
from driftsieve.learners.shared import binned, shared
from driftsieve.memory import require_memory
from driftsieve.models.binning import Binning
from driftsieve.models.trees import TreeModel
from driftsieve.parallel import thread_map

_ONE_ROOT = np.zeros(1, np.int64)
_MOST_TREES, _FEWEST_ROUNDS = 2400, 8  # hundreds of classes get fewer rounds
_SURE = 40  # log-odds beyond which float32 would overflow or turn subnormal, which is slow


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
        settings = Settings(self.depth, n_tries, self.min_leaf_weight, curvature, directions)
        gains = np.zeros((len(start), data.n_features))

        def grow(chances: np.ndarray, seeds: np.ndarray, output: int) -> tuple[np.ndarray, ...]:
            target = output + is_binary
            nodes, steps = grow_tree(
                rows, chances[output], target, settings, seeds[output], gains[output]
            )
            steps *= self.learning_rate
            margins[output] += sum_leaves(rows.codes, _ONE_ROOT, nodes, Leaves.of(steps[:, None]))[
                :, 0
            ]
            return nodes, steps

        trees, n_rounds = [], min(self.n_rounds, max(_FEWEST_ROUNDS, _MOST_TREES // len(start)))
        for seeds in np.random.default_rng(seed).integers(1 << 62, size=(n_rounds, len(start))):
            trees += thread_map(partial(grow, _chances(margins), seeds), range(len(start)), n_jobs)
        return _to_model(binning, trees, start), gains.sum(axis=0)


@shared
def _listed_rows(data: Dataset, n_jobs: int | None) -> tuple[Binning, ListedRows]:
    binning, codes, distinct = binned(data, n_jobs)
    weights = np.bincount(distinct.inverse, data.weights).astype(np.float32)
    if len(weights) < data.n_rows:
        codes = distinct.by_column(len(codes))
    return binning, ListedRows.of(codes, distinct.labels, weights)


def _chances(margins: np.ndarray) -> np.ndarray:
    """Float32 [outputs, rows]."""
    if len(margins) == 1:
        return 1 / (1 + np.exp(np.clip(-margins, -_SURE, _SURE)))
    odds = np.exp(np.maximum(margins - margins.max(axis=0), -_SURE))
    return odds / odds.sum(axis=0)


def _to_model(
    binning: Binning, trees: list[tuple[np.ndarray, ...]], start: np.ndarray
) -> TreeModel:
    """The first tree is one leaf of the starting log-odds. The rest take turns by output."""
    shape = (1 + sum(len(steps) for _, steps in trees), len(start))
    require_memory(4 * shape[0] * shape[1], f"a boosted model of {len(start):,} classes")
    leaves = np.zeros(shape, np.float32)
    leaves[0], nodes, n_leaves = start, [np.array([encode_leaf(0)])], 1
    for place, (tree, steps) in enumerate(trees):
        nodes.append(shift_leaf_rows(tree, n_leaves))
        leaves[n_leaves : n_leaves + len(steps), place % len(start)] = steps
        n_leaves += len(steps)
    roots = np.cumsum([0] + [len(tree) for tree in nodes[:-1]])
    return TreeModel(binning, roots, np.concatenate(nodes), leaves, is_boosted=True)
