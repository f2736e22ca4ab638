import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.feature_selection import RFE
from sklearn.preprocessing import minmax_scale
from sklearn.svm import LinearSVC

import driftsieve as ds
from driftsieve.methods import svm_rfe


@pytest.mark.parametrize(("n_classes", "C"), [(2, 1.0), (2, 0.05), (4, 1.0)])
def test_ranks_as_scikit_learn_does(n_classes, C):
    X, y = make_classification(500, 16, n_informative=6, n_classes=n_classes, random_state=0)
    peer = RFE(LinearSVC(C=C, tol=1e-8), n_features_to_select=3).fit(minmax_scale(X), y)
    ours = ds.SVMRFESelector(max_features=3, C=C).fit(X, y)
    assert ours.ranking_.tolist() == peer.ranking_.tolist()


def test_of_tied_weights_the_later_column_goes_first():
    y = np.arange(100) % 2
    X = np.column_stack([np.zeros((100, 40)), y, y])
    assert ds.SVMRFESelector(max_features=1).fit(X, y).ranking_.tolist() == [*range(3, 43), 1, 2]


def test_a_wide_table_ends_at_the_size_asked_for():
    X, y = make_classification(200, 400, n_redundant=0, shuffle=False, random_state=0)
    selector = ds.SVMRFESelector(max_features=150, max_candidates=300).fit(X, y)
    assert selector.support_.sum() == 150
    assert np.count_nonzero(selector.ranking_ == selector.ranking_.max()) == 100


def test_sampled_rows_keep_what_marks_a_rare_class(monkeypatch):
    monkeypatch.setattr(svm_rfe, "_MAX_ROWS", 300)
    y = np.repeat([0, 1, 2], [3000, 3000, 6])
    X = np.column_stack([np.random.default_rng(0).random(len(y)), y == 1, y == 2])
    assert ds.SVMRFESelector(max_features=2).fit(X, y).support_.tolist() == [False, True, True]
