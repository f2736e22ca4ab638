"""Each model: fitting, predicting, and scoring subsets of 20 features. Quality is macro-F1."""

from functools import partial

import numpy as np
import polars as pl
import sklearnex.ensemble
import sklearnex.linear_model
import sklearnex.svm
import ydf  # noqa: F401  (imported before the fork, so that no row pays for it)
from contest import Job, Work
from fastforest import FastForestClassifier
from forest import make_forest
from lightgbm import LGBMClassifier
from measure import random_masks
from shapes import SHAPES
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import driftsieve as ds
from jobs.data import load, split

N_TREES, SEARCH_TREES = 30, 10
PREDICTOR_ROWS = 10_000  # that a model learns from when only its predictions are timed


class Named:
    """A model of ours, as `--model` fits it, with scikit-learn's two methods."""

    def __init__(self, model, threads):
        from driftsieve.data import arrays
        from driftsieve.learners.registry import make_learner

        self.arrays, self.learner, self.threads = arrays, make_learner(model), threads

    def fit(self, X, y):
        data, self.encoder = self.arrays.to_dataset(X, y, n_jobs=self.threads)
        self.model = self.learner.fit(data, 0, self.threads)
        return self

    def predict(self, X):
        matrix = self.arrays.to_matrix(X, self.encoder, self.threads)
        return self.model.probabilities(matrix, self.threads).argmax(axis=1)


class OnText:
    """A peer that gets the text as we do, and numbers it in the quickest plain way."""

    def __init__(self, classifier):
        self.classifier = classifier

    def fit(self, table, y):
        text = table.select(pl.col(pl.String))
        self.words = {column.name: pl.Enum(column.unique().sort()) for column in text}
        self.classifier.fit(self.numbers(table), y)
        return self

    def numbers(self, table):
        codes = table.cast(self.words, strict=False).select(pl.all().to_physical())
        return codes.cast(pl.Float32).fill_null(-1).to_numpy(order="c")

    def __getattr__(self, name):
        method = getattr(self.classifier, name)
        return lambda table: method(self.numbers(table))


def scaled(n_text, *steps):
    """The terms that our linear models make: scaled numbers, and the 100 commonest categories."""
    indicators = OneHotEncoder(max_categories=100, handle_unknown="ignore", sparse_output=False)
    mixed = make_column_transformer((indicators, slice(n_text)), remainder=StandardScaler())
    return make_pipeline(mixed if n_text else StandardScaler(), *steps)


def peers(model, threads=1, n_text=0, n_trees=N_TREES):
    """Makers of classifiers, set as nearly like ours as they allow."""
    boosting = {"n_estimators": 150, "max_depth": 6, "learning_rate": 0.15, "n_jobs": threads}
    return {
        "forest": {
            "intelex": lambda: make_forest("intelex", n_trees, threads),
            "fastforest": lambda: FastForestClassifier(n_trees, seed=0),
            "YDF": lambda: make_forest("ydf", n_trees, threads),
        },
        "linear": {
            "scikit-learn": lambda: scaled(n_text, LogisticRegression()),
            "intelex": lambda: scaled(n_text, sklearnex.linear_model.LogisticRegression()),
        },
        "boosted": {
            "XGBoost": lambda: XGBClassifier(colsample_bynode=0.5, **boosting),
            "LightGBM": lambda: LGBMClassifier(num_leaves=64, verbose=-1, **boosting),
        },
        "naive-bayes": {"scikit-learn": GaussianNB},
        "svm": {
            "Nystroem + LinearSVC": lambda: scaled(
                n_text, Nystroem(n_components=512, random_state=0), LinearSVC(C=10)
            ),
            "intelex": lambda: scaled(n_text, sklearnex.svm.SVC(C=10)),
        },
    }[model]


def _classifier(model, peer, shape, options):
    """The classifier, and its training and test rows."""
    train, test = split(shape, options)
    if peer:
        classifier = peers(model, options.threads, train.n_text)[peer]()
        return OnText(classifier) if train.n_text else classifier, train, test
    if model == "forest":
        return make_forest("ours", N_TREES, options.threads), train, test
    return Named(model, options.threads), train, test


def fit(model, peer, shape, options):
    classifier, train, test = _classifier(model, peer, shape, options)
    X, test = train.features(), test[:25_000]
    return Work(
        lambda: classifier.fit(X, train.y),
        lambda _: test.quality(classifier.predict(test.features())),
    )


def predict(model, peer, shape, options):
    classifier, train, test = _classifier(model, peer, shape, options)
    classifier.fit(train[:PREDICTOR_ROWS].features(), train.y[:PREDICTOR_ROWS])
    rows = test.features()
    if peer and model != "forest" and hasattr(classifier, "predict_proba"):  # as ours has to
        return Work(lambda: classifier.predict_proba(rows).argmax(axis=1), test.quality)
    return Work(partial(classifier.predict, rows), test.quality)


def score_with_peer(model, peer, train, test, masks, threads):
    scores = []
    for mask in masks:
        classifier = peers(model, threads, mask[: train.n_text].sum(), SEARCH_TREES)[peer]()
        classifier.fit(train.X[:, mask], train.y)
        scores.append(test.quality(classifier.predict(test.X[:, mask])))
    return np.mean(scores)


def subsets(model, peer, shape, options, threads=None):
    rows, threads = load(shape, options), threads or options.threads
    n_masks = 2 if shape == "long" else 4 if model in ("boosted", "svm") else 16
    masks, cut = random_masks(n_masks, rows.X.shape[1], 20), len(rows.y) * 3 // 4
    if peer:
        return Work(
            partial(score_with_peer, model, peer, rows[:cut], rows[cut:], masks, threads), float
        )
    cv = [np.split(np.arange(len(rows.y)), [cut])]
    scorer = partial(ds.SubsetScorer, rows.features(), rows.y, model=model, cv=cv, n_jobs=threads)
    return Work(lambda: scorer(n_trees=SEARCH_TREES).score(masks).mean(), float)


# The shapes of the default run, for fitting, predicting and scoring subsets.
USUAL = {
    "forest": (
        "floats many-classes wide",
        "floats sparse-counts",
        "tiny floats categories wide",
    ),
    "linear": ("floats many-classes wide long", "floats", "floats imbalanced"),
    "boosted": ("floats sparse-counts", "floats", "floats"),
    "naive-bayes": ("long wide", "many-classes", "floats many-classes"),
    "svm": ("floats", "floats", "tiny"),
}
JOBS = [
    Job(
        f"{model}-{work.__name__}",
        partial(work, model, None),
        {peer: partial(work, model, peer) for peer in peers(model)},
        shapes.split(),
        SHAPES,
    )
    for model in USUAL
    for work, shapes in zip((fit, predict, subsets), USUAL[model], strict=True)
] + [
    Job(
        f"threads-{model}",
        partial(subsets, model, None),
        {"one thread": partial(subsets, model, None, threads=1)},
        ["floats"] if model == "forest" else [],
        SHAPES,
    )
    for model in USUAL
]
