"""The trees, and the methods that bring their own model, as scikit-learn classifiers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array

from driftsieve.data.matrix import hash_rows
from driftsieve.data.sampling import to_seed
from driftsieve.errors import InputError
from driftsieve.estimators.base import ModelEstimator
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.forest import Forest
from driftsieve.methods.do_ids import classifier as do_ids
from driftsieve.methods.stacking import classifier as stacking
from driftsieve.selection.method import Method, parameters, require_at_least, require_probabilities

_MOST_WEIGHT = 1 << 26  # of all rows together, so that the forest's whole-number sums hold it
_MOST_DEPTH = 12


class ModelClassifier(ClassifierMixin, ModelEstimator):
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._probabilities(X)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]


class TreesClassifier(ModelClassifier):
    """After `fit`, `feature_importances_` holds each feature's share of the splits' gain."""

    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of weight 2 counts as two rows. Weights that average below 1 are scaled up to 1."""
        data, self.encoder_ = self._read(X, y)
        self.classes_ = data.classes
        rows = np.arange(data.n_rows)
        if sample_weight is not None:
            weights = _as_counts(sample_weight, data.n_rows)
            data, rows = replace(data, weights=weights), np.flatnonzero(weights)
        # Rows are drawn by their place, so a fixed order lets weights and copies give one model.
        keys = hash_rows(data.matrix) + data.y.astype(np.uint64)
        data = data.take_rows(rows[np.argsort(keys[rows], kind="stable")])
        seed = to_seed(self.random_state)
        trees, gains = self._learner().fit_with_importances(data, seed, self.n_jobs)
        self.model_, self.columns_ = trees.on_used_features
        self.feature_importances_ = gains / (gains.sum() or 1)
        return self

    def _learner(self) -> Forest | Boosted:
        raise NotImplementedError


def _as_counts(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, and there are {n_rows:,} rows")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must not be negative, nor zero in all rows")
    total, n_weighted = weights.sum(), int(np.count_nonzero(weights))
    return weights * (np.clip(total, n_weighted, max(n_weighted, _MOST_WEIGHT)) / total)


@parameters
class ForestClassifier(TreesClassifier):
    """A fast random forest of full-depth Gini trees on bootstrapped rows.

    Numbers are binned to 255 values. Text, missing and infinite values need no preparation. After
    `fit`, `feature_importances_` holds each feature's share of the impurity that was removed.

    n_trees : int
    n_tries : int
        Features tried at each split; by default the square root of their number.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(1000, drift=False)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.ForestClassifier(n_trees=20).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.95
    True
    """

    n_trees: int = 100
    n_tries: int | None = None
    random_state: Any = 0
    n_jobs: int | None = None

    def _learner(self) -> Forest:
        return Forest(self.n_trees, self.n_tries)


@parameters
class BoostedClassifier(TreesClassifier):
    """Gradient-boosted trees, on the same bins and input as `ForestClassifier`.

    After `fit`, `feature_importances_` holds each feature's share of the splits' gain.

    n_rounds : int
        A round grows a tree for each class, or one if there are two.
    depth : int
        From 1 to 12.
    learning_rate : float
    feature_share : float
        Of the features, the share that is tried at each split.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"] != "benign"
    >>> ds.BoostedClassifier().fit(X, y).predict_proba(X).shape
    (500, 2)
    """

    n_rounds: int = 150
    depth: int = 6
    learning_rate: float = 0.15
    feature_share: float = 0.5
    random_state: Any = 0
    n_jobs: int | None = None

    def _learner(self) -> Boosted:
        require_at_least(self, 1, "n_rounds", "depth")
        require_probabilities(self, "learning_rate", "feature_share")
        if self.depth > _MOST_DEPTH:
            raise InputError(f"depth must be at most {_MOST_DEPTH}, not {self.depth}")
        return Boosted(self.n_rounds, self.depth, self.learning_rate, self.feature_share)


class SelectingClassifier(ModelClassifier, Method):
    """After `fit`: `support_` (bool [features], those in use) and `evaluations_`."""

    def fit(self, X: Any, y: Any, time: Any = None, groups: Any = None) -> Self:
        data, self.encoder_ = self._read(X, y, time, groups)
        run = self.start(data)
        trained = self.train(data, run, lambda *_: Forest())
        self.classes_, self.model_, self.columns_ = data.classes, trained.model, trained.columns
        self.support_ = np.isin(np.arange(data.n_features), trained.columns)
        self.evaluations_ = run.evaluations
        return self


class DOIDSClassifier(SelectingClassifier, do_ids.DOIDSClassifier): ...


class ScenarioStackingClassifier(SelectingClassifier, stacking.ScenarioStackingClassifier): ...
