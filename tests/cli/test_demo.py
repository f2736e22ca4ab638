import re
import shlex
import tempfile
from pathlib import Path

import polars as pl

import driftsieve as ds


def test_the_story_is_true_and_its_report_can_be_repeated(cli, tmp_path, monkeypatch):
    result = cli("demo", "-o", tmp_path / "new" / "folder", "--json").json
    auto, gain = result["methods"]["auto"], result["methods"]["info-gain"]
    assert not [name for name in auto["features"] if name.startswith(("fading", "noise"))]
    assert auto["later"]["detection_rate"] > max(0.9, gain["later"]["detection_rate"] + 0.1)
    assert auto["later"]["false_alarm_rate"] < 0.015
    assert (auto["drifted"], gain["drifted"]) == (False, True)
    assert set(gain["moved"]) == {name for name in gain["features"] if name.startswith("fading")}

    logs = result["logs"]
    assert {each["predicted"] for each in logs["incidents"][:2]} == {"c2", "scan"}
    assert logs["before"]["false_alarm_rate"] > 0.1 > 0.02 > logs["after"]["false_alarm_rate"]
    assert logs["drifted"] and logs["after"]["detection_rate"] > 0.85

    monkeypatch.chdir(result["folder"])
    caught = pl.read_csv("verdicts.csv").filter(label="ransomware")["alert"].mean()
    assert caught == auto["later"]["detection_rate"]
    threshold = ds.load("auto.sieve").threshold
    (command,) = re.findall("<pre>driftsieve (.*)</pre>", Path(result["report"]).read_text("utf-8"))
    again = cli(*shlex.split(command), "--json").json
    assert (again["features"], again["threshold"]) == (auto["features"], threshold)


def test_writes_nothing_here_and_its_commands_give_its_results(cli, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir(mode=0o555)
    monkeypatch.chdir(here)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ran = cli("demo")
    assert (ran.status, list(here.iterdir())) == (0, [])
    assert "auto drops every fading one" in ran.out
    report = Path(ran.out.splitlines()[-1].removeprefix("Report: "))
    assert report.is_file()

    monkeypatch.chdir(report.parent)
    commands = [line for line in re.findall(r"\$ driftsieve (.*)", ran.out) if "past" not in line]
    again = {line: cli(*shlex.split(line), "--json") for line in commands}
    assert {each.status for each in again.values()} <= {0, 3}
    assert set(ds.read_incidents("state")["id"]) == set(pl.read_csv("incidents.csv")["id"])
    after = again["evaluate office-2.sieve week4.parquet"].json
    assert re.search(
        rf"adapted +{after['detection_rate']:.1%} +{after['false_alarm_rate']:.1%}", ran.out
    )


def test_a_file_in_the_way_is_refused(cli, tmp_path):
    (tmp_path / "taken").write_text("precious")
    ran = cli("demo", "-o", tmp_path / "taken")
    assert (ran.status, (tmp_path / "taken").read_text()) == (2, "precious")
    assert "cannot make a folder" in ran.err
