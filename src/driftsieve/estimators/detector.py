"""All that `driftsieve.fit` does, as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin

from driftsieve.data.arrays import to_frame
from driftsieve.data.frames import to_series
from driftsieve.data.labels import class_key
from driftsieve.data.matrix import Matrix
from driftsieve.data.sampling import to_seed
from driftsieve.data.splits import require_rows
from driftsieve.errors import InputError
from driftsieve.estimators.base import ModelEstimator
from driftsieve.selection.method import parameters
from driftsieve.workflows.fit import fit
from driftsieve.workflows.prepare import MIN_ROWS


@parameters
class DetectorClassifier(ClassifierMixin, ModelEstimator):
    """The whole detector: the leak audit, the choice of features, the model and the threshold.

    The parameters are the keywords of `driftsieve.fit`. With `false_alarm_rate`, `predict` gives an
    attack class where the detector alerts, and else the likeliest class. After `fit`, `detector_`
    is the `Detector`, and `support_` (bool [features]) marks its features.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"] != "benign"
    >>> ds.DetectorClassifier().fit(X, y, time=table["seen"]).predict_proba(X).shape
    (500, 2)
    """

    method: Any = "auto"
    model: Any = "auto"
    max_features: int | None = None
    false_alarm_rate: float | None = None
    benign: Any = None
    use: Any = None
    require: Any = None
    budget: float | None = None
    random_state: Any = 0
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, time: Any = None, groups: Any = None) -> Self:
        """With `time`, features are tested on later rows; else with `groups`, on other groups."""
        data, self.encoder_ = self._read(X, y)
        table, self._names = to_frame(X, list(data.names)), list(data.names)
        given = {"label": data.classes[data.y], "time": time, "group": groups}
        roles = {role: _unused(role, table) for role, cells in given.items() if cells is not None}
        for role, name in roles.items():
            if len(column := to_series(given[role], name)) != table.height:
                raise InputError(f"{role} has {len(column):,} values for {table.height:,} rows")
            table = table.hstack([column.alias(name)])
        keywords = self.get_params(deep=False) | roles | {"benign": data.classes[data.benign]}
        seed, jobs = to_seed(keywords.pop("random_state")), keywords.pop("n_jobs")
        try:
            require_rows(data, MIN_ROWS, "folds and held-out rows")
        except InputError as error:  # scikit-learn's refusals give the shape of X
            shape = f"{data.n_rows} sample(s) and {data.n_features} feature(s)"
            raise InputError(f"{error}; X has {shape}") from None
        self.detector_ = fit(table, seed=seed, jobs=jobs, **keywords)
        self.classes_, self.model_ = data.classes, self.detector_.model
        self.support_ = np.isin(data.names, self.detector_.features)
        keys = list(map(class_key, data.classes))
        self._places = np.array([keys.index(class_key(name)) for name in self.detector_.classes])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        matrix = self._matrix(X)
        probabilities = np.zeros((matrix.n_rows, len(self.classes_)))
        probabilities[:, self._places] = self.model_.probabilities(matrix, self.n_jobs)
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        if self.false_alarm_rate is None:
            places = self.predict_proba(X).argmax(axis=1)
        else:
            matrix = self._matrix(X)
            places = self._places[self.detector_.classify(matrix, jobs=self.n_jobs).predicted]
        return self.classes_[places]

    def _matrix(self, X: Any) -> Matrix:
        self._check(X)
        return self.detector_.encoder.encode(to_frame(X, self._names))


def _unused(name: str, table: pl.DataFrame) -> str:
    while name in map(str.lower, table.columns):
        name += "_y"
    return name
