"""The base of every selector: a subclass supplies `choose`."""

from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.errors import notes
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.method import Choice, Method, PickLearner, Trained


class Selector(Method):
    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        """The features to keep, bool [features]."""
        raise NotImplementedError

    def select(self, data: Dataset, run: Run) -> Choice:
        """Override this instead of `choose` to return more than the features."""
        return Choice(self.choose(data, run))

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        choice = self.select(without_benign_flags(data), run)
        columns = np.flatnonzero(choice.mask)
        subset = data.with_sample_weights().take_columns(columns)
        learner = choose(subset, choice.learner)
        return Trained(columns, learner.fit(subset, run.seed, run.n_jobs), learner, choice=choice)


def without_benign_flags(data: Dataset) -> Dataset:
    """Zero the flags that an attacker can add and that are commoner in benign rows.

    A monotone model may not use them to lower a score, so no method should select them for that.
    """
    if data.raisable is None or not (is_raisable := data.raisable & data.matrix.is_flag).any():
        return data
    shares = np.where(data.is_attack, 1 / data.is_attack.sum(), -1 / (~data.is_attack).sum())
    is_kept = ~is_raisable | (shares.astype(np.float32) @ data.matrix.values > 0)
    values = Matrix.of_numbers(data.matrix.values * is_kept).values
    return replace(data, matrix=Matrix(values, data.matrix.n_categories))


def default_folds(cv: Any, usual: int, data: Dataset) -> Any:
    """`cv` if it was given; else the method's usual count, or as many as a small table allows."""
    if cv is not None:
        return cv
    n_attacks = int(data.is_attack.sum())
    rarer = min(n_attacks, data.n_rows - n_attacks) - (data.time is not None)
    n_groups = usual if data.groups is None or data.time is not None else data.fewest_groups
    return max(2, min(usual, rarer, n_groups))


def nothing_informative(space: Space) -> np.ndarray:
    """The smallest allowed subset. It is never empty, since a pipeline's next step needs a
    column.
    """
    notes.warning("no feature tells the classes apart; keeping as few as allowed")
    return space.fill(np.arange(space.n_features), 1)


def best_scoring(scores: np.ndarray, space: Space, fills_up: bool) -> np.ndarray:
    """The features of highest score. Those that score 0 are kept only with `fills_up`."""
    if not scores.any():
        return nothing_informative(space)
    ranking = descending(scores)
    informative = space.fill(ranking[: np.count_nonzero(scores)])
    return space.fill(ranking) if fills_up or not informative.any() else informative


def descending(scores: np.ndarray) -> np.ndarray:
    """Features in descending order of score. Ties go to the earlier column."""
    return np.argsort(-scores, kind="stable")


def half_of(data: Dataset) -> int:
    """The default size of a subset: half the features, and at most 32."""
    return min(32, (data.n_features + 1) // 2)
