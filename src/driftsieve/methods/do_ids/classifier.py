"""DO-IDS: a model for each class, and their weighted vote."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold, make_folds
from driftsieve.kernels.counts import confusion_matrix
from driftsieve.learners.registry import make_learner
from driftsieve.methods.do_ids.class_search import (
    ClassChoice,
    Roulette,
    SearchPlan,
    outlying_tenths,
    run_searches,
    search_class,
)
from driftsieve.methods.info_gain import information_gain
from driftsieve.models.base import Model
from driftsieve.models.composite import FLOOR, OnColumns, VoteModel
from driftsieve.parallel import thread_map
from driftsieve.search.encodings import N_TENTHS, Bits
from driftsieve.search.metrics import macro_f1
from driftsieve.search.run import Run
from driftsieve.selection.base import default_folds, descending
from driftsieve.selection.method import (
    Method,
    PickLearner,
    Trained,
    name_of,
    parameters,
    require_at_least,
    require_probabilities,
)

_WEIGHING_TREES = 30  # the votes of a 10-tree forest are too coarse to be weighed
# Nearest to 1 first, since a tie goes to the earlier.
_WEIGHTS = 2.0 ** np.array([0, 0.5, -0.5, 1, -1, 1.5, 2, 3, 4])
_SWEEPS = 2


@parameters
class DOIDSClassifier(Method):
    """DO-IDS, doi:10.1155/2019/7130868: a classifier for tables with rare attack classes.

    Each class gets a model of its own, and the models vote. For each, one genetic search finds how
    many outliers to remove from the large classes, and another finds its features. The searches are
    scored on validation rows, where the paper uses the test rows. `max_features`, `max_cost` and
    `max_evaluations` limit all classes together.

    model : name or scikit-learn classifier
    n_trees, search_trees : int
        The size of each class's final forest, and of the forests that score candidates.
    cv
        As in `SubsetScorer`; four folds by default. The searches are scored on the last one.
    thin_from : int
        No outliers are removed from a class with fewer rows.
    population_size, generations : int
        The size and the greatest length of each genetic search.
    crossover, mutation : float
        The probability that a pair is crossed, and that a member is mutated.
    patience : int
        Generations without gain after which a search stops.
    weigh_votes : bool
        Weigh each class's vote to get the best macro-F1 on the folds. This step is ours.

    After `fit`: `ratios_` ([classes, classes], the share of each class that a class's model keeps),
    `class_support_` (bool [classes, features]) and `vote_weights_` ([classes]).

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500, attacks=("scan", "c2"))
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> model = ds.DOIDSClassifier(n_trees=20, population_size=4, generations=2).fit(X, y)
    >>> model.classes_.tolist(), model.class_support_.shape
    (['benign', 'c2', 'scan'], (3, 32))
    """

    model: Any = "forest"
    n_trees: int = 200
    search_trees: int = 10
    cv: Any = None
    thin_from: int = 5000
    population_size: int = 20
    generations: int = 20
    crossover: float = 0.8
    mutation: float = 0.1
    patience: int = 5
    weigh_votes: bool = True

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        require_at_least(self, 2, "population_size", "thin_from")
        require_at_least(self, 1, "n_trees", "search_trees", "patience")
        require_at_least(self, 0, "generations")
        require_probabilities(self, "crossover", "mutation")
        folds = make_folds(data, default_folds(self.cv, 4, data), run.seed)
        targets = np.flatnonzero(data.class_counts).tolist()
        thinnable = np.flatnonzero(data.class_counts >= self.thin_from)
        pool, plan, choices = self._search(data, folds[-1], targets, thinnable, run)

        weights = (data.class_counts > 0).astype(np.float64)
        if self.weigh_votes:
            weights *= self._vote_weights(
                plan, dict(zip(targets, choices, strict=True)), folds, run
            )
        self.vote_weights_ = weights
        self.ratios_ = np.ones((data.n_classes, data.n_classes))
        self.class_support_ = np.zeros((data.n_classes, data.n_features), bool)
        used = np.flatnonzero(np.any([choice.features for choice in choices], axis=0))
        learner, rows = make_learner(self.model, self.n_trees), np.arange(data.n_rows)
        members: list[Model] = []
        for target, choice in zip(targets, choices, strict=True):
            self.ratios_[target, thinnable] -= choice.removed.reshape(-1, N_TENTHS).sum(axis=1) / 10
            self.class_support_[target, pool] = choice.features
            member = learner.fit(_own_rows(plan, target, choice, rows), run.seed, run.n_jobs)
            members.append(OnColumns(member, np.flatnonzero(choice.features[used])))
        return Trained(
            pool[used], VoteModel(members, weights), learner, f"{name_of(self.model)} vote"
        )

    def _search(
        self, data: Dataset, fold: Fold, targets: list[int], thinnable: np.ndarray, run: Run
    ) -> tuple[np.ndarray, SearchPlan, list[ClassChoice]]:
        """The features that the limits allow, and each class's choice among them."""
        learner, space = make_learner(self.model, self.search_trees), self.space(data)
        roulette = Roulette(
            self.population_size, self.generations, self.crossover, self.mutation, self.patience
        )
        is_limited = not space.allows(np.ones(data.n_features, bool))
        n_searches = len(targets) * (1 + bool(len(thinnable))) + is_limited
        allowance = run.max_evaluations and run.max_evaluations // n_searches

        def search_pool(part: Run) -> np.ndarray:
            first, rng = space.fill(descending(information_gain(data, run.n_jobs))), run.rng()
            scorer = part.scorer(data, model=learner, cv=[fold], metric="macro_f1")
            steps = roulette.steps(Bits(space, rng), first, rng)
            return first if allowance == 0 else part.search(steps, scorer)

        pool = np.arange(data.n_features)
        if is_limited:
            pool = pool[run_searches(run, [search_pool], allowance, share=0.5)[0]]
        data = data.take_columns(pool)
        marks = outlying_tenths(data, thinnable, N_TENTHS, run.seed)
        plan = SearchPlan(data, marks, fold, space.within(pool), learner, roulette)
        searches = [partial(search_class, plan, target) for target in targets]
        return pool, plan, run_searches(run, searches, allowance)

    def _vote_weights(
        self, plan: SearchPlan, choices: dict[int, ClassChoice], folds: list[Fold], run: Run
    ) -> np.ndarray:
        data, learner = plan.data, make_learner(self.model, min(self.n_trees, _WEIGHING_TREES))

        def out_of_fold(fold: Fold) -> np.ndarray:
            votes, test = (
                np.zeros((len(fold.test), data.n_classes)),
                data.matrix.take_rows(fold.test),
            )
            for target, choice in choices.items():
                own = _own_rows(plan, target, choice, fold.train)
                with suppress(ValueError):  # a fold may leave a classifier too few of a rare class
                    member = OnColumns(learner.fit(own, run.seed), np.flatnonzero(choice.features))
                    votes[:, target] = member.probabilities(test)[:, 1] + FLOOR
            return votes

        y = np.concatenate([data.y[fold.test] for fold in folds])
        return fit_vote_weights(
            np.vstack(thread_map(out_of_fold, folds, run.n_jobs)), y, data.benign
        )


