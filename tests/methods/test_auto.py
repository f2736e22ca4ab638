from collections import Counter

import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.learners.composite import unwrapped
from driftsieve.methods.auto.fading import fading_features
from driftsieve.methods.auto.selector import DriftSelector
from driftsieve.methods.auto.validation import choose_learner
from driftsieve.methods.outside import ResizedSelector
from driftsieve.search.run import Run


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


def test_the_curve_has_the_sizes_tried_and_marks_the_choice():
    selector, names = chosen(ds.make_drifting(4000), costs={"stable_*": 3})
    (point,) = [point for point in selector.curve_ if point["chosen"]]
    within = [each["added"] for each in selector.curve_ if each["size"] <= point["size"]]
    assert set(", ".join(within).split(", ")) == names
    assert selector.curve_[-1]["size"] == 28  # all but the fading ones
    assert point["cost"] == sum(3 if name.startswith("stable") else 1 for name in names)
    assert point["quality"] > selector.curve_[-1]["quality"] - 0.01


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


def test_without_a_limit_every_feature_that_helps_is_kept():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.5
    X = rng.normal(size=(4000, 90)) + 0.45 * y[:, None] * (np.arange(90) < 60)
    support = ds.DriftSelector().fit(X, y).support_
    assert support[:60].sum() >= 54 and support[60:].sum() <= 3


def test_one_perfect_feature_does_not_displace_those_that_could_stand_in():
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.3
    X = np.c_[y, rng.normal(size=(3000, 5)) + 2.5 * y[:, None], rng.normal(size=(3000, 6))]
    support = ds.DriftSelector().fit(X, y).support_
    assert support[1:6].sum() >= 3 and not support[6:].any()


def test_a_few_rows_cannot_show_that_a_feature_is_needless():
    rng = np.random.default_rng(0)
    y = np.arange(20) % 2
    assert ds.DriftSelector().fit(np.c_[y, rng.normal(size=(20, 5))], y).support_.all()


def marked_over_time(strength, classes=None):
    """One feature, which marks the attacks by `strength(age, class)`."""
    rng = np.random.default_rng(0)
    age = np.linspace(0, 1, 12_000)
    y = (rng.random(len(age)) < 0.3) * (1 if classes is None else classes(age, rng))
    X = (rng.normal(size=len(age)) + (y > 0) * strength(age, y))[:, None]
    return to_dataset(X, y, time=np.arange(len(age)))[0]


@pytest.mark.parametrize("moment", [0.25, 0.5, 0.6, 0.9])
def test_a_change_of_site_is_not_fading(moment):
    assert not fading_features(marked_over_time(lambda age, _: 3 * (age < moment)), 1).any()


def test_benign_rows_that_move_towards_the_attacks_are_not_fading():
    data = marked_over_time(lambda age, _: 3 * (1 - age))
    assert fading_features(data, 1).all()
    data.matrix.values[:, 0] += np.linspace(0, 3, data.n_rows)
    assert not fading_features(data, 1).any()


def test_a_mark_of_a_dwindling_class_is_not_fading():
    def classes(age, rng):
        return 1 + (rng.random(len(age)) < 0.1 + 0.85 * age)

    assert not fading_features(marked_over_time(lambda _, y: 3 * (y == 1), classes), 1).any()
    assert fading_features(marked_over_time(lambda age, _: 3 * (1 - age), classes), 1).all()


def members(X, y, **roles):
    learner = choose_learner(to_dataset(X, y, **roles)[0], Run()).detect.learner
    weights = Counter()
    for member, weight in zip(learner.members, learner.weights, strict=True):
        weights[type(unwrapped(member)).__name__] += weight
    return weights


def test_the_rows_decide_between_lines_and_trees():
    X = np.random.default_rng(0).normal(size=(2000, 20))
    assert members(X, X.sum(axis=1) > 2)["Linear"] > 0.4
    assert members(X, X[:, 0] * X[:, 1] > 0.3)["Linear"] < 0.15


def attacks_unlike_each_other(n_rows=4000):
    """Each class is odd in a feature of its own, so none tells anything of another."""
    rng = np.random.default_rng(0)
    y = np.where(rng.random(n_rows) < 0.3, rng.integers(1, 8, n_rows), 0)
    return rng.normal(size=(n_rows, 7)) + 25 * (y[:, None] == np.arange(1, 8)) * (-1) ** y[
        :, None
    ], y


def test_novelty_joins_and_catches_a_class_that_training_lacked():
    X, y = attacks_unlike_each_other()
    table = pl.DataFrame(X).with_columns(label=y)
    detector = ds.fit(table.filter(y != 7), false_alarm_rate=0.01, method="all")
    assert "novelty" in detector.training["model"]
    verdicts = detector.score(table.filter(y == 7), explain=True)
    assert verdicts["alert"].mean() > 0.9
    assert verdicts["reason_1"].mode().to_list() == ["column_6"]


def test_novelty_stays_out_while_benign_rows_keep_changing():
    X, y = attacks_unlike_each_other()
    time = np.arange(len(y))
    assert not members(np.c_[X, np.exp(time / 200)], y, time=time)["Novelty"]


@pytest.mark.parametrize("most", range(1, 8))
def test_a_limit_on_cost_does_not_pass_max_evaluations(most):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    data = to_dataset(rng.normal(size=(300, 6)) + y[:, None], y)[0]
    selector = ds.DriftSelector(costs=[1, 2, 1, 2, 1, 2], max_cost=4, max_evaluations=most)
    run = selector.start(data)
    selector.select(data, run)
    assert run.evaluations <= most


def test_a_larger_size_is_filled_with_the_features_dropped_last():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12))
    y = X[:, 0] + X[:, 10] * X[:, 11] > 0  # alone, the last two tell nothing
    selector = ResizedSelector(selector=DriftSelector(max_features=1), max_features=3)
    assert np.flatnonzero(selector.choose(to_dataset(X, y)[0], Run())).tolist() == [0, 10, 11]
