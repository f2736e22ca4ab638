"""What holds for the default, FeSA and the genetic selector alike."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import hstack, random_array
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds

TABLE = ds.make_drifting(1200, drift=False, n_noise=8, n_fading=1)
X, Y = TABLE.drop("seen", "label"), TABLE["label"]
QUICK = {
    "auto": ds.DriftSelector,
    "fesa": lambda **given: ds.FeSASelector(n_trees=5, cv=2, **given),
    "binary": lambda **given: ds.GeneticSelector(encoding="binary", generations=4, **given),
    "permutation": lambda **given: ds.GeneticSelector(generations=4, **given),
}
each_selector = pytest.mark.parametrize("make", QUICK.values(), ids=QUICK)


@pytest.mark.parametrize(
    "name", ["DriftSelector", "FeSASelector", "GeneticSelector", "AllSelector", "ForestClassifier"]
)
def test_scikit_learn_conventions(name):
    results = check_estimator(getattr(ds, name)(), on_skip=None)
    assert "failed" not in {result["status"] for result in results}


@each_selector
def test_a_seed_repeats_on_any_thread_count_and_leaves_global_state_alone(make):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    one, many = (make(max_features=4, n_jobs=n, random_state=7).fit(X, Y) for n in (1, 3))
    assert (one.support_ == many.support_).all()
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@each_selector
def test_size_requirement_and_cost_are_kept(make):
    costs = {"stable_*": 2, "stable_3": 9, "noise_*": 0.5}
    selector = make(max_features=4, require=["noise_3"], costs=costs, max_cost=5).fit(X, Y)
    names = list(selector.get_feature_names_out())
    prices = [costs.get(name, costs.get(name[:-1] + "*", 1)) for name in names]
    assert "noise_3" in names and 1 < len(names) <= 4 and sum(prices) <= 5


@each_selector
def test_a_text_column_is_one_feature(make):
    table = X.select("stable_1", "^noise_.*$")
    selector = make(max_features=1).fit(table, Y)
    assert selector.transform(table)[:, 0].tolist() == table["stable_1"].to_list()


def test_polars_output_keeps_the_types_of_its_columns():
    selector = ds.InfoGainSelector(max_features=9).set_output(transform="polars")
    assert selector.fit_transform(X, Y).equals(X.select(selector.get_feature_names_out()))


@each_selector
def test_asking_for_more_features_than_there_are_gives_both_numbers(make):
    with pytest.warns(UserWarning, match="up to 21 features, and there are 17"):
        assert make(max_features=21).fit(X, Y).support_.any()


@pytest.mark.parametrize("name", ["auto", "fesa"])
def test_pure_noise_keeps_one_column_and_says_so(name, caplog):
    assert QUICK[name]().fit(X.select("^noise_.*$"), Y).support_.sum() == 1
    assert "no feature tells the classes apart" in caplog.text


@pytest.mark.parametrize("name", ["auto", "fesa", "permutation"])
def test_a_sparse_table_too_large_to_be_dense(name):
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.3
    marks = rng.random((100_000, 3)) < np.where(y, 0.6, 0.05)[:, None]
    wide = hstack([random_array((100_000, 99_997), density=2e-5, rng=rng), marks]).tocsr()
    selector = QUICK[name](max_features=3).fit(wide, y)
    assert selector.transform(wide).shape == (100_000, 3)
    assert name != "auto" or selector.support_[-3:].all()


def test_only_subsets_within_the_cap_are_bred():
    sizes = []

    def note_size(model, features, y):
        sizes.append(features.shape[1])
        return model.score(features, y)

    wide = np.random.default_rng(0).normal(size=(60, 1000))
    settings = {"encoding": "binary", "population_size": 10, "generations": 8, "metric": note_size}
    ds.GeneticSelector(max_features=10, **settings).fit(wide, np.arange(60) % 2)
    assert len(sizes) > 60 and set(sizes) <= set(range(1, 11))


def test_a_selector_with_its_own_scorer_works_in_a_grid_search():
    selector = ds.GeneticSelector(generations=2, metric=make_scorer(f1_score), n_jobs=-1)
    pipeline = make_pipeline(selector, ds.ForestClassifier(n_trees=10))
    search = GridSearchCV(pipeline, {"geneticselector__max_features": [1, 5]}, cv=2)
    search.fit(X, (Y != "benign").to_numpy())
    assert search.best_params_ == {"geneticselector__max_features": 5}


class Fussy(GaussianNB):
    def fit(self, X, y):
        if X.max() > 1e6:
            raise ValueError("too large")
        return super().fit(X, y)


def test_failing_subsets_rank_last_and_all_failing_is_an_error():
    numbers = X.select("^stable_[345]$").to_numpy() * [1e7, 1, 1]
    selector = ds.GeneticSelector(model=Fussy(), population_size=10, generations=3)
    assert selector.fit(numbers, Y).support_.tolist() == [False, True, True]
    with pytest.raises(ds.InputError, match=r"no subset could be scored.*too large"):
        selector.fit(numbers * 1e7, Y)


def test_tied_columns_are_chosen_alike_under_any_hash_seed():
    program = (
        "import driftsieve as ds; t = ds.make_drifting(400);"
        "t = t.select('label', **{n: t['stable_1'] for n in 'abcd'}, e='stable_3', f='stable_3');"
        "print(ds.select(t, use=list('abcdef'), max_features=2).features)"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert printed == {b"['a', 'e']\n"}
