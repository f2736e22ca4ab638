"""Narrowing a wide table to the features that a costlier method can afford to look at."""

from dataclasses import dataclass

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

    def widen(self, values: np.ndarray, fill: object = 0) -> np.ndarray:
        """From a value per candidate to one per feature of the table."""
        widened = np.full(len(self.is_candidate), fill, values.dtype)
        widened[self.is_candidate] = values
        return widened


def screen(data: Dataset, space: Space, most: int, n_jobs: int | None) -> Candidates:
    """The required features, and up to `most` affordable others of the highest information gain."""
    ranking = np.flatnonzero(~space.required & space.affordable)
    if len(ranking) > most:
        notes.info(
            f"considering the {most:,} of {len(ranking):,} features of most information gain"
        )
        ranking = ranking[falling(information_gain(data, n_jobs)[ranking])]
    is_candidate = space.required.copy()
    is_candidate[ranking[:most]] = True
    columns = np.flatnonzero(is_candidate)
    return Candidates(is_candidate, data.take_columns(columns), space.within(columns))
