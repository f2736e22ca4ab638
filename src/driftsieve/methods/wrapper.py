"""The baseline searches, on CFS merit or on a model's score."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError, no_such
from driftsieve.methods.cfs import CFSSelector
from driftsieve.search.baselines import best_first, evolutionary, genetic_search, greedy, harmony
from driftsieve.search.loop import Steps
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import default_folds
from driftsieve.selection.method import parameters, require_at_least, require_probabilities

SEARCHES: dict[str, Callable[..., Steps]] = {
    "best-first": best_first,
    "greedy": greedy,
    "genetic-search": genetic_search,
    "evolutionary": evolutionary,
    "harmony": harmony,
}
_SETTINGS = ("population_size", "generations", "crossover", "mutation", "patience")
_HARMONY_GENERATIONS_ON_CFS = 2500  # 20,000 subsets, which only so cheap a merit allows


@parameters
class WrapperSelector(CFSSelector):
    """Runs one of the classic subset searches, as a baseline for other methods.

    search : "best-first", "greedy", "genetic-search", "evolutionary" or "harmony"
    model, n_trees, cv, metric
        As in `SubsetScorer`; five folds by default. Without a model, subsets are scored by CFS
        merit, and `locally_predictive` applies as in `CFSSelector`.
    population_size, generations, crossover, mutation, patience
        Each search has its own defaults, and refuses a parameter that it does not use.

    After `fit`, `merit_` is the merit or score of the subset found.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> selector = ds.WrapperSelector(search="greedy", model="naive-bayes", max_features=3)
    >>> selector.fit_transform(X, y).shape
    (500, 3)
    """

    search: str = "best-first"
    model: Any = None
    n_trees: int = 100
    cv: Any = None
    metric: Any = "accuracy"
    population_size: int | None = None
    generations: int | None = None
    crossover: float | None = None
    mutation: float | None = None
    patience: int | None = None

    def _steps(self, space: Space, run: Run) -> Steps:
        if self.search not in SEARCHES:
            raise no_such("search", self.search, SEARCHES)
        require_at_least(self, 2, "population_size")
        require_at_least(self, 1, "patience")
        require_at_least(self, 0, "generations")
        require_probabilities(self, "crossover", "mutation")
        given = {name: value for name in _SETTINGS if (value := getattr(self, name)) is not None}
        takes = inspect.signature(SEARCHES[self.search]).parameters
        for name in given:
            if name not in takes:
                raise InputError(f"the search {self.search!r} has no {name}")
        if "rng" in takes:
            given["rng"] = run.rng()
        if self.search == "harmony" and self.model is None:
            given.setdefault("generations", _HARMONY_GENERATIONS_ON_CFS)
        return SEARCHES[self.search](space, **given)

    def _search(self, data: Dataset, space: Space, run: Run) -> np.ndarray:
        if self.model is None:
            return super()._search(data, space, run)
        cv = default_folds(self.cv, 5, data)
        scorer = run.scorer(data, model=self.model, n_trees=self.n_trees, cv=cv, metric=self.metric)
        mask = run.search(self._steps(space, run), scorer)
        self.merit_ = float(scorer.score(mask).mean())
        return mask
