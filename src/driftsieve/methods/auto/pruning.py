"""The last stretch to a tight limit, where a feature counts by what it adds to the others.

Importance within a model rewards every member of a redundant family, which is right while there
is room for insurance. Here a feature's merit is its permutation importance, times the root of the
share of its variance that the others do not explain.
"""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.composite import Blend, balanced_sides
from driftsieve.learners.linear import Linear
from driftsieve.models.binning import Binning
from driftsieve.parallel import thread_map
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import descending

MOST_FEATURES = 128  # the work grows with the square of their number
_JUDGE = Blend((Boosted(40, 6, 0.4, 1.0, 0.1), Linear()), (2 / 3, 1 / 3), (1e-4, 1e-4))
_MOST_ROWS, _DROPPED_AT_ONCE = 6000, 0.1


def prune(
    data: Dataset, mask: np.ndarray, space: Space, favour: np.ndarray, run: Run
) -> np.ndarray:
    """An allowed part of `mask`. `favour` [features] multiplies each one's merit."""
    data, rng, dropped = balanced_sides(data), run.rng(), []
    held = np.flatnonzero(mask)
    while not space.allows(mask) and run.clock.remaining:
        merits, products = _measure(data.take_columns(held), rng, run)
        merits *= favour[held]
        for _ in range(max(1, int(_DROPPED_AT_ONCE * len(held)))):
            # One at a time, since a feature is no longer redundant once its twin has gone.
            unexplained = 1 / (np.linalg.inv(products).diagonal() * products.diagonal())
            needs = np.where(space.required[held], np.inf, merits * np.sqrt(unexplained))
            weakest = descending(needs.round(9))[-1]
            dropped.append(held[weakest])
            held, merits = np.delete(held, weakest), np.delete(merits, weakest)
            products = np.delete(np.delete(products, weakest, 0), weakest, 1)
            if space.allows(mask := np.isin(np.arange(len(mask)), held)):
                break
    return space.fill(np.r_[held, dropped[::-1]].astype(np.intp))


def _measure(data: Dataset, rng: np.random.Generator, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """The rise in log loss when each feature is shuffled, and the features' cross products."""
    model = _JUDGE.fit(data, run.seed, run.n_jobs)
    some = data.take_rows(rng.permutation(data.n_rows)[:_MOST_ROWS])
    values, order = some.matrix.by_column(), rng.permutation(some.n_rows)

    def loss(feature: int | None) -> float:
        shuffled = values.copy()
        if feature is not None:
            shuffled[feature] = values[feature, order]
        chances = model.probabilities(Matrix(shuffled.T, data.matrix.n_categories))
        right = np.where(some.is_attack, chances[:, 1], chances[:, 0])
        return -float(np.average(np.log(right + 1e-3), weights=some.weights))

    intact, *losses = thread_map(loss, [None, *range(len(values))], run.n_jobs)
    codes = Binning.fit(some.matrix, some.y, 2, 1)[1].astype(float)  # text and gaps as numbers
    codes -= codes.mean(axis=1, keepdims=True)
    return np.maximum(np.array(losses) - intact, 0), codes @ codes.T + np.eye(len(codes))
