"""`auto`: the few features that hold on rows unlike the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.learners.base import Learner
from driftsieve.learners.composite import Detection
from driftsieve.learners.forest import Forest
from driftsieve.learners.linear import Linear
from driftsieve.methods.auto.curve import trace_curve
from driftsieve.methods.auto.fading import fading_features
from driftsieve.methods.auto.logistic_path import LogisticPath, row_weights
from driftsieve.methods.auto.trial import (
    CURVE_METRICS,
    LOW_ALARM_DETECTION,
    Sample,
    misses,
    novelty_folds,
    usual_folds,
)
from driftsieve.methods.info_gain import information_gain
from driftsieve.parallel import serial_blas
from driftsieve.search.elimination import eliminate
from driftsieve.search.run import Run
from driftsieve.search.scorer import SubsetScorer
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, descending, nothing_informative
from driftsieve.selection.method import parameters

_POOL = 2000  # of a wider table, the features of highest information gain
_CLEARLY_FEWER = 0.75  # the share of the linear model's misses that makes a forest the better judge


@parameters
class DriftSelector(Selector):
    """The smallest subset, up to `max_features` (by default 32), that loses nothing beyond noise.

    Subsets are judged on later periods with `time`, else on other `groups`, else on attack classes
    hidden from training. Features that fade with time are set aside. The rest are ranked by
    stepwise logistic regression or, where a forest is clearly better, by backward elimination.

    start_from : list of names
        A present subset, from which the search sets out.

    After `fit`, `curve_` has cost and quality by the size of the subset, and `fading_`
    marks the features set aside.
    """

    start_from: Any = None

    @serial_blas
    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        space = self.space(data, 32 if self.max_cost is None else 64)
        self.curve_: list[dict[str, Any]] = []
        self.fading_ = np.zeros(data.n_features, bool)
        best = None
        try:
            for best in self._improvements(data, space, run):  # noqa: B007
                pass
        except KeyboardInterrupt:
            if best is None:
                raise
            run.clock.interrupted = True
        assert best is not None
        return best if best.any() else nothing_informative(space)

    def _improvements(self, data: Dataset, space: Space, run: Run) -> Iterator[np.ndarray]:
        """Better and better masks, so that there is one to keep whenever the search stops."""
        sample = Sample.of(data, run.rng())
        if sample.is_thinned:
            run.searched_rows = sample.data.n_rows
        start = np.isin(data.names, () if self.start_from is None else self.start_from)
        gains = information_gain(sample.data.sides(), run.n_jobs)
        yield space.fill(descending(gains))
        pool = self._pool(sample.data, space, descending(gains + start), run)
        rows, room = sample.data.take_columns(pool), space.within(pool)

        def whole(mask: np.ndarray) -> np.ndarray:
            return np.isin(np.arange(data.n_features), pool[mask])

        path = LogisticPath(rows, row_weights(rows, sample.copies))
        linear_best = path.search(room, start[pool], run.clock)
        ranking = path.rank(linear_best, room, gains[pool] > 0)
        yield whole(room.fill(ranking))
        if not run.clock.remaining:
            return

        folds, rng = usual_folds(rows, run.seed), run.rng()

        def scorer(learner: Learner, cv: list[Fold], metric: Any = CURVE_METRICS) -> SubsetScorer:
            return run.scorer(rows, model=Detection(learner), cv=cv, metric=metric)

        importances = Forest(32).importances(rows.sides(), run.seed, run.n_jobs)
        forest_best = room.fill(descending(importances))
        linear, forest = scorer(Linear(), folds), scorer(Forest(32), folds)
        judges = [linear, forest]
        linear_misses = misses(linear, linear_best, run)
        run.needs_trees = misses(forest, forest_best, run) < _CLEARLY_FEWER * linear_misses
        if run.needs_trees:
            yield whole(forest_best)
            cv = novelty_folds(rows, folds, rng) or folds
            guide = scorer(Forest(10), cv, LOW_ALARM_DETECTION)
            ranking = _rank_by_forest(guide, room, importances, linear_best | start[pool], run)
            ranking = ranking[room.fill(ranking)[ranking]]
            yield whole(room.fill(ranking))
            # The classes are dealt anew, since the ranking is fitted to the last dealing.
            unseen = novelty_folds(rows, folds, rng)
            judges = [forest, scorer(Forest(16), unseen)] if unseen else [forest]
        if len(ranking):
            size, self.curve_ = trace_curve(judges, ranking, room, run)
            yield whole(room.fill(ranking[:size]))

    def _pool(self, data: Dataset, space: Space, ranking: np.ndarray, run: Run) -> np.ndarray:
        """The features worth a closer look, in the table's order."""
        ranking = ranking[space.affordable[ranking]]
        widened = replace(space, max_size=max(_POOL, 2 * space.max_size), max_cost=np.inf)
        pool = np.flatnonzero(widened.fill(ranking))
        is_fading = fading_features(data.take_columns(pool), run.n_jobs) & ~space.required[pool]
        if is_fading.all() or not is_fading.any():
            return pool
        self.fading_[pool[is_fading]] = True
        return pool[~is_fading]


def _rank_by_forest(
    forest: SubsetScorer, space: Space, importances: np.ndarray, others: np.ndarray, run: Run
) -> np.ndarray:
    """Eliminate from the forest's favourites and the `others`."""
    order = descending(importances)
    roomy = replace(space, max_size=space.max_size + 16, max_cost=np.inf)
    is_candidate = roomy.fill(order) | space.fill(descending(importances / space.prices)) | others
    ranking = order[is_candidate[order]].tolist()
    shares = importances / max(importances.sum(), 1e-12)
    run.search(eliminate(space, ranking, 0.02 * np.sqrt(shares)), forest)
    return np.array(ranking)
