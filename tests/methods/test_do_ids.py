import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.data.splits import make_folds
from driftsieve.learners.forest import Forest
from driftsieve.methods.do_ids.class_search import (
    Roulette,
    SearchPlan,
    Thinned,
    outlying_tenths,
    search_class,
    with_marks,
)
from driftsieve.methods.do_ids.classifier import fit_vote_weights
from driftsieve.models.composite import VoteModel
from driftsieve.search.encodings import Tenths
from driftsieve.search.loop import GeneratorStrategy
from driftsieve.search.run import Run

QUICK = {"n_trees": 20, "population_size": 6, "generations": 2, "thin_from": 300}


@pytest.fixture(scope="module")
def table():
    return ds.make_drifting(900, attacks=("a", "b"), n_noise=4, n_fading=0, n_redundant=0)


@pytest.fixture(scope="module")
def xy(table):
    return table.drop("seen", "label"), table["label"].to_numpy()


def test_follows_scikit_learn():
    check_estimator(ds.DOIDSClassifier(n_trees=10, population_size=4, generations=1))


@pytest.mark.parametrize("model", ["forest", "naive-bayes", DecisionTreeClassifier()])
def test_learns_with_any_model_and_thins_only_large_classes(xy, model):
    X, y = xy
    fitted = ds.DOIDSClassifier(model=model, **QUICK).fit(X[:600], y[:600])
    assert f1_score(y[600:], fitted.predict(X[600:]), average="macro") > 0.65
    assert (fitted.ratios_[:, :2] == 1).all() and (fitted.ratios_ >= 0.5).all()
    assert (fitted.class_support_.any(axis=0) == fitted.support_).all()


def test_threads_and_a_resumed_checkpoint_give_one_result(xy, tmp_path):
    first = ds.DOIDSClassifier(**QUICK, n_jobs=1, checkpoint=tmp_path / "c").fit(*xy)
    resumed = ds.DOIDSClassifier(**QUICK, checkpoint=tmp_path / "c").fit(*xy)
    threaded = ds.DOIDSClassifier(**QUICK, n_jobs=3).fit(*xy)
    assert (resumed.evaluations_, threaded.evaluations_) == (0, first.evaluations_)
    for other in (resumed, threaded):
        assert np.array_equal(first.predict_proba(xy[0]), other.predict_proba(xy[0]))


@pytest.mark.parametrize("most", [3, 30])
def test_limits_hold_for_all_classes_together(xy, most):
    limits = {"max_features": 3, "require": "noise_3", "max_evaluations": most}
    fitted = ds.DOIDSClassifier(**QUICK, **limits).fit(*xy)
    assert fitted.support_.sum() <= 3 and fitted.evaluations_ <= most
    assert fitted.class_support_[:, xy[0].columns.index("noise_3")].all()


def test_a_class_of_one_row_and_sparse_input():
    rng = np.random.default_rng(0)
    y = np.r_[np.zeros(400, int), np.ones(100, int), 2]
    X = sparse.csr_array(np.c_[y, rng.random((len(y), 3)) > 0.7])
    for model in ("forest", LogisticRegression()):  # the second refuses a fold of one class
        assert ds.DOIDSClassifier(model=model, **QUICK).fit(X, y).score(X, y) > 0.99


def test_saves_and_loads(table, tmp_path):
    detector = ds.fit(table, method="do-ids", time="seen", settings=QUICK)
    detector.save(tmp_path / "m.sieve")
    assert ds.load(tmp_path / "m.sieve").score(table).equals(detector.score(table))
    with pytest.raises(ValueError, match="votes"):
        VoteModel(detector.model.members[:1], np.ones(3)).check(detector.encoder.n_categories, 3)


def test_thinning_removes_outliers_first_and_equals_leaving_the_rows_out():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), np.arange(400) % 2
    X[:20:2] += 30
    data, _ = to_dataset(X, y)
    marks = outlying_tenths(data, np.array([0]), 5, seed=0)
    assert marks[:20:2, 0].all() and not marks[1::2].any()
    assert (marks.sum(axis=0) == 20).all() and marks.sum(axis=1).max() == 1
    thinned = Thinned(Forest(5), 3).fit(with_marks(data, marks[:, :2]), 0)
    plain = Forest(5).fit(data.take_rows(np.flatnonzero(~marks[:, :2].any(axis=1))), 0)
    assert np.array_equal(thinned.probabilities(data.matrix), plain.probabilities(data.matrix))


def test_a_class_job_can_be_sent_elsewhere(xy):
    data, _ = to_dataset(*xy)
    marks, space = outlying_tenths(data, np.array([2]), 5, 0), ds.AllSelector().space(data)
    fold, roulette = make_folds(data, 4, 0)[0], Roulette(4, 1, 0.8, 0.1, 5)
    job = (SearchPlan(data, marks, fold, space, Forest(5), roulette), 0, Run())
    there, here = search_class(*pickle.loads(pickle.dumps(job))), search_class(*job)
    assert (there.features == here.features).all() and (there.removed == here.removed).all()


def test_the_search_finds_planted_ratios():
    rng = np.random.default_rng(0)
    encoding = Tenths(1, 2, rng)
    goal = encoding.mask(np.array([2, 4]))
    steps = Roulette(20, 20, 0.8, 0.1, 20).steps(encoding, np.zeros(2, int), rng)
    found = ds.run_search(GeneratorStrategy(steps), lambda masks: (masks == goal).mean(axis=1))
    assert (found.best == goal).all()


def test_weights_lift_a_class_that_never_wins():
    votes = np.repeat([[0.9, 0.1, 0.0], [0.2, 0.8, 0.1], [0.1, 0.6, 0.35]], 10, axis=0)
    y = np.repeat(np.arange(3, dtype=np.int32), 10)
    weights = fit_vote_weights(votes, y, benign=0)
    assert weights[0] == 1 and ((votes * weights).argmax(axis=1) == y).all()
