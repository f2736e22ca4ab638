"""`auto`: the features that hold on rows unlike the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.methods.auto import blends
from driftsieve.methods.auto.elimination import Elimination
from driftsieve.methods.auto.fading import fading_features
from driftsieve.methods.auto.folds import Sample
from driftsieve.methods.auto.validation import Validation
from driftsieve.methods.info_gain import distinct_features, information_gain
from driftsieve.parallel import serial_blas
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, descending, nothing_informative
from driftsieve.selection.method import Choice, PickLearner, Trained, parameters

_POOL = 2000  # of a wider table, the features of highest information gain
_MOST_FADING_LOSS = 0.1  # in quality on the latest fold; beyond it they are not replaceable


@parameters
class DriftSelector(Selector):
    """The default method, `auto`: finds a small set of features that will hold on future data.

    Subsets are tested on rows that are unlike their training rows: on later periods if `fit` is
    given `time`, else on other `groups`, else on kinds of attack hidden from training. Features
    that weaken with time are set aside. Of the rest, the least important to the default model are
    dropped step by step. It keeps the smallest subset that detects as well as all of them, within
    `max_features` if that is given.

    start_from : list of names
        The features now in use. They are preferred to others of similar importance.

    After `fit`, `curve_` has the cost and quality of each size of subset, and `fading_` marks the
    features set aside.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(3000)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> selector = ds.DriftSelector(max_features=4).fit(X, y, time=table["seen"])
    >>> [name for name in selector.get_feature_names_out() if name.startswith("fading")]
    []
    """

    start_from: Any = None
    may_widen = True
    is_trial = False

    def for_trial(self) -> Self:
        """With a third of the folds, and the smaller members."""
        return self.with_params(is_trial=True)

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        def choose_lighter(rows: Dataset, found: Learner | None) -> Learner:
            return choose(rows, found and blends.lighter(found))

        return super().train(data, run, choose_lighter if self.is_trial else choose)

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        return self.select(data, run).mask

    @serial_blas
    def select(self, data: Dataset, run: Run) -> Choice:
        space, best = self.space(data), None
        try:
            for best in self._improvements(data, space, run):  # noqa: B007
                pass
        except KeyboardInterrupt:
            if best is None:
                raise
            run.clock.interrupted = True
        assert best is not None
        return best

    def _improvements(self, data: Dataset, space: Space, run: Run) -> Iterator[Choice]:
        """Better and better choices, so that there is one to keep whenever the search stops."""
        sample = Sample.of(data, run.rng(), self.is_trial)
        is_present = np.isin(data.names, () if self.start_from is None else self.start_from)
        gains = information_gain(sample.data.as_binary(), run.n_jobs)
        ranking = descending(gains + is_present)
        widened = replace(space, max_size=max(_POOL, 2 * (self.max_features or 0)), max_cost=np.inf)
        pool = np.flatnonzero(widened.fill(ranking[space.affordable[ranking]]))
        pool = distinct_features(sample.data, pool[descending(is_present[pool].astype(int))], space)

        def whole(mask: np.ndarray) -> np.ndarray:
            return np.isin(np.arange(data.n_features), pool[mask])

        rows, room = sample.data.take_columns(pool), space.within(pool)
        is_fading = fading_features(rows, run.n_jobs) & ~room.required
        is_fading &= not is_fading.all()
        by_gain = descending(gains[pool])
        searched_rows = sample.data.n_rows if sample.is_thinned else None
        first = whole(room.fill(by_gain[~is_fading[by_gain]]))
        yield (choice := Choice(first, None, [], whole(is_fading), searched_rows))
        if not run.clock.remaining:
            return

        validation = Validation.of(rows, run.seed, self.is_trial)
        start = validation.validate(np.ones(len(pool), bool), run)
        if not gains.any() and validation.shows_noise(start):
            yield replace(choice, mask=nothing_informative(space), learner=start.learner)
            return
        if is_fading.any():
            lasting = validation.validate(~is_fading, run)
            is_fading &= start.quality[-1] - lasting.quality[-1] <= _MOST_FADING_LOSS
            start = lasting if is_fading.any() else start

        validation = validation.after(start)
        elimination = Elimination(validation, start, room, is_present[pool], gains[pool])
        choice = replace(choice, fading=whole(is_fading))
        for mask, chosen in elimination.improvements(run):
            curve = elimination.curve(chosen)
            choice = replace(choice, runners_up=pool[elimination.survival_order()])
            yield replace(choice, mask=whole(mask), learner=chosen.learner, curve=curve)
