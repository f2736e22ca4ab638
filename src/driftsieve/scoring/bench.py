"""One scoring problem: rows, folds, a learner and metrics. It lives wherever the work is done."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.errors import InputError
from driftsieve.learners.base import FoldPredictor, Learner
from driftsieve.parallel import serial_blas, thread_map
from driftsieve.scoring.metrics import Metric, Outcome, Truth

Task = tuple[int, np.ndarray]  # a fold's number and a subset's columns


class Bench:
    """A subset's figures depend on nothing but these arguments and the subset."""

    def __init__(
        self,
        data: Dataset,
        folds: Sequence[Fold],
        learner: Learner,
        metrics: Sequence[Metric],
        seed: int,
    ) -> None:
        self.data, self.folds, self.learner = data, list(folds), learner
        self.metrics, self.seed = list(metrics), seed
        self._predictors: dict[int, FoldPredictor] = {}
        self._truths: dict[int, Truth] = {}
        self._turn, self._n_measuring = threading.Condition(), 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Each process prepares for itself, which is faster than sending what was prepared."""
        return Bench, (self.data, self.folds, self.learner, self.metrics, self.seed)

    def measure(
        self, tasks: Sequence[Task], n_jobs: int | None = None
    ) -> list[list[float] | Exception]:
        """Each task's metrics, or why it failed. Safe to call from several threads."""
        with serial_blas, self._prepared_for(tasks, n_jobs):
            return thread_map(self._measure_one, tasks, n_jobs)

    def _measure_one(self, task: Task) -> list[float] | Exception:
        fold, columns = task
        if not len(columns):
            return [np.nan] * len(self.metrics)

        def inputs() -> Any:
            return self.data.matrix.take_columns(columns).take_rows(self.folds[fold].test).values

        try:
            outcome = Outcome(self._truths[fold], self._predictors[fold].predict(columns), inputs)
            return [float(metric.measure(outcome)) for metric in self.metrics]
        except (InputError, MemoryError):
            raise
        except Exception as error:  # a user's classifier or scorer may fail on some subsets
            return error

    @contextmanager
    def _prepared_for(self, tasks: Sequence[Task], n_jobs: int | None) -> Iterator[None]:
        """Preparing changes what predictions read, so it waits until none is under way."""
        subsets = defaultdict(list)
        for fold, columns in tasks:
            subsets[fold].append(columns)
        in_use = {fold: np.concatenate(each) for fold, each in subsets.items()}

        def lacks(fold: int) -> bool:
            predictor = self._predictors.get(fold)
            return predictor is None or bool((predictor.slots[in_use[fold]] < 0).any())

        def prepare(fold: int) -> None:
            if fold not in self._predictors:
                self._set_up(fold)
            self._predictors[fold].prepare(np.unique(in_use[fold]), n_jobs)

        with self._turn:
            self._turn.wait_for(lambda: not self._n_measuring or not any(map(lacks, in_use)))
            thread_map(prepare, filter(lacks, in_use), n_jobs)
            self._n_measuring += 1
        try:
            yield
        finally:
            with self._turn:
                self._n_measuring -= 1
                self._turn.notify_all()

    def _set_up(self, fold: int) -> None:
        data, (train, test) = self.data, self.folds[fold]
        benign_share = 1 - data.is_attack[train].mean()
        self._truths[fold] = Truth(data.y[test], data.classes, data.benign, benign_share)
        self._predictors[fold] = self.learner.on_fold(data, self.folds[fold], self.seed)
