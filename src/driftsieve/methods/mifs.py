"""Greedy selection by relevance less redundancy."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.methods.mutual_information import Axis, class_information, shared_information
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, descending, half_of, nothing_informative
from driftsieve.selection.method import parameters, require_at_least

_MAX_CANDIDATES = 256
_REDUNDANCY_ROWS = 1 << 16

# (relevance, redundancy summed over the picks so far, their number) -> the merit of each feature
Criterion = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


@parameters
class MIFSSelector(Selector):
    """Battiti's MIFS: adds features that are informative and unlike those already picked.

    Each step adds the feature f of highest I(C;f) - beta * sum I(f;s), where I is mutual
    information, C the class and s a feature picked before. It keeps `max_features`; by default half
    the features, at most 32, and only informative ones.

    beta : float
        The weight of redundancy. With 0, features are ranked by I(C;f) alone.

    After `fit`, `scores_` holds each I(C;f), in nats.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.MIFSSelector(max_features=3).fit_transform(X, y).shape
    (500, 3)
    """

    beta: float = 0.5

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 0, "beta")
        space = self.space(data, half_of(data))
        self.scores_ = class_information(data, run.n_jobs)
        if not self.scores_.any():
            return nothing_informative(space)

        def criterion(relevance: np.ndarray, redundancy: np.ndarray, _: int) -> np.ndarray:
            return relevance - self.beta * redundancy

        picked = [pick for pick, _ in greedy_picks(data, self.scores_, criterion, space, run)]
        if picked and not self.max_features:
            return space.fill(np.array(picked))
        rest = descending(self.scores_)
        return space.fill(np.r_[picked, rest[~np.isin(rest, picked)]].astype(np.int64))


def greedy_picks(
    data: Dataset, relevance: np.ndarray, criterion: Criterion, space: Space, run: Run
) -> Iterator[tuple[int, float]]:
    """Yield the required features, then one by one the best that still fits, each with its merit.

    Redundancy can only lower a merit, so a pair is measured only when it could decide a pick.
    """
    pool = np.fromiter(
        islice(_distinct(data, relevance, space), max(_MAX_CANDIDATES, 2 * space.max_size)), int
    )
    pool.sort()
    rows = run.rng().permutation(data.n_rows)[:_REDUNDANCY_ROWS]
    sample = data.matrix.take_columns(pool).take_rows(rows)
    values = sample.by_column()
    axis = cache(lambda member: Axis.of(values[member], sample.is_category[member]))

    picks = np.flatnonzero(space.required[pool]).tolist()
    yield from ((int(pool[member]), np.inf) for member in picks)
    room, is_picked = space.within(pool), space.required[pool]
    redundancy, n_measured = np.zeros(len(pool)), np.zeros(len(pool), int)
    while len(members := np.flatnonzero(room.additions(is_picked))):
        merit = criterion(relevance[pool[members]], redundancy[members], len(picks))
        best = members[merit.argmax()]
        if n_measured[best] < len(picks):
            redundancy[best] += shared_information(axis(best), axis(picks[n_measured[best]]))
            n_measured[best] += 1
        else:
            picks.append(best)
            is_picked[best] = True
            yield int(pool[best]), float(merit.max())


def _distinct(data: Dataset, relevance: np.ndarray, space: Space) -> Iterator[int]:
    """The required features, then informative and affordable ones that copy no earlier one."""
    priority = np.where(space.required, np.inf, relevance * space.affordable)
    seen = set()
    for feature in descending(priority)[: np.count_nonzero(priority)]:
        column = data.matrix.take_columns(slice(feature, feature + 1)).by_column()
        digest = hashlib.sha256(column.data).digest()
        if digest not in seen or space.required[feature]:
            seen.add(digest)
            yield feature
