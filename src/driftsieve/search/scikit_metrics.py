"""A metric from a scikit-learn scorer, its name, or a function of the user's."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from driftsieve.errors import no_such
from driftsieve.search.metrics import METRICS, Metric, Outcome


def custom_metric(metric: Any) -> Metric:
    """A callable is a scorer `(estimator, X, y)` or a function `(y_true, y_predicted)`."""
    if callable(metric):
        return _from_callable(metric, getattr(metric, "__qualname__", None) or repr(metric))
    if (name := str(metric).lower().replace("-", "_")) not in get_scorer_names():
        raise no_such("metric", metric, [*METRICS, "detection@0.01"])
    return _from_callable(get_scorer(name), name)


def _from_callable(function: Any, name: str) -> Metric:
    parameters = inspect.signature(function).parameters.values()
    n_required = sum(
        each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in parameters
    )

    def measure(outcome: Outcome) -> float:
        model, y = _Predicted(outcome), outcome.truth.classes[outcome.truth.y]
        if n_required == 2:
            return float(function(y, model.predict(None)))
        return float(function(model, outcome.inputs(), y))

    return Metric(name, measure)


class _Predicted(ClassifierMixin, BaseEstimator):
    """Stands in for the fitted classifier, which the fast learners never build."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.classes_ = outcome.truth.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.outcome.prediction.predicted]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.outcome.prediction.probabilities
