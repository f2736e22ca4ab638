import numpy as np
import polars as pl
import pytest

import driftsieve as ds


def chosen(table, **settings):
    selector = ds.DriftSelector(**settings)
    selector.fit(table.drop("seen", "label"), table["label"], time=table["seen"])
    return selector, set(selector.get_feature_names_out())


@pytest.mark.parametrize("seed", range(3))
def test_stable_features_are_kept_and_fading_ones_and_noise_dropped(seed):
    selector, names = chosen(ds.make_drifting(8000, seed=seed))
    assert {name.split("_")[0] for name in names} <= {"stable", "redundant"}
    assert {f"stable_{number}" for number in range(1, 6)} <= names
    assert set(selector.feature_names_in_[selector.fading_]) == {f"fading_{n}" for n in range(1, 5)}


def test_without_drift_no_feature_is_set_aside():
    selector, names = chosen(ds.make_drifting(4000, drift=False), max_features=3)
    assert not selector.fading_.any() and all(name.startswith("fading") for name in names)


def test_the_curve_has_a_point_per_size_and_marks_the_choice():
    selector, names = chosen(ds.make_drifting(4000), costs={"stable_*": 3})
    (point,) = [point for point in selector.curve_ if point["chosen"]]
    assert {each["added"] for each in selector.curve_[: point["size"]]} == names
    assert point["cost"] == sum(3 if name.startswith("stable") else 1 for name in names)
    assert point["quality"] > selector.curve_[0]["quality"] + 0.2


def test_a_cheap_copy_replaces_a_dear_feature():
    _, names = chosen(ds.make_drifting(4000), costs={"stable_5": 50}, max_cost=5)
    assert names == {"stable_1", "stable_2", "stable_3", "stable_4", "redundant_1"}


def test_one_dear_feature_beats_several_cheap_weak_ones():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.3
    X = rng.normal(size=(4000, 4)) + y[:, None] * [3, 0.8, 0.8, 0.8]
    selector = ds.DriftSelector(costs=[10, 0.1, 0.1, 0.1], max_cost=10).fit(X, y)
    assert selector.support_.tolist() == [True, False, False, False]


def test_features_that_work_only_together_are_found():
    X = np.random.default_rng(0).normal(size=(3000, 15))
    selector = ds.DriftSelector().fit(X, X[:, 4] * X[:, 11] > 0)
    assert selector.get_support(indices=True).tolist() == [4, 11]


def test_a_copy_of_a_strong_feature_gives_way_to_a_weaker_independent_one():
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.5
    a, b = rng.normal(size=(2, 3000)) + y * np.array([[2], [0.8]])
    table = pl.DataFrame({"a": a, "copy": a, "b": b})
    assert list(ds.DriftSelector(max_features=2).fit(table, y).get_feature_names_out()) == [
        "a",
        "b",
    ]


def test_what_all_attack_classes_share_is_preferred_to_the_marks_of_one():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(6000) < 0.4, rng.integers(1, 7, 6000), 0)
    marks = (y[:, None] == np.arange(1, 7)) ^ (rng.random((6000, 6)) < 0.001)
    shared = rng.normal(size=6000) + 3.5 * (y > 0) * rng.choice([-1, 1], 6000)
    assert ds.DriftSelector(max_features=3).fit(np.c_[shared, marks], y).support_[0]


def test_no_time_at_all_still_gives_a_subset_within_the_limits():
    _, names = chosen(ds.make_drifting(2000), budget=0, max_features=3, require=["noise_4"])
    assert len(names) == 3 and "noise_4" in names
