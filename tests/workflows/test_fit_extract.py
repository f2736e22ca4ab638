"""Models that store their steps, and so take raw logs."""

import copy
import runpy
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import driftsieve as ds
from driftsieve.detector.pipeline import ScoringOptions
from driftsieve.detector.stream import ScoringStream

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = {"method": "info-gain", "model": "boosted", "max_features": 6}


def generated(factory, script, **settings):
    folder = factory.mktemp(script)
    runpy.run_path(str(EXAMPLES / f"{script}.py"))["write"](folder, **settings)
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = generated(tmp_path_factory, "make_flows", n_days=3)
    flows = ds.extract_labels(folder / "conn.log", folder / "rules.csv")
    flows.write_parquet(folder / "labelled.parquet")
    detector = ds.fit(folder / "labelled.parquet", extract="windows", time="ts", **QUICK)
    detector.save(folder / "model.sieve")
    return folder


@pytest.fixture(scope="module")
def days():
    """Users of very different habits. An attack is five times the user's own usual count."""
    rng, start = np.random.default_rng(0), date(2024, 1, 1)
    rows = [
        (f"u{user}", start + timedelta(day), (1 + 4 * is_bad) * (5 + user) + rng.random(), is_bad)
        for day in range(120)
        for user in range(30)
        for is_bad in [int(day > 65 and rng.random() < 0.06)]
    ]
    return pl.DataFrame(rows, ["user", "day", "files", "label"], orient="row")


def test_raw_logs_and_their_extracted_tables_get_the_same_verdicts(site, cli):
    detector = ds.load(site / "model.sieve")
    verdicts = detector.score(site / "conn.log", explain=True)
    assert verdicts.columns[:3] == ["host", "window", "score"]
    assert 0 < verdicts["alert"].sum() < len(verdicts) / 2
    for step in ("flows", "windows"):
        assert cli("extract", step, site / "conn.log", "-o", site / f"{step}.csv").status == 0
        found = detector.score(site / f"{step}.csv")
        assert found["score"].to_list() == pytest.approx(verdicts["score"].to_list())
    assert set(detector.rank(site / "conn.log")["host"]) == set(verdicts["host"])
    assert len(detector.contributions(site / "conn.log")) == len(verdicts)
    assert cli("info", site / "model.sieve", "--json").json["extract"] == ["flows", "windows"]


def test_evaluate_drift_adapt_and_update_take_raw_logs(site, cli):
    detector, flows = ds.load(site / "model.sieve"), pl.read_parquet(site / "labelled.parquet")
    figures = ds.evaluate(detector, ds.extract_windows(flows)).figures()
    assert ds.evaluate(detector, flows).figures() == figures
    other = flows.with_columns(pl.col("label").replace("benign", "fine")).rename({"label": "kind"})
    assert ds.evaluate(detector, other, label="kind", benign="fine").figures() == figures
    assert ds.drift(detector, site / "conn.log").to_dict()["rows"] >= figures["rows"]
    cli("drift", site / "model.sieve", site / "conn.log", "-o", site / "to-label.csv")
    assert {"host", "window", "label"} < set(ds.read_table(site / "to-label.csv").columns)
    for successor in (
        ds.update(detector, flows),
        ds.adapt(detector, site / "conn.log", false_alarm_rate=0.02),
    ):
        assert successor.steps == detector.steps
        assert successor.score(site / "conn.log")["alert"].any()


@pytest.mark.parametrize("extract", [(), "windows"])
def test_windows_of_another_length_are_refused(site, extract):
    flows = pl.read_parquet(site / "labelled.parquet")
    detector = ds.fit(flows if extract else ds.extract_windows(flows), extract=extract, **QUICK)
    ds.extract_windows(flows, window="1h").write_csv(site / "hours.csv")
    for use in (detector.score, lambda path: ds.evaluate(detector, path)):
        with pytest.raises(ds.InputError, match="'setting:window' is 3600, not 300"):
            use(site / "hours.csv")


def test_windows_of_two_lengths_are_not_learned_from_together(site):
    tables = [ds.extract_windows(site / "labelled.parquet", window=each) for each in ("5m", "1h")]
    with pytest.raises(ds.InputError, match="other settings"):
        ds.fit(pl.concat(tables), **QUICK)


def test_a_pushed_stream_gets_the_verdicts_of_the_file(site):
    detector, flows = ds.load(site / "model.sieve"), ds.read_table(site / "conn.log")
    stream = ScoringStream(detector, ScoringOptions())
    batches = [batch for rows in flows.iter_slices(3000) for batch in stream.push(rows)]
    scores = np.concatenate([batch.verdicts.score for batch in [*batches, *stream.flush()]])
    assert scores.tolist() == detector.score(site / "conn.log")["score"].to_list()


@pytest.mark.parametrize(("step", "clock"), [("flows", "time"), ("windows", "window")])
def test_steps_split_by_their_own_time(site, step, clock):
    flows = site / "labelled.parquet"
    named, plain = (ds.fit(flows, extract=step, **time, **QUICK) for time in ({"time": "ts"}, {}))
    assert plain.roles.time == clock
    assert plain.training["held_out"] == named.training["held_out"]
    assert plain.fit_result.left_out == named.fit_result.left_out
    assert ds.fit(flows, extract=step, ignore=clock, **QUICK).roles.time is None


