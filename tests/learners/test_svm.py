import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.datasets import make_blobs, make_circles, make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

from driftsieve.data.arrays import to_dataset
from driftsieve.errors import InputError
from driftsieve.kernels.distances import similarities
from driftsieve.learners import svm
from driftsieve.learners.svm import SVM, SquaredHinge


def accuracy(model, X, y):
    return (model.probabilities(to_dataset(X, y)[0].matrix).argmax(axis=1) == y).mean()


@given(st.integers(0, 10_000), st.sampled_from([0.01, 1, 100]))
def test_the_solver_reaches_liblinears_loss(seed, C):
    X, y = make_classification(120, 6, random_state=seed)
    X, costs = X.astype(np.float32), C * (1 + np.arange(120) % 3)

    def loss(w):
        return w @ w / 2 + costs @ np.maximum(0, 1 - (2 * y - 1) * (X @ w)) ** 2

    peer = LinearSVC(fit_intercept=False, tol=1e-9).fit(X, y, costs).coef_[0]
    assert loss(SquaredHinge(y == 1, costs, np.eye(6) / 2).solve(X)) <= loss(peer) * (1 + 1e-4)


def test_similarities_are_the_radial_kernel():
    terms = np.random.default_rng(0).normal(size=(5, 40)).astype(np.float32).clip(0)
    near = similarities(terms, terms[:, :7].copy(), 0.3)
    assert near == pytest.approx(rbf_kernel(terms.T, terms.T[:7], gamma=0.3), abs=1e-5)


@pytest.mark.parametrize("n_features", [8, 1100])
def test_linear_log_odds_are_a_multiple_of_the_margin(n_features):
    data, _ = to_dataset(*make_classification(300, n_features, weights=[0.8], random_state=0))
    model = SVM("linear", C=1).fit(data, 0)
    terms = model.design.terms(data.matrix).T
    margins = LinearSVC(dual=False).fit(terms, data.y).decision_function(terms)
    log_odds = logit(model.probabilities(data.matrix)[:, 1])
    assert log_odds / np.median(log_odds / margins) == pytest.approx(margins, abs=0.02)


@pytest.mark.parametrize("n_rows", [200, 3000])
def test_the_radial_machine_learns_a_ring_alike_on_any_threads_and_batch(n_rows):
    data, _ = to_dataset(*make_circles(n_rows, noise=0.08, factor=0.4, random_state=0))
    model = SVM(n_landmarks=200 if n_rows == 200 else 64).fit(data, 0, 2)
    model.check(data.matrix.n_categories, 2)
    assert accuracy(model, *make_circles(500, noise=0.08, factor=0.4, random_state=1)) > 0.98
    again = SVM(n_landmarks=model.landmarks.shape[1]).fit(data, 0, 1)
    one_row = again.probabilities(data.matrix.take_rows(slice(7, 8)))
    assert (one_row == model.probabilities(data.matrix, 2)[7]).all()


def test_a_rare_class_is_kept_whole_when_rows_are_sampled(monkeypatch):
    monkeypatch.setattr(svm, "_MAX_ROWS", 100)
    X, y = make_blobs([5000, 8], centers=[[0, 0], [7, 7]], random_state=0)
    data, _ = to_dataset(X, y)
    alerts = SVM(n_landmarks=16).fit(data, 0).probabilities(data.matrix)[:, 1] > 0.5
    assert alerts[y == 1].all()
    assert alerts[y == 0].mean() < 0.002


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_several_classes_and_constant_columns(kernel):
    X, y = make_blobs(150, centers=[[0, 9], [9, 0], [-9, -9]], random_state=0)
    assert accuracy(SVM(kernel).fit(to_dataset(X, y)[0], 0), X, y) == 1
    assert accuracy(SVM(kernel).fit(to_dataset(0 * X, y > 0)[0], 0), 0 * X, y > 0) == 2 / 3


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="no kernel 'poly'"):
        SVM("poly")
    with pytest.raises(InputError, match="must be above 0"):
        SVM(C=0)


def test_landmarks_that_nearly_coincide():
    X = np.random.default_rng(0).normal(size=(4000, 1))
    y = abs(X[:, 0]) > 1
    assert accuracy(SVM().fit(to_dataset(X, y)[0], 0), X, y) > 0.99
