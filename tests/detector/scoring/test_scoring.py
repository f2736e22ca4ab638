import io
import json
import os
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.io.write import write_table

HEADER = "user,rate,proto,size,noise\n"
QUIET, LOUD = "007,0.1,tcp,150,0\n", "008,6.5,tcp,150,0\n"


@pytest.fixture
def score(cli, model_file, tmp_path):
    def run(text, *options, name="rows.csv"):
        (tmp_path / name).write_text(text)
        return cli("score", model_file, tmp_path / name, *options)

    return run


def table_of(ran):
    assert ran.status == 0, ran.err
    return pl.read_csv(io.StringIO(ran.out), infer_schema=False)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_the_command_and_python_agree(score, fitted, flows, tmp_path, ending):
    output = tmp_path / f"out.{ending}"
    totals = score(flows.write_csv(), "-o", output, "--keep", "no*", "--explain", "--json").json
    written, own = ds.read_table(output), fitted().score(flows, keep="noise", explain=True)
    assert written.columns == own.columns
    assert written["noise", "alert", "reason_1"].rows() == own["noise", "alert", "reason_1"].rows()
    np.testing.assert_allclose(written["score"], own["score"])
    assert (totals["rows"], totals["alerts"]) == (200, own["alert"].sum())


def test_kept_columns_stay_as_written(score):
    rows = table_of(score(HEADER + QUIET + LOUD, "--keep", "user", "--alerts-only"))
    assert rows["user", "predicted"].rows() == [("008", "flood")]
    assert "no column 'usr'" in score(HEADER + QUIET, "--keep", "usr").err


def test_a_kept_column_never_replaces_a_verdict(fitted, flows):
    verdicts = fitted().score(flows.with_columns(score=-1), keep=["score"])
    assert verdicts["input.score"].max() == -1 and verdicts["score"].min() >= 0


def test_no_alerts_and_no_rows_still_give_the_columns(score, fitted, flows, tmp_path):
    assert table_of(score(HEADER + QUIET, "--alerts-only")).shape == (0, 5)
    score(HEADER + QUIET, "--alerts-only", "-o", tmp_path / "none.parquet")
    assert pl.read_parquet(tmp_path / "none.parquet").shape == (0, 5)
    assert fitted().score(flows.clear(), explain=True).shape == (0, 14)


@pytest.mark.parametrize("n_sound", [1, 150])
@pytest.mark.parametrize("bad", ["009,1\n", "009,fast,tcp,150,0\n"])
def test_a_bad_row_is_marked_and_never_benign(score, bad, n_sound):
    ran = score(HEADER + QUIET * n_sound + bad * 3 + LOUD, "--alerts-only", "--explain")
    rows = table_of(ran)
    assert rows["alert", "predicted"].rows() == [(None, None)] * 3 + [("true", "flood")]
    assert rows["error"].is_null().to_list() == [False, False, False, True]
    assert rows["error"][0] in ran.err


def test_a_bad_cell_in_a_table_is_marked(fitted, flows):
    rows = flows.head(3).with_columns(rate=pl.Series(["6.5", "fast", "-"]))
    verdicts = fitted().score(rows)
    assert verdicts["error"].to_list() == [
        None,
        "row 2: 'fast' in column 'rate' is not a number",
        None,
    ]
    assert verdicts["score"].is_null().to_list() == [False, True, False]
    with pytest.raises(ds.InputError, match="no row could be scored"):
        fitted().score(rows[1])


def test_a_looser_false_alarm_rate_alerts_more(score, flows):
    strict, loose = (
        score(flows.write_csv(), "--json", "--false-alarm-rate", rate).json for rate in (0.05, 0.4)
    )
    assert strict["alerts"] < loose["alerts"]
    assert all(row["alert"] == (row["score"] > loose["threshold"]) for row in loose["verdicts"])
    assert score(flows.write_csv(), "--false-alarm-rate", 1e-5).status == 2


def test_an_input_is_never_overwritten(score, tmp_path):
    assert score(HEADER + QUIET, "-o", tmp_path / "rows.csv").status == 2
    assert (tmp_path / "rows.csv").read_text() == HEADER + QUIET


def test_entities_are_ranked_across_files(fitted, flows, tmp_path):
    flows = flows.with_columns(day=np.datetime64("2024-01-01") + np.arange(200)[::-1])
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, part in zip(paths, flows.iter_slices(100), strict=True):
        part.write_csv(path)
    ranked = fitted().rank(paths, group="user", time="day", explain=True)
    verdicts = fitted().score(flows, keep=["user", "day"], explain=True)
    assert ranked["peak_score"].is_sorted(descending=True) and ranked.height == 9
    for entity in ranked.iter_rows(named=True):
        own = verdicts.filter(user=entity["user"])
        alerts, peak = own.filter("alert"), own.row(own["score"].arg_max(), named=True)
        assert (entity["rows"], entity["alerts"]) == (own.height, alerts.height)
        assert entity["peak_score"] == peak["score"]
        assert entity["reason_1_value"] in own.filter(score=peak["score"])["reason_1_value"]
        assert entity["first_alert"] == datetime.fromisoformat(str(alerts["day"].min()))
        assert entity["predicted"] in alerts["predicted"].mode()


def test_the_command_ranks(score):
    text = HEADER + QUIET + LOUD + LOUD
    rows = table_of(score(text, "--group", "user"))["user", "first_alert_row", "predicted"].rows()
    assert rows == [("008", "2", "flood"), ("007", None, None)]
    assert len(score(text, "--group", "user", "--alerts-only", "--json").json["entities"]) == 1
    assert "name the users or hosts with --group" in score(text, "--rank").err


