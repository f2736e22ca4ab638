"""`auto`: the few features that hold on rows unlike the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import listing, notes
from driftsieve.learners.forest import Forest
from driftsieve.learners.linear import Linear
from driftsieve.learners.two_stage import Detection
from driftsieve.parallel import serial_blas
from driftsieve.scoring.scorer import SubsetScorer
from driftsieve.search.elimination import eliminate
from driftsieve.search.space import Space
from driftsieve.selection.auto.fading import fading_features
from driftsieve.selection.auto.logistic_path import LogisticPath, row_weights
from driftsieve.selection.auto.trial import (
    CURVE_METRICS,
    LOW_ALARM_DETECTION,
    Sample,
    novelty_folds,
    usual_folds,
)
from driftsieve.selection.base import Selector, falling, nothing_informative
from driftsieve.selection.info_gain import information_gain
from driftsieve.selection.method import parameters
from driftsieve.selection.run import Run

_POOL = 2000  # of a wider table, the features of highest information gain
_SEARCH_FOREST = Detection(Forest(16))
_CLEARLY_FEWER = 0.75  # the share of the linear model's misses that makes a forest the better judge
_TOLERANCE = 0.02  # of the best subset's misses: a smaller loss is no loss


@parameters
class DriftSelector(Selector):
    """The smallest subset, up to `max_features` (by default 32), that loses nothing beyond noise.

    Subsets are judged on later periods with `time`, else on other `groups`, else on attack classes
    hidden from training. Features that fade with time are set aside. The rest are ranked by
    stepwise logistic regression or, where a forest is clearly better, by backward elimination.

    start_from : list of names
        A present subset, from which the search sets out.

    After `fit`, `curve_` has size, cost and quality for each start of the ranking, and `fading_`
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
        """Better and better masks, so that there is one to keep whenever the search is stopped."""
        sample = Sample.of(data, run.rng())
        if sample.is_thinned:
            run.searched_rows = sample.data.n_rows
        start = np.isin(data.names, self.start_from or ())
        gains = information_gain(sample.data.against_rest(sample.data.is_attack), run.n_jobs)
        yield space.fill(falling(gains))
        pool = self._pool(sample.data, space, falling(gains + start), run)
        rows, room = sample.data.take_columns(pool), space.within(pool)

        def whole(mask: np.ndarray) -> np.ndarray:
            return np.isin(np.arange(data.n_features), pool[mask])

        path = LogisticPath(rows, row_weights(rows, sample.copies))
        linear_best = path.search(room, start[pool], run.clock)
        ranking = path.rank(linear_best, room, gains[pool] > 0)
        yield whole(room.fill(ranking))
        if not run.clock.remaining:
            return

        folds = usual_folds(rows, run.seed)
        judge = run.scorer(rows, model=Detection(Linear()), cv=folds, metric=CURVE_METRICS)
        importances = Forest(32).importances(
            rows.against_rest(rows.is_attack), run.seed, run.n_jobs
        )
        forest = run.scorer(rows, model=_SEARCH_FOREST, cv=folds, metric=LOW_ALARM_DETECTION)
        forest_best = room.fill(falling(importances))
        linear_misses = 1 - np.nan_to_num(run.measure(judge, linear_best)[0, :, 0]).mean()
        forest_misses = 1 - np.nan_to_num(run.measure(forest, forest_best)).mean()
        self.misses_ = (linear_misses, forest_misses)
        if forest_misses < _CLEARLY_FEWER * linear_misses:
            yield whole(forest_best)
            folds = novelty_folds(rows, folds)
            forest = run.scorer(rows, model=_SEARCH_FOREST, cv=folds, metric=LOW_ALARM_DETECTION)
            ranking = _rank_by_forest(forest, room, importances, linear_best | start[pool], run)
            ranking = ranking[room.fill(ranking)[ranking]]
            judge = run.scorer(rows, model=Detection(Forest(48)), cv=folds, metric=CURVE_METRICS)
            yield whole(room.fill(ranking))
        if len(ranking) and run.clock.remaining:
            size = self._trace_curve(judge, ranking, room, run)
            yield whole(room.fill(ranking[:size]))

    def _pool(self, data: Dataset, space: Space, ranking: np.ndarray, run: Run) -> np.ndarray:
        """The features worth a closer look, in the table's order."""
        ranking = ranking[space.costs[ranking] <= space.max_cost]
        widened = replace(space, max_size=max(_POOL, 2 * space.max_size), max_cost=np.inf)
        pool = np.flatnonzero(widened.fill(ranking))
        is_fading = fading_features(data.take_columns(pool), run.n_jobs) & ~space.required[pool]
        if is_fading.all() or not is_fading.any():
            return pool
        self.fading_[pool[is_fading]] = True
        notes.debug("fading with time: %s", listing(data.names[self.fading_]))
        return pool[~is_fading]

    def _trace_curve(self, judge: SubsetScorer, ranking: np.ndarray, space: Space, run: Run) -> int:
        """Fill `curve_`. Returns the smallest size that is shown to be as good as the best."""
        sizes = np.arange(max(1, space.required.sum()), len(ranking) + 1)
        masks = np.array([np.isin(np.arange(space.n_features), ranking[:size]) for size in sizes])
        for some in np.array_split(masks, -(-len(masks) // 4)):
            if run.clock.remaining:
                run.measure(judge, some)
        if not run.clock.remaining:
            return len(ranking)
        figures = np.nan_to_num(judge.fold_scores(masks))
        quality = figures[..., 0]
        best = quality.mean(axis=1).argmax()
        losses = quality[best] - quality
        noise = losses.std(axis=1) / np.sqrt(max(1, losses.shape[1] - 1))
        is_as_good = losses.mean(axis=1) + noise <= _TOLERANCE * (1 - quality[best].mean()) + 1e-4
        chosen = int(sizes[is_as_good.argmax()])
        self.curve_ = [
            {
                "size": int(size),
                "added": str(judge.bench.data.names[ranking[size - 1]]),
                "cost": float(space.costs[mask].sum()),
                "quality": float(figure[:, 0].mean()),
                "spread": float(figure[:, 0].std()),
                "detection_at_1_percent": float(figure[:, 1].mean()),
                "chosen": bool(size == chosen),
            }
            for size, mask, figure in zip(sizes, masks, figures, strict=True)
        ]
        return chosen


def _rank_by_forest(
    forest: SubsetScorer, space: Space, importances: np.ndarray, others: np.ndarray, run: Run
) -> np.ndarray:
    """Eliminate from the forest's favourites and the `others`."""
    order = falling(importances)
    roomy = replace(space, max_size=space.max_size + 16, max_cost=np.inf)
    is_candidate = roomy.fill(order) | space.fill(falling(importances / space.prices)) | others
    ranking = order[is_candidate[order]].tolist()
    shares = importances / max(importances.sum(), 1e-12)
    run.search(eliminate(space, ranking, 0.02 * np.sqrt(shares)), forest)
    return np.array(ranking)
