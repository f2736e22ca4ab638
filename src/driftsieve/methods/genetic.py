"""The method of "An Advanced Fitness Function Optimization Algorithm for Anomaly Intrusion
Detection Using Feature Selection", doi:10.3390/app13084958.
"""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import random_folds
from driftsieve.errors import no_such
from driftsieve.search.encodings import Bits, Encoding, Indices, breed
from driftsieve.search.loop import Steps
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector, default_folds
from driftsieve.selection.method import parameters, require_at_least, require_probabilities

_ENCODINGS: dict[str, type[Bits | Indices]] = {"binary": Bits, "permutation": Indices}
_MOST_RETRIES = 3


@parameters
class GeneticSelector(Selector):
    """Breeds subsets by the genetic search of doi:10.3390/app13084958, with its settings.

    encoding : "binary" or "permutation"
        "binary" allows subsets of any size. "permutation" keeps exactly `max_features` (by default
        8), and is the default if `max_features` is given.
    model, n_trees, cv
        As in `SubsetScorer`; three folds by default.
    metric : str
        The fitness. Our copy of the paper lacks its formula, so the default is `ets`, by which the
        paper reports results. `fitness` follows its prose, and `accuracy` gives its wrapper-DR
        baseline.
    population_size, generations : int
        The subsets in a generation, and the most generations.
    crossover, mutation : float
        The probability that a pair is crossed, and that a member is mutated.
    elitism : float
        The share of the best members that survive unchanged. This is our addition.
    patience : int
        Generations without gain after which the search stops.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.GeneticSelector(max_features=4, generations=3).fit_transform(X, y).shape
    (500, 4)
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
        require_at_least(self, 2, "population_size")
        require_at_least(self, 0, "generations", "patience")
        require_probabilities(self, "crossover", "mutation", "elitism")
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
            data = data.as_binary()
        cv = default_folds(self.cv, 3, data)
        if self.model == "naive-bayes" and isinstance(cv, int) and data.time is data.groups is None:
            # Naive Bayes cannot memorise a row, and keeping copies together would leave whole
            # floods out of training.
            cv = random_folds(replace(data, groups=np.arange(data.n_rows)), cv, run.seed)
        scorer = run.scorer(data, model=self.model, n_trees=self.n_trees, cv=cv, metric=self.metric)
        return run.search(steps, scorer, self.population_size * (self.generations + 1))


def genetic(
    encoding: Encoding,
    rng: np.random.Generator,
    population_size: int,
    generations: int,
    crossover: float,
    mutation: float,
    elitism: float,
    patience: int,
) -> Steps:
    """Linear-rank selection, crossover and mutation, until `patience` generations gain nothing."""
    population = [encoding.random() for _ in range(population_size)]
    probabilities = np.arange(population_size - 1, -1, -1) / (
        population_size * (population_size - 1) / 2
    )
    n_elite = max(1, round(elitism * population_size))
    best, n_stale, seen = -np.inf, 0, set()

    def fresh(genes: np.ndarray) -> np.ndarray:
        """A child equal to an earlier subset would waste its place, so it mutates again."""
        for _ in range(_MOST_RETRIES):
            if _key(encoding.mask(genes)) not in seen:
                break
            genes = encoding.mutate(genes)
        seen.add(_key(encoding.mask(genes)))
        return genes

    population = list(map(fresh, population))
    for _ in range(generations + 1):
        merits = yield np.array([encoding.mask(genes) for genes in population])
        best, n_stale = (merits.max(), 0) if merits.max() > best else (best, n_stale + 1)
        if n_stale >= patience:
            break
        ranked = [population[at] for at in np.argsort(-merits, kind="stable")]
        children = breed(encoding, ranked, probabilities, crossover, mutation, rng)
        population = ranked[:n_elite] + list(map(fresh, children[: population_size - n_elite]))
    return None


def _key(mask: np.ndarray) -> int:
    """A short hash of a subset. A collision only causes an extra mutation."""
    return zlib.crc32(np.packbits(mask).data)
