from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from driftsieve.data.arrays import to_dataset
from driftsieve.kernels.distances import nearest
from driftsieve.methods.stacking.scenario import Neighbours, Network


def rings(n_classes, seed):
    X = np.random.default_rng(seed).normal(size=(900, 2))
    y = np.argsort(np.argsort(np.hypot(*X.T))) * n_classes // 900
    return to_dataset(X, y, None, None, None)[0]


@given(st.integers(1, 600), st.integers(1, 5), st.integers(1, 20), st.integers(0, 99))
def test_nearest_rows_are_those_of_a_stable_sort(n_stored, n_terms, k, seed):
    rng, k = np.random.default_rng(seed), min(k, n_stored)
    stored, queries = (rng.integers(4, size=(n_terms, n)).astype("f4") for n in (n_stored, 9))
    squares = np.square(queries[:, :, None] - stored[:, None]).sum(axis=0)
    assert np.array_equal(nearest(stored, queries, k), np.argsort(squares, kind="stable")[:, :k])


def test_neighbours_agree_with_scikit_learn():
    data, new = rings(3, 0), rings(3, 1).matrix
    model = Neighbours(7).fit(data, 0)
    peer = KNeighborsClassifier(7).fit(model.design.terms(data.matrix).T, data.y)
    assert model.probabilities(new) == pytest.approx(peer.predict_proba(model.design.terms(new).T))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_network_predicts_as_the_one_it_was_copied_from(n_classes, monkeypatch):
    trained = []

    def recorded(*arguments, **keywords):
        trained.append(MLPClassifier(*arguments, **keywords))
        return trained[-1]

    monkeypatch.setattr("sklearn.neural_network.MLPClassifier", recorded)
    model, new = Network().fit(rings(n_classes, 0), 0), rings(n_classes, 1)
    probabilities = model.probabilities(new.matrix)
    expected = trained[0].predict_proba(model.design.terms(new.matrix).T.astype(float))
    assert probabilities == pytest.approx(expected, abs=1e-5)
    assert (probabilities.argmax(axis=1) == new.y).mean() > 0.9


@pytest.mark.parametrize(
    ("learner", "damage"),
    [
        (Neighbours(), {"k": 901}),
        (Neighbours(), {"labels": np.full(900, 2, np.int32)}),
        (Neighbours(), {"stored": np.zeros((3, 900), np.float32)}),
        (Network(4), {"weights": np.zeros((1, 5))}),
        (Network(4), {"hidden_weights": np.zeros((4, 1))}),
    ],
)
def test_damaged_arrays_are_refused(learner, damage):
    data = rings(2, 0)
    model = learner.fit(data, 0)
    model.check(data.matrix.n_categories, 2)
    with pytest.raises(ValueError, match="inconsistent"):
        replace(model, **damage).check(data.matrix.n_categories, 2)
