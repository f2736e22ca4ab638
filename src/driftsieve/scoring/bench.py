"""One scoring problem: rows, folds, a learner and metrics. It lives wherever the work is done."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.errors import InputError
from driftsieve.learners.base import FoldPredictor, Learner
from driftsieve.parallel import serial_blas, thread_count, thread_map
from driftsieve.scoring.metrics import Metric, Outcome, Truth


class Bench:
    """A candidate's figures depend on nothing but these arguments and the candidate."""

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

    def measure(self, masks: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, Exception | None]:
        """Float64 [subsets, folds, metrics], NaN for an empty or failed subset; and a failure."""
        n_folds, predictors, truths = len(self.folds), self._predictors, self._truths
        subsets = [np.flatnonzero(mask) for mask in masks]
        in_use = np.flatnonzero(masks.any(axis=0))
        failures: dict[int, Exception] = {}
        threads_each = max(1, thread_count(n_jobs) // n_folds)

        def measure_one(task: int) -> list[float]:
            columns, fold = subsets[task // n_folds], task % n_folds

            def inputs() -> Any:
                matrix = self.data.matrix.take_columns(columns)
                return matrix.take_rows(self.folds[fold].test).values

            try:
                if len(columns):
                    outcome = Outcome(truths[fold], predictors[fold].predict(columns), inputs)
                    return [metric.measure(outcome) for metric in self.metrics]
            except (InputError, MemoryError):
                raise
            except Exception as error:  # a user's classifier or scorer may fail on some subsets
                failures[task // n_folds] = error
            return [np.nan] * len(self.metrics)

        with serial_blas:
            if any((each.slots[in_use] < 0).any() for each in predictors):
                thread_map(lambda each: each.prepare(in_use, threads_each), predictors, n_jobs)
            figures = thread_map(measure_one, range(len(masks) * n_folds), n_jobs)
        result = np.array(figures, np.float64).reshape(len(masks), n_folds, len(self.metrics))
        result[list(failures)] = np.nan
        return result, failures[min(failures)] if failures else None

    @cached_property
    def _predictors(self) -> list[FoldPredictor]:
        return [self.learner.on_fold(self.data, fold, self.seed) for fold in self.folds]

    @cached_property
    def _truths(self) -> list[Truth]:
        data = self.data
        return [
            Truth(data.y[test], data.classes, data.benign, 1 - data.is_attack[train].mean())
            for train, test in self.folds
        ]
