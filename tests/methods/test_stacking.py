import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.errors import InputError
from driftsieve.learners.forest import Forest
from driftsieve.methods.stacking.scenario import Neighbours, Scenario, sample_rows, stacking_folds
from driftsieve.models.stack import ALL_SCENARIOS
from driftsieve.search.run import Run

Stack = partial(ds.ScenarioStackingClassifier, cv=3, n_jobs=1)
SIGNS = {"leak": "night", "sabotage": "other_pcs", "theft": "usb"}


def days(n_rows=600, seed=0):
    """Each scenario raises one column; the rest is noise, text and gaps."""
    rng = np.random.default_rng(seed)
    label = rng.choice(["benign", *SIGNS], n_rows, p=[0.7, 0.1, 0.1, 0.1])
    columns = {f"noise_{n}": rng.normal(size=n_rows) for n in range(3)}
    columns["noise_0"][::7] = np.nan
    columns |= {sign: rng.normal(size=n_rows) + 5 * (label == k) for k, sign in SIGNS.items()}
    return pl.DataFrame(columns | {"role": rng.choice(["sales", "admin"], n_rows)}), label


def test_follows_scikit_learn():
    check_estimator(ds.ScenarioStackingClassifier(n_jobs=1), on_skip=None)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "paper"},
        {"with_inputs": True},
        {"model": ["linear", "boosted", DecisionTreeClassifier()]},
    ],
)
def test_names_the_scenarios_of_new_rows(settings):
    assert Stack(**settings).fit(*days()).score(*days(seed=1)) > 0.94


def test_each_scenario_selects_its_own_feature():
    fitted = Stack(scenario_size=1).fit(*days())
    assert fitted.features_ == {name: [sign] for name, sign in SIGNS.items()}
    assert fitted.support_.sum() == 3


