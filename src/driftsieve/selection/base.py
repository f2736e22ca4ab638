"""The base of every selector: a subclass supplies `choose`."""

from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import notes
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.method import Choice, Method, PickLearner, Trained


class Selector(Method):
    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        """The features to keep, bool [features]."""
        raise NotImplementedError

    def select(self, data: Dataset, run: Run) -> Choice:
        """For a selector that finds more than the features."""
        return Choice(self.choose(data, run))

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        choice = self.select(data, run)
        columns = np.flatnonzero(choice.mask)
        subset = data.weighed().take_columns(columns)
        learner = choose(subset, choice.learner)
        return Trained(columns, learner.fit(subset, run.seed, run.n_jobs), learner, choice=choice)


def default_folds(cv: Any, usual: int, data: Dataset) -> Any:
    """`cv` if it was given; else the method's usual count, or as many as a small table allows."""
    if cv is not None:
        return cv
    n_attacks = int(data.is_attack.sum())
    rarer = min(n_attacks, data.n_rows - n_attacks) - (data.time is not None)
    n_groups = usual if data.groups is None or data.time is not None else data.fewest_groups
    return max(2, min(usual, rarer, n_groups))


def nothing_informative(space: Space) -> np.ndarray:
    """The least that can be kept, since the next step of a pipeline needs a column."""
    notes.warning("no feature tells the classes apart; keeping as few as allowed")
    return space.fill(np.arange(space.n_features), 1)


def descending(scores: np.ndarray) -> np.ndarray:
    """Features by falling score. Ties go to the earlier column."""
    return np.argsort(-scores, kind="stable")


def half_of(data: Dataset) -> int:
    """The size of a subset where neither the user nor the method sets one."""
    return min(32, (data.n_features + 1) // 2)
