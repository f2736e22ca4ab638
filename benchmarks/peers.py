"""Other libraries' classifiers, set up to do the work that ours do."""

from importlib import import_module

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.timing.row import threads
from driftsieve.data.encoding import Encoder
from driftsieve.search.metrics import Curve

RATE = 0.01


def detection(is_attack, scores):
    """At 1% false alarms. A row without a score counts as a mistake."""
    is_attack, scores = np.asarray(is_attack), np.asarray(scores, float)
    return Curve.trace(is_attack, np.where(np.isnan(scores), ~is_attack, scores)).detection_at(RATE)


def lightgbm(**settings):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(**{"n_jobs": threads(), "verbose": -1} | settings)


def intelex_forest(n_trees=100, **settings):
    from sklearnex.ensemble import RandomForestClassifier

    return RandomForestClassifier(n_trees, n_jobs=threads(), random_state=0, **settings)


def scaled(n_text, *steps):
    """The terms that our linear models make: scaled numbers, and the 100 commonest categories."""
    indicators = OneHotEncoder(max_categories=100, handle_unknown="ignore", sparse_output=False)
    mixed = make_column_transformer((indicators, slice(n_text)), remainder=StandardScaler())
    return make_pipeline(mixed if n_text else StandardScaler(), *steps)


def pyod(name, train, test):
    """The test rows' scores by a detector of PyOD, on scaled logarithms and one-hot text."""
    encoder = Encoder.fit(train)
    both = np.vstack([encoder.encode(rows).values for rows in (train, test)])
    is_text = encoder.n_categories > 0
    logs = np.sign(both[:, ~is_text]) * np.log1p(np.abs(both[:, ~is_text]))
    means, deviations = (each(logs[: train.height], axis=0) for each in (np.nanmean, np.nanstd))
    numbers = np.nan_to_num((logs - means) / np.where(deviations > 1e-6, deviations, 1))
    flags = [both[:, [at]] == np.arange(encoder.n_categories[at]) for at in np.flatnonzero(is_text)]
    terms = np.ascontiguousarray(np.hstack([numbers, *flags]), np.float32)
    make = getattr(import_module(f"pyod.models.{name.lower()}"), name)
    detector = make(n_jobs=threads(), **{"random_state": 0} if name == "IForest" else {})
    return detector.fit(terms[: train.height]).decision_function(terms[train.height :])


class OnTable:
    """A classifier that gets a table as we do, and numbers its text in the quickest plain way."""

    def __init__(self, classifier):
        self.classifier = classifier

    def fit(self, table, y):
        text = table.select(pl.col(pl.String))
        self.words = {column.name: pl.Enum(column.drop_nulls().unique().sort()) for column in text}
        self.classifier.fit(self.numbers(table), y)
        return self

    def numbers(self, table):
        codes = (
            table[name].cast(words, strict=False).to_physical().cast(pl.Float32).fill_null(-1)
            for name, words in self.words.items()
        )
        return table.with_columns(codes).to_numpy(order="c").astype(np.float32, copy=False)

    def predict(self, table):
        return self.classifier.predict(self.numbers(table))

    def scores(self, table):
        return self.classifier.predict_proba(self.numbers(table))[:, 1]


class InStages(BaseEstimator):
    """As our models do: one classifier tells attack from benign, and another names the attack."""

    def __init__(self, detect, name):
        self.detect, self.name = detect, name

    def fit(self, X, y):
        self.detect.fit(X, np.minimum(y, 1))
        self.attacks_, codes = np.unique(y[y > 0], return_inverse=True)
        if len(self.attacks_) > 1:
            self.name.fit(X[y > 0], codes)
        return self

    def predict(self, X):
        names = self.attacks_[self.name.predict(X) if len(self.attacks_) > 1 else 0]
        return np.where(self.detect.predict(X) > 0, names, 0)


class Yggdrasil:
    """YDF's forest, with full-depth trees."""

    def __init__(self, n_trees):
        import ydf

        ydf.verbose(0)
        settings = {"max_depth": -1, "min_examples": 1, "compute_oob_performances": False}
        self.learner = ydf.RandomForestLearner(
            "y", num_trees=n_trees, num_threads=threads(), **settings
        )

    def fit(self, X, y):
        self.model = self.learner.train({"x": X, "y": y})
        return self

    def predict(self, X):
        return self.model.predict_class({"x": X}, num_threads=threads()).astype(int)
