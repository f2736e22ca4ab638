import numpy as np
import pandas as pd
import pytest

import driftsieve as ds


@pytest.fixture(scope="module")
def xy():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.3
    values = rng.normal(size=(400, 4)) + np.outer(y, [3, 2, 0, 0])
    return pd.DataFrame(values, columns=list("abcd")), y


def kept(xy, **parameters):
    return "".join(ds.DriftSelector(**parameters).fit(*xy).get_feature_names_out())


def test_required_features_may_cost_exactly_the_limit(xy):
    limits = {"require": ["c", "d"], "costs": {"c": 0.1, "d": 0.2}}
    assert kept(xy, max_cost=0.3, **limits) == "cd"
    with pytest.raises(ds.InputError, match=r"the cost of 'c', 'd' is 0\.3"):
        kept(xy, max_cost=0.29, **limits)


def test_a_series_of_costs_is_matched_by_name(xy):
    assert kept(xy, costs=pd.Series({"d": 1, "c": 1, "b": 1, "a": 9}), max_cost=1) == "b"


def test_numpy_may_name_the_features(xy):
    assert kept(xy, require=np.int64(3), start_from=np.array(["a", "c"]), max_features=2) == "ad"


@pytest.mark.parametrize(
    "parameters",
    [
        {"costs": {"a": np.inf}},
        {"costs": {"a": "dear"}},
        {"costs": [1, 2, np.nan, 1]},
        {"costs": "prices.csv"},
        {"require": [True, False, False, False]},
        {"n_jobs": 1.5},
    ],
)
def test_senseless_limits_are_refused(xy, parameters):
    with pytest.raises(ds.InputError):
        kept(xy, **parameters)


@pytest.mark.parametrize("cv", [2.5, "3", [([0, 1], [400])], [[0, 1, 2]]])
def test_senseless_folds_are_refused(xy, cv):
    with pytest.raises(ds.InputError, match="folds are a count"):
        ds.SubsetScorer(*xy, cv=cv)


def test_lists_may_hold_text_and_times_may_be_durations(xy):
    X, y = xy
    rows = [
        [value, "udp" if is_attack else "tcp"] for value, is_attack in zip(X["c"], y, strict=True)
    ]
    assert ds.ForestClassifier(n_trees=5).fit(rows, y).score(rows, y) == 1
    selector = ds.DriftSelector(max_features=1).fit(
        rows, y, time=np.arange(400).astype("timedelta64[D]")
    )
    assert selector.support_.tolist() == [False, True]
