from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

import driftsieve as ds
from driftsieve.data.arrays import to_dataset, to_matrix
from driftsieve.data.splits import Fold
from driftsieve.kernels.forest.growth import grow_trees
from driftsieve.kernels.forest.workspace import FEW_ROWS, Rows, Workspace
from driftsieve.learners.forest import Forest
from driftsieve.learners.shared import binned
from driftsieve.models.binning import Binning


def coarse_rows(seed, n_rows, n_features, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.integers(rng.choice([1, 2, 3, 5, 8, 40, 250], n_features), size=(n_rows, n_features))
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
        assert impurity(y[left]) + impurity(y[~left]) == pytest.approx(best, abs=2e-3)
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


@given(st.integers(0, 999), st.sampled_from([3, 20]), st.integers(2, 9))
def test_every_way_of_counting_grows_the_same_tree(seed, n_features, n_classes):
    data = coarse_rows(seed, 2000, n_features, n_classes)
    distinct, votes, trees = binned(data, 1)[2], np.empty((0, data.n_classes), np.float32), []
    for most_unusual, crowd, few in product([0, np.inf], [FEW_ROWS, 300, 2000], [0, FEW_ROWS]):
        rows = Rows.of(distinct, n_features, most_unusual)._replace(crowd=crowd, few=few)
        work = Workspace.sized(rows, None, data.n_classes)
        n_nodes, _ = grow_trees(rows, rows, np.array([seed]), 3, True, votes, work)
        trees.append(work.nodes[:n_nodes].tolist())
    assert trees == trees[:1] * 12


def test_a_long_columns_edges_come_from_a_sample_only_if_nothing_is_lost(monkeypatch):
    monkeypatch.setattr("driftsieve.models.binning._SAMPLED_PER_CLASS", 2000)
    rng, y = np.random.default_rng(0), (np.arange(200_000) % 100 == 0).astype(np.int32)
    X = np.c_[rng.normal(size=(len(y), 2)), y * 2]
    X[7, 1:] = np.nan, 3
    binning, codes = Binning.fit(to_matrix(X, None), y, 2, 1)
    assert np.bincount(codes[0]).max() < len(y) / 50
    assert binning.missing_codes[1] == 0 and len(np.unique(codes[2])) == 3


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
    _, importances = Forest(20).fit_with_importances(to_dataset(X, X[:, 2] * X[:, 5] > 0)[0], 0)
    assert set(np.argsort(importances)[-2:]) == {2, 5}


def test_a_cut_lies_half_way_between_the_codes_that_occur():
    values = np.r_[np.arange(200), 20, 180]
    X, y = np.c_[np.arange(202) >= 200, values], np.r_[np.arange(200) % 2, 2, 3]
    X, y = np.r_[X, X[200:].repeat(99, axis=0)], np.r_[y, y[200:].repeat(99)]
    model = Forest(1, n_tries=2, bootstrap=False).fit(to_dataset(X, y)[0], 0)
    between = to_matrix(np.array([[1, 95], [1, 105]]), None)
    assert model.probabilities(between).argmax(axis=1).tolist() == [2, 3]


def test_text_of_thousands_of_values_is_not_learned_by_heart():
    X, y = make_classification(12_000, 6, n_informative=4, flip_y=0.1, random_state=0)
    numbers = pl.from_numpy(X)
    noise = np.random.default_rng(0).integers(1000, size=(len(y), 4)).astype(str)
    with_text = numbers.hstack(pl.from_numpy(noise, list("abcd")))
    plain, noisy = (
        ds.ForestClassifier(n_trees=40).fit(rows[:8000], y[:8000]).score(rows[8000:], y[8000:])
        for rows in (numbers, with_text)
    )
    assert noisy > plain - 0.015


def test_a_wide_model_reads_only_the_features_that_it_uses():
    X = np.random.default_rng(0).integers(2, size=(200, 600))
    data, _ = to_dataset(X, X[:, 500])
    model = Forest(3, n_tries=600).fit(data, 0)
    assert model.on_used_features[1].tolist() == [0, 500]
    assert (model.probabilities(data.matrix)[:, 1] == X[:, 500]).all()


@pytest.mark.parametrize(
    ("n_hosts", "n_classes", "least"), [(40, 2, 1), (400, 2, 0.99), (100, 5, 1)]
)
def test_hosts_that_take_turns_are_learned(n_hosts, n_classes, least):
    hosts = np.arange(30 * n_hosts) % n_hosts
    X, y = pl.DataFrame({"host": hosts.astype(str)}), hosts % n_classes
    assert ds.ForestClassifier(n_trees=10).fit(X, y).score(X, y) >= least


def test_too_narrow_a_table_of_another_library_is_refused():
    class Table:
        columns, shape = ["column_0"], (5, 1)

        def __array__(self, dtype=None, copy=None):
            return np.zeros(self.shape)

    X, y = make_classification(100, random_state=0)
    forest = ds.ForestClassifier(n_trees=3).fit(pl.from_numpy(X), y)
    with (
        pytest.warns(UserWarning, match="feature names"),
        pytest.raises(ValueError, match="1 features"),
    ):
        forest.predict(Table())


@pytest.mark.parametrize("settings", [{"n_tries": -1}, {"n_tries": "sqrt"}, {"n_trees": 0}])
def test_bad_sizes_are_refused(settings):
    with pytest.raises(ds.InputError, match="whole number of at least 1"):
        ds.ForestClassifier(**settings).fit([[0], [1]], [0, 1])
