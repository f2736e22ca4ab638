"""Imbalance-aware genetic selection."""

from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import random_folds
from driftsieve.errors import no_such
from driftsieve.search.encodings import Bits, Indices
from driftsieve.search.genetic import genetic
from driftsieve.selection.base import Selector, default_folds
from driftsieve.selection.method import parameters
from driftsieve.selection.ranges import are_chances, at_least
from driftsieve.selection.run import Run

_ENCODINGS: dict[str, type[Bits | Indices]] = {"binary": Bits, "permutation": Indices}


@parameters
class GeneticSelector(Selector):
    """The genetic selection of doi:10.3390/app13084958, by default with the paper's settings.

    encoding : "binary" or "permutation"
        A bit per feature, or exactly `max_features` (by default 8) distinct features. By default
        the second if `max_features` is given.
    model, n_trees, cv, metric
        As in `SubsetScorer`; three folds by default. The paper's fitness formula is lost. The
        default is its imbalance-aware measure of results, `ets`; `fitness` is our stand-in for
        the formula, and `accuracy` gives its wrapper-DR baseline.
    crossover, mutation, elitism
        The chance per pair, the chance per member, and the share of members that survive.
    patience : int
        Generations without gain after which the search stops.
    """

    model: Any = "naive-bayes"
    n_trees: int = 100
    cv: Any = None
    metric: Any = "ets"
    encoding: str | None = None
    population_size: int = 100
    generations: int = 100
    crossover: float = 0.8
    mutation: float = 0.2
    elitism: float = 0.05
    patience: int = 15

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        at_least(self, 2, "population_size")
        at_least(self, 0, "generations", "patience")
        are_chances(self, "crossover", "mutation", "elitism")
        name = self.encoding or ("permutation" if self.max_features else "binary")
        if name not in _ENCODINGS:
            raise no_such("encoding", name, _ENCODINGS)
        space, rng = self.space(data, 8 if name == "permutation" else None), run.rng()
        steps = genetic(
            _ENCODINGS[name](space, rng),
            rng,
            self.population_size,
            self.generations,
            self.crossover,
            self.mutation,
            self.elitism,
            self.patience,
        )
        if self.metric in ("ets", "fitness"):  # the paper's task: attack against benign
            data = data.sides()
        cv = default_folds(self.cv, 3, data)
        if self.model == "naive-bayes" and isinstance(cv, int) and data.time is data.groups is None:
            # It cannot memorise a row, and keeping copies together would leave whole floods unseen.
            cv = random_folds(replace(data, groups=np.arange(data.n_rows)), cv, run.seed)
        scorer = run.scorer(data, model=self.model, n_trees=self.n_trees, cv=cv, metric=self.metric)
        return run.search(steps, scorer, self.population_size * (self.generations + 1))
