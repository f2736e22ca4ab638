import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.data.splits import Fold
from driftsieve.learners.forest import Forest


def coarse_rows(seed, n_rows, n_features, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.integers(rng.integers(1, 9, n_features), size=(n_rows, n_features))
    y = np.where(rng.random(n_rows) < 0.3, rng.integers(9, size=n_rows), X[:, :2].sum(axis=1))
    y[:2] = 0, 1
    return to_dataset(X, y % n_classes)[0]


def impurity(y):
    return len(y) - (np.bincount(y) ** 2).sum() / len(y)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(2, 5))
def test_each_split_is_the_best_by_gini_and_each_leaf_its_rows_shares(seed, n_features, n_classes):
    data = coarse_rows(seed, 150, n_features, n_classes)
    model = Forest(1, n_tries=n_features, bootstrap=False).fit(data, seed)
    codes = model.binning.codes(data.matrix)

    def check(place, rows):
        node, y = model.nodes[place], data.y[rows]
        cuts = [column[rows] <= code for column in codes for code in np.unique(column[rows])[:-1]]
        if node < 0:
            assert not cuts or impurity(y) == 0
            shares = np.bincount(y, minlength=data.n_classes) / len(y)
            assert model.leaves[~(node >> 32)] == pytest.approx(shares)
            return
        left = codes[node >> 8 & 0xFFFFFF, rows] <= node & 255
        best = min(impurity(y[cut]) + impurity(y[~cut]) for cut in cuts)
        assert impurity(y[left]) + impurity(y[~left]) == pytest.approx(best)
        check(node >> 32, rows[left])
        check((node >> 32) + 1, rows[~left])

    check(0, np.arange(data.n_rows))


@given(st.integers(0, 999), st.sampled_from([1, 5, 30, 140]), st.integers(2, 5))
def test_scoring_a_subset_gives_exactly_the_fitted_forest(seed, n_features, n_classes):
    data, forest = coarse_rows(seed, 300, n_features + 2, n_classes), Forest(5)
    fold, columns = Fold(np.arange(270), np.arange(270, 300)), np.arange(1, n_features + 1)
    predictor = forest.on_fold(data, fold, seed)
    predictor.prepare(columns[::-1][:3], 1)
    predictor.prepare(columns, 1)
    subset = data.take_columns(columns)
    model = forest.fit(subset.take_rows(fold.train), seed)
    expected = model.probabilities(subset.matrix.take_rows(fold.test))
    assert (predictor.predict(columns).probabilities == expected).all()


def test_prediction_is_a_plain_walk_down_each_tree():
    data = coarse_rows(0, 3000, 6, 3)
    model = Forest(4).fit(data, 0)
    expected = np.zeros((data.n_rows, 3))
    for row, codes in enumerate(model.binning.codes(data.matrix).T):
        for root in model.roots:
            node = model.nodes[root]
            while node >= 0:
                node = model.nodes[root + (node >> 32) + (codes[node >> 8 & 0xFFFFFF] > node & 255)]
            expected[row] += model.leaves[~(node >> 32)] / 4
    assert model.probabilities(data.matrix) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_as_good_as_scikit_learn(n_classes):
    X, y = make_classification(5000, 16, n_informative=8, n_classes=n_classes, random_state=0)
    ours, theirs = (
        f1_score(y[3000:], forest.fit(X[:3000], y[:3000]).predict(X[3000:]), average="macro")
        for forest in (ds.ForestClassifier(n_trees=60), RandomForestClassifier(60, random_state=0))
    )
    assert ours == pytest.approx(theirs, abs=0.015)


def test_threads_and_sparsity_change_nothing():
    X, y = make_classification(5000, 10, random_state=0)
    X[X < 0.3] = 0
    expected = ds.ForestClassifier(n_trees=9, n_jobs=1).fit(X, y).predict_proba(X)
    sparse = ds.ForestClassifier(n_trees=9, n_jobs=3).fit(csr_array(X), y)
    assert (sparse.predict_proba(csr_array(X)) == expected).all()


def test_importances_find_the_features_that_matter():
    X = np.random.default_rng(0).normal(size=(2000, 8))
    importances = Forest(20).importances(to_dataset(X, X[:, 2] * X[:, 5] > 0)[0], 0)
    assert set(np.argsort(importances)[-2:]) == {2, 5}
