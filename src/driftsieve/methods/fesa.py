"""The method of "FeSA: Feature Selection Architecture for Ransomware Detection Under Concept
Drift", doi:10.1016/j.cose.2022.102659.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import notes
from driftsieve.methods.info_gain import information_gain
from driftsieve.search.loop import Steps
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import Selector, default_folds, descending, nothing_informative
from driftsieve.selection.method import parameters, require_at_least, require_probabilities


@parameters
class FeSASelector(Selector):
    """FeSA, doi:10.1016/j.cose.2022.102659: a genetic search made for ransomware that drifts.

    Features without information gain are dropped, and those of high gain are pinned: they are put
    in every subset. Subsets have `max_features` features, by default 32. Those that are above the
    mean in both detection rate and accuracy become parents. The defaults are the paper's.

    population_size, n_children, generations : int
        The subsets to start with, those bred in a generation, and the number of generations.
    pin_gain : float
        The gain, in bits, from which a feature is pinned. One place is always left free.
    pin_top : int
        Pin this many features of highest gain instead.
    crossover : float
        The probability that a child takes a position from its second parent.
    model, n_trees, cv
        As in `SubsetScorer`. Ten folds by default.

    After `fit`, `scores_` holds the gains and `pinned_` the pinned features.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.FeSASelector(max_features=4, n_trees=5, cv=3).fit_transform(X, y).shape
    (500, 4)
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
        require_at_least(self, 2, "population_size", "n_children")
        require_at_least(self, 0, "generations", "pin_gain", "pin_top")
        require_probabilities(self, "crossover")
        space = self.space(data, 32)
        self.scores_ = information_gain(data, run.n_jobs)
        pool = descending(self.scores_)[: np.count_nonzero(self.scores_)]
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


def fesa(
    space: Space,
    pool: np.ndarray,
    rng: np.random.Generator,
    population_size: int,
    n_children: int,
    generations: int,
    crossover: float,
) -> Steps:
    """Breed subsets of `pool` around the pinned features, `space.required`.

    Merits are [subsets, (detection rate, accuracy)]. The choice is the best child by their mean.
    """
    pool = pool[~space.required[pool]]
    n_genes = min(len(pool), space.max_size - int(space.required.sum()))
    members = np.array([rng.choice(pool, n_genes, replace=False) for _ in range(population_size)])
    merits = yield np.array([space.fill(genes) for genes in members])
    choice, best = None, -np.inf
    for _ in range(generations):
        parents = members[_fit_to_breed(merits)]
        members = np.array([_child(parents, pool, crossover, rng) for _ in range(n_children)])
        masks = np.array([space.fill(genes) for genes in members])
        merits = yield masks
        fitness = merits.mean(axis=1)
        if fitness.max() > best:
            choice, best = masks[fitness.argmax()], fitness.max()
    return choice


def _fit_to_breed(merits: np.ndarray) -> np.ndarray:
    """Those above the mean on both measures, or else the best two."""
    scored = merits[np.isfinite(merits).all(axis=1)]
    above = np.flatnonzero((merits > scored.sum(axis=0) / max(1, len(scored))).all(axis=1))
    return above if len(above) >= 2 else np.argsort(-merits.mean(axis=1), kind="stable")[:2]


def _child(
    parents: np.ndarray, pool: np.ndarray, crossover: float, rng: np.random.Generator
) -> np.ndarray:
    pair = parents[rng.choice(len(parents), 2, replace=False)]
    genes = np.where(rng.random(pair.shape[1]) < crossover, pair[1], pair[0])
    is_repeat = np.ones(len(genes), bool)
    is_repeat[np.unique(genes, return_index=True)[1]] = False
    genes[is_repeat] = rng.choice(np.setdiff1d(pool, genes), is_repeat.sum(), replace=False)
    return genes
