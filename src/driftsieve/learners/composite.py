"""Learners made of other learners: blends, and detecting before naming."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.learners.forest import Forest
from driftsieve.models.base import Model
from driftsieve.models.composite import BlendModel, TwoStageModel
from driftsieve.parallel import thread_map

_USUAL_CLASS, _MOST_REPEATS = 2000, 50


@dataclass(frozen=True)
class Blend(Learner):
    members: tuple[Learner, ...]
    weights: tuple[float, ...]
    floors: tuple[float, ...]  # added to each member's probabilities

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> BlendModel:
        # A forest keeps every thread busy by itself. The others mostly use one each.
        others = [each for each in self.members if not isinstance(each, Forest)]
        fitted = iter(thread_map(lambda each: each.fit(data, seed, n_jobs), others, n_jobs))
        models = [
            each.fit(data, seed, n_jobs) if isinstance(each, Forest) else next(fitted)
            for each in self.members
        ]
        return BlendModel(models, np.array(self.weights), np.array(self.floors))


@dataclass(frozen=True)
class TwoStage(Learner):
    """Learning all attacks as one class costs one fit, and carries over better to new attacks."""

    detect: Learner
    name: Learner

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        if data.n_classes == 2 or not data.is_attack.any():
            return self.detect.fit(data, seed, n_jobs)
        attacks = data.take_rows(np.flatnonzero(data.is_attack))
        attacks = replace(
            attacks,
            y=attacks.y - (attacks.y > data.benign),
            classes=np.delete(data.classes, data.benign),
            benign=0,
        )
        return TwoStageModel(
            self.detect.fit(balanced_sides(data), seed, n_jobs),
            self.name.fit(attacks, seed, n_jobs),
            data.benign,
        )


def balanced_sides(data: Dataset) -> Dataset:
    """Attack against benign, with rare attack classes repeated so that floods do not drown them."""
    counts = np.delete(data.class_counts, data.benign)
    usual = min(counts[counts > 0].mean(), _USUAL_CLASS)
    repeats = np.clip(usual // np.maximum(data.class_counts, 1), 1, _MOST_REPEATS).astype(np.int64)
    repeats[data.benign] = 1
    sides = data.against_rest(data.is_attack)
    if (repeats[data.class_counts > 0] == 1).all():
        return sides
    return sides.take_rows(np.repeat(np.arange(data.n_rows), repeats[data.y]))
