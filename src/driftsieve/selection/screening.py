"""Narrowing a wide table to the features that a costlier method can afford to look at."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import notes
from driftsieve.search.space import Space
from driftsieve.selection.base import falling
from driftsieve.selection.info_gain import information_gain


@dataclass(frozen=True)
class Candidates:
    """Some of a table's features, as a selection problem of their own."""

    is_candidate: np.ndarray  # bool [the table's features]
    data: Dataset
    space: Space

    @classmethod
    def of(cls, data: Dataset, space: Space, is_candidate: np.ndarray) -> "Candidates":
        columns = np.flatnonzero(is_candidate)
        narrowed = replace(
            space,
            max_size=min(space.max_size, len(columns)),
            required=space.required[columns],
            costs=space.costs[columns],
        )
        return cls(is_candidate, data.take_columns(columns), narrowed)

    def widen(self, values: np.ndarray, fill: object = 0) -> np.ndarray:
        """From a value per candidate to one per feature of the table."""
        widened = np.full(len(self.is_candidate), fill, values.dtype)
        widened[self.is_candidate] = values
        return widened


def screen(data: Dataset, space: Space, most: int, n_jobs: int | None) -> Candidates:
    """The required features, and up to `most` affordable others of the highest information gain."""
    ranking = np.flatnonzero(~space.required & (space.costs <= space.max_cost))
    if len(ranking) > most:
        notes.info(
            f"considering the {most:,} of {len(ranking):,} features of most information gain"
        )
        ranking = ranking[falling(information_gain(data, n_jobs)[ranking])]
    is_candidate = space.required.copy()
    is_candidate[ranking[:most]] = True
    return Candidates.of(data, space, is_candidate)


def half_of(data: Dataset) -> int:
    """The size of a subset where neither the user nor the method sets one."""
    return min(32, (data.n_features + 1) // 2)
