import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.data.arrays import to_dataset
from driftsieve.data.splits import make_folds
from driftsieve.errors import InputError

SEEDS, N_FOLDS = st.integers(0, 999), st.integers(2, 5)


def rows(seed, n_rows=600):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(n_rows, 2)), rng.choice(3, n_rows, p=[0.7, 0.25, 0.05])


@given(SEEDS, N_FOLDS)
def test_random_folds_divide_each_class_evenly(seed, n_folds):
    _, X, y = rows(seed)
    folds = make_folds(to_dataset(X, y)[0], n_folds, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    assert np.ptp([np.bincount(y[test], minlength=3) for _, test in folds], axis=0).max() <= 1


@given(SEEDS, N_FOLDS, st.booleans())
def test_no_copy_or_group_stands_on_both_sides(seed, n_folds, by_group):
    rng, X, y = rows(seed)
    units = rng.integers(40 if by_group else 500, size=600)
    data = to_dataset(X, y, groups=units)[0] if by_group else to_dataset(X[units], y[units])[0]
    for train, test in make_folds(data, n_folds, seed):
        assert not set(units[train]) & set(units[test])


@given(SEEDS, N_FOLDS, st.integers(2, 50))
def test_training_rows_are_strictly_earlier(seed, n_folds, n_days):
    rng, X, y = rows(seed)
    days = rng.integers(n_days, size=600)
    folds = make_folds(to_dataset(X, y, time=days)[0], n_folds, seed)
    assert 1 <= len(folds) <= n_folds
    for train, test in folds:
        assert days[train].max() < days[test].min()
        assert all(0 < (y[side] == 0).mean() < 1 for side in (train, test))


def test_a_table_of_few_distinct_rows_is_split_by_row():
    X = np.random.default_rng(0).integers(2, size=(400, 2))
    for train, _ in make_folds(to_dataset(X, X[:, 0] ^ X[:, 1])[0], 3, 0):
        assert len(np.unique(X[train], axis=0)) == 4


def test_a_class_too_small_is_named_with_its_size_and_the_need():
    y = ["worm"] * 3 + ["normal"] * 597
    with pytest.raises(InputError, match=r"3 of the attack class 'worm'.*at least 5"):
        make_folds(to_dataset(rows(0)[1], y)[0], 5, 0)


def test_attacks_that_all_come_last_cannot_be_split_by_time():
    data = to_dataset(rows(0)[1], np.arange(600) > 500, time=np.arange(600))[0]
    with pytest.raises(InputError, match="leave out --time"):
        make_folds(data, 3, 0)


def test_attacks_from_one_group_cannot_be_split_by_group():
    data = to_dataset(rows(0)[1], np.arange(600) < 50, groups=np.arange(600) // 50)[0]
    with pytest.raises(InputError, match="attack rows from 1,"):
        make_folds(data, 3, 0)
