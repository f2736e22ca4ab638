"""HIBFS."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import pick_rows
from driftsieve.data.splits import Fold, make_folds
from driftsieve.methods.mifs import greedy_picks
from driftsieve.methods.mutual_information import class_information
from driftsieve.methods.svm_rfe import eliminate, unit_terms
from driftsieve.parallel import serial_blas, thread_map
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import (
    Selector,
    default_folds,
    descending,
    half_of,
    nothing_informative,
)
from driftsieve.selection.method import parameters, require_at_least


@parameters
class HIBFSSelector(Selector):
    """HIBFS: a mutual-information filter, followed by backward elimination with an SVM.

    It is from "A Novel Hybrid Iterative Backward Feature Selection Framework for Intrusion
    Detection System". The filter picks the feature f of highest I(C;f) - mean I(f;s) / I(C;f),
    where I is mutual information, C the class and s a feature picked before. SVM-RFE then ranks the
    picks in each fold, and the ranks are added. It keeps `max_features`; by default the fewest that
    give the best accuracy on the folds' test rows.

    n_filtered : int
        How many features the filter passes. By default half and at most 32, or `max_features` if
        that is more.
    positive_only : bool
        Drop the features whose filter score is not positive, as the paper's Algorithm 1 does. We
        keep them by default, because that rule leaves very few.
    base : float
        The base of the logarithm in the filter's first term; the second has no unit.
    cv
        As in `SubsetScorer`; ten folds by default.
    C : float
        The SVM's penalty for a margin violation.

    After `fit`: `scores_` (each I(C;f), in nats), `filtered_` (the filter's picks, in order) and
    `rank_scores_` (the added ranks; higher is better).

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.HIBFSSelector(max_features=3, cv=3).fit_transform(X, y).shape
    (500, 3)
    """

    n_filtered: int | None = None
    positive_only: bool = False
    base: float = 2.0
    cv: Any = None
    C: float = 1.0

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "n_filtered")
        require_at_least(self, 1.01, "base")
        space = self.space(data)
        self.scores_ = class_information(data, run.n_jobs)
        self.filtered_ = picks = self._filter(data, space, run)
        self.rank_scores_ = np.zeros(data.n_features, np.int64)
        if not len(picks):
            return nothing_informative(space)
        folds = make_folds(data, default_folds(self.cv, 10, data), run.seed)
        columns = np.sort(picks)
        terms = unit_terms(data.take_columns(columns), run.n_jobs)

        def rank(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
            """Each feature's rank score, and the test rows got right with 1, 2, ... features."""
            train, test = pick_rows(terms, fold.train), pick_rows(terms, fold.test)
            n_right = np.zeros(len(columns))
            y, required = data.y[fold.train], space.required[columns]
            for stage in eliminate(train, y, self.C, required, run.rng()):
                margins = stage.weights.astype(np.float32) @ test
                predicted = margins[0] > 0 if len(margins) == 1 else margins.argmax(axis=0)
                n_right[stage.n_left - 1] = np.count_nonzero(predicted == data.y[fold.test])
            return len(columns) - np.argsort(stage.order), n_right

        with serial_blas:
            self.rank_scores_[columns], n_right = np.sum(
                thread_map(rank, folds, run.n_jobs), axis=0
            )
        size = self.max_features or int(n_right.argmax()) + 1
        return space.fill(picks[descending(self.rank_scores_[picks])], size)

    def _filter(self, data: Dataset, space: Space, run: Run) -> np.ndarray:
        def criterion(relevance: np.ndarray, redundancy: np.ndarray, n_picks: int) -> np.ndarray:
            return relevance / np.log(self.base) - redundancy / max(1, n_picks) / relevance

        # The limit on cost is for the final subset; here it only bars what could never be in it.
        is_affordable = space.costs <= space.remaining_budget(space.required)
        size = self.n_filtered or max(half_of(data), self.max_features or 1)
        wider = replace(space, max_size=size, max_cost=np.inf)
        picks = greedy_picks(data, self.scores_ * is_affordable, criterion, wider, run)
        passed = takewhile(lambda pick: pick[1] > 0 or not self.positive_only, picks)
        return np.array([feature for feature, _ in passed], np.int64)
