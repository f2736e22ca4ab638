"""The default model: several kinds of model whose log-odds are added, and their weights."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.composite import Blend, TwoStage, Unraisable
from driftsieve.learners.forest import Forest
from driftsieve.learners.linear import Linear
from driftsieve.learners.novelty import Novelty
from driftsieve.learners.padding import Padded, is_of_flags

FEW_BENIGN = 5000  # with fewer benign rows, the model is fitted again with the held-out ones
_QUICK_TREES = 32
# The first boosted trees try few features per split, and so spread their trust over redundant
# ones. The second try many, and so find a rare class's few marks.
MEMBERS = (
    Linear(),
    Boosted(200, 8, 0.15, None, 0.1),
    Boosted(),
    Unraisable(Forest()),
    Unraisable(Novelty()),
)
QUICK_MEMBERS = (
    Linear(),
    Boosted(70, 8, 0.4, None, 0.1),
    Boosted(50, learning_rate=0.4),
    Unraisable(Forest(_QUICK_TREES)),
    Unraisable(Novelty()),
)
# How sure each may be. On rows unlike any it has seen, a linear model is sure and often wrong.
FLOORS = np.array([1 / 200, 1e-4, 1e-4, 1 / 200, 1 / 200])

# Trees fail more gently than a linear model, and near copies of rows flatter a forest.
_LOG_PRIOR = (-4, 2, 2, 0, 0)
_TEMPERATURE = 0.05  # missing this share more makes a candidate e times less likely
_FEW_MISSES = 0.02  # added to all, since folds that are nearly perfect say little
_LEAST_WEIGHT = 0.03  # a member below this is not worth its time
_MOST_NOVEL = 0.1  # of tested benign rows: twice as many as of those trained on


def candidates_for(data: Dataset) -> np.ndarray:
    """Weights [candidates, members]. All but novelty add up to 1.

    A linear model may have more on flags, which cannot stray beyond their training range. Every
    kind of tree has a part, except that the forest may see too few features under `raisable`.
    """
    linears = [0, 0.1, 0.25, 0.5] + [0.75] * is_of_flags(data.matrix)
    boosteds, novelties = [0.3, 0.7], [0, 0.5, 1, 2]
    if data.raisable is not None and data.raisable.all():
        linears, boosteds, novelties = [0.75] if is_of_flags(data.matrix) else linears, [1], [0]
    elif data.raisable is not None:
        boosteds.append(1)
    return np.array(
        [
            (linear, *np.array([boosted / 2, boosted / 2, 1 - boosted]) * (1 - linear), novelty)
            for linear, boosted, novelty in product(linears, boosteds, novelties)
        ]
    )


def log_odds(chances: list[np.ndarray]) -> np.ndarray:
    """[members, rows] for an attack, from the probabilities of the first members, as in a blend."""
    floored = (each + floor for each, floor in zip(chances, FLOORS, strict=False))
    return np.array([np.log(each[:, 1] / each[:, 0]) for each in floored])


def candidate_shares(
    candidates: np.ndarray, quality: np.ndarray, novel_benign: float
) -> np.ndarray:
    """How far each candidate is believed, from its quality [folds, candidates].

    A few folds cannot single out the best, so candidates that miss about as little share alike.
    Novelty has a part only if it helps, and if the share of tested benign rows that it finds novel
    is small. Otherwise it would break the false-alarm budget as they go on changing.
    """
    misses, has_novelty = 1 - quality.mean(axis=0) + _FEW_MISSES, candidates[:, -1] > 0
    helps = misses[has_novelty].min(initial=np.inf) < misses[~has_novelty].min()
    misses[has_novelty != (helps and novel_benign <= _MOST_NOVEL)] = np.inf
    shares = np.exp(candidates @ _LOG_PRIOR) * np.exp((1 - misses / misses.min()) / _TEMPERATURE)
    return shares / shares.sum()


def member_weights(candidates: np.ndarray, shares: np.ndarray) -> np.ndarray:
    weights = shares @ candidates
    weights[weights < _LEAST_WEIGHT] = 0
    weights[:-1] /= weights[:-1].sum()
    return weights.round(2)


def blend_learner(weights: np.ndarray) -> Learner:
    """A second forest, which knows only attacks, names the class."""
    members = tuple(member for member, weight in zip(MEMBERS, weights, strict=True) if weight)
    kept, floors = (tuple(each[weights > 0].tolist()) for each in (weights, FLOORS))
    return TwoStage(Padded(Blend(members, kept, floors)), Forest())


def lighter(learner: Any) -> Learner:
    """A `blend_learner` with the smaller members that validation uses."""
    padded, quick = learner.detect, dict(zip(MEMBERS, QUICK_MEMBERS, strict=True))
    blend = replace(padded.learner, members=tuple(map(quick.get, padded.learner.members)))
    return TwoStage(replace(padded, learner=blend), Forest(_QUICK_TREES))
