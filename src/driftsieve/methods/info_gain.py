"""Information gain, as WEKA's InfoGainAttributeEval computes it, and screening by it."""

import hashlib
from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import notes
from driftsieve.kernels.information import discretise
from driftsieve.kernels.tally import tally
from driftsieve.parallel import thread_map
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, best_scoring, descending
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
    """Keeps the features that say most about the class, each taken alone.

    It is the quickest method, but it keeps near copies of one feature and takes no account of time.
    It keeps `max_features`; by default at most 32, and none without gain.

    missing_is_value : bool
        Count a missing value as a value of its own. By default such rows are spread over the
        feature's bins.

    After `fit`, `scores_` holds each feature's information gain, in bits.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.InfoGainSelector(max_features=3).fit_transform(X, y).shape
    (500, 3)
    """

    missing_is_value: bool = False

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        space = self.space(data, 32)
        self.scores_ = information_gain(data, run.n_jobs, self.missing_is_value)
        return best_scoring(self.scores_, space, self.max_features is not None)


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

    def without_duplicates(self) -> "Candidates":
        """Keep one of each set of equal columns, since a model would split its credit among
        them.
        """
        n_features = self.data.n_features
        kept = distinct_features(self.data, np.arange(n_features), self.space)
        if len(kept) == n_features:
            return self
        is_kept = self.widen(np.isin(np.arange(n_features), kept))
        return Candidates(is_kept, self.data.take_columns(kept), self.space.within(kept))


def distinct_features(data: Dataset, features: np.ndarray, space: Space) -> np.ndarray:
    """Of equal columns the required ones stay, or else the cheapest, or the first in `features`."""
    first: dict[bytes, int] = {}
    for feature in features[np.lexsort((space.costs[features], ~space.required[features]))]:
        values = data.matrix.take_columns(slice(feature, feature + 1)).by_column()
        first.setdefault(hashlib.sha256(values.data).digest(), feature)
    return np.union1d(list(first.values()), np.flatnonzero(space.required))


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
