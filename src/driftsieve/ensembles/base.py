"""The scikit-learn face of a fitted `Model`."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from driftsieve.data.encoding import Encoder
from driftsieve.data.forks import fork_safe_matrix
from driftsieve.learners.registry import make_learner
from driftsieve.models.base import Model
from driftsieve.selection.method import Method, parameters


class ModelClassifier(ClassifierMixin):
    """For a `TableEstimator` whose `fit` sets these attributes."""

    model_: Model
    columns_: np.ndarray  # the features that the model takes
    classes_: np.ndarray
    encoder_: Encoder | None
    n_jobs: int | None

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        if len(getattr(X, "shape", ())) != 2:
            X = check_array(
                X, dtype=None if self.encoder_ is None else object, ensure_all_finite=False
            )
        if self.encoder_ is None or not hasattr(X, "columns"):  # tables are matched by name
            validate_data(self, X, reset=False, skip_check_array=True)
        matrix = fork_safe_matrix(X, self.encoder_, self.n_jobs, self.columns_)
        return self.model_.probabilities(matrix, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]


@parameters
class SelectingClassifier(ModelClassifier, Method):
    """A method that brings its own model: a subclass supplies `train`.

    After `fit`: `support_` (bool [features], those in use) and `evaluations_` (subsets scored).
    """

    def fit(self, X: Any, y: Any, time: Any = None, groups: Any = None) -> Self:
        data, self.encoder_ = self._read(X, y, time, groups)
        run = self.start(data)
        trained = self.train(data, run, lambda _: make_learner("forest"))
        self.classes_, self.model_, self.columns_ = data.classes, trained.model, trained.columns
        self.support_ = np.isin(np.arange(data.n_features), trained.columns)
        self.evaluations_ = run.evaluations
        return self
