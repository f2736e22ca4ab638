"""A vote of several selectors."""

from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError, no_such
from driftsieve.methods.info_gain import information_gain
from driftsieve.methods.outside import as_selector
from driftsieve.methods.registry import SELECTORS
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector
from driftsieve.selection.method import parameters

_LIMITS = ("max_features", "require", "costs", "max_cost")


@parameters
class VoteSelector(Selector):
    """Runs several selectors, and keeps the features that most of them choose. Ties go to the more
    informative feature.

    It keeps `max_features`, or else those with more than half the votes. After `fit`, `votes_`
    counts each feature's votes.

    voters : list, or names joined by commas
        Names of methods, our selectors or scikit-learn's. Each is held to this selector's limits.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> int(ds.VoteSelector(voters="info-gain,mrmr,l1", max_features=3).fit(X, y).votes_.sum())
    9
    """

    voters: Any = "mrmr,l1,importance,boruta,svm-rfe"

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        space, voters = self.space(data), self._voters()
        self.votes_ = np.sum([voter.choose(data, run) for voter in voters], axis=0)
        ranking = np.lexsort((-information_gain(data, run.n_jobs), -self.votes_))
        least = 1 if self.max_features else min(len(voters) // 2 + 1, self.votes_.max())
        return space.fill(ranking[self.votes_[ranking] >= least])

    def _voters(self) -> list[Selector]:
        given = self.voters
        if isinstance(given, str):
            given = [name.strip() for name in given.split(",") if name.strip()]
        if not (isinstance(given, list | tuple) and given):
            raise InputError(f"voters must be a list of selectors or names, not {self.voters!r}")
        limits = {name: value for name in _LIMITS if (value := getattr(self, name)) is not None}
        return [_selector(voter).with_params(**limits) for voter in given]


def _selector(voter: Any) -> Selector:
    if not isinstance(voter, str):
        return as_selector(voter)
    if voter.lower() not in SELECTORS:
        raise no_such("voter", voter, SELECTORS)
    return SELECTORS[voter.lower()]()
