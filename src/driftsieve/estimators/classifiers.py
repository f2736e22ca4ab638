"""The forest, and the methods that bring their own model, as scikit-learn classifiers."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from driftsieve.data.arrays import is_plain_array, to_matrix
from driftsieve.data.encoding import Encoder
from driftsieve.data.frames import is_frame
from driftsieve.data.sampling import to_seed
from driftsieve.estimators.base import TableEstimator
from driftsieve.learners.forest import Forest
from driftsieve.methods.do_ids import classifier as do_ids
from driftsieve.methods.stacking import classifier as stacking
from driftsieve.models.base import Model
from driftsieve.selection.method import Method, parameters


class ModelClassifier(ClassifierMixin, TableEstimator):
    """A subclass's `fit` sets these attributes."""

    model_: Model
    columns_: np.ndarray  # the features that the model takes
    classes_: np.ndarray
    encoder_: Encoder | None

    def predict_proba(self, X: Any) -> np.ndarray:
        if not self._is_as_fitted(X):
            self._check(X)
        matrix = to_matrix(X, self.encoder_, self.n_jobs, self.columns_)
        return self.model_.probabilities(matrix, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def _is_as_fitted(self, X: Any) -> bool:
        is_on_arrays = hasattr(self, "model_") and not hasattr(self, "feature_names_in_")
        return is_on_arrays and is_plain_array(X) and X.shape[1] == self.n_features_in_

    def _check(self, X: Any) -> None:
        check_is_fitted(self, "model_")
        if len(getattr(X, "shape", ())) != 2:
            X = check_array(
                X, dtype=None if self.encoder_ is None else object, ensure_all_finite=False
            )
        if self.encoder_ is None or not is_frame(X):  # tables are matched by name
            validate_data(self, X, reset=False, skip_check_array=True)


@parameters
class ForestClassifier(ModelClassifier):
    """A random forest of full-depth Gini trees on bootstrapped rows.

    Numbers are binned to 255 values. Text, missing and infinite values need no preparation.

    n_trees : int
    n_tries : int
        Features tried at each split; by default the square root of their number.
    """

    n_trees: int = 100
    n_tries: int | None = None
    random_state: Any = 0
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        data, self.encoder_ = self._read(X, y)
        self.classes_ = data.classes
        forest = Forest(self.n_trees, self.n_tries)
        trees = forest.fit(data, to_seed(self.random_state), self.n_jobs)
        self.model_, self.columns_ = trees.on_used_features
        return self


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
