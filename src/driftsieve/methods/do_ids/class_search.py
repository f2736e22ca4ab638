"""DO-IDS's genetic searches for each class's rows and features.

Each tenth of a class that may be removed becomes an extra column that marks its rows. A choice of
rows is then a subset of columns, so the usual scorer can cache, checkpoint and distribute it.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.data.splits import Fold
from driftsieve.learners.base import Learner
from driftsieve.models.base import Model
from driftsieve.models.composite import OnColumns
from driftsieve.search.encodings import N_TENTHS, Bits, Encoding, Tenths, breed
from driftsieve.search.loop import Steps
from driftsieve.search.run import Run
from driftsieve.search.space import Space

Found = TypeVar("Found")
_ISOLATION_TREES = 10


@dataclass(frozen=True)
class Roulette:
    population_size: int
    generations: int
    crossover: float
    mutation: float
    patience: int

    def steps(self, encoding: Encoding, first: np.ndarray, rng: np.random.Generator) -> Steps:
        """A genetic search with roulette selection. It starts with `first`, and never loses its
        best.
        """
        size = self.population_size
        population = [first, *(encoding.random() for _ in range(size - 1))]
        n_stale = -1
        for _ in range(self.generations + 1):
            merits = yield np.array([encoding.mask(genes) for genes in population])
            n_stale = 0 if merits.argmax() else n_stale + 1  # the best so far stands first
            if n_stale >= self.patience:
                break
            chances = _selection_probabilities(merits)
            children = breed(encoding, population, chances, self.crossover, self.mutation, rng)
            population = [population[merits.argmax()], *children][:size]
        return None


def _selection_probabilities(merits: np.ndarray) -> np.ndarray | None:
    """Selection probabilities by lead over the worst member, or None if all are equal.

    The raw merits would hardly favour an F1 of 0.98 over one of 0.97.
    """
    leads = merits.clip(0) - merits.clip(0).min()
    return leads / leads.sum() if leads.any() else None


@dataclass(frozen=True)
class SearchPlan:
    """What the searches of all classes share."""

    data: Dataset
    marks: np.ndarray  # bool [rows, tenths that may be removed]
    fold: Fold  # fitness comes from its test rows, which are never thinned
    space: Space
    learner: Learner
    roulette: Roulette


@dataclass(frozen=True)
class ClassChoice:
    removed: np.ndarray  # bool [tenths that may be removed]
    features: np.ndarray  # bool [features]

    def kept(self, marks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return rows[~marks[rows][:, self.removed].any(axis=1)]


def search_class(plan: SearchPlan, target: int, run: Run) -> ClassChoice:
    """Search for the outliers to remove, and then for the features on the rows that are left."""
    data, (train, test) = plan.data.one_vs_rest(plan.data.y == target), plan.fold
    choice = ClassChoice(np.zeros(plan.marks.shape[1], bool), np.ones(data.n_features, bool))
    if run.max_evaluations == 0 or not (data.y[train].any() and data.y[test].any()):
        return choice
    rng = np.random.default_rng([run.seed, target])
    if n_thinned := len(choice.removed) // N_TENTHS:
        steps = plan.roulette.steps(
            Tenths(data.n_features, n_thinned, rng), np.zeros(n_thinned, int), rng
        )
        learner = Thinned(plan.learner, data.n_features)
        scorer = run.scorer(
            with_marks(data, plan.marks), model=learner, cv=[plan.fold], metric="f1"
        )
        choice = ClassChoice(run.search(steps, scorer)[data.n_features :], choice.features)
    steps = plan.roulette.steps(Bits(plan.space, rng), choice.features, rng)
    thinned = Fold(choice.kept(plan.marks, train), test)
    scorer = run.scorer(data, model=plan.learner, cv=[thinned], metric="f1")
    return ClassChoice(choice.removed, run.search(steps, scorer))


def run_searches(
    run: Run,
    searches: Sequence[Callable[[Run], Found]],
    max_evaluations: int | None,
    share: float = 1.0,
) -> list[Found]:
    """Run independent searches within this `share` of the time that is left.

    They take turns on local threads. A cluster needs several at once to keep it busy.
    """
    clock, parts = run.clock.part(share), {}
    at_once = min(len(searches), 1 + run.cluster.n_threads // 2) if run.cluster else 1

    def start(place: int) -> Found:
        n_turns = -(-(len(searches) - place) // at_once)
        parts[place] = replace(
            run,
            clock=clock.part(1 / n_turns),
            max_evaluations=max_evaluations,
            verbose=run.verbose and at_once == 1,
            evaluations=0,
            searches=[],
        )
        return searches[place](parts[place])

    with run.clock.stopping_on_ctrl_c(), ThreadPoolExecutor(at_once) as pool:
        try:
            found = list((pool.map if at_once > 1 else map)(start, range(len(searches))))
        finally:
            clock.deadline = -np.inf  # after a failure, the others are not waited for
    for _, part in sorted(parts.items()):
        run.evaluations += part.evaluations
        run.searches += part.searches
        run.clock.interrupted |= part.clock.interrupted
    return found


def outlying_tenths(data: Dataset, classes: np.ndarray, n_tenths: int, seed: int) -> np.ndarray:
    """Bool [rows, classes * n_tenths]: each class's most outlying tenth, its next, and so on."""
    from sklearn.ensemble import IsolationForest
    from sklearn.impute import SimpleImputer

    marks = np.zeros((data.n_rows, len(classes), n_tenths), bool)
    for place, target in enumerate(classes):
        rows = np.flatnonzero(data.y == target)
        filler = SimpleImputer(keep_empty_features=True)
        values = filler.fit_transform(data.matrix.take_rows(rows).values)
        forest = IsolationForest(n_estimators=_ISOLATION_TREES, random_state=seed).fit(values)
        ranked = rows[np.argsort(forest.score_samples(values), kind="stable")]
        for tenth in range(n_tenths):
            part = ranked[len(rows) * tenth // 10 : len(rows) * (tenth + 1) // 10]
            marks[part, place, tenth] = True
    return marks.reshape(data.n_rows, len(classes) * n_tenths)


def with_marks(data: Dataset, marks: np.ndarray) -> Dataset:
    parts = [data.matrix.values, marks.astype(np.float32)]
    if data.matrix.is_sparse:
        from scipy import sparse

        values = sparse.hstack([sparse.csc_array(part) for part in parts], format="csc")
    else:
        values = np.asfortranarray(np.hstack(parts))
    extra = (0, marks.shape[1])
    matrix = Matrix(values, np.pad(data.matrix.n_categories, extra))
    return replace(data, matrix=matrix, names=np.pad(data.names, extra))


@dataclass(frozen=True)
class Thinned(Learner):
    """Learns from the first `n_features` columns, on the rows that no later column marks."""

    learner: Learner
    n_features: int

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        features = np.arange(self.n_features)
        is_marked = data.matrix.take_columns(slice(self.n_features, None)).by_column().any(axis=0)
        kept = data.take_columns(features).take_rows(np.flatnonzero(~is_marked))
        return OnColumns(self.learner.fit(kept, seed, n_jobs), features)
