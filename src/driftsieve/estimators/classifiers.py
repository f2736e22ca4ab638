"""The forest, and the methods that bring their own model, as scikit-learn classifiers."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from driftsieve.data.sampling import to_seed
from driftsieve.estimators.base import ModelEstimator
from driftsieve.learners.forest import Forest
from driftsieve.methods.do_ids import classifier as do_ids
from driftsieve.methods.stacking import classifier as stacking
from driftsieve.selection.method import Method, parameters


class ModelClassifier(ClassifierMixin, ModelEstimator):
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._probabilities(X)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]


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
