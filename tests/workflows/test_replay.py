from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB

import driftsieve as ds

QUICK = {"method": "info-gain", "model": "linear", "jobs": 1}
YEARLY = {"time": "seen", "start": "2022-01-01", "period": "year", "labels": 40}


@pytest.fixture(scope="module")
def table():
    rows = ds.make_drifting(2400, n_noise=1, n_redundant=0)
    return rows.filter(pl.col("seen").dt.year() < 2024)


@pytest.fixture(scope="module")
def found(table):
    return ds.replay(table, **YEARLY, **QUICK)


def year(table, number):
    return table.filter(pl.col("seen").dt.year() == number)


def test_the_figures_are_those_of_the_loop_run_by_hand(table):
    past, first, second = (year(table, number) for number in (2021, 2022, 2023))
    old = ds.fit(past, time="seen", jobs=1)
    picks = ds.drift(old, first.drop("label"), to_label=40).to_label_rows
    new = ds.update(old, pl.concat([past, first[picks]]), jobs=1)
    found = ds.replay(table, **YEARLY, baselines=False, jobs=1)
    assert {name: each.figures() for name, each in found.periods.items()} == {
        "2022": ds.evaluate(old, first).figures(),
        "2023": ds.evaluate(new, second).figures(),
    }
    assert found.to_dict()["baselines"] == {}


def test_every_strategy_starts_alike_and_gets_as_many_labels(found):
    runs = {name: found.figures(name) for name in ("drift", "uncertainty", "random", "none")}
    assert all(run[0] == runs["none"][0] for run in runs.values())
    assert [run[1]["labels_so_far"] for run in runs.values()] == [40, 40, 40, 0]
    assert found.mean()["f1"] == pytest.approx(np.mean([each["f1"] for each in runs["drift"]]))
    assert found.mean()["f1"] > found.mean("none")["f1"]


def test_no_period_is_learned_from_before_it_is_scored(table, found):
    is_last = pl.col("seen").dt.year() == 2023
    flipped = pl.col("label").replace({"benign": "ransomware", "ransomware": "benign"})
    wrong = table.with_columns(label=pl.when(is_last).then(flipped).otherwise("label"))
    mirror = ds.replay(wrong, **YEARLY, **QUICK).figures()[1]
    assert mirror["false_alarm_rate"] == found.figures()[1]["detection_rate"]


def test_the_first_rows_may_share_one_time(table):
    floor = pl.when(pl.col("seen").dt.year() == 2021).then(date(2021, 1, 1)).otherwise("seen")
    rows = table.with_columns(seen=floor).sample(fraction=1, shuffle=True, seed=0)
    found = ds.replay(rows, **YEARLY, baselines=False, jobs=1)
    assert [each["rows"] for each in found.figures()] == [len(year(rows, n)) for n in (2022, 2023)]
    assert found.figures()[1]["f1"] > 0.5


def test_small_periods_and_periods_without_attacks(table):
    is_quiet = (pl.col("seen").dt.year() == 2022) & (pl.col("label") != "benign")
    rows = pl.concat([year(table, 2021), year(table.filter(~is_quiet), 2022)[:3], table[-200:]])
    found = ds.replay(rows, **YEARLY, **QUICK)
    first, second = found.figures()
    assert (first["rows"], second["labels_so_far"]) == (3, 3)
    assert found.mean()["detection_rate"] == second["detection_rate"]


def test_python_objects_and_a_rate_carry_through(table):
    objects = {"method": ds.InfoGainSelector(max_features=3), "model": GaussianNB()}
    found = ds.replay(table, **YEARLY, **objects, false_alarm_rate=0.05, baselines=False)
    assert [each["features"] for each in found.figures()] == [3, 3]
    assert found.periods["2023"].asked_rate == 0.05


@pytest.mark.parametrize("start", ["2022", "2022-01", "1 Jan 2022", date(2022, 1, 1), 2022])
def test_the_start_is_read_like_any_time(table, found, start):
    same = ds.replay(table, **YEARLY | {"start": start}, **QUICK, baselines=False)
    assert same.figures() == found.figures()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": "soon"}, "start must be a date"),
        ({"start": "2020-01-01"}, "after the first row"),
        ({"start": "2030-01-01"}, "no later than the last"),
        ({"start": "2021-01-03"}, "rows before the start"),
        ({"period": "fortnight"}, "no period 'fortnight'"),
        ({"labels": 0}, "1 or more"),
        ({"time": "when"}, "when"),
        ({"checkpoint": "saved"}, "checkpoint"),
    ],
)
def test_bad_settings_are_refused(table, change, message):
    with pytest.raises(ds.InputError, match=message):
        ds.replay(table, **YEARLY | change, **QUICK)


def test_the_command(cli, table, found, tmp_path):
    rows, page = tmp_path / "rows.csv", tmp_path / "page.html"
    table.with_columns(pl.col("seen").dt.strftime("%d/%m/%Y")).write_csv(rows)
    options = [part for name, value in (YEARLY | QUICK).items() for part in (f"--{name}", value)]
    result = cli("replay", rows, *options, "--json", "--report", page).json
    assert [each["f1"] for each in result["periods"]] == [each["f1"] for each in found.figures()]
    assert result["baselines"]["none"]["mean"]["f1"] == found.mean("none")["f1"]
    assert f"the mean F1 is {found.mean()['f1']:.3f}" in page.read_text()
    lines = [
        line.split() for line in cli("replay", rows, *options, "--no-baselines").out.split("\n")
    ]
    assert [line[0] for line in lines if line and line[0].isdigit()] == ["2022", "2023"]
