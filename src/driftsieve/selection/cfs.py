"""Correlation-based feature selection."""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.search.sequential import best_first
from driftsieve.search.space import Space
from driftsieve.search.strategy import Steps
from driftsieve.selection.base import Selector, nothing_informative
from driftsieve.selection.cfs_merit import CFSMerit
from driftsieve.selection.method import parameters
from driftsieve.selection.ranges import at_least
from driftsieve.selection.run import Run
from driftsieve.selection.screening import screen


@parameters
class CFSSelector(Selector):
    """WEKA's CfsSubsetEval under BestFirst: features that tell of the class and not of each other.

    After `fit`, `merit_` is the merit of the subset that the search found.

    locally_predictive : bool
        After the search, add each feature that is closer to the class than to any feature kept.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.
    """

    locally_predictive: bool = True
    max_candidates: int = 1000

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        at_least(self, 1, "max_candidates")
        candidates = screen(data, self.space(data), self.max_candidates, run.n_jobs)
        return candidates.widen(self._search(candidates.data, candidates.space, run))

    def _steps(self, space: Space, run: Run) -> Steps:
        return best_first(space)

    def _search(self, data: Dataset, space: Space, run: Run) -> np.ndarray:
        steps, merit = self._steps(space, run), CFSMerit(data, run.n_jobs)
        self.merit_ = 0.0
        if not merit.relevance.any():
            return nothing_informative(space)
        mask = run.search(steps, merit)
        self.merit_ = float(merit(mask[None])[0])
        return merit.add_locally_predictive(mask, space) if self.locally_predictive else mask
