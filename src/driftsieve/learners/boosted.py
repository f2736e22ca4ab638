"""Boosted trees: XGBoost grows them on our codes, and they are copied into our tree layout."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.rows import merge_rows
from driftsieve.learners.base import Learner
from driftsieve.models.binning import Binning
from driftsieve.models.trees import TreeModel
from driftsieve.parallel import thread_count

_SMALL = 200_000


@dataclass(frozen=True)
class Boosted(Learner):
    n_rounds: int = 150
    depth: int = 6
    learning_rate: float = 0.15
    feature_share: float = 0.5  # tried at each split
    min_leaf_weight: float = 0.5

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> TreeModel:
        import xgboost  # takes a second, which other models need not pay

        binning = Binning.fit(data.matrix, data.y, data.n_classes, n_jobs)
        codes = binning.codes(data.matrix, n_jobs)
        rows = merge_rows(codes, np.arange(data.n_features), 0, data.n_rows, data.y)
        n_outputs = 1 if data.n_classes == 2 else data.n_classes
        log_priors = np.log(data.class_counts + 0.5)
        start = log_priors[1:] - log_priors[0] if n_outputs == 1 else log_priors - log_priors.mean()
        settings: dict[str, Any] = {
            "objective": "binary:logistic",
            "base_score": 0.5,
            "max_depth": self.depth,
            "eta": self.learning_rate,
            "colsample_bynode": self.feature_share,
            "min_child_weight": self.min_leaf_weight,
            "max_delta_step": 4,  # a rare class's first Newton steps would overshoot
            # On few cells its threads mostly wait for each other, and spin while they do.
            "nthread": thread_count(n_jobs) if rows.codes.size > _SMALL else 1,
            "seed": seed,
        }
        if n_outputs > 1:
            settings |= {"objective": "multi:softprob", "num_class": n_outputs}
        # Each code is a bin already, so XGBoost need only look for bins in a list of them.
        lowest, highest = codes.min(axis=1), codes.max(axis=1)
        every_code = np.clip(np.arange(1.0 + highest.max())[:, None], lowest, highest)
        matrix = partial(xgboost.QuantileDMatrix, nthread=settings["nthread"])
        training = matrix(rows.codes[:, : data.n_features], rows.labels, ref=matrix(every_code))
        training.set_info(weight=rows.counts, base_margin=np.tile(start, (len(rows.labels), 1)))
        booster = xgboost.train(settings, training, self.n_rounds)
        dump = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        return _to_model(binning, dump["trees"], dump["tree_info"], start)


def _to_model(
    binning: Binning, trees: list[dict[str, Any]], outputs: list[int], start: np.ndarray
) -> TreeModel:
    """The first tree is one leaf that holds the starting log-odds."""
    nodes, leaves = [np.array([~0 << 32])], [start[None].astype(np.float32)]
    n_leaves = 1
    for tree, output in zip(trees, outputs, strict=True):
        # XGBoost puts each right child after its left, and goes left below the condition.
        left, conditions = np.array(tree["left_children"]), np.array(tree["split_conditions"])
        is_leaf = left < 0
        codes = np.clip(np.ceil(conditions) - 1, 0, 255).astype(np.int64)
        splits = left << 32 | np.array(tree["split_indices"]) << 8 | codes
        nodes.append(np.where(is_leaf, ~(n_leaves + np.cumsum(is_leaf) - 1) << 32, splits))
        leaves.append(np.zeros((is_leaf.sum(), len(start)), np.float32))
        leaves[-1][:, output] = conditions[is_leaf]
        n_leaves += len(leaves[-1])
    roots = np.cumsum([0] + [len(tree) for tree in nodes[:-1]])
    return TreeModel(binning, roots, np.concatenate(nodes), np.vstack(leaves), is_boosted=True)