def _own_rows(plan: SearchPlan, target: int, choice: ClassChoice, rows: np.ndarray) -> Dataset:
    """`rows` for one class's model: without outliers, on its features, labelled one against the
    rest.
    """
    own = plan.data.take_columns(np.flatnonzero(choice.features))
    own = own.take_rows(choice.kept(plan.marks, rows))
    return own.one_vs_rest(own.y == target)


def fit_vote_weights(votes: np.ndarray, y: np.ndarray, benign: int) -> np.ndarray:
    """Weights for out-of-fold `votes` [rows, classes], tuned one class at a time for macro-F1.

    Without them a rare class, which seldom gets a high vote, loses rows that it should win. The
    benign class keeps a weight of 1.
    """
    n_classes = votes.shape[1]
    weights = np.ones(n_classes)
    for own in np.tile(np.setdiff1d(y, [benign]), _SWEEPS):
        weights[own] = 0
        others = votes * weights
        rival, rival_vote = others.argmax(axis=1), others.max(axis=1)
        outcomes = (np.where(each * votes[:, own] > rival_vote, own, rival) for each in _WEIGHTS)
        merits = [
            macro_f1(confusion_matrix(y, won.astype(np.int32), n_classes)) for won in outcomes
        ]
        weights[own] = _WEIGHTS[np.argmax(merits)]
    return weights
