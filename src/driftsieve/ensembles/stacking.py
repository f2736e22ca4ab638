"""Per-scenario stacking, after Akanbi et al., "A Stacked Ensemble Framework for Detecting
Malicious Insiders" (2020)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import deal, require_rows
from driftsieve.ensembles.base import SelectingClassifier
from driftsieve.ensembles.scenario import Scenario, fit_base
from driftsieve.errors import InputError, no_such
from driftsieve.learners.base import Learner
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.forest import Forest
from driftsieve.learners.neighbours import Neighbours
from driftsieve.learners.network import Network
from driftsieve.learners.registry import LEARNERS, make_learner
from driftsieve.learners.two_stage import TwoStage
from driftsieve.models.stack import StackModel, stacked
from driftsieve.parallel import thread_map
from driftsieve.selection.method import Trained, parameters
from driftsieve.selection.run import Run

PAPER = ("knn", "forest", "network")

# The settings among which validation chooses. Any other learner is taken as it is.
_CANDIDATES: dict[str, list[Learner]] = {
    "boosted": [Boosted(depth=4), Boosted(depth=6)],
    "forest": [Forest(), Forest(n_tries=8)],
    "knn": [Neighbours(5), Neighbours(15), Neighbours(45)],
    "network": [Network(), Network(ridge=0.1)],
}
_TOP = TwoStage(Boosted(n_rounds=100, depth=3), Boosted(n_rounds=25, learning_rate=0.3))
_SINGLE = Boosted()


@parameters
class ScenarioStackingClassifier(SelectingClassifier):
    """Each attack class (scenario) gets its own features and learner; boosted trees join them."""

    model: Any = "boosted"
    features: Any = None
    scenario_size: int = 24
    cv: int = 5
    bootstrap: bool = True
    with_inputs: bool = False
    max_rows: int = 10_000

    def train(self, data: Dataset, run: Run, choose: Callable[[Dataset], Learner]) -> Trained:
        self._at_least(1, "scenario_size", "max_rows")
        self._at_least(2, "cv")
        require_rows(data, 2, "out-of-fold predictions")
        learners, named = self._learners(), self._named_features(data)
        targets = [k for k in np.flatnonzero(data.class_counts) if k != data.benign]
        scenarios = thread_map(
            lambda target: Scenario.survey(data, target, self.max_rows, run.seed),
            targets,
            run.n_jobs,
        )
        subsets = self._subsets(data, [named.get(k) for k in targets], scenarios)
        columns = np.unique(np.concatenate(subsets))
        kept, folds = data.take_columns(columns), _folds(data, self.cv, run.seed)

        names, bases, scores = [], [], []
        for target, scenario, subset, (name, candidates) in zip(
            targets, scenarios, subsets, cycle(learners), strict=False
        ):
            own = np.searchsorted(columns, subset)
            base, score = fit_base(kept, scenario.rows, own, candidates, folds, self.bootstrap, run)
            names.append(f"{data.classes[target]} ({name})")
            bases.append(base)
            scores.append(score)
        matrix = stacked(scores, kept.matrix, self.with_inputs)
        above = replace(data, matrix=matrix, names=np.arange(matrix.n_features))
        top = _TOP.fit(above, run.seed, run.n_jobs)
        single = _SINGLE.fit(kept.against_rest(kept.is_attack), run.seed, run.n_jobs)
        model = StackModel(names, bases, top, self.with_inputs, single)
        return Trained(columns, model, make_learner("boosted"))

    def _learners(self) -> list[tuple[str, list[Learner]]]:
        wanted = PAPER if self.model == "paper" else self.model
        return [_candidates(each) for each in _as_list(wanted)]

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
            own = replace(self, require=_as_list(wanted))
            named[attacks[str(name)]] = np.flatnonzero(own.space(data).required)
        return named

    def _subsets(
        self, data: Dataset, named: list[np.ndarray | None], scenarios: list[Scenario]
    ) -> list[np.ndarray]:
        required = np.flatnonzero(self.space(data).required)
        fixed = np.concatenate([required, *(own for own in named if own is not None)])
        space = replace(self, require=fixed.tolist()).space(data)
        turns = np.column_stack([each.ranking for each in scenarios]).ravel()
        is_allowed = space.fill(turns[np.sort(np.unique(turns, return_index=True)[1])])
        return [
            np.union1d(
                required,
                each.ranking[is_allowed[each.ranking]][: self.scenario_size]
                if own is None
                else own,
            )
            for own, each in zip(named, scenarios, strict=True)
        ]


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | np.ndarray) else [given]


def _candidates(model: Any) -> tuple[str, list[Learner]]:
    if not isinstance(model, str):
        return type(model).__name__, [make_learner(model)]
    if model.lower() not in _CANDIDATES | LEARNERS:
        raise no_such("base learner", model, ["paper", *_CANDIDATES | LEARNERS])
    return model.lower(), _CANDIDATES.get(model.lower()) or [make_learner(model)]


def _folds(data: Dataset, n_folds: int, seed: int) -> np.ndarray:
    n_folds = min(n_folds, *np.bincount(data.is_attack))
    if data.groups is not None and data.fewest_groups > 1:
        n_folds = min(n_folds, data.fewest_groups)
    return deal(data, [1 / n_folds] * n_folds, seed)
