import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_classification
from sklearn.metrics import cohen_kappa_score, make_scorer, matthews_corrcoef
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import driftsieve as ds

X, Y = make_classification(900, 8, n_informative=4, weights=[0.7], random_state=0)
X = X.astype(np.float32).astype(np.float64)
MASKS = np.random.default_rng(0).random((5, 8)) < 0.6
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def reference(model, scoring, cv=FOLDS):
    return [cross_val_score(model, X[:, mask], Y, cv=cv, scoring=scoring).mean() for mask in MASKS]


@pytest.mark.parametrize(
    ("metric", "scoring"),
    [
        ("accuracy", "accuracy"),
        ("macro_f1", "f1_macro"),
        ("f1", "f1"),
        ("detection_rate", "recall"),
        ("precision", "precision"),
        ("pag", "precision"),
        ("csi", "jaccard"),
        ("auc", "roc_auc"),
        ("average_precision", "average_precision"),
        ("neg_log_loss", "neg_log_loss"),
        (make_scorer(matthews_corrcoef), "matthews_corrcoef"),
        (cohen_kappa_score, make_scorer(cohen_kappa_score)),
    ],
)
def test_naive_bayes_scores_are_scikit_learns(metric, scoring):
    scorer = ds.SubsetScorer(X, Y, model="naive-bayes", cv=FOLDS, metric=metric)
    assert scorer.score(MASKS) == pytest.approx(reference(GaussianNB(), scoring), abs=1e-4)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(random_state=1), LinearSVC(random_state=1)]
)
def test_any_classifier_scores_as_it_does_alone(model):
    scorer = ds.SubsetScorer(X, Y, model=model, cv=FOLDS, metric="accuracy")
    assert scorer.score(MASKS) == pytest.approx(reference(model, "accuracy"))


@pytest.mark.parametrize("model", ["forest", "naive-bayes", "linear", "boosted"])
def test_a_score_depends_on_no_batch_thread_count_or_storage(model):
    values, masks = np.maximum(X, 0), MASKS[:3]
    together = ds.SubsetScorer(values, Y, model=model, n_trees=5, n_jobs=3).score(masks)
    apart = ds.SubsetScorer(csr_array(values), Y, model=model, n_trees=5, n_jobs=1)
    assert [apart.score(mask)[0] for mask in masks[::-1]] == together.tolist()[::-1]


def test_a_subset_is_scored_once():
    scorer = ds.SubsetScorer(X, Y, n_trees=3)
    first = scorer.score(np.vstack([MASKS, MASKS]))
    assert (scorer.score(MASKS) == first[:5]).all() and scorer.evaluations == 5


def test_a_generator_of_folds_serves_every_subset():
    groups = np.arange(len(Y)) // 30
    cv = GroupKFold(4).split(X, Y, groups)
    scorer = ds.SubsetScorer(X, Y, model="naive-bayes", cv=cv, metric="accuracy")
    expected = reference(GaussianNB(), "accuracy", list(GroupKFold(4).split(X, Y, groups)))
    assert [scorer.score(mask)[0] for mask in MASKS] == pytest.approx(expected)


def test_fewer_false_alarms_and_no_failure_have_more_merit():
    scorer = ds.SubsetScorer(X, Y, model="naive-bayes", metric="false_alarm_rate")
    masks = np.vstack([MASKS, np.zeros(8, bool)])
    assert scorer.merit(masks).tolist() == [*-scorer.score(MASKS), -np.inf]


def test_the_benign_class_is_found_by_name_among_many():
    names = np.array(["normal", "dos", "probe"])[Y * (1 + (X[:, 0] > 0))]
    metrics = ["detection_rate", "false_alarm_rate", "detection@5%"]
    caught, alarms, within = ds.SubsetScorer(X, names, metric=metrics).score(np.ones(8, bool))[0]
    assert caught > 0.6 and alarms < 0.1 and within > 0.6


@pytest.mark.parametrize(
    ("settings", "masks", "words"),
    [
        ({"metric": "acuracy"}, MASKS, "did you mean 'accuracy'"),
        ({"model": "tree"}, MASKS, "no model 'tree'"),
        ({"cv": 1}, MASKS, "too few folds"),
        ({}, MASKS[:, :3], r"shape \[subsets, 8\]"),
        ({}, [np.arange(8)], "must be booleans"),
    ],
)
def test_bad_settings_are_named(settings, masks, words):
    with pytest.raises(ds.InputError, match=words):
        ds.SubsetScorer(X, Y, **settings).score(masks)
