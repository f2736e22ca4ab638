import json

import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.data.runs import Runs
from driftsieve.errors import InputError
from driftsieve.io.sandbox.columns import PrefixLengths
from driftsieve.workflows.held_out import plan_table
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import prepare

QUICK = {"method": "all", "model": "naive-bayes"}


def report(*processes, **sections):
    behavior = {"processes": list(processes), "apistats": {"1": {"Whole": 4959}}}
    behavior["summary"] = {"file_written": ["c:\\late"]}
    return json.dumps({"behavior": behavior} | sections)


def calls_of(table):
    rows = table.select("^api:.*$").to_dicts()
    return ["".join(name[4:] * count for name, count in row.items()) for row in rows]


def test_nothing_of_the_whole_run_gets_into_a_start(put):
    calls = [
        {"api": "NtCreateFile", "arguments": {"filepath": "c:\\a", "file_handle": "0x4"}},
        {"api": "NtWriteFile", "arguments": {"file_handle": "0x4"}},
        {"api": "DeleteFileW", "arguments": {"filepath": "c:\\b"}},
    ]
    rest = {"strings": ["s"], "dropped": [{"name": "a.txt"}], "network": {"hosts": ["192.0.2.1"]}}
    path = put("r.json", report({"calls": calls}, **rest))
    assert ds.extract_sandbox(path, tokens=True, first=2).columns[2:] == [
        *("first_calls", "API:NtCreateFile", "API:NtWriteFile", "PAIR:NtCreateFile>NtWriteFile"),
        *("FILE:OPENED:c:\\a", "FILE:WRITTEN:c:\\a"),
    ]
    counts = ds.extract_sandbox(path, first=[1, 2, 3])
    assert counts["file:written", "file:deleted"].rows() == [(0, 0), (1, 0), (1, 1)]
    assert not {"api:Whole", "dropped:files"} & set(counts.columns)


def test_processes_merge_by_time_and_a_slow_clock_is_set_right(put):
    def process(born, **times):
        return {"first_seen": born, "calls": [{"api": a, "time": t} for a, t in times.items()]}

    path = put("r.json", report(process(1000, A=600, C=602, E=620), process(1001, B=1001, D=1010)))
    assert calls_of(ds.extract_sandbox(path, first="2,4,9")) == ["AB", "ABCD", "ABCDE"]
    assert calls_of(ds.extract_sandbox(path, first="500ms,2s,10s")) == ["A", "ABC", "ABCD"]


def test_capes_folded_calls_are_cut_and_its_times_read(put):
    calls = [
        {"api": "__anomaly__", "timestamp": "2022-04-26 23:59:50,000"},
        {"api": "A", "repeated": 3, "timestamp": "2022-04-26 23:59:59,500"},
        {"api": "B", "timestamp": "2022-04-27 00:00:01,000"},
    ]
    path = put("r.json", report({"calls": calls}))
    assert calls_of(ds.extract_sandbox(path, first="1,3,5")) == ["A", "AAA", "AAAAB"]
    assert calls_of(ds.extract_sandbox(path, first="1s,1.5s")) == ["AAAA", "AAAAB"]


@pytest.mark.parametrize(
    ("process", "first", "message"),
    [
        ({"calls": []}, 5, "no trace of calls"),
        ({"calls": [{"api": "A"}]}, "5s", "no times"),
        ({}, "0", "above zero"),
        ({}, "ten", "above zero"),
        ({}, "5,10s", "not both"),
    ],
)
def test_a_start_that_cannot_be_known_is_refused(put, process, first, message):
    with pytest.raises(InputError, match=message):
        ds.extract_sandbox(put("r.json", report(process)), first=first)


def test_lengths_read_back_as_they_are_stored():
    for given in ("20, 5,5", ["1.5m", "250ms"], 999_999_999):
        assert PrefixLengths.parse(str(PrefixLengths.parse(given))) == PrefixLengths.parse(given)


