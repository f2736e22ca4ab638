from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from driftsieve.data.arrays import to_dataset, to_matrix
from driftsieve.learners.boosted import Boosted


def by_xgboost(learner, X, y, X_new, **settings):
    priors = np.log(np.bincount(y) + 0.5)
    start = priors[1:] - priors[0] if len(priors) == 2 else priors - priors.mean()
    settings |= {
        "max_depth": learner.depth,
        "eta": learner.learning_rate,
        "colsample_bynode": learner.feature_share,
        "min_child_weight": learner.min_leaf_weight,
        "max_delta_step": 4,
        "nthread": 1,
        "objective": "binary:logistic",
    }
    if len(priors) > 2:
        settings |= {"objective": "multi:softprob", "num_class": len(priors)}
    rows = xgboost.DMatrix(X, y, base_margin=np.tile(start, (len(X), 1)))
    booster = xgboost.train(settings, rows, learner.n_rounds)
    found = booster.predict(xgboost.DMatrix(X_new, base_margin=np.tile(start, (len(X_new), 1))))
    return np.c_[1 - found, found] if len(priors) == 2 else found


@pytest.mark.parametrize("benign", [0, 1])
def test_monotone_trees_are_xgboosts(benign):
    X, y = make_classification(3000, 8, n_informative=5, random_state=0)
    X, raisable = X.clip(-3, 3).round(), np.arange(8) < 6
    data = replace(to_dataset(X, y, benign=benign)[0], raisable=raisable)
    learner, signs = Boosted(8, depth=3, feature_share=1), raisable * (1 - 2 * benign)
    expected = by_xgboost(learner, X, y, X, monotone_constraints=tuple(signs.tolist()))
    assert learner.fit(data, 0).probabilities(data.matrix) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("mostly_zero", [False, True])
def test_without_sampling_the_trees_are_xgboosts(n_classes, mostly_zero):
    X, y = make_classification(3000, 8, n_informative=5, n_classes=n_classes, random_state=0)
    X = np.where(np.abs(X) < 1.5 * mostly_zero, 0, X).clip(-3, 3).round()  # with many copies
    learner, (data, _) = Boosted(8, depth=3, feature_share=1), to_dataset(X, y)
    found = learner.fit(data, 0).probabilities(data.matrix)
    assert found == pytest.approx(by_xgboost(learner, X, y, X), abs=1e-4)


@pytest.mark.parametrize("attack_share", [0.5, 0.02])
def test_sampling_rows_loses_nothing(attack_share):
    X, y = make_classification(
        60_000, 10, n_informative=6, weights=[1 - attack_share], random_state=0
    )
    learner, (train, test) = Boosted(60), np.split(np.arange(len(y)), 2)
    model = learner.fit(to_dataset(X[train], y[train])[0], 0)
    ours = log_loss(y[test], model.probabilities(to_matrix(X[test], None)))
    assert ours < 1.05 * log_loss(y[test], by_xgboost(learner, X[train], y[train], X[test]))


def test_threads_change_nothing():
    data, _ = to_dataset(*make_classification(10_000, n_informative=5, n_classes=3, random_state=0))
    one, three = (Boosted(5).fit(data, 0, n_jobs) for n_jobs in (1, 3))
    assert (one.nodes == three.nodes).all() and (one.leaves == three.leaves).all()
