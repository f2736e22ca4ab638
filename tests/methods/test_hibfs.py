import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold, train_test_split

import driftsieve as ds
from driftsieve.methods.mutual_information import Axis, shared_information


@pytest.fixture(scope="module")
def table():
    X, y = make_classification(400, 12, n_informative=5, n_redundant=4, random_state=1)
    return X.astype(np.float32), y


def plain_greedy(X, y, worth, size):
    """Every pair measured at every step."""
    relevance, axes = ds.mutual_information(X, y), [Axis.of(x, False) for x in X.T]
    picks = []
    for _ in range(size):
        worths = {
            f: worth(relevance[f], [shared_information(axes[f], axes[s]) for s in picks] or [0])
            for f in np.flatnonzero(relevance)
            if f not in picks
        }
        picks.append(max(worths, key=worths.get))
    return picks


def test_the_filter_and_mifs_pick_as_the_plain_greedy_search(table):
    picks = plain_greedy(*table, lambda own, shared: own / np.log(2) - np.mean(shared) / own, 6)
    assert ds.HIBFSSelector().fit(*table).filtered_.tolist() == picks
    picks = plain_greedy(*table, lambda own, shared: own - 0.5 * sum(shared), 4)
    assert ds.MIFSSelector(max_features=4).fit(*table).get_support(True).tolist() == sorted(picks)


def test_rank_scores_add_up_each_folds_elimination(table):
    X, y = table
    X, y = np.vstack([X, X.min(axis=0), X.max(axis=0)]), np.r_[y, 0, 1]
    folds = [(np.r_[train, 400, 401], test) for train, test in KFold(3).split(X[:400])]
    selector = ds.HIBFSSelector(cv=folds, max_features=2).fit(X, y)
    columns = np.sort(selector.filtered_)
    rfe = ds.SVMRFESelector(max_features=1)
    expected = sum(7 - rfe.fit(X[train][:, columns], y[train]).ranking_ for train, _ in folds)
    assert selector.rank_scores_[columns].tolist() == expected.tolist()
    assert sorted(selector.rank_scores_[selector.support_]) == sorted(expected)[-2:]


def test_it_keeps_the_fewest_features_of_the_best_accuracy(table):
    X, y = table
    assert ds.HIBFSSelector().fit(np.column_stack([X, y]), y).get_support(True).tolist() == [12]


def test_positive_only_cuts_the_filter_short(table):
    usual = ds.HIBFSSelector().fit(*table).filtered_.tolist()
    short = ds.HIBFSSelector(positive_only=True).fit(*table).filtered_.tolist()
    assert 0 < len(short) < len(usual)
    assert short == usual[: len(short)]


def test_with_an_svm_it_reaches_99_percent_on_nsl_kdd(real_data):
    table = ds.read_table(real_data / "network/nsl-kdd/KDDTrain+.txt.xz")
    table = table.drop("difficulty").with_columns(label=(table["label"] != "normal").cast(int))
    train, test = train_test_split(np.arange(len(table)), random_state=0)
    verdicts = ds.fit(table[train], method="hibfs", model="svm").score(table[test])
    assert (verdicts["alert"] == table[test]["label"].cast(bool)).mean() >= 0.99