def test_flows_whose_times_allow_no_split_are_split_at_random(site):
    flows = pl.read_parquet(site / "labelled.parquet")
    apart = flows.sort(pl.col("label") != "benign").with_columns(flows["ts"].sort())
    for table in (apart, flows.drop("ts")):
        assert ds.fit(table, extract="flows", **QUICK).roles.time is None


def test_fit_takes_the_layer_of_the_bytes(site, cli):
    options = ["--extract", "windows", "--bytes-at", "ethernet", "--method", "all"]
    cli("fit", site / "labelled.parquet", *options, "--model", "linear", "-o", site / "e.sieve")
    assert ds.load(site / "e.sieve").steps[0].bytes_at == "ethernet"


@pytest.mark.parametrize(
    ("step", "method", "is_used"),
    [("flows", "all", False), ("flows", "novelty", True), ("windows", "all", True)],
)
def test_only_a_classifier_of_flows_does_without_rarity(site, step, method, is_used):
    model = "linear" if method == "all" else "auto"
    detector = ds.fit(site / "labelled.parquet", extract=step, method=method, model=model)
    assert ("destination_rarity" in detector.features) == is_used


def test_a_model_of_flows_judges_one_raw_record(site):
    detector = ds.fit(site / "labelled.parquet", extract="flows", method="all", model="boosted")
    rows = ds.read_table(site / "conn.log").head(5)
    expected = detector.score(rows)["score"].to_list()
    assert [detector.score_one(each)["score"] for each in rows.to_dicts()] == pytest.approx(
        expected
    )


def test_score_one_refuses_a_lone_flow_if_the_model_needs_those_before_it(site):
    options = {"method": "all", "model": "boosted", "use": "destination_rarity"}
    detector = ds.fit(site / "labelled.parquet", extract="flows", **options)
    with pytest.raises(ds.InputError, match="one raw record is too little"):
        detector.score_one(ds.read_table(site / "conn.log").row(0, named=True))
    with pytest.raises(ds.InputError, match="the record is empty"):
        detector.score_one({})


def test_a_newcomer_is_marked_and_can_alert_on_the_first_day(days, tmp_path, caplog):
    keywords = {"group": "user", "time": "day", "false_alarm_rate": 0.02, "max_features": 2}
    ds.fit(days, extract="history", **QUICK | keywords).save(tmp_path / "model.sieve")
    detector = ds.load(tmp_path / "model.sieve")
    new = days[-2:].with_columns(user=pl.Series(["calm", "thief"]), files=pl.Series([20.0, 150.0]))
    verdicts = detector.score(pl.concat([days, new]), explain=True)
    assert verdicts["short_past"][-3:].to_list() == [False, True, True]
    assert verdicts["alert"][-2:].to_list() == [False, True]
    assert verdicts["reason_1"][-1] == "files"
    assert (verdicts["alert"] == (verdicts["score"] > detector.threshold)).all()
    assert "too little past" in caplog.text
    table = ds.extract_history(pl.concat([days, new]), group="user", time="day")
    assert_frame_equal(detector.score(table, explain=True), verdicts)
    sums = (
        detector.contributions(table).sum_horizontal(ignore_nulls=False) + detector.baseline_score
    )
    assert sums[-3:].to_list() == [pytest.approx(verdicts["score"][-3]), None, None]
    for row in (-3, -1):
        found = detector.score_one(table.row(row, named=True))
        assert found == pytest.approx({name: verdicts[name][row] for name in found})
    with pytest.raises(ds.InputError, match="one raw record is too little"):
        detector.score_one(days.row(0, named=True))


def test_a_model_of_an_extracted_table_marks_a_short_past_too(days, tmp_path):
    def history(rows):
        return ds.extract_history(rows, group="user", time="day")

    detector = ds.fit(history(days), time="day", group="user", **QUICK)
    history(days.tail(900)).write_csv(tmp_path / "month.csv")
    assert detector.score(tmp_path / "month.csv")["short_past"].all()
    with pytest.raises(ds.InputError, match="lacks columns"):
        detector.score_one(days.row(0, named=True))


def test_insider_logs_go_through_every_command(tmp_path_factory, cli):
    folder = generated(tmp_path_factory, "make_insider_logs", n_users=20, n_days=60)
    model, steps = folder.parent / "insider.sieve", ("--extract", "insider", "--extract", "history")
    quick = ("--method", "all", "--model", "boosted")
    assert cli("fit", folder, *steps, "--peer", "role", *quick, "-o", model).status == 0
    assert cli("evaluate", model, folder, "--json").json["detection_rate"] > 0.8
    verdicts = ds.load(model).score(folder)
    assert verdicts.columns[:2] == ["user", "date"]
    assert_frame_equal(copy.deepcopy(ds.load(model)).score(ds.extract_insider(folder)), verdicts)
    (folder / "http.csv").unlink()
    assert "there is no http log" in cli("score", model, folder).err
