"""The forest, the boosted trees and the whole detector, as scikit-learn classifiers."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds

RNG = np.random.default_rng(0)
Y = RNG.random(800) < 0.3
X = RNG.normal(size=(800, 5)) + np.outer(Y, [0, 2, 0, 1, 0])
each_kind = pytest.mark.parametrize("make", [ds.ForestClassifier, ds.BoostedClassifier])


@each_kind
def test_a_weight_counts_as_copies(make):
    cells, counts = X.round(1), RNG.integers(4, size=800)
    weighted = make().fit(cells, Y, sample_weight=counts)
    repeated = make().fit(cells.repeat(counts, axis=0), Y.repeat(counts))
    np.testing.assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


@each_kind
@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_weights_of_any_scale_decide_between_equal_rows(make, scale):
    y = np.arange(400) % 2
    fitted = make().fit(np.zeros((400, 1)), y, sample_weight=scale * (1 + 3 * y))
    assert fitted.predict_proba([[0]])[0, 1] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("weights", [np.ones(5), -np.ones(800), np.zeros(800), Y * np.nan])
def test_senseless_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        ds.ForestClassifier().fit(X, Y, sample_weight=weights)


def test_the_forest_has_the_importances_of_scikit_learn():
    ours, theirs = ds.ForestClassifier(), RandomForestClassifier(random_state=0)
    found = [forest.fit(X, Y).feature_importances_ for forest in (ours, theirs)]
    np.testing.assert_allclose(*found, atol=0.02)


@each_kind
def test_importances_serve_other_selectors(make):
    selector = SelectFromModel(make(), max_features=2, threshold=0).fit(X, Y)
    assert selector.get_support(indices=True).tolist() == [1, 3]


@pytest.mark.parametrize(
    "classifier",
    [ds.BoostedClassifier(n_rounds=20), ds.DetectorClassifier(method="all", model="linear")],
    ids=["boosted", "detector"],
)
def test_a_classifier_follows_the_conventions(classifier):
    results = check_estimator(classifier, on_skip=None)
    assert "failed" not in {each["status"] for each in results}


@pytest.mark.parametrize("settings", [{"depth": 40}, {"n_rounds": 0}, {"learning_rate": -1}])
def test_senseless_boosting_is_refused(settings):
    with pytest.raises(ds.InputError, match=next(iter(settings))):
        ds.BoostedClassifier(**settings).fit(X, Y)


def test_the_detector_classifier_is_what_fit_makes():
    table = ds.make_drifting(1500).with_columns(id=pl.int_range(pl.len()))
    detector = ds.fit(table, time="seen", false_alarm_rate=0.05)
    rows, verdicts = table.drop("seen", "label"), detector.score(table)
    classifier = ds.DetectorClassifier(false_alarm_rate=0.05)
    classifier.fit(rows, table["label"], time=table["seen"])
    assert classifier.detector_.features == detector.features and not classifier.support_[-1]
    is_benign = classifier.classes_ == "benign"
    scores = classifier.predict_proba(rows)[:, ~is_benign].sum(axis=1)
    np.testing.assert_allclose(scores, verdicts["score"], atol=1e-9)
    assert classifier.predict(rows).tolist() == verdicts["predicted"].to_list()


@pytest.mark.parametrize(
    ("rows", "y"),
    [
        (X, np.where(Y, 1, -1)),
        (csr_array(X), Y),
        (pl.DataFrame(X, ["a", "label", "b", "c", "d"]), np.where(Y, "a worm", "normal")),
    ],
)
def test_the_detector_classifier_takes_any_input(rows, y):
    classifier = ds.DetectorClassifier(method="info-gain", model="linear", use="*")
    assert cross_val_score(classifier, rows, y, cv=2, scoring="roc_auc").min() > 0.9
