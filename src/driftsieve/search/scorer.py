"""Scores for batches of feature subsets."""

import hashlib
import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from driftsieve.cluster import Cluster, Shared
from driftsieve.data.dataset import Dataset
from driftsieve.data.sampling import to_seed
from driftsieve.data.splits import Fold, make_folds
from driftsieve.errors import InputError
from driftsieve.learners.base import FoldPredictor, Learner
from driftsieve.learners.registry import make_learner
from driftsieve.parallel import serial_blas, thread_count, thread_map
from driftsieve.search.checkpoint import Checkpoint, digest
from driftsieve.search.metrics import GroundTruth, Metric, Outcome, make_metric

Task = tuple[int, np.ndarray]  # a fold's number and a subset's columns


class SubsetScorer:
    """Measures how well a model does on subsets of the features, by cross-validation.

    Use it to build a search of your own. All subsets get the same folds, and each is computed once.

    Parameters
    ----------
    X : array, sparse matrix, or pandas or polars table [rows, features]
        A wide array is read as subsets need it, and so must not change while scoring goes on.
    y : array [rows]
    model : str or scikit-learn classifier
        `forest` and `naive-bayes` run in kernels that share their preparation between subsets.
    n_trees : int
        The size of a `forest`.
    cv : int, scikit-learn splitter, or (train, test) pairs
        A count gives past-to-future folds with `time`. Without, it gives stratified folds that
        keep each of `groups`, or else the copies of one row, on one side.
    metric : str, callable, or a list of them
        Our name or scikit-learn's, a scorer `(estimator, X, y)`, or `(y_true, y_predicted)`.
    benign : class label
        By default the class with a plain name (`normal`, `benign`, `goodware`, 0), else the first
        of two classes or the commonest of more.
    n_jobs : int
        Threads; every core by default. Scores do not depend on it.
    client : distributed.Client or a scheduler's address
        Score on that Dask cluster, with the same results.

    Attributes
    ----------
    evaluations : int
        How many subsets have been scored, repeats not counted.

    Examples
    --------
    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X = table.select("stable_3", "stable_4", "noise_3")
    >>> scorer = ds.SubsetScorer(X, table["label"], n_trees=10, metric="auc")
    >>> scorer.score([[True, True, False], [False, False, True]]).round(1).tolist()
    [0.9, 0.5]
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        model: Any = "forest",
        n_trees: int = 100,
        cv: Any = 3,
        metric: Any = "macro_f1",
        time: Any = None,
        groups: Any = None,
        benign: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        client: Any = None,
    ) -> None:
        if not isinstance(data := X, Dataset):
            from driftsieve.data.arrays import to_dataset  # imports scikit-learn

            data, _ = to_dataset(X, y, time, groups, benign, n_jobs)
        seed = to_seed(random_state)
        self._is_one_metric = not isinstance(metric, list | tuple)
        metrics = [make_metric(each) for each in ([metric] if self._is_one_metric else metric)]
        learner = make_learner(model, n_trees)
        self.problem = FoldScorer(data, make_folds(data, cv, seed), learner, metrics, seed)
        self.n_features, self.n_jobs = data.n_features, n_jobs
        self.evaluations = 0
        self.last_error: Exception | None = None
        self._cache: dict[str, list[list[float]]] = {}  # a subset's key -> [folds][metrics]
        self._checkpoint: Checkpoint | None = None
        self._cluster = client if isinstance(client, Cluster | None) else Cluster(client)
        self._shared = Shared(self.problem)

    @property
    def width(self) -> int:
        """The fewest subsets whose folds divide evenly among the threads."""
        n_threads = self._cluster.n_threads if self._cluster else thread_count(self.n_jobs)
        return n_threads // math.gcd(n_threads, len(self.problem.folds))

    def resume_from(self, checkpoint: Checkpoint) -> None:
        """Reuse the scores that the checkpoint has for this problem, and save new ones to it."""
        own = self.problem
        problem = own.data, own.folds, own.learner, own.metrics, own.seed
        self._checkpoint, self._section = checkpoint, digest(problem)
        self._cache.update(checkpoint.section(self._section))

    def is_new(self, masks: np.ndarray) -> np.ndarray:
        """Bool [subsets]: not scored yet."""
        return np.array([key not in self._cache for key in mask_keys(masks)])

    def score(self, masks: Any) -> np.ndarray:
        """Each subset's mean over the folds: [subsets], or [subsets, metrics] for several metrics.

        `masks` is bool [subsets, features]. A fold on which a metric is undefined is skipped. An
        empty subset, or one on which the model fails, scores NaN; `last_error` then says why.

        >>> import driftsieve as ds
        >>> table = ds.make_drifting(500)
        >>> X = table.select("stable_3", "noise_3")
        >>> scorer = ds.SubsetScorer(X, table["label"], n_trees=10, metric=["auc", "f1"])
        >>> scorer.score([[True, False], [False, True], [True, True]]).shape
        (3, 2)
        """
        figures = self.fold_scores(masks)
        n_defined = (~np.isnan(figures)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return np.nansum(figures, axis=1) / n_defined

    def merit(self, masks: Any) -> np.ndarray:
        """`score` as a search needs it: higher is always better, and a failure is minus infinity.

        >>> import driftsieve as ds
        >>> table = ds.make_drifting(500)
        >>> scorer = ds.SubsetScorer(table.select("stable_3"), table["label"], n_trees=10)
        >>> scorer.merit([[False]]).tolist()
        [-inf]
        """
        signs = [metric.sign for metric in self.problem.metrics]
        merits = self.score(masks) * (signs[0] if self._is_one_metric else signs)
        return np.where(np.isnan(merits), -np.inf, merits)

    def fold_scores(self, masks: Any) -> np.ndarray:
        """Each subset's score on each fold: [subsets, folds], or [subsets, folds, metrics].

        >>> import driftsieve as ds
        >>> table = ds.make_drifting(500)
        >>> scorer = ds.SubsetScorer(table.select("stable_3"), table["label"], n_trees=10, cv=4)
        >>> scorer.fold_scores([[True]]).shape
        (1, 4)
        """
        masks = self._checked(masks)
        keys = mask_keys(masks)
        if new := {key: place for place, key in enumerate(keys) if key not in self._cache}:
            self._add({key: np.flatnonzero(masks[place]) for key, place in new.items()})
        shape = (len(masks), len(self.problem.folds), len(self.problem.metrics))
        scores = np.array([self._cache[key] for key in keys]).reshape(shape)
        return scores[..., 0] if self._is_one_metric else scores

    def _add(self, subsets: dict[str, np.ndarray]) -> None:
        n_folds, scored = len(self.problem.folds), {}
        results = self._measure([(f, each) for f in range(n_folds) for each in subsets.values()])
        for place, key in enumerate(subsets):
            figures = results[place :: len(subsets)]
            if errors := [each for each in figures if isinstance(each, Exception)]:
                self.last_error = errors[0]
                self._cache[key] = [[np.nan] * len(self.problem.metrics)] * n_folds
            else:  # a failure is not saved, since its cause may pass
                self._cache[key] = scored[key] = figures
        self.evaluations += len(subsets)
        if self._checkpoint:
            self._checkpoint.add(self._section, scored)

    def _measure(self, tasks: list[Task]) -> list[Any]:
        if self._cluster is None:
            return self.problem.measure(tasks, self.n_jobs)
        # Each Dask task has a cost, so each thread gets one, with a similar mix of folds and
        # subsets.
        n_parts = min(len(tasks), self._cluster.n_threads)
        parts = [tasks[first::n_parts] for first in range(n_parts)]
        results: list[Any] = [None] * len(tasks)
        for first, part in self._cluster.each(FoldScorer.measure, self._shared, parts):
            results[first::n_parts] = part
        return results

    def _checked(self, masks: Sequence[Any]) -> np.ndarray:
        array = np.atleast_2d(masks)
        is_mask = array.dtype == bool or np.isin(array, (0, 1)).all()
        if array.ndim != 2 or array.shape[1] != self.n_features or not is_mask:
            raise InputError(
                f"masks must be booleans of shape [subsets, {self.n_features}], "
                f"not {array.dtype} of shape {list(array.shape)}"
            )
        return array.astype(bool, copy=False)


def mask_keys(masks: np.ndarray) -> list[str]:
    """A short text for each row of bool [subsets, features]."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    if packed.shape[1] > 16:
        return [hashlib.blake2b(row, digest_size=16).hexdigest() for row in packed]
    return packed.tobytes().hex(" ", packed.shape[1]).split()


class FoldScorer:
    """Scores subsets on folds. A result depends only on these arguments and the subset."""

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
        self._truths: dict[int, GroundTruth] = {}
        self._turn, self._n_measuring = threading.Condition(), 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Each process prepares for itself, which is faster than sending what was prepared."""
        return FoldScorer, (self.data, self.folds, self.learner, self.metrics, self.seed)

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
        """Prepare the tasks' features. That changes shared arrays, so it waits for running
        predictions.
        """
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
        self._truths[fold] = GroundTruth(data.y[test], data.classes, data.benign, benign_share)
        self._predictors[fold] = self.learner.on_fold(data, self.folds[fold], self.seed)
