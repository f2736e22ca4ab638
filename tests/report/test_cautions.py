from dataclasses import replace

import polars as pl
import pytest

import driftsieve as ds
from driftsieve.report import cautions


def with_figures(detector, **figures):
    held_out = detector.training["held_out"] | figures
    return replace(detector, training=detector.training | {"held_out": held_out})


def test_a_sound_detector_needs_none(detector):
    assert cautions.of_detector(detector) == []


@pytest.mark.parametrize(
    ("n_benign", "rate", "is_named"),
    [(100, 0.03, False), (10_000, 0.03, True), (10**7, 0.015, False), (0, None, False)],
)
def test_a_broken_budget_is_named_only_beyond_noise(detector, n_benign, rate, is_named):
    judged = with_figures(detector, rows=n_benign + 50, attacks=50, false_alarm_rate=rate)
    found = [each.partition(":")[0] for each in cautions.of_detector(judged)]
    assert found == ["False alarms are 3.0 times the 1% asked for"] * is_named


def test_features_far_below_all_are_named(detector):
    (caution,) = cautions.of_detector(with_figures(detector, auc=0.39))
    assert "much worse than all of them (AUC 0.39 against" in caution
    assert cautions.of_detector(with_figures(detector, auc=None)) == []


def test_terminal_and_page_say_that_benign_rows_broke_the_budget(
    cli, page_of, detector, halves, tmp_path
):
    later = halves[1].with_columns(pl.col(r"^stable_\d$").exclude(pl.String) + 1)
    later.write_parquet(tmp_path / "later.parquet")
    detector.save(tmp_path / "m.sieve")
    evaluation = ds.evaluate(detector, later)
    words = f"are {evaluation.alerts.false_alarm_rate / 0.01:.1f} times the 1% asked for"
    assert words in page_of(evaluation).text
    assert words in cli("evaluate", tmp_path / "m.sieve", tmp_path / "later.parquet").out


@pytest.mark.parametrize("command", ["evaluate", "drift"])
def test_terminal_and_page_count_the_rows_without_a_verdict(
    cli, page_of, detector, halves, tmp_path, command
):
    later = halves[1].with_columns(
        pl.when(pl.int_range(pl.len()) >= 7).then(pl.col(detector.features))
    )
    later.write_parquet(tmp_path / "later.parquet")
    detector.save(tmp_path / "m.sieve")
    measure, words = getattr(ds, command), ": 7. `score` gives each one's error"
    assert words in page_of(measure(detector, later)).text
    assert words in " ".join(
        cli(command, tmp_path / "m.sieve", tmp_path / "later.parquet").out.split()
    )
    assert "could not be scored" not in page_of(measure(detector, halves[1])).text
