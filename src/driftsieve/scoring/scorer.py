"""Scores for batches of feature subsets."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from driftsieve.data.arrays import to_dataset, to_seed
from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import make_folds
from driftsieve.errors import InputError
from driftsieve.learners.registry import make_learner
from driftsieve.scoring.bench import Bench
from driftsieve.scoring.checkpoint import Cache
from driftsieve.scoring.user_metrics import make_metric


class SubsetScorer:
    """Cross-validated quality of feature subsets, all on the same folds and each computed once.

    Parameters
    ----------
    X : array, sparse matrix, or pandas or polars table [rows, features]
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

    Attributes
    ----------
    evaluations : int
        How many subsets have been scored, repeats not counted.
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
    ) -> None:
        data = X if isinstance(X, Dataset) else to_dataset(X, y, time, groups, benign)[0]
        seed = to_seed(random_state)
        self._is_one_metric = not isinstance(metric, list | tuple)
        metrics = [make_metric(each) for each in ([metric] if self._is_one_metric else metric)]
        learner = make_learner(model, n_trees)
        self.bench = Bench(data, make_folds(data, cv, seed), learner, metrics, seed)
        self.n_features, self.n_jobs = data.n_features, n_jobs
        self.cache: Cache = {}
        self.evaluations = 0
        self.last_error: Exception | None = None

    def score(self, masks: Any) -> np.ndarray:
        """The mean over folds for bool [subsets, features]: [subsets], or [subsets, metrics].

        A fold on which a metric is undefined is passed over. An empty subset, or one on which the
        model fails, scores NaN; `last_error` then says why.
        """
        figures = self.fold_scores(masks)
        n_defined = (~np.isnan(figures)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return np.nansum(figures, axis=1) / n_defined

    def merit(self, masks: Any) -> np.ndarray:
        """`score` as a search needs it: higher is better, and a failure ranks last."""
        signs = [metric.sign for metric in self.bench.metrics]
        merits = self.score(masks) * (signs[0] if self._is_one_metric else signs)
        return np.where(np.isnan(merits), -np.inf, merits)

    def fold_scores(self, masks: Any) -> np.ndarray:
        """Float64 [subsets, folds], or [subsets, folds, metrics]."""
        masks = self._checked(masks)
        keys = [_key(mask) for mask in masks]
        new = {key: place for place, key in enumerate(keys) if key not in self.cache}
        if new:
            figures, error = self.bench.measure(masks[list(new.values())], self.n_jobs)
            self.last_error = error or self.last_error
            self.cache.update(zip(new, figures, strict=True))
            self.evaluations += len(new)
        shape = (len(masks), len(self.bench.folds), len(self.bench.metrics))
        scores = np.array([self.cache[key] for key in keys]).reshape(shape)
        return scores[..., 0] if self._is_one_metric else scores

    def _checked(self, masks: Sequence[Any]) -> np.ndarray:
        array = np.atleast_2d(masks)
        is_mask = array.dtype == bool or np.isin(array, (0, 1)).all()
        if array.ndim != 2 or array.shape[1] != self.n_features or not is_mask:
            raise InputError(
                f"masks must be booleans of shape [subsets, {self.n_features}], "
                f"not {array.dtype} of shape {list(array.shape)}"
            )
        return array.astype(bool, copy=False)


def _key(mask: np.ndarray) -> bytes:
    packed = np.packbits(mask).tobytes()
    return packed if len(packed) <= 16 else hashlib.blake2b(packed, digest_size=16).digest()