def sequences(n_runs, seed):
    """An attack makes a telling call somewhere among its first twelve."""
    rng = np.random.default_rng(seed)
    calls, is_attack = rng.choice(list("ABCDEFGHIJ"), (n_runs, 12)), np.arange(n_runs) % 2
    calls[is_attack == 1, rng.integers(12, size=n_runs // 2)] = "X"
    return pl.DataFrame({"calls": [" ".join(run) for run in calls], "labels": is_attack})


@pytest.mark.parametrize("time", [None, "day"])
def test_a_run_and_its_copies_are_never_split(time):
    runs = pl.concat([sequences(200, 0)] * 2).with_columns(
        day=pl.date(2020, 1, 1 + pl.row_index() % 25)
    )
    prepared = prepare(ds.extract_sandbox(runs, tokens=True, first="3,12"), Options(time=time))
    assert all(name.startswith(("API:", "PAIR:")) for name in prepared.encoder.names)
    plan = plan_table(prepared.data, prepared.runs, None, 0, None)
    units = prepared.runs.of_row if time else prepared.runs.of_row % 200
    assert not set(units[plan.final]) & set(units[plan.calibration])
    assert not set(units[plan.trial]) & set(units[plan.tested])


def test_one_budget_covers_every_look_at_a_growing_trace(cli, tmp_path):
    first, new = [2, 4, 6, 8, 10, 12], sequences(1200, 1)
    table = ds.extract_sandbox(sequences(1000, 0), tokens=True, first=first)
    ds.fit(table, ignore="*X*", false_alarm_rate=0.1, **QUICK).save(tmp_path / "blind.sieve")
    blind = ds.load(tmp_path / "blind.sieve")
    assert len(blind.calibration.benign_scores) == 100
    points = ds.evaluate(blind, new).to_dict()["starts"]
    assert points[0]["false_alarm_rate"] < points[-1]["false_alarm_rate"] <= 0.15

    detector = ds.fit(table, only="API:*", false_alarm_rate=0.1, **QUICK)
    verdicts, points = detector.score(new), ds.evaluate(detector, new).to_dict()["starts"]
    assert verdicts.height == new.height
    assert (verdicts["alert"] == verdicts["alert_after_calls"].is_not_null()).all()
    after = verdicts["alert_after_calls"].filter(new["labels"] == 1).fill_null(99)
    assert [point["calls"] for point in points] == first
    assert [point["detection_rate"] for point in points] == [(after <= n).mean() for n in first]
    assert points[0]["detection_rate"] < 0.4 < 0.95 < points[-1]["detection_rate"]
    cut = new.with_columns(pl.col("calls").str.head(11))  # six calls so far
    assert (
        detector.score(cut)["alert"] == (verdicts["alert_after_calls"].fill_null(99) <= 6)
    ).all()


def test_the_step_takes_reports_in_every_command(cli, generate, tmp_path):
    folder, model = generate("make_reports", per_year=15), tmp_path / "m.sieve"
    options = ["--extract", "sandbox", "--tokens", "--first", "5", "--first", "30"]
    fitted = cli("fit", folder, *options, "--method", "all", "--model", "naive-bayes", "-o", model)
    assert "first calls" in fitted.out
    page = tmp_path / "page.html"
    figures = json.loads(cli("evaluate", model, folder, "--json", "--report", page).out)
    assert [(point["calls"], point["runs"]) for point in figures["starts"]] == [(5, 90), (30, 90)]
    assert "Detection against calls" in page.read_text()
    assert ds.load(model).score(folder / "2020", keep="*").height == 15
    whole = tmp_path / "whole.csv"
    cli("extract", "sandbox", folder, "--tokens", "-o", whole)
    with pytest.raises(ds.InputError, match="fitted on --first 5,30 and these rows are whole runs"):
        ds.load(model).score(whole)


def test_runs_of_two_tables_stay_apart_though_their_names_agree():
    parts = [ds.extract_sandbox(sequences(2, seed), first="2,4") for seed in (0, 1)]
    assert Runs.find(pl.concat(parts, how="diagonal")).of_row.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_tables_of_starts_and_of_whole_runs_do_not_mix():
    parts = [ds.extract_sandbox(sequences(4, 0), first=first) for first in (2, None)]
    with pytest.raises(InputError, match="no length in 4 rows"):
        Runs.find(pl.concat(parts, how="diagonal"))


def test_real_traces_rebuild_their_summaries(real_data):
    paths = sorted((real_data / "malware" / "reports").glob("cuckoo*"))
    rebuilt = ds.extract_sandbox(paths, tokens=True, first=10**6).drop("first_calls")
    whole = ds.extract_sandbox(paths, tokens=True)
    assert rebuilt.equals(whole.drop("^(STRING|DROP|NETWORK:(HOST|DNS|HTTP|..._PORT)):.*$"))
    assert (
        ds.extract_sandbox(paths, first=3).select("^api:.*$").sum_horizontal().to_list() == [3] * 4
    )
