import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.data.arrays import to_dataset
from driftsieve.data.matrix import Matrix
from driftsieve.kernels.distances import nearest_centre
from driftsieve.learners.novelty import Novelty


@given(st.integers(0, 600), st.integers(1, 9), st.integers(1, 4), st.integers(0, 99))
def test_the_kernel_gives_the_plain_least_distance(n_rows, n_terms, n_centres, seed):
    rng = np.random.default_rng(seed)
    terms, offsets = rng.random((n_terms, n_rows), np.float32), rng.random(n_centres, np.float32)
    centres, precisions = rng.random((2, n_centres, n_terms), np.float32)
    plain = ((terms.T[:, None] - centres) ** 2 * precisions).sum(axis=2) + offsets
    found = nearest_centre(terms, centres, precisions, offsets)
    np.testing.assert_allclose(found, plain.min(axis=1), rtol=1e-5)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 4)), rng.random(3000) < 0.1
    X[:, :2] += rng.choice([-20, 20], (3000, 1))  # two clusters, on a diagonal
    return X + 9 * y[:, None] * [0, 0, 1, 0], y


@pytest.mark.parametrize("benign", [False, True])
def test_only_rows_outside_the_benign_clusters_are_raised(rows, benign):
    X, y = rows
    model = Novelty().fit(to_dataset(X, y ^ benign, benign=benign)[0], 0)
    assert np.mean(model.scores(Matrix.of_numbers(X[~y]), int(benign)) > 0.5) == pytest.approx(
        0.05, abs=0.01
    )
    probes = Matrix.of_numbers(np.array([[20, 20, 0, 0], [20, -20, 0, 0], [20, 20, 0, 1e9]]))
    ordinary, off_diagonal, beyond = model.scores(probes, int(benign))
    assert ordinary == 0.5 and min(off_diagonal, beyond) > 0.9


def test_no_centre_is_a_training_row(rows):
    X, y = rows
    data = to_dataset(np.r_[X[:200], np.full((50, 4), 1e6)], np.r_[y[:200], [False] * 50])[0]
    model = Novelty().fit(data, 0)
    gaps = np.abs(model.design.terms(data.matrix).T[:, None] - model.centres).max(axis=2)
    assert gaps.min() > 1e-3


def test_importance_goes_to_what_sets_attacks_apart(rows):
    importances = Novelty().fit_with_importances(to_dataset(*rows)[0], 0)[1]
    assert importances[2] > 0.9 * importances.sum()


def test_a_huge_value_in_a_tiny_column_is_novel_and_no_overflow(rows):
    X, y = rows
    model = Novelty().fit(to_dataset(X * 1e-20, y)[0], 0)
    assert model.scores(Matrix.of_numbers(np.full((1, 4), np.inf)), 0) > 0.99
