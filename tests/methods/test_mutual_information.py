import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import entropy
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score

import driftsieve as ds
from driftsieve.methods.mutual_information import Axis, shared_information


def noisy_columns(seed, n_rows=300, n_classes=3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    return (y[:, None] * [0, 0.5, 2] + rng.normal(size=(n_rows, 3))).astype(np.float32), y


def shared(one, other, is_category=(False, False)):
    return shared_information(*map(Axis.of, np.float32([one, other]), is_category))


@given(st.integers(0, 10_000), st.integers(2, 5))
def test_without_ties_it_is_scikit_learns_estimate(seed, n_classes):
    X, y = noisy_columns(seed, 100, n_classes)
    assert ds.mutual_information(X, y) == pytest.approx(
        mutual_info_classif(X, y, random_state=0), abs=1e-9
    )


def test_with_ties_it_is_the_mean_over_scikit_learns_noise():
    X, y = noisy_columns(0)
    X = (X[:, 1:] * [2, 8]).round()
    noisy = mutual_info_classif(np.tile(X, 60), y, random_state=0).reshape(60, 2)
    assert ds.mutual_information(X, y) == pytest.approx(noisy.mean(axis=0), abs=0.01)


def test_a_constant_scores_zero_and_nothing_exceeds_the_labels_entropy():
    y = np.arange(1_000_000) < 100
    constant, perfect = ds.mutual_information(np.column_stack([np.ones(len(y)), y]), y)
    ceiling = entropy([100, 999_900])
    assert constant == 0
    assert 0.99 * ceiling < perfect <= ceiling + 1e-15


def test_text_is_counted_and_missing_is_a_value():
    X, y = noisy_columns(1)
    words = [f"w{value:.0f}" for value in X[:, 2]]
    table = pl.DataFrame({"words": words, "gaps": np.where(y == 0, np.nan, 1.0)})
    expected = [mutual_info_score(words, y), entropy([1, 2])]
    assert ds.mutual_information(table, y) == pytest.approx(expected, abs=0.005)


def test_sparse_is_as_dense_and_a_class_of_one_row_is_left_out():
    X, y = noisy_columns(2)
    X[X < 0] = 0
    more = csr_array(np.vstack([X, [9, 9, 9]]))
    assert ds.mutual_information(more, [*y, 7]) == pytest.approx(ds.mutual_information(X, y))
    assert not ds.mutual_information([[1], [2]], [0, 1]).any()


def test_between_features_it_is_kraskovs_or_rosss_or_counts():
    X, y = noisy_columns(3)
    kraskov = mutual_info_regression(X[:, [1]], np.float64(X[:, 2]), random_state=0)[0]
    assert shared(X[:, 1], X[:, 2]) == pytest.approx(kraskov, abs=1e-3)
    assert shared(X[:, 2], y, (False, True)) == pytest.approx(ds.mutual_information(X, y)[2])
    assert shared(y > 0, y, (True, True)) == pytest.approx(mutual_info_score(y > 0, y), abs=0.01)


def test_between_features_on_many_rows_it_is_near_the_truth():
    a, b = np.random.default_rng(0).normal(size=(2, 20_000))
    assert shared(a, a + b) == pytest.approx(np.log(2) / 2, abs=0.05)
    is_rare = np.arange(20_000) >= 19_980
    assert shared(is_rare, is_rare) == pytest.approx(entropy([20, 19_980]), rel=0.02)
