"""What every baseline selector owes its users."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds
from driftsieve.methods.wrapper import SEARCHES

CLASSES = [
    ds.CFSSelector,
    ds.HIBFSSelector,
    ds.InfoGainSelector,
    ds.MIFSSelector,
    ds.SVMRFESelector,
]
SELECTORS = [
    *(each() for each in CLASSES),
    *(ds.WrapperSelector(search=name) for name in SEARCHES if name != "harmony"),
    ds.WrapperSelector(search="harmony", generations=50),
    ds.WrapperSelector(search="greedy", model="naive-bayes", max_candidates=50),
]
every_selector = pytest.mark.parametrize("selector", SELECTORS, ids=repr)


def planted(n_rows=600):
    """Column 1 is strong, 4 and 6 are weaker, and the rest are noise."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, 8)) + y[:, None] * [0, 2.5, 0, 0, 1.8, 0, 1.2, 0], y


def chosen(selector, X, y, **settings):
    return clone(selector).set_params(**settings).fit(X, y).get_support(indices=True).tolist()


@pytest.mark.parametrize("kind", [*CLASSES, ds.WrapperSelector])
def test_scikit_learns_checks(kind):
    check_estimator(kind(n_jobs=1), on_skip=None)


@every_selector
def test_finds_the_planted_features_on_any_input_and_thread_count(selector):
    X, y = planted()
    assert chosen(selector, X, y, max_features=2, n_jobs=1) == [1, 4]
    assert chosen(selector, sparse.csr_array(X), y, max_features=2, n_jobs=2) == [1, 4]


@every_selector
def test_keeps_to_requirements_size_and_cost(selector):
    costs = np.array([1, 9, 1, 1, 2, 1, 2, 1])
    kept = chosen(selector, *planted(), require=[0], max_features=3, costs=costs, max_cost=3)
    assert kept == [0, 4]
    assert chosen(selector, *planted(), require=[2, 3], max_features=2) == [2, 3]


@every_selector
def test_text_gaps_extremes_and_several_classes(selector):
    X, y = planted()
    y = y * (1 + (X[:, 0] > 0))
    table = pl.DataFrame(
        {
            "empty": np.full(len(y), np.nan),
            "word": np.array(["tcp", "udp", "icmp"])[y],
            "wild": np.where(X[:, 2] > 1, np.inf, np.where(X[:, 3] > 1, np.nan, X[:, 5])),
            "constant": np.ones(len(y)),
        }
    )
    assert chosen(selector, table, y, max_features=1) == [1]


@every_selector
def test_constant_columns_leave_at_least_one(selector):
    assert chosen(selector, np.ones((40, 3)), np.arange(40) % 2)


@pytest.mark.parametrize("selector", [*SELECTORS[:6], SELECTORS[-1]], ids=repr)
def test_a_very_wide_sparse_table_is_never_made_dense(selector):
    y = np.arange(2000) % 2
    noise = sparse.random_array((2000, 30_000), density=0.001, rng=0, format="csc")
    X = sparse.hstack([noise, y[:, None]], format="csc")
    chosen(selector, *planted())  # compiles
    tracemalloc.start()
    kept = chosen(selector, X, y, max_features=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 30_000 in kept
    assert peak < 2000 * 30_000 * 4 / 3


@pytest.mark.parametrize("selector", [ds.CFSSelector(), ds.HIBFSSelector(), ds.MIFSSelector()])
def test_a_copy_gives_way_to_a_weaker_independent_feature(selector):
    X, y = planted()
    assert chosen(selector, X[:, [1, 1, 4]], y, max_features=2) == [0, 2]
    assert chosen(selector, X[:, [1, 1, 4]] > 1, y, max_features=2) == [0, 2]


def test_a_class_too_small_is_named_with_its_size_and_the_need():
    y = ["normal"] * 97 + ["worm"] * 3
    for selector in (ds.HIBFSSelector(cv=10), ds.WrapperSelector(model="linear", cv=10)):
        with pytest.raises(ds.InputError, match=r"3 of the attack class 'worm'.* at least 10"):
            selector.fit(np.arange(100.0)[:, None], y)


def test_tied_columns_give_one_choice_under_any_hash_seed():
    script = f"""
import polars as pl, driftsieve as ds
table = pl.DataFrame({{name: ["u", "v"] * 30 for name in "qwerty"}})
for kind in {[each.__name__ for each in CLASSES]}:
    print(*getattr(ds, kind)(max_features=1).fit(table, [0, 1] * 30).get_feature_names_out())
"""
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
        assert printed.split() == [b"q"] * len(CLASSES)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (ds.WrapperSelector(search="gready"), "did you mean 'greedy'"),
        (ds.WrapperSelector(search="greedy", generations=3), "'greedy' has no generations"),
        (ds.WrapperSelector(search="harmony", mutation=2), "mutation must be between"),
        (ds.SVMRFESelector(C=0), "C must be above 0"),
        (ds.HIBFSSelector(base=1), "base must be"),
        (ds.MIFSSelector(beta=-1), "beta must be"),
    ],
)
def test_bad_settings_are_refused(selector, message):
    with pytest.raises(ds.InputError, match=message):
        selector.fit(*planted())
