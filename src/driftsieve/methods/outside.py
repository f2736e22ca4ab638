"""Selectors made of the user's own selector or search strategy."""

from copy import deepcopy
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError, notes
from driftsieve.learners.external import seeded_clone
from driftsieve.methods.info_gain import information_gain
from driftsieve.search.loop import GeneratorStrategy, Steps, Strategy
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, default_folds, descending
from driftsieve.selection.method import parameters


@parameters
class OutsideSelector(Selector):
    """Anything with `fit` and `get_support`.

    It sees one column per feature, with text as integer codes and gaps as the median. Classes are
    numbered from 0, and the attack is 1 where there are two. A choice beyond the limits is cut
    by the selector's own scores or its model's weights, and else by information gain.
    """

    selector: Any = None

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        from sklearn.impute import SimpleImputer

        filler = SimpleImputer(strategy="median", keep_empty_features=True)
        inputs = filler.fit_transform(data.matrix.values.astype(np.float64))
        selector = seeded_clone(self.selector, run.seed)
        selector.fit(inputs, data.is_attack.astype(np.int32) if data.n_classes == 2 else data.y)
        mask = np.zeros(data.n_features, bool)
        mask[selector.get_support()] = True
        if not mask.any():
            raise InputError("the selector kept no feature")
        if (space := self.space(data)).allows(mask):
            return mask
        ranking = np.lexsort((-information_gain(data, run.n_jobs), -_merits(selector, mask)))
        kept = space.fill(ranking[mask[ranking]])
        if not kept.any():
            raise InputError("each feature that the selector kept costs more than is allowed")
        notes.info(f"the selector chose {mask.sum():,} features; {kept.sum():,} suit the limits")
        return kept


def as_selector(given: Any) -> Selector:
    """One of ours as it is, and scikit-learn's wrapped."""
    if isinstance(given, Selector):
        return given
    if isinstance(given, type) or not (hasattr(given, "fit") and hasattr(given, "get_support")):
        raise InputError(f"a method is a name or has fit and get_support, unlike {given!r}")
    return OutsideSelector(selector=given)


def _merits(selector: Any, mask: np.ndarray) -> np.ndarray:
    """A merit per feature, from the selector's scores or its model's weights.

    That model may have been fitted on all the features, or on the chosen ones.
    """
    model: Any = getattr(selector, "estimator_", None)
    merits = np.zeros(len(mask))
    if hasattr(selector, "scores_"):
        found = np.nan_to_num(np.asarray(selector.scores_, float), nan=-np.inf)
    elif hasattr(model, "coef_"):
        found = np.abs(np.atleast_2d(model.coef_)).sum(axis=0)
    else:
        found = getattr(model, "feature_importances_", merits)
    if np.shape(found) == mask.shape:
        return found
    if np.shape(found) == (mask.sum(),):
        merits[mask] = found
    return merits


@parameters
class ResizedSelector(Selector):
    """Another selector's choice, cut or filled up to `max_features` by information gain.

    The selector's own runners-up come first, if it names any.
    """

    selector: Any = None

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        choice = self.selector.select(data, run)
        by_gain = descending(information_gain(data, run.n_jobs))
        ranking = np.r_[by_gain[choice.mask[by_gain]], choice.runners_up, by_gain]
        return self.space(data).fill(ranking[np.sort(np.unique(ranking, return_index=True)[1])])


@parameters
class StrategySelector(Selector):
    """Makes a selector of your own search, with the fast scorer, budgets and checkpoints.

    A proposal that is empty or breaks `max_features`, `require` or `max_cost` is repaired at
    random, and `tell` receives the subsets that were really scored.

    strategy : callable or Strategy
        `strategy(space, rng)` makes a `Strategy`, or is a generator that yields masks and is sent
        their merits. A ready `Strategy` is copied for each fit. By default, 100 random subsets.
    model, n_trees, cv, metric
        As in `SubsetScorer`. Three folds by default.

    >>> import numpy as np
    >>> import driftsieve as ds
    >>> def each_alone(space, rng):
    ...     yield np.eye(space.n_features, dtype=bool)
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.StrategySelector(strategy=each_alone).fit_transform(X, y).shape
    (500, 1)
    """

    strategy: Any = None
    model: Any = "forest"
    n_trees: int = 10
    cv: Any = None
    metric: Any = "macro_f1"

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        space, rng = self.space(data), run.rng()
        given = _at_random if self.strategy is None else self.strategy
        strategy: Any = given(space, rng) if callable(given) else deepcopy(given)
        if hasattr(strategy, "send"):
            strategy = GeneratorStrategy(strategy)
        if not (hasattr(strategy, "ask") and hasattr(strategy, "tell")):
            raise InputError(f"a strategy has ask and tell or is a generator, unlike {strategy!r}")
        cv = default_folds(self.cv, 3, data)
        scorer = run.scorer(data, model=self.model, n_trees=self.n_trees, cv=cv, metric=self.metric)
        return run.search(_within(space, strategy, rng), scorer)


def _at_random(space: Space, rng: np.random.Generator) -> Steps:
    yield np.array([space.random(rng, size) for size in 1 + rng.integers(space.max_size, size=100)])
    return None


def _within(space: Space, strategy: Strategy, rng: np.random.Generator) -> Steps:
    def repaired(asked: Any) -> np.ndarray:
        masks = np.atleast_2d(asked)
        if masks.shape[1:] != (space.n_features,) or not np.isin(masks, (0, 1)).all():
            raise InputError(
                f"a strategy must ask for booleans of shape [subsets, {space.n_features}], "
                f"not {masks.dtype} of shape {list(masks.shape)}"
            )
        return np.array([space.repair(mask, rng) for mask in masks.astype(bool)])

    while (asked := strategy.ask()) is not None and len(asked):
        masks = repaired(asked)
        strategy.tell(masks, (yield masks))
    choice = getattr(strategy, "choice", None)
    return None if choice is None else repaired(choice)[0]
