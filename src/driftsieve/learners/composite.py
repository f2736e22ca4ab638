"""Learners made of other learners: blends, and detecting before naming."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.learners.base import FoldPredictor, Learner, Prediction
from driftsieve.learners.forest import Forest
from driftsieve.models.base import Model
from driftsieve.models.composite import BlendModel, TwoStageModel


@dataclass(frozen=True)
class Blend(Learner):
    members: tuple[Learner, ...]
    weights: tuple[float, ...]

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> BlendModel:
        floors = [1 / each.n_trees if isinstance(each, Forest) else 1e-6 for each in self.members]
        models = [member.fit(data, seed, n_jobs) for member in self.members]
        return BlendModel(models, np.array(self.weights), np.array(floors))


_USUAL_CLASS, _MOST_REPEATS = 2000, 50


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
            self.detect.fit(_balanced_sides(data), seed, n_jobs),
            self.name.fit(attacks, seed, n_jobs),
            data.benign,
        )


def _balanced_sides(data: Dataset) -> Dataset:
    """Attack against benign, with rare attack classes repeated so that floods do not drown them."""
    counts = np.delete(data.class_counts, data.benign)
    usual = min(counts[counts > 0].mean(), _USUAL_CLASS)
    repeats = np.clip(usual // np.maximum(data.class_counts, 1), 1, _MOST_REPEATS).astype(np.int64)
    repeats[data.benign] = 1
    sides = data.sides()
    if (repeats[data.class_counts > 0] == 1).all():
        return sides
    return sides.take_rows(np.repeat(np.arange(data.n_rows), repeats[data.y]))


@dataclass(frozen=True)
class Detection(Learner):
    """The first stage alone, for scoring subsets by a metric that never asks which attack it is."""

    learner: Learner

    def on_fold(self, data: Dataset, fold: Fold, seed: int) -> FoldPredictor:
        return _DetectionOnFold(self, data, fold, seed)


class _DetectionOnFold(FoldPredictor):
    def __init__(self, learner: Detection, data: Dataset, fold: Fold, seed: int) -> None:
        super().__init__(learner, data, fold, seed)
        self._sides = learner.learner.on_fold(data.against_rest(data.is_attack), fold, seed)
        self.slots = self._sides.slots

    def prepare(self, columns: np.ndarray, n_jobs: int | None) -> None:
        self._sides.prepare(columns, n_jobs)

    def predict(self, columns: np.ndarray) -> Prediction:
        """Some attack class stands for them all."""
        sides, benign = self._sides.predict(columns), self.data.benign
        classes = np.array([benign, not benign], np.int32)
        return Prediction(
            lambda: sides.probabilities @ np.eye(self.data.n_classes)[classes],
            classes.take(sides.predicted),
            lambda: sides.probabilities[:, 1],
        )
