"""Information gain, as WEKA's InfoGainAttributeEval computes it, and screening by it."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import notes
from driftsieve.kernels.information import discretise
from driftsieve.kernels.tally import tally
from driftsieve.parallel import thread_map
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, descending, nothing_informative
from driftsieve.selection.method import parameters


def information_gain(
    data: Dataset, n_jobs: int | None, missing_is_value: bool = False
) -> np.ndarray:
    """Bits per feature, after MDL discretisation of numbers."""

    def measure(block: slice) -> np.ndarray:
        part = data.matrix.take_columns(block)
        counted = tally(part.values, data.y, data.n_classes)
        return discretise(counted, part.is_category, data.n_classes, missing_is_value)[1]

    return np.concatenate(thread_map(measure, data.matrix.column_blocks(dense=False), n_jobs))


@parameters
class InfoGainSelector(Selector):
    """The `max_features` (by default 32) features of highest gain; `scores_` holds every gain.

    Without `max_features`, those of no gain are left out. Missing values are spread over a
    feature's bins, unless `missing_is_value`.
    """

    missing_is_value: bool = False

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        space = self.space(data, 32)
        self.scores_ = information_gain(data, run.n_jobs, self.missing_is_value)
        ranking = descending(self.scores_)
        if not self.scores_.any():
            return nothing_informative(space)
        informative = space.fill(ranking[: np.count_nonzero(self.scores_)])
        return space.fill(ranking) if self.max_features or not informative.any() else informative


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
        ranking = ranking[descending(information_gain(data, n_jobs)[ranking])]
    is_candidate = space.required.copy()
    is_candidate[ranking[:most]] = True
    columns = np.flatnonzero(is_candidate)
    return Candidates(is_candidate, data.take_columns(columns), space.within(columns))