def test_formulas_stay_text_in_csv(score):
    rows = table_of(
        score(HEADER + "=1+1,6.5,@SUM(A1),150,0\n", "--keep", "user", "--keep", "proto")
    )
    assert rows["user", "proto"].row(0) == ("'=1+1", "'@SUM(A1)")


def test_sandbox_reports_are_scored_directly(cli, tmp_path):
    def report(name, counts):
        calls = [{"api": api, "category": "system"} for api, n in counts.items() for _ in range(n)]
        behaviour = {"processes": [{"pid": 1, "calls": calls}], "apistats": {"1": counts}}
        content = {"info": {"version": "2.0.7"}, "behavior": behaviour}
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    table = pl.DataFrame({"api:CryptEncrypt": [0, 4] * 40, "label": ["goodware", "ransom"] * 40})
    ds.fit(table, method="all", model="forest").save(tmp_path / "model.sieve")
    paths = [
        report("a.json", {"CryptEncrypt": 5}),
        report("b.json", {"Sleep": 1}),
        report("c.json", {}),
    ]
    verdicts = cli("score", tmp_path / "model.sieve", *paths, "--json").json["verdicts"]
    assert [(row["report"], row["alert"]) for row in verdicts] == [
        (str(path), alert) for path, alert in zip(paths, [True, False, None], strict=True)
    ]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_call_that_a_table_of_reports_lacks_is_zero(tmp_path, ending):
    counts = {"api:Sleep": [0, 4, 4] * 30, "api:Open": [1, 2] * 45, "label": [1, 0, 0] * 30}
    detector = ds.fit(pl.DataFrame(counts), method="all", model="forest")
    write_table(pl.DataFrame({"api:Open": [1]}), tmp_path / f"new.{ending}")
    verdicts = detector.score(tmp_path / f"new.{ending}", explain=True)
    assert verdicts["alert", "reason_1", "reason_1_value"].row(0) == (True, "api:Sleep", "0")
    with pytest.raises(ds.InputError, match="lacks columns"):
        detector.score(pl.DataFrame({"api:Open:called": [1]}))


def test_a_stream_is_answered_row_by_row_until_the_pipe_closes(model_file):
    command = [sys.executable, "-X", "importtime", "-m", "driftsieve", "score", model_file, "-"]
    log = model_file.with_name("notes")
    with log.open("w") as notes:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": notes}
        process = subprocess.Popen(command, text=True, bufsize=1, **pipes)

    def answer(text):
        process.stdin.write(text)
        return process.stdout.readline()

    assert answer(HEADER + QUIET).startswith("score,")
    assert ",false,benign," in process.stdout.readline()
    assert answer("009,fast,tcp,150,0\n").startswith(",,,,line 3")
    assert ",true,flood," in answer(HEADER + LOUD)
    process.stdout.close()
    process.stdin.write(LOUD)
    assert process.wait(60) == 0
    process.stdin.close()
    said = log.read_text()
    assert "Traceback" not in said and "BrokenPipe" not in said
    assert "numba" in said and " sklearn" not in said and " xgboost" not in said


def test_json_lines_are_streamed_with_their_types(model_file):
    command = [sys.executable, "-m", "driftsieve", "score", model_file, "-", "--format", "jsonl"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--keep", "user"], text=True, bufsize=1, **pipes) as process:
        process.stdin.write(HEADER + LOUD)
        verdict = json.loads(process.stdout.readline())  # before the input has ended
    assert (verdict["alert"], verdict["predicted"], verdict["error"]) == (True, "flood", None)
    assert verdict["user"] == LOUD.split(",")[0]


@pytest.mark.parametrize("more", [["xml"], ["jsonl", "--json"], ["jsonl", "-o", "out.csv"]])
def test_a_format_that_cannot_be_given_is_refused(cli, model_file, more):
    ran = cli("score", model_file, "rows.csv", "--format", *more)
    assert ran.status == 2 and "format" in ran.err


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_escapes_do_not_reach_a_terminal(score, monkeypatch):
    screen, terminal = os.openpty()
    with os.fdopen(terminal, "w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        ran = score(HEADER + "\x1b[2J[red],6.5,tcp,1,0\n1,\x1b[2J,tcp,1,0\n", "--keep", "user")
        shown = os.read(screen, 4096).decode()
    os.close(screen)
    assert "[2J[red]" in shown and "\x1b" not in shown + ran.err


def test_a_misspelt_column_to_keep_is_looked_for_among_all(fitted, flows, tmp_path):
    flows.write_csv(tmp_path / "flows.csv")
    with pytest.raises(ds.InputError, match="did you mean 'user'"):
        fitted().score(tmp_path / "flows.csv", keep="userr")


def test_so_is_a_misspelt_group(fitted, flows, tmp_path):
    flows.write_csv(tmp_path / "flows.csv")
    with pytest.raises(ds.InputError, match="did you mean 'user'"):
        fitted().rank(tmp_path / "flows.csv", group="userr")


def test_a_ranking_gives_dates_as_dates(cli, model_file, flows, tmp_path):
    flows.with_columns(day=pl.lit("2010-11-01")).write_csv(tmp_path / "days.csv")
    line = "score", model_file, tmp_path / "days.csv", "--group", "user", "--time", "day"
    assert set(table_of(cli(*line))["first_alert"]) == {"2010-11-01"}
    assert cli(*line, "--json").json["entities"][0]["first_alert"] == "2010-11-01"
