"""Each model: fitting, predicting, and scoring subsets of 20 features. Quality is macro-F1."""

from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import driftsieve as ds
from benchmarks.inputs.shapes import SHAPES
from benchmarks.inputs.tables import PUBLIC, load, random_masks, split
from benchmarks.peers import InStages, OnTable, Yggdrasil, intelex_forest, lightgbm, scaled
from benchmarks.timing.row import Work, rows, threads
from driftsieve.data import arrays
from driftsieve.learners.registry import make_learner

N_TREES, SEARCH_TREES = 30, 10
PREDICTOR_ROWS = 10_000  # that a model learns from when only its predictions are timed


class Named:
    """A model of ours, as `--model` fits it, with scikit-learn's two methods."""

    def __init__(self, model):
        self.learner = make_learner(model)

    def fit(self, X, y):
        data, self.encoder = arrays.to_dataset(X, y, n_jobs=threads())
        self.model = self.learner.fit(data, 0, threads())
        return self

    def predict(self, X):
        matrix = arrays.to_matrix(X, self.encoder, threads())
        return self.model.probabilities(matrix, threads()).argmax(axis=1)


def fastforest(n_text, n_trees):
    from fastforest import FastForestClassifier

    return FastForestClassifier(n_trees, seed=0)


def boosted(make):
    """With our rounds and learning rates, for detecting and for naming."""
    stages = [{"n_estimators": n, "learning_rate": rate} for n, rate in ((150, 0.15), (60, 0.3))]
    return lambda *_: InStages(*(make(max_depth=6, **stage) for stage in stages))


def xgboost(**settings):
    from xgboost import XGBClassifier

    return XGBClassifier(colsample_bynode=0.5, n_jobs=threads(), **settings)


def linear(make):
    return lambda n_text, _: scaled(n_text, InStages(make(), make()))


def intelex_logistic():
    from sklearnex.linear_model import LogisticRegression

    return LogisticRegression()


def nystroem(n_text, _):
    detect = make_pipeline(Nystroem(n_components=512, random_state=0), LinearSVC(C=10))
    return scaled(n_text, InStages(detect, LogisticRegression()))


def intelex_svm(n_text, _):
    from sklearnex.svm import SVC

    return scaled(n_text, InStages(SVC(C=10), intelex_logistic()))


# Like ours, these try half of the features, and GOSS samples the rows that it gets right.
_LIGHTGBM = partial(lightgbm, num_leaves=64, colsample_bytree=0.5)
# Each takes the number of text columns and a forest's size, and makes a classifier.
PEERS = {
    "forest": {
        "intelex": lambda _, n_trees: intelex_forest(n_trees),
        "fastforest": fastforest,
        "YDF": lambda _, n_trees: Yggdrasil(n_trees),
    },
    "linear": {"scikit-learn": linear(LogisticRegression), "intelex": linear(intelex_logistic)},
    "boosted": {
        "LightGBM": boosted(_LIGHTGBM),
        "LightGBM with GOSS": boosted(partial(_LIGHTGBM, data_sample_strategy="goss")),
        "XGBoost": boosted(xgboost),
    },
    "naive-bayes": {"scikit-learn": lambda *_: GaussianNB()},
    "svm": {"Nystroem and LinearSVC": nystroem, "intelex": intelex_svm},
}


def classifier(model, peer, n_text):
    if peer:
        made = PEERS[model][peer](n_text, N_TREES)
        return OnTable(made) if n_text else made
    return ds.ForestClassifier(n_trees=N_TREES) if model == "forest" else Named(model)


def fit(model, peer, shape):
    train, test = split(shape)
    X, test, made = train.features(), test[:25_000], classifier(model, peer, train.n_text)
    return Work(
        lambda: made.fit(X, train.y), lambda _: test.macro_f1(made.predict(test.features()))
    )


def predict(model, peer, shape):
    train, test = split(shape)
    train, made = train[:PREDICTOR_ROWS], classifier(model, peer, train.n_text)
    made.fit(train.features(), train.y)
    return Work(partial(made.predict, test.features()), test.macro_f1)


@config_context(assume_finite=True, skip_parameter_validation=True)
def score_subsets(make, train, test, masks):
    scores = []
    for mask in masks:
        fitted = make(mask[: train.n_text].sum(), SEARCH_TREES).fit(train.X[:, mask], train.y)
        scores.append(test.macro_f1(fitted.predict(test.X[:, mask])))
    return np.mean(scores)


def subsets(model, peer, shape, n_jobs=None):
    table = load(shape)
    n_masks = 2 if shape == "long" else 4 if model in ("boosted", "svm") else 16
    masks, cut = random_masks(n_masks, table.X.shape[1], 20), len(table.y) * 3 // 4
    if peer:
        sides = table[:cut], table[cut:]
        return Work(partial(score_subsets, PEERS[model][peer], *sides, masks), float)
    settings = {"cv": [np.split(np.arange(len(table.y)), [cut])], "n_trees": SEARCH_TREES}
    scorer = partial(ds.SubsetScorer, table.features(), table.y, model=model, n_jobs=n_jobs)
    return Work(lambda: scorer(**settings).score(masks).mean(), float)


def _rows(model, work):
    is_target = (model, work) == ("forest", subsets)
    peers = {peer: partial(work, model, peer) for peer in PEERS[model]}
    return rows(
        f"{model}-{work.__name__}",
        [*SHAPES, *PUBLIC],
        partial(work, model, None),
        {"intelex": peers["intelex"]} if is_target else peers,
        goal=8 if is_target else 2,
    )


ROWS = [row for model in PEERS for work in (fit, predict, subsets) for row in _rows(model, work)]
for name in PEERS:
    alone = {"one thread": partial(subsets, name, None, n_jobs=1)}
    ROWS += rows(f"threads-{name}", ["floats"], partial(subsets, name, None), alone, goal=1.8)
