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
    held, dropped = np.flatnonzero(mask), []
    products = _cross_products(data.take_columns(held))
    while not space.allows(mask) and run.clock.remaining:
        merits = np.maximum(_losses(data.take_columns(held), run), 0) * favour[held]
        for _ in range(max(1, int(_DROPPED_AT_ONCE * len(held)))):
            # One at a time, since a feature is no longer redundant once its twin has gone.
            unexplained = 1 / (np.linalg.inv(products).diagonal() * products.diagonal())
            needs = np.where(space.required[held], np.inf, merits * np.sqrt(unexplained))
            weakest = descending(needs)[-1]
            dropped.append(held[weakest])
            held, merits = np.delete(held, weakest), np.delete(merits, weakest)
            products = np.delete(np.delete(products, weakest, 0), weakest, 1)
            if space.allows(mask := np.isin(np.arange(len(mask)), held)):
                break
    return space.fill(np.r_[held, dropped[::-1]].astype(np.intp))


def _losses(data: Dataset, run: Run) -> np.ndarray:
    """The rise in log loss on the training rows as each feature is shuffled."""
    model, rng = _JUDGE.fit(balanced_sides(data), run.seed, run.n_jobs), run.rng()
    some = data.take_rows(rng.permutation(data.n_rows)[:_MOST_ROWS])
    values, order = some.matrix.by_column(), rng.permutation(some.n_rows)

    def loss(shuffled: list[int]) -> float:
        changed = values.copy()
        changed[shuffled] = values[shuffled][:, order]
        chances = model.probabilities(Matrix(changed.T, data.matrix.n_categories))
        right = np.where(some.is_attack, chances[:, 1], chances[:, 0])
        return -float(np.average(np.log(right + 1e-3), weights=some.weights))

    each_alone = [[feature] for feature in range(len(values))]
    return np.array(thread_map(loss, each_alone, run.n_jobs)) - loss([])


def _cross_products(data: Dataset) -> np.ndarray:
    """Of the trees' codes, which make numbers of text and gaps too."""
    codes = Binning.fit(data.matrix, data.is_attack.astype(np.int32), 2, 1)[1].astype(float)
    codes -= codes.mean(axis=1, keepdims=True)
    return codes @ codes.T + np.eye(len(codes))
