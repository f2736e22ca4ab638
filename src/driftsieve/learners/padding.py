"""Adversarial training on flags: learning that an attack with benign flags added is an attack.

The rule that draws the flags is ours.
"""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.base import Learner
from driftsieve.learners.linear import Linear
from driftsieve.models.base import Model

_FEWEST_FLAGS = 64  # among fewer, each carries too much to be discounted
_MOST_ADDED, _FLAGS_PER_ADDED = 10, 24
_MOST_CHANCE = 0.5
_WEIGHT = 0.02  # of a padded copy beside its row; more would cost detection of plain attacks
_MOST_COPIES = 2000


@dataclass(frozen=True)
class Padded(Learner):
    """For two classes. On a table of flags, `learner` also gets padded copies of the attacks.

    A flag is added with a chance that grows with the cube of its weight for benign in a linear
    model, since an attacker would pick the strongest.
    """

    learner: Learner

    @property
    def is_monotone(self) -> bool:
        return self.learner.is_monotone

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        if is_of_flags(data.matrix) and (chances := _chances(data, seed)).any():
            data = _with_padded_attacks(data, chances, np.random.default_rng(seed))
        return self.learner.fit(data, seed, n_jobs)


def is_of_flags(matrix: Matrix) -> bool:
    fewest = max(_FEWEST_FLAGS, matrix.n_features / 2)
    return matrix.n_features >= fewest and bool(matrix.is_flag.sum() >= fewest)


def _chances(data: Dataset, seed: int) -> np.ndarray:
    """For each feature, the chance that a copy gets it."""
    is_open = data.matrix.is_flag & (data.directions() == 0)
    if not is_open.any():
        return np.zeros(data.n_features)
    linear = Linear().fit(data, seed)
    for_benign = linear.weights[0] * (2 * data.benign - 1)
    pulls = is_open * np.bincount(linear.design.features, np.maximum(for_benign, 0) ** 3)
    n_added = min(_MOST_ADDED, is_open.sum() / _FLAGS_PER_ADDED)
    return np.minimum(n_added * pulls / max(pulls.sum(), 1e-30), _MOST_CHANCE)


def _with_padded_attacks(data: Dataset, chances: np.ndarray, rng: np.random.Generator) -> Dataset:
    from scipy.sparse import csc_array, vstack

    attacks = np.flatnonzero(data.is_attack)
    copied = np.sort(rng.permutation(attacks)[:_MOST_COPIES])
    values = data.matrix.take_rows(copied).by_column()
    values[rng.random(values.shape, np.float32) < chances[:, None]] = 1
    if data.matrix.is_sparse:
        values = vstack([data.matrix.values, csc_array(values.T)], "csc")
    else:
        values = np.hstack([data.matrix.by_column(), values]).T
    weights = np.ones(data.n_rows) if data.weights is None else data.weights
    return replace(
        data,
        matrix=Matrix(values, data.matrix.n_categories),
        y=np.r_[data.y, data.y[copied]],
        weights=np.r_[weights, weights[copied] * _WEIGHT * len(attacks) / len(copied)],
        time=None,
        groups=None,
    )
