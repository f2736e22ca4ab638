"""Naive Bayes and the linear model, each against the library it mirrors."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from driftsieve.data.arrays import to_dataset
from driftsieve.learners.bayes import NaiveBayes
from driftsieve.learners.linear import Linear
from driftsieve.learners.registry import LEARNERS, make_learner
from driftsieve.methods.auto.blends import blend_learner
from driftsieve.models.base import attack_score
from driftsieve.synthetic import make_drifting


def fitted_probabilities(learner, X, y):
    data = to_dataset(X, y)[0]
    return learner.fit(data, 0).probabilities(data.matrix)


def test_bayes_is_gaussian_on_numbers_in_any_unit():
    X, y = make_classification(2500, 6, n_informative=4, n_classes=3, random_state=0)
    expected = GaussianNB().fit(X, y).predict_proba(X)
    units = 10.0 ** np.array([-6, 0, 0, 3, 9, 12])
    assert fitted_probabilities(NaiveBayes(), X * units, y) == pytest.approx(expected, abs=1e-4)


def test_a_flag_that_a_class_never_showed_does_not_overrule_all_else():
    y = np.arange(40) % 2
    X = np.c_[np.random.default_rng(0).normal(size=40) + 40 * y, np.arange(40) == 0]
    model = NaiveBayes().fit(to_dataset(X, y)[0], 0)
    flagged_attack = to_dataset(np.array([[40.0, 1], [0, 0]]), [1, 0])[0].matrix
    assert model.probabilities(flagged_attack)[0, 1] > 0.99


def test_bayes_is_categorical_on_text():
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(500, 3))
    y = X[:, 0] + rng.integers(3, size=500) > 3
    found = fitted_probabilities(NaiveBayes(), pl.from_numpy(X).cast(pl.String), y)
    assert found == pytest.approx(CategoricalNB().fit(X, y).predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("n_features", [8, 450])
def test_linear_is_ridge_logistic_regression(n_features):
    X, y = make_classification(1500, n_features, flip_y=0.2, random_state=0)
    data = to_dataset(X, y)[0]
    model = Linear().fit(data, 0)
    terms = model.design.terms(data.matrix).T.astype(float)
    expected = LogisticRegression(tol=1e-8, max_iter=999).fit(terms, y).predict_proba(terms)
    assert model.probabilities(data.matrix) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("learner", [*LEARNERS, blend_learner(np.array([0.5, 0.2, 0.2, 0.1, 2]))])
def test_every_model_takes_gaps_infinities_text_and_a_class_of_one_row(learner):
    table = make_drifting(1200, attacks=("worm", "bot"), drift=False, n_noise=2)
    table = table.with_columns(table["noise_1"].scatter([1, 2], [np.inf, -np.inf]))
    data, encoder = to_dataset(table.drop("seen", "label"), table["label"].scatter(0, "rare"))
    model = make_learner(learner).fit(data, 0)
    model.check(data.matrix.n_categories, data.n_classes)
    strange = table.with_columns(stable_1=pl.lit("gopher"), stable_3=None)
    probabilities = model.probabilities(encoder.encode(strange))
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert ((attack_score(probabilities, data.benign) > 0.5) == data.is_attack).mean() > 0.93
