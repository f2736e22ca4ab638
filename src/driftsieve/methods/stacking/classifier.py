"""Per-scenario stacking.

After Akanbi et al., "A Stacked Ensemble Framework for Detecting Malicious Insiders" (2020).
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any, Self

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import require_rows
from driftsieve.errors import InputError, no_such
from driftsieve.learners.base import Learner
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.composite import TwoStage
from driftsieve.learners.forest import Forest
from driftsieve.learners.registry import LEARNERS, make_learner
from driftsieve.methods.stacking.scenario import (
    Neighbours,
    Network,
    Scenario,
    rank_features,
    sample_rows,
    stacking_folds,
)
from driftsieve.models.base import Model, attack_score
from driftsieve.models.composite import OnColumns
from driftsieve.models.stack import StackModel, stacked
from driftsieve.search.run import Run
from driftsieve.selection.method import (
    Method,
    PickLearner,
    Trained,
    name_of,
    parameters,
    require_at_least,
    require_probabilities,
)

PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "model": "forest",
        "scenario_size": 64,
        "max_rows": 10_000,
        "vote_weight": 0.5,
        "cv": 5,
    },
    "paper": {
        "model": ("knn", "forest", "network"),
        "scenario_size": 16,
        "max_rows": 4_000,
        "vote_weight": 0.0,
    },
}

# The settings among which validation chooses. Any other learner is taken as it is.
_CANDIDATES: dict[str, list[Learner]] = {
    "forest": [Forest(200), Forest(200, n_tries=3)],
    "knn": [Neighbours(5), Neighbours(15), Neighbours(45)],
    "network": [Network(), Network(ridge=0.1)],
    "boosted": [Boosted(depth=3), Boosted(depth=6)],
}
# Shallow, since it would soon overfit the scores of a few insiders.
_TOP = TwoStage(Boosted(100, depth=2, learning_rate=0.1, feature_share=1), Boosted(25, 4, 0.3))
_SINGLE = Forest(200)


@parameters
class ScenarioStackingClassifier(Method):
    """A classifier for attack classes (scenarios) that show in different features, as insiders do.

    Each scenario gets its own features and base learner. Boosted trees then combine their scores.

    preset : "default" or "paper"
        Fills the parameters that are None, from `PRESETS`.
    model : name, scikit-learn classifier, or a list of them that the scenarios take in turn
        Beside the usual names there are `knn` and `network`.
    features : dict from attack class to names, `*` patterns or positions
        That scenario's features. Those of the other scenarios are selected.
    scenario_size : int
        How many are selected for each. `max_features` limits all scenarios together.
    max_rows : int
        The most rows of its scenario, and the most benign rows, that a base learner sees.
    cv : int
        Folds for tuning and for the out-of-fold scores: by group, else by time, else at random.
    with_inputs : bool
        Give the boosted trees the features too.
    vote_weight : float
        The share of the result that comes straight from the base learners' odds.

    After `fit`, `features_` maps each attack class to the names of its features.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500, attacks=("theft", "sabotage"))
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> sorted(ds.ScenarioStackingClassifier(scenario_size=3).fit(X, y).features_)
    ['sabotage', 'theft']
    """

    preset: str = "default"
    model: Any = None
    features: Any = None
    scenario_size: int | None = None
    max_rows: int | None = None
    cv: int | None = None
    with_inputs: bool = False
    vote_weight: float | None = None

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        settings: Any = self._with_preset()
        learners = [_candidates(each) for each in _as_list("model", settings.model)]
        named = self._named_features(data)
        require_rows(data, 2, "out-of-fold scores")
        folds = stacking_folds(data, int(min(settings.cv, data.n_rows)), run.seed)
        max_rows = int(min(settings.max_rows, data.n_rows))
        size = int(min(settings.scenario_size, data.n_features))

        targets = np.setdiff1d(np.flatnonzero(data.class_counts), data.benign).astype(np.int64)
        samples = [sample_rows(data, data.y == target, max_rows, run) for target in targets]
        rankings = [
            named[target] if target in named else rank_features(data, rows, run)
            for target, rows in zip(targets, samples, strict=True)
        ]
        subsets = self._subsets(data, dict(zip(targets, rankings, strict=True)), named, size)
        self.features_ = {
            data.classes.tolist()[target]: data.names[subset].tolist()
            for target, subset in zip(targets, subsets, strict=True)
        }
        columns = np.unique(np.concatenate(subsets))
        kept = data.take_columns(columns).one_vs_rest(data.is_attack)

        bases: list[Model] = []
        names, scores = [], []
        for target, rows, subset, (name, candidates) in zip(
            targets, samples, subsets, cycle(learners), strict=False
        ):
            own = np.searchsorted(columns, subset)
            scenario = Scenario(kept.take_columns(own), rows, folds, run)
            learner, out_of_fold = scenario.tune(candidates)
            names.append(f"{data.classes[target]} ({name})")
            bases.append(OnColumns(scenario.fit(learner, n_jobs=run.n_jobs), own))
            scores.append(out_of_fold)

        matrix = stacked(np.array(scores), kept.matrix, self.with_inputs)
        above = replace(data, matrix=matrix, names=np.arange(matrix.n_features))
        model = StackModel(
            names,
            bases,
            targets,
            data.benign,
            _TOP.fit(above, run.seed, run.n_jobs),
            bool(self.with_inputs),
            float(settings.vote_weight),
            _SINGLE.fit(kept.take_rows(np.unique(np.concatenate(samples))), run.seed, run.n_jobs),
        )
        first = learners[0][0]  # k-NN on every row and feature would take hours
        rival = make_learner(first if first in LEARNERS else "forest")
        name = "+".join(dict(learners[: len(targets)])) + " stack"
        if data.time is None or data.groups is None:
            return Trained(columns, model, rival, name)
        # Only here do the rows that set the threshold share their groups with training rows.
        unseen = attack_score(model.combine(np.array(scores), kept.matrix, run.n_jobs), data.benign)
        by_time = np.argsort(data.time, kind="stable")
        benign = by_time[~data.is_attack[by_time]]
        return Trained(columns, model, rival, name, out_of_fold=unseen[benign])

    def _with_preset(self) -> Self:
        if str(self.preset) not in PRESETS:
            raise no_such("preset", self.preset, PRESETS)
        preset = PRESETS["default"] | PRESETS[self.preset]
        settings = replace(self, **{k: v for k, v in preset.items() if getattr(self, k) is None})
        require_at_least(settings, 1, "scenario_size", "max_rows")
        require_at_least(settings, 2, "cv")
        require_probabilities(settings, "vote_weight")
        return settings

    def _named_features(self, data: Dataset) -> dict[int, np.ndarray]:
        if not isinstance(self.features, Mapping | None):
            raise InputError(
                f'features must be like {{"CLASS": ["COLUMN", "PATTERN*"]}}, not {self.features!r}'
            )
        attacks = {str(name): k for k, name in enumerate(data.classes) if k != data.benign}
        named = {}
        for name, wanted in (self.features or {}).items():
            if str(name) not in attacks:
                raise no_such("attack class", name, attacks)
            own = replace(self, require=_as_list(f"the features of {name!r}", wanted))
            named[attacks[str(name)]] = np.flatnonzero(own.space(data).required)
        return named

    def _subsets(
        self,
        data: Dataset,
        rankings: dict[int, np.ndarray],
        named: dict[int, np.ndarray],
        size: int,
    ) -> list[np.ndarray]:
        """Each scenario's features. Under a limit on size or cost, they take turns to pick."""
        required = np.flatnonzero(self.space(data).required)
        space = replace(self, require=np.concatenate([required, *named.values()])).space(data)
        best_place = np.full(data.n_features, data.n_features)
        for ranking in rankings.values():
            np.minimum.at(best_place, ranking, np.arange(len(ranking)))
        is_allowed = space.fill(np.argsort(best_place, kind="stable"))
        return [
            np.union1d(
                required, ranking if target in named else ranking[is_allowed[ranking]][:size]
            )
            for target, ranking in rankings.items()
        ]


def _as_list(what: str, given: Any) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if not items:
        raise InputError(f"{what} must not be an empty list")
    return items


def _candidates(model: Any) -> tuple[str, list[Learner]]:
    """A learner's name, and its settings to try."""
    name = name_of(model)
    if not isinstance(model, str):
        return name, [make_learner(model)]
    if name not in _CANDIDATES | LEARNERS:
        raise no_such("model", model, _CANDIDATES | LEARNERS)
    return name, _CANDIDATES.get(name) or [make_learner(name)]
