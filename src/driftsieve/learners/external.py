"""Any scikit-learn classifier as a learner."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.base import Learner
from driftsieve.models.base import Model, softmax
from driftsieve.models.design import Design


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A fresh copy, in which each unset `random_state` is the seed."""
    from sklearn.base import clone

    twin = clone(estimator, safe=False)
    for name, value in getattr(twin, "get_params", dict)().items():
        if name.endswith("random_state") and value is None:
            twin.set_params(**{name: seed})
    return twin


@dataclass(frozen=True)
class External(Learner):
    """The classifier gets numbers as they are, with gaps filled and categories one-hot."""

    classifier: Any

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> "ExternalModel":
        classifier = seeded_clone(self.classifier, seed)
        design = None if data.matrix.is_sparse else Design.fit(data.matrix, "none")
        seen, y = np.unique(data.y, return_inverse=True)
        # Its own settings may name classes (class_weight), but XGBoost takes only 0, 1, ...
        by_name = isinstance(classifier.get_params().get("class_weight"), dict)
        classifier.fit(_inputs(data.matrix, design), data.classes[data.y] if by_name else y)
        return ExternalModel(classifier, design, seen, data.n_classes)


@dataclass(frozen=True)
class ExternalModel(Model):
    classifier: Any
    design: Design | None
    seen: np.ndarray  # the classes that had training rows
    n_classes: int

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        inputs = _inputs(matrix, self.design)
        if hasattr(self.classifier, "predict_proba"):
            shares = self.classifier.predict_proba(inputs)
        elif hasattr(self.classifier, "decision_function"):
            shares = softmax(self.classifier.decision_function(inputs).reshape(matrix.n_rows, -1))
        else:
            shares = self.classifier.predict(inputs)[:, None] == self.classifier.classes_
        probabilities = np.zeros((matrix.n_rows, self.n_classes))
        probabilities[:, self.seen] = shares
        return probabilities


def _inputs(matrix: Matrix, design: Design | None) -> Any:
    return matrix.values.tocsr() if design is None else design.terms(matrix).T.astype(np.float64)
