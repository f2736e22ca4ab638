"""The lower level of the stack: one attack class against benign rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import average_precision_score

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.learners.boosted import Boosted
from driftsieve.models.base import Model
from driftsieve.models.composite import OnColumns
from driftsieve.parallel import thread_map
from driftsieve.selection.base import falling
from driftsieve.selection.info_gain import information_gain
from driftsieve.selection.run import Run

_PILOT = Boosted(n_rounds=40, depth=4, learning_rate=0.3)


@dataclass(frozen=True)
class Scenario:
    """The rows that one base learner may learn from, and the features in order of use to it."""

    rows: np.ndarray
    ranking: np.ndarray

    @classmethod
    def survey(cls, data: Dataset, target: int, max_rows: int, seed: int) -> "Scenario":
        rng = np.random.default_rng(seed)
        attacks = at_most(np.flatnonzero(data.y == target), max_rows, rng)
        rows = np.r_[attacks, at_most(np.flatnonzero(~data.is_attack), max_rows, rng)]
        sample = data.against_rest(data.is_attack).take_rows(rows)
        uses = _PILOT.fit(sample, seed).nodes
        n_splits = np.bincount(uses[uses >= 0] >> 8 & 0xFFFFFF, minlength=data.n_features)
        return cls(rows, falling(n_splits + information_gain(sample, 1)))


def at_most(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def fit_base(
    data: Dataset,
    rows: np.ndarray,
    columns: np.ndarray,
    candidates: Sequence[Learner],
    folds: np.ndarray,
    bootstrap: bool,
    run: Run,
) -> tuple[Model, np.ndarray]:
    """The best candidate fitted on `rows`, and an out-of-fold score for every row of `data`."""
    data = data.take_columns(columns).against_rest(data.is_attack)
    n_folds = folds.max() + 1

    def fit(learner: Learner, held_out: int) -> Model:
        kept = rows[folds[rows] != held_out]
        sides = [kept[data.y[kept] == side] for side in (0, 1)]
        if not all(map(len, sides)):
            return fit(learner, n_folds)
        if bootstrap:
            rng = np.random.default_rng([run.seed, held_out])
            kept = np.concatenate([rng.choice(side, len(side)) for side in sides])
        return learner.fit(data.take_rows(kept), run.seed)

    def out_of_fold(models: list[Model], wanted: np.ndarray) -> np.ndarray:
        scores = np.empty(len(wanted))
        for fold, model in enumerate(models):
            if (is_held := folds[wanted] == fold).any():
                matrix = data.matrix.take_rows(wanted[is_held])
                scores[is_held] = model.probabilities(matrix, run.n_jobs)[:, 1]
        return scores

    tried = []
    for learner in candidates:
        models = thread_map(lambda k, learner=learner: fit(learner, k), range(n_folds), run.n_jobs)
        merit = average_precision_score(data.y[rows], out_of_fold(models, rows))
        tried.append((merit, learner, models))
        run.evaluations += 1
        if not run.clock.remaining:
            break
    _, learner, models = max(tried, key=lambda each: each[0])
    return OnColumns(fit(learner, n_folds), columns), out_of_fold(models, np.arange(data.n_rows))