def test_named_and_required_features_count_towards_the_limit():
    named = {"leak": ["noise_*"]}
    fitted = Stack(features=named, require="role", max_features=6).fit(*days())
    assert fitted.features_["leak"] == ["noise_0", "noise_1", "noise_2", "role"]
    assert {"usb", "role"} <= set(fitted.features_["theft"])
    assert "other_pcs" in fitted.features_["sabotage"]
    assert fitted.support_.sum() == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "papers"}, "did you mean 'paper'"),
        ({"model": "kn"}, "did you mean 'knn'"),
        ({"model": []}, "empty list"),
        ({"features": ["usb"]}, "features must be like"),
        ({"features": {"benign": "usb"}}, "no attack class 'benign'"),
        ({"features": {"leak": "usbs"}}, "usbs"),
        ({"features": {"leak": []}}, "empty list"),
        ({"features": {"leak": "noise_*"}, "max_features": 2}, "at most 2"),
        ({"cv": 1}, "cv must be"),
        ({"max_rows": "many"}, "max_rows must be"),
        ({"vote_weight": 2}, "between 0 and 1"),
    ],
)
def test_refuses_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        Stack(**settings).fit(*days(100))


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("split", ["time", "groups", "neither"])
def test_a_class_of_two_rows_is_no_obstacle(preset, split):
    X, y = days(300)
    y[:2] = "rare"
    X = X.with_columns(beacon=(y == "rare") * 9.0)
    roles = {split: np.arange(300) // 4} if split != "neither" else {}
    fitted = Stack(preset=preset, scenario_size=2).fit(X, y, **roles)
    assert fitted.score(X, y) > 0.93
    assert "beacon" in fitted.features_["rare"]
    if preset == "default":
        benign_chances = fitted.predict_proba(X)[:, 0]
        assert benign_chances[:2].max() < np.quantile(benign_chances[y == "benign"], 0.01)


def test_two_classes_and_sparse_input():
    rng = np.random.default_rng(0)
    X = (rng.random((400, 30)) < 0.2).astype(float)
    y = X[:, 3].astype(int)
    fitted = Stack(with_inputs=True).fit(csr_array(X[:300]), y[:300])
    assert fitted.score(csr_array(X[300:]), y[300:]) == 1


def test_a_scenario_of_one_period_or_one_user_is_still_detected():
    X, y = days()
    order = np.argsort(y != "leak", kind="stable")
    X, y, time = X[order], y[order], np.arange(600)
    for roles in ({"time": time}, {"groups": np.where(y == "leak", 0, 1 + time % 40)}):
        fitted, (new, truth) = Stack(vote_weight=0).fit(X, y, **roles), days(seed=1)
        assert (fitted.predict(new)[truth == "leak"] == "leak").mean() > 0.8


def test_folds_keep_users_together_or_follow_time():
    X, y = days()
    time, users = np.arange(600) // 3, np.arange(600) % 50
    folds = stacking_folds(to_dataset(X, y, time, users, None)[0], 5, 0)
    assert len(set(zip(users, folds, strict=True))) == 50
    assert set(folds) == set(range(5))
    folds = stacking_folds(to_dataset(X, y, time, None, None)[0], 5, 0)
    for name in set(y):
        assert (np.diff(folds[y == name]) >= 0).all()
        assert set(folds[y == name]) == set(range(5))


@pytest.mark.parametrize("learner", [Forest(20), Neighbours(1)])
def test_out_of_fold_scores_know_nothing_of_their_own_users(learner):
    rng = np.random.default_rng(0)
    users = np.arange(2000) // 5
    X, y = rng.normal(size=(400, 4))[users], rng.integers(2, size=400)[users]
    data = to_dataset(X, y, None, users, None)[0]
    scenario = Scenario(data, np.arange(2000), stacking_folds(data, 5, 0), Run())
    assert roc_auc_score(y, scenario.tune([learner])[1]) == pytest.approx(0.5, abs=0.1)
    assert roc_auc_score(y, scenario.fit(learner).probabilities(data.matrix)[:, 1]) > 0.95


def test_tuning_takes_the_better_setting():
    X, y = days()
    data = to_dataset(X, y != "benign", None, None, False)[0]
    scenario = Scenario(data, np.arange(600), stacking_folds(data, 3, 0), Run())
    good, blind = Neighbours(5), Neighbours(600)
    assert scenario.tune([blind, good])[0] == scenario.tune([good, blind])[0] == good


def test_the_sample_keeps_the_benign_rows_that_resemble_attacks():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    y = (np.arange(5000) < 100).astype(int)
    X[:130, 0] += 8
    data = to_dataset(X, y, None, None, None)[0]
    rows = sample_rows(data, data.is_attack, 200, Run())
    assert len(set(rows)) == 300
    assert set(range(130)) <= set(rows)


def test_sampling_benign_rows_does_not_inflate_the_scores():
    rng = np.random.default_rng(0)
    y = (rng.random(12_000) < 0.03).astype(int)
    X = rng.normal(size=(12_000, 3)) + 1.5 * y[:, None]
    fitted = Stack(max_rows=300, vote_weight=0).fit(X[:6000], y[:6000])
    assert fitted.predict_proba(X[6000:])[:, 1].mean() == pytest.approx(0.03, abs=0.012)


def test_threads_and_batches_change_nothing():
    X, y = days()
    one, two = (Stack(preset="paper", max_rows=200, n_jobs=n).fit(X, y) for n in (1, 2))
    assert np.array_equal(one.predict_proba(X), two.predict_proba(X))
    assert np.array_equal(one.predict_proba(X)[5:6], one.predict_proba(X[5:6]))


@pytest.fixture(scope="module")
def detector():
    X, y = days()
    settings = {"preset": "paper", "with_inputs": True, "scenario_size": 3, "cv": 2}
    return ds.fit(X.with_columns(label=y), method="scenario-stack", settings=settings, jobs=1)


def test_parts_are_the_base_learners_and_one_model(detector):
    X, y = days(seed=1)
    parts = detector.model.parts(detector.encoder.encode(X))
    assert list(parts) == ["leak (knn)", "sabotage (forest)", "theft (network)", ALL_SCENARIOS]
    truths = [*(y == name for name in SIGNS), y != "benign"]
    for scores, truth in zip(parts.values(), truths, strict=True):
        assert average_precision_score(truth, scores) > 0.85


def test_the_paper_preset_loads_without_scikit_learn(detector, tmp_path):
    X = days(seed=1)[0]
    detector.save(tmp_path / "stack.sieve")
    X.write_parquet(tmp_path / "new.parquet")
    program = (
        "import sys, driftsieve as ds;"
        "print(ds.load('stack.sieve').score(ds.read_table('new.parquet'))['score'].to_list());"
        "assert not {'sklearn', 'xgboost'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.strip() == str(detector.score(X)["score"].to_list())


@pytest.mark.parametrize(
    "damage",
    [{"targets": np.array([1, 2, 4])}, {"benign": 1}, {"with_inputs": False}, {"vote_weight": 3.0}],
)
def test_a_damaged_stack_is_refused(detector, tmp_path, damage):
    replace(detector, model=replace(detector.model, **damage)).save(tmp_path / "bad.sieve")
    with pytest.raises(InputError, match="inconsistent"):
        ds.load(tmp_path / "bad.sieve")


def test_features_are_named_on_the_command_line(cli, tmp_path):
    X, y = days()
    X.with_columns(label=y).write_csv(tmp_path / "days.csv")
    named = 'features={"leak": "night", "theft": ["us*"], "sabotage": ["other_pcs", "role"]}'
    files = tmp_path / "days.csv", "-o", tmp_path / "stack.sieve"
    fitted = cli(
        "fit", *files, "--method", "scenario-stack", "--set", named, "--jobs", 1, "--json"
    ).json
    assert set(fitted["features"]) == {"night", "usb", "other_pcs", "role"}


def test_the_threshold_holds_once_the_users_traits_have_moved():
    """Traits tell users apart, so held-out days of known users would give 23% false alarms."""
    rng = np.random.default_rng(0)
    user, day = np.divmod(np.arange(300 * 40), 40)

    def rows():
        is_attack = (user < 30) & (rng.random(len(user)) < 0.5)
        traits = rng.normal(size=(300, 4))[user] + 1.5 * is_attack[:, None]
        seen = np.datetime64("2024-01-01") + day
        values = pl.DataFrame(traits + 0.01 * rng.normal(size=traits.shape))
        return values.with_columns(label=is_attack.astype(int), user=user, seen=seen)

    roles = {"time": "seen", "group": "user", "settings": {"cv": 3}}
    detector = ds.fit(rows(), method="scenario-stack", false_alarm_rate=0.02, **roles)
    later = ds.evaluate(detector, pl.concat([rows() for _ in range(3)])).figures()
    assert later["false_alarm_rate"] < 0.04 and later["detection_rate"] > 0.2
