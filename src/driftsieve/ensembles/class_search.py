"""DO-IDS's work for one class: which rows and features best tell it from the rest."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.learners.base import Learner
from driftsieve.learners.thinned import Thinned, with_marks
from driftsieve.search.encodings import N_TENTHS, Bits, Tenths
from driftsieve.search.roulette import Roulette
from driftsieve.search.space import Space
from driftsieve.selection.run import Run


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
    """Search for the thinning, and then, on the rows that are left, for the features."""
    data, (train, test) = plan.data.against_rest(plan.data.y == target), plan.fold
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
