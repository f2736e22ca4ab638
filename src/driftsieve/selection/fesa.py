"""FeSA."""

from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import notes
from driftsieve.search.fesa import fesa
from driftsieve.selection.base import Selector, default_folds, falling, nothing_informative
from driftsieve.selection.info_gain import information_gain
from driftsieve.selection.method import parameters
from driftsieve.selection.ranges import are_chances, at_least
from driftsieve.selection.run import Run


@parameters
class FeSASelector(Selector):
    """FeSA, doi:10.1016/j.cose.2022.102659, by default with the paper's settings.

    Features without information gain are dropped, and those of high gain are pinned into every
    subset of `max_features` (by default 32). Subsets above the mean in both detection rate and
    accuracy breed. After `fit`, `scores_` holds the gains and `pinned_` the pinned features.

    pin_gain : float
        The gain, in bits, from which a feature is pinned. One place is always left free.
    pin_top : int
        Pin this many features of highest gain instead.
    crossover : float
        The chance that a child takes a position from its second parent.
    model, n_trees, cv
        As in `SubsetScorer`. Ten folds by default.
    """

    model: Any = "forest"
    n_trees: int = 100
    cv: Any = None
    population_size: int = 32
    n_children: int = 64
    generations: int = 1
    crossover: float = 0.5
    pin_gain: float = 0.5
    pin_top: int | None = None

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        at_least(self, 2, "population_size", "n_children")
        at_least(self, 0, "generations", "pin_gain", "pin_top")
        are_chances(self, "crossover")
        space = self.space(data, 32)
        self.scores_ = information_gain(data, run.n_jobs)
        pool = falling(self.scores_)[: np.count_nonzero(self.scores_)]
        pool = pool[space.affordable[pool]]
        n_pinned = (self.scores_ >= self.pin_gain).sum() if self.pin_top is None else self.pin_top
        self.pinned_ = space.required
        if space.max_size > 1:
            self.pinned_ = space.fill(pool[:n_pinned], space.max_size - 1)
        if not len(pool):
            return nothing_informative(space)
        if space.fill(pool)[pool].all():
            return space.fill(pool)
        if not n_pinned and self.pin_top is None:
            notes.warning(
                "FeSA pins no feature: the highest gain is %.2f bits, below pin_gain %g; "
                "pin_top pins by rank instead",
                self.scores_.max(),
                self.pin_gain,
            )
        steps = fesa(
            replace(space, required=self.pinned_),
            np.sort(pool),
            run.rng(),
            self.population_size,
            self.n_children,
            self.generations,
            self.crossover,
        )
        scorer = run.scorer(
            data,
            model=self.model,
            n_trees=self.n_trees,
            cv=default_folds(self.cv, 10, data),
            metric=["detection_rate", "accuracy"],
        )
        return run.search(steps, scorer, self.population_size + self.generations * self.n_children)
