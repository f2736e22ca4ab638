from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score as uncertainty

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.methods.cfs import CFSMerit


@given(st.integers(0, 10_000))
def test_merit_is_halls_formula(seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(90) % 3
    words = np.where(rng.random((4, 90)) < 0.4, y, rng.integers(5, size=(4, 90)))
    table = pl.DataFrame({f"f{i}": [f"w{w}" for w in row] for i, row in enumerate(words)})
    mask = rng.permutation(4) <= rng.integers(4)
    redundancy = sum(uncertainty(*pair) for pair in combinations(words[mask], 2))
    expected = sum(uncertainty(f, y) for f in words[mask]) / np.sqrt(mask.sum() + 2 * redundancy)
    assert CFSMerit(to_dataset(table, y)[0], 1)(mask[None])[0] == pytest.approx(expected, rel=1e-6)


def test_a_feature_that_tells_of_a_few_rows_is_added_as_locally_predictive():
    rows = np.arange(1000)
    X, y = np.column_stack([rows < 480, (rows >= 480) & (rows < 500)]), rows < 500
    X[980:983, 1] = X[:9, 1] = True
    assert ds.CFSSelector(locally_predictive=False).fit(X, y).support_.tolist() == [True, False]
    assert ds.CFSSelector().fit(X, y).support_.tolist() == [True, True]
    assert ds.CFSSelector(max_features=1).fit(X, y).support_.tolist() == [True, False]


def test_text_of_thousands_of_values():
    rows = np.arange(6000)
    table = pl.DataFrame({"host": [f"h{row % 2999}" for row in rows], "odd": rows % 2})
    selector = ds.CFSSelector(locally_predictive=False).fit(table, rows % 2)
    assert selector.support_.tolist() == [False, True]
