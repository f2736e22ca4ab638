import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.analysis.error_rates import ErrorRateEstimator
from driftsieve.analysis.staleness import StaleTest
from driftsieve.detector.calibration import Calibration


def rows(n_rows, share=0.2, benign=0.0, attack=2.0, seed=1):
    """Synthetic. Four features mark attacks by their mean, and one is noise."""
    rng = np.random.default_rng(seed)
    is_attack = rng.random(n_rows) < share
    marks = rng.normal(np.where(is_attack, attack, benign), 1, (4, n_rows)) + 20
    columns = dict(zip("abcd", marks, strict=True)) | {"noise": rng.normal(size=n_rows)}
    return pl.DataFrame(columns | {"label": np.where(is_attack, "attack", "benign")})


@pytest.fixture(scope="module", params=["forest", "naive-bayes"])
def detector(request):
    return ds.fit(rows(8000, seed=0), method="all", model=request.param, false_alarm_rate=0.01)


def drift(detector, table):
    return ds.drift(detector, table.drop("label"))


@pytest.mark.parametrize("share", [0, 0.002, 0.2, 0.6, 0.9])
@pytest.mark.parametrize("n_rows", [100, 10_000])
def test_another_share_of_attacks_is_not_stale(detector, share, n_rows):
    assert not drift(detector, rows(n_rows, share)).stale


def test_a_jump_in_alerts_is_not_passed_as_all_clear(detector):
    assert "Check whether they are attacks" in drift(detector, rows(2000, 0.6)).stale_reason
    assert "no large rise" in drift(detector, rows(2000, 0.25)).stale_reason


@pytest.mark.parametrize(("hurt", "is_stale"), [(30, True), (1, False)])
def test_sound_days_do_not_hide_a_stale_last_one(detector, hurt, is_stale):
    days = [
        rows(400, attack=0.9 if day == hurt else 2, seed=day).with_columns(
            day=pl.date(2024, 1, day)
        )
        for day in range(1, 31)
    ]
    table = pl.concat(days).drop("label")
    found = ds.drift(detector, table, time="day")
    assert not ds.drift(detector, table).stale
    assert found.stale == is_stale == ("2024-01-30" in found.stale_reason)


def test_drift_in_what_does_not_matter_is_not_stale(detector):
    found = drift(detector, rows(5000).with_columns(pl.col("noise") + 0.7))
    assert found.drifted and not found.stale


@pytest.mark.parametrize("moved", [{"attack": 1.3}, {"benign": 0.6}, {"benign": 0.6, "share": 0}])
def test_a_side_that_moves_towards_the_other_is_stale(detector, moved):
    assert drift(detector, rows(5000, **moved)).stale


def test_the_estimates_are_near_the_truth_without_drift():
    rng, threshold = np.random.default_rng(0), 0.7

    def scores(n_rows, mean):  # log-odds of variance twice their mean are true chances
        return 1 / (1 + np.exp(-rng.normal(mean, np.sqrt(2 * abs(mean)), n_rows)))

    held_out = Calibration(np.sort(scores(3000, -4)), np.sort(scores(3000, 4)))
    estimator = ErrorRateEstimator(held_out, threshold, 0.5)
    benign, attacks = scores(90_000, -4), scores(10_000, 4)
    found = estimator.estimate(
        np.bincount(estimator.edges.searchsorted([*benign, *attacks]), None, 224)
    )
    truth = (attacks <= threshold).mean(), (benign > threshold).mean(), 0.1
    np.testing.assert_allclose(found, truth, rtol=0.2)


@settings(max_examples=15, deadline=None)
@given(*[st.lists(st.sampled_from([0.0, 1.0]) | st.floats(0, 1), max_size=30)] * 3)
def test_any_scores_are_judged_and_batches_add_up(detector, benign, attacks, new):
    test = StaleTest(replace(detector, calibration=Calibration(np.sort(benign), np.sort(attacks))))
    counts = test.count(np.array(new * 9))
    assert (counts == 9 * test.count(np.array(new))).all()
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        assert test.judge(counts).stale in ((True, False) if len(new) > 2 else (False,))


def test_rows_without_a_verdict_are_stale(detector):
    test = StaleTest(detector)
    found = test.judge(test.count(np.r_[np.zeros(70), np.full(30, np.nan)]))
    assert found.stale and "30% of the rows get no verdict" in found.reason


@pytest.mark.parametrize("kind", ["novelty", "adapted"])
def test_detectors_of_normal_rows_tell_attacks_from_a_change_of_the_normal(kind):
    normal = rows(6000, 0, seed=2).drop("label")
    if kind == "novelty":
        detector = ds.fit(normal, method="novelty")
    else:
        detector = ds.adapt(ds.fit(rows(3000), method="all", model="linear"), normal)
    assert not drift(detector, rows(5000, 0)).stale
    outbreak = drift(detector, rows(5000, 0.3, attack=4))
    assert not outbreak.stale and "Check whether the alerts are attacks" in outbreak.stale_reason
    assert drift(detector, rows(5000, 0, benign=1.5)).stale
    assert drift(detector, rows(5000, 0, benign=9)).stale


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("detector/formats/*.sieve")))
def test_models_of_the_first_format_are_judged(path):
    detector = ds.load(path)
    test, held_out = StaleTest(detector), detector.calibration
    assert not test.judge(test.count(np.r_[held_out.benign_scores, held_out.attack_scores])).stale


def test_each_period_and_the_exit_status(cli, tmp_path):
    model, data, page = tmp_path / "a.sieve", tmp_path / "a.csv", tmp_path / "a.html"
    ds.fit(rows(4000, seed=0), method="all", model="linear").save(model)
    rows(3000, 0.6).drop("label").write_csv(data)
    assert cli("drift", model, data).status == 3
    ran = cli("drift", model, data, "--exit-on", "stale")
    assert ran.status == 0 and ran.out.startswith("Not stale. ")
    assert cli("drift", model, data, "--exit-on", "both").status == 2

    months = [
        rows(1000).with_columns(day=pl.date(2024, 1, 1)),
        rows(4000, attack=1, seed=3).with_columns(day=pl.date(2024, 2, 1)),
    ]
    pl.concat(months).drop("label").sample(fraction=1, shuffle=True, seed=0).write_csv(data)
    options = ["--time", "day", "--period", "month", "--exit-on", "stale", "--report", page]
    ran = cli("drift", model, data, *options, "--json")
    found = json.loads(ran.out)
    assert ran.status == 3 and found["stale"] is True
    assert [each["stale"] for each in found["periods"]] == [False, True]
    assert "Stale: the detector is likely to be hurt" in page.read_text()
