"""The lower level of the stack: one attack class against benign rows, and its own learners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import partition
from driftsieve.kernels.traversal import decode
from driftsieve.learners.base import Learner
from driftsieve.learners.forest import Forest
from driftsieve.methods.info_gain import information_gain
from driftsieve.models.base import Model
from driftsieve.models.design import Design
from driftsieve.models.linear import NetworkModel
from driftsieve.models.stack import NeighboursModel
from driftsieve.parallel import serial_blas, thread_map
from driftsieve.search.metrics import Curve
from driftsieve.search.run import Run
from driftsieve.selection.base import descending

_PILOT = Forest(50)
_EPOCHS, _BATCH, _STEP = 40, 256, 0.01


def stacking_folds(data: Dataset, n_folds: int, seed: int) -> np.ndarray:
    """A fold number per row: by group, else by time, else at random. Small tables get fewer.

    By time, a fold holds one time span of each class. Past-to-future folds would give no scores for
    the first period, and would hide from the top model any scenario that is confined to one period.
    """
    n_folds = min(n_folds, *np.bincount(data.is_attack))
    if data.groups is not None and data.fewest_groups > 1:
        n_folds = min(n_folds, data.fewest_groups)
        return partition(data, [1 / n_folds] * n_folds, seed)
    if data.time is None:
        return partition(replace(data, groups=None), [1 / n_folds] * n_folds, seed)
    folds = np.empty(data.n_rows, np.int64)
    for label in np.flatnonzero(data.class_counts):
        times = data.time[data.y == label]
        folds[data.y == label] = np.searchsorted(np.sort(times), times) * n_folds // len(times)
    return folds


def sample_rows(data: Dataset, is_target: np.ndarray, most: int, run: Run) -> np.ndarray:
    """Up to `most` of the target rows, and as many benign rows.

    A random sample would miss the few benign rows that resemble the attack, which are tomorrow's
    false alarms. So half of the benign rows are those that a pilot forest suspects most.
    """
    rng = run.rng()
    attacks = rng.permutation(np.flatnonzero(is_target))[:most]
    benign = rng.permutation(np.flatnonzero(~data.is_attack))
    if len(benign) > most:
        sample = data.one_vs_rest(is_target).take_rows(np.sort(np.r_[attacks, benign[:most]]))
        pilot = _PILOT.fit(sample, run.seed, run.n_jobs)
        suspicion = pilot.probabilities(data.matrix, run.n_jobs)[:, 1]
        random, rest = np.split(benign, [most - most // 2])
        benign = np.r_[random, rest[descending(suspicion[rest])[: most // 2]]]
    return np.sort(np.r_[attacks, benign])


def rank_features(data: Dataset, rows: np.ndarray, run: Run) -> np.ndarray:
    """Features by how often a forest splits on them, then by information gain."""
    sample = data.one_vs_rest(data.is_attack).take_rows(rows)
    node = decode(_PILOT.fit(sample, run.seed, run.n_jobs).nodes)
    n_splits = np.bincount(node.feature[node.is_split], minlength=data.n_features)
    return descending(n_splits + information_gain(sample, run.n_jobs))


@dataclass(frozen=True)
class Scenario:
    data: Dataset  # every row, as benign and attack, with this scenario's features
    rows: np.ndarray  # those to learn from: benign, or of this scenario
    folds: np.ndarray  # a number for every row
    run: Run

    def tune(self, candidates: Sequence[Learner]) -> tuple[Learner, np.ndarray]:
        """The learner of best average precision, and its out-of-fold score for every row."""
        held_out, figures = range(self.folds.max() + 1), []

        @cache
        def models(place: int) -> list[Model]:
            return thread_map(partial(self.fit, candidates[place]), held_out, self.run.n_jobs)

        def measure(place: int) -> float:
            scores = self._out_of_fold(models(place), self.rows)
            return Curve.trace(self.data.is_attack[self.rows], scores).average_precision

        for place, learner in enumerate(candidates):
            problem = self.data, self.rows, self.folds, learner
            figures.append(self.run.recall(problem, partial(measure, place)))
            if not self.run.clock.remaining:
                break
        best = int(np.argmax(figures))
        return candidates[best], self._out_of_fold(models(best), np.arange(self.data.n_rows))

    def fit(self, learner: Learner, held_out: int = -1, n_jobs: int | None = 1) -> Model:
        """Fit on a bootstrap sample of each class, drawn after the fold is set aside."""
        rows = self.rows[self.folds[self.rows] != held_out]
        if len(np.unique(self.data.y[rows])) < 2:
            # The scenario lies within one fold. Scoring it zero would teach the top model to
            # ignore this learner.
            rows = self.rows
        if not isinstance(learner, Forest):  # a forest draws such a sample for every tree
            rng = np.random.default_rng([self.run.seed, held_out + 1])
            sides = [rows[self.data.y[rows] == side] for side in (0, 1)]
            rows = np.concatenate([rng.choice(side, len(side)) for side in sides])
        return learner.fit(self.data.take_rows(rows), self.run.seed, n_jobs)

    def _out_of_fold(self, models: list[Model], rows: np.ndarray) -> np.ndarray:
        scores = np.empty(len(rows))
        for fold, model in enumerate(models):
            if (is_held := self.folds[rows] == fold).any():
                matrix = self.data.matrix.take_rows(rows[is_held])
                scores[is_held] = model.probabilities(matrix, self.run.n_jobs)[:, 1]
        return scores


@dataclass(frozen=True)
class Neighbours(Learner):
    k: int = 5

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> NeighboursModel:
        design = Design.fit(data.matrix)
        # Ties go to the earlier row, which must not favour the class that the table lists first.
        order = np.random.default_rng(seed).permutation(data.n_rows)
        stored = design.terms(data.matrix.take_rows(order))
        k = min(self.k, data.n_rows)
        return NeighboursModel(design, stored, data.y[order], k, data.n_classes)


@dataclass(frozen=True)
class Network(Learner):
    n_units: int = 100
    ridge: float = 1e-4

    @serial_blas
    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> NetworkModel:
        from sklearn.neural_network import MLPClassifier

        design = Design.fit(data.matrix)
        inputs = np.ascontiguousarray(design.terms(data.matrix).T, np.float64)
        network = MLPClassifier(
            (self.n_units,),
            alpha=self.ridge,
            batch_size=min(_BATCH, data.n_rows),
            learning_rate_init=_STEP,
            random_state=np.random.RandomState(seed),
        )
        for _ in range(_EPOCHS):  # `fit` would warn that a fixed count is not convergence
            network.partial_fit(inputs, data.y, classes=np.arange(data.n_classes))
        hidden, output = (np.ascontiguousarray(layer.T) for layer in network.coefs_)
        return NetworkModel(design, hidden, network.intercepts_[0], output, network.intercepts_[1])
