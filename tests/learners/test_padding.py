from dataclasses import dataclass

import numpy as np
import pytest
from scipy.sparse import csr_array

from driftsieve.data.arrays import to_dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.base import Learner
from driftsieve.learners.linear import Linear
from driftsieve.learners.padding import Padded


@dataclass(frozen=True)
class ReturnsRows(Learner):
    def fit(self, data, seed, n_jobs=1):
        return data


def flags(n_flags, seed=0):
    """Four flags all but prove innocence, and each of the others hints at an attack."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=2000)
    chances = np.tile([[0.1], [0.2]], n_flags)
    chances[:, :4] = [[0.7], [0.01]]
    return rng.binomial(1, chances[y]).astype(np.float32), y


@pytest.mark.parametrize("benign", [0, 1])
def test_padded_attacks_are_caught_more_often(benign):
    (X, y), (X_new, y_new) = flags(100), flags(100, seed=1)
    data, attacks = to_dataset(X, y ^ benign, benign=benign)[0], X_new[y_new == 1]
    attacks[:, :3] = 1
    plain, hardened = (
        np.mean(each.fit(data, 0).scores(Matrix.of_numbers(attacks), benign) > 0.5)
        for each in (Linear(), Padded(Linear()))
    )
    assert hardened > plain + 0.2


def test_copies_only_gain_flags_and_sparse_rows_stay_sparse():
    X, y = flags(100)
    dense, sparse = (Padded(ReturnsRows()).fit(to_dataset(v, y)[0], 0) for v in (X, csr_array(X)))
    assert sparse.matrix.is_sparse
    assert np.array_equal(sparse.matrix.by_column(), dense.matrix.by_column())
    rows, copies = np.split(dense.matrix.values, [len(X)])
    assert np.array_equal(rows, X) and dense.is_attack[len(X) :].all()
    assert (copies >= X[y == 1]).all() and copies[:, :4].mean() > 0.45


def test_counts_and_a_few_flags_are_left_alone():
    (X, y), (few, _) = flags(100), flags(40)
    for values in X * 2, few:
        data = to_dataset(values, y)[0]
        assert Padded(ReturnsRows()).fit(data, 0) is data
