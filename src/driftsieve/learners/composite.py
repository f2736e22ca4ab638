"""Learners made of other learners: blends, detecting before naming, and fitting on some columns."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.learners.forest import Forest
from driftsieve.learners.shared import SharedRows
from driftsieve.models.base import Model
from driftsieve.models.composite import BlendModel, OnColumns, TwoStageModel
from driftsieve.models.design import Design
from driftsieve.models.linear import LinearModel
from driftsieve.parallel import thread_map

_USUAL_CLASS, _MOST_REPEATS = 2000, 50


@dataclass(frozen=True)
class Blend(Learner):
    members: tuple[Learner, ...]
    weights: tuple[float, ...]
    floors: tuple[float, ...]  # added to each member's probabilities

    @property
    def is_monotone(self) -> bool:
        return all(each.is_monotone for each in self.members) and min(self.weights) >= 0

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> BlendModel:
        data = SharedRows.of(data)
        # A forest keeps every thread busy by itself. The others mostly use one each.
        forests = [each for each in self.members if isinstance(unwrapped(each), Forest)]
        others = [each for each in self.members if each not in forests]
        fitted = iter(thread_map(lambda each: each.fit(data, seed, n_jobs), others, n_jobs))
        models = [
            each.fit(data, seed, n_jobs) if each in forests else next(fitted)
            for each in self.members
        ]
        return BlendModel(models, np.array(self.weights), np.array(self.floors))


@dataclass(frozen=True)
class TwoStage(Learner):
    """Detects attacks as one class, and then names them.

    That takes one fit to detect, and generalises better to new attacks.
    """

    detect: Learner
    name: Learner

    @property
    def is_monotone(self) -> bool:
        return self.detect.is_monotone

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        if data.n_classes == 2 or not data.is_attack.any():
            return self.detect.fit(data, seed, n_jobs)
        attacks = data.take_rows(np.flatnonzero(data.is_attack))
        attacks = replace(
            attacks,
            y=attacks.y - (attacks.y > data.benign),
            classes=np.delete(data.classes, data.benign),
            benign=0,
            raisable=None,
        )
        return TwoStageModel(
            self.detect.fit(balanced_sides(data), seed, n_jobs),
            self.name.fit(attacks, seed, n_jobs),
            data.benign,
        )


@dataclass(frozen=True)
class Unraisable(Learner):
    """Makes any learner monotone, by showing it only the features that cannot be raised."""

    learner: Learner
    is_monotone = True

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        return self.fit_with_importances(data, seed, n_jobs)[0]

    def fit_with_importances(
        self, data: Dataset, seed: int, n_jobs: int | None = 1
    ) -> tuple[Model, np.ndarray]:
        if data.raisable is None:
            return self.learner.fit_with_importances(data, seed, n_jobs)
        columns, importances = np.flatnonzero(~data.raisable), np.zeros(data.n_features)
        if not len(columns):  # even odds for every row
            design = Design.fit(data.matrix.take_columns(slice(0, 1)))
            even = LinearModel(design, np.zeros((1, len(design.features))), np.zeros(1))
            return OnColumns(even, np.arange(1)), importances
        model, importances[columns] = self.learner.fit_with_importances(
            data.take_columns(columns), seed, n_jobs
        )
        return OnColumns(model, columns), importances


def unwrapped(learner: Learner) -> Learner:
    """The learner within one that only changes its rows or columns."""
    return getattr(learner, "learner", learner)


def balanced_sides(data: Dataset) -> Dataset:
    """The rows as attack against benign. Rare attack classes are repeated, so that they count
    too.
    """
    counts = np.delete(data.class_counts, data.benign)
    usual = min(counts[counts > 0].mean(), _USUAL_CLASS)
    repeats = np.clip(usual // np.maximum(data.class_counts, 1), 1, _MOST_REPEATS).astype(np.int64)
    repeats[data.benign] = 1
    sides = data.one_vs_rest(data.is_attack)
    if (repeats[data.class_counts > 0] == 1).all():
        return sides
    return sides.take_rows(np.repeat(np.arange(data.n_rows), repeats[data.y]))
