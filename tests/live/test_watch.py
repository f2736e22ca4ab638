import gzip
import json
import random
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.detector.policy import triage
from driftsieve.extract.chain import plan_steps
from driftsieve.live import follow, watcher

FIXED = {"kind", "id", "entity", "first_seen", "last_seen", "count", "score", "predicted"}
# Small pieces, each saved, so that a stop can fall anywhere.
SLOW_WATCH = """
import os, random, signal, sys, threading
from driftsieve.cli.app import main
from driftsieve.live import follow, watcher
follow.BLOCK_BYTES, watcher._SAVING_SHARE, watcher._SAVE_SECONDS = 4000, 1, 0
take, random = watcher._Watcher._take, random.Random(sys.argv[1])
def timed(*arguments):
    watcher._Watcher._take = take
    take(*arguments)
    threading.Timer(random.uniform(0, 0.1), os.kill, (os.getpid(), signal.SIGKILL)).start()
watcher._Watcher._take = timed
main(sys.argv[2:])
"""


@pytest.fixture(params=["flows", "windows"])
def model(request, site):
    is_plain = request.param == "flows"
    return site / "flows.sieve" if is_plain else request.getfixturevalue("windows_model")


def checks(events):
    return {each["check"]: each for each in events if each["kind"] == "health"}


def test_a_table_and_a_log_that_grows_by_any_bytes_give_the_same_incidents(
    watch, latest, model, site, tmp_path
):
    whole = latest(watch(site / "conn.log", "--flush", model=model, state="whole"))
    table = ds.find_incidents(ds.load(model), ds.read_table(site / "conn.log"))
    assert {i: (e["entity"], e["count"], e["score"], e["reasons"]) for i, e in whole.items()} == {
        row[0]: row[1:] for row in table["id", "entity", "count", "score", "reasons"].iter_rows()
    }
    verdicts = ds.load(model).score(site / "conn.log")
    assert table["count"].sum() == verdicts["alert"].sum() > len(table)
    assert all(
        each.keys() >= FIXED and each["reasons"] and each["model"] for each in whole.values()
    )

    text, events, log = (site / "conn.log").read_bytes(), [], tmp_path / "conn.log"
    for cut in sorted(random.Random(0).sample(range(len(text)), 8)):
        log.write_bytes(text[:cut])
        events += watch(log, model=model)
    log.write_bytes(text)
    events += watch(log, "--flush", model=model)
    assert latest(events) == whole and not checks(events)
    assert watch(log, model=model) == []


def test_killed_runs_lose_nothing(watch, latest, site, windows_model, tmp_path):
    whole = latest(watch(site / "conn.log", "--flush", model=windows_model, state="whole"))
    arguments = [site / "conn.log", "-o", tmp_path / "events.jsonl"]
    for seed in range(3):
        command = ["watch", windows_model, *arguments, "--state", tmp_path / "state"]
        killed = subprocess.run([sys.executable, "-c", SLOW_WATCH, str(seed), *command])
        assert killed.returncode == -9
    watch(*arguments, "--flush", model=windows_model)
    lines = (tmp_path / "events.jsonl").read_text().splitlines()
    assert latest(map(json.loads, lines)) == whole


def test_a_run_says_how_many_events_went_to_the_file(cli, site, tmp_path):
    path = tmp_path / "events.jsonl"
    command = ["watch", site / "flows.sieve", site / "conn.log", "--state", tmp_path / "state"]
    first, again = (cli(*command, "--once", "-o", path) for _ in range(2))
    assert f"{path}: {len(path.read_text().splitlines()):,}\n" in first.err
    assert f"{path}: 0\n" in again.err and not first.out


def test_events_that_were_not_taken_come_again(latest, site, tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(watcher, "_SAVING_SHARE", 1)
    monkeypatch.setattr(socket, "socket", None)  # nor is a connection ever opened
    detector = ds.load(site / "flows.sieve")

    def events(state):
        return ds.watch(detector, site / "conn.log", state=tmp_path / state, once=True)

    left = events("state")
    first = next(left)
    left.close()
    monkeypatch.setattr(watcher, "_MOST_UNSTAGED", 1)
    monkeypatch.setattr(triage, "_ALERTS_AT_ONCE", 30)
    again = list(events("state"))
    monkeypatch.undo()
    assert again[0] == first
    assert latest(again) == latest(events("whole"))


def test_a_live_log_is_followed_and_a_second_watch_is_refused(cli, site, log, tmp_path):
    header, rows = log
    (path := tmp_path / "conn.log").write_bytes(header)
    command = ["watch", site / "flows.sieve", path, "--state", tmp_path / "state"]
    with subprocess.Popen([sys.executable, "-m", "driftsieve", *command], stdout=-1) as process:
        try:
            with path.open("ab") as file:
                file.writelines(rows[:200])
            assert json.loads(process.stdout.readline())["status"] == "new"
            second = cli(*command, "--once")
            assert second.status == 2 and "another watch is using this state" in second.err
            assert cli("incidents", tmp_path / "state", "--json").json["count"] > 0
        finally:
            process.kill()
    assert cli(*command, "--once").status == 0


def test_a_sensors_folder_is_read_oldest_first_without_its_other_logs(
    watch, latest, model, site, log, tmp_path
):
    header, rows = log
    (logs := tmp_path / "logs").mkdir()
    (logs / "conn.log").write_bytes(header + b"".join(rows[2500:]))
    (logs / "conn.log.1").write_bytes(header + b"".join(rows[1000:2500]))
    (logs / "conn.log.2.gz").write_bytes(gzip.compress(header + b"".join(rows[:1000])))
    (logs / "weird.log").write_bytes(header.replace(b"conn", b"weird") + b"".join(rows[:300]))
    for _ in range(2):  # the second run meets the first one's events
        watch(logs, "--flush", "-o", logs / "events.jsonl", model=model, state="logs/state")
    events = list(map(json.loads, (logs / "events.jsonl").read_text().splitlines()))
    assert latest(events) == latest(watch(site / "conn.log", "--flush", model=model))
    assert not checks(events)


def test_many_small_files_give_the_incidents_of_one(watch, latest, model, site, log, tmp_path):
    header, rows = log
    (folder := tmp_path / "logs").mkdir()
    for at in range(0, len(rows), 200):
        (folder / f"conn.{at}.log").write_bytes(header + b"".join(rows[at : at + 200]))
    whole = latest(watch(site / "conn.log", model=model, state="whole"))
    assert whole and latest(watch(folder, model=model)) == whole


def test_flows_without_the_log_that_the_model_needs_are_a_matter_of_health(watch, site, tmp_path):
    flows = ds.extract_flows(site / "flows.parquet").with_columns(
        dns_queries=pl.col("packets_sent")
    )
    options = {"only": ["dns_queries", "duration"], "method": "all", "model": "forest"}
    detector = replace(ds.fit(flows, **options), steps=plan_steps("flows", {}))
    detector.save(tmp_path / "dns.sieve")
    events = watch(site / "conn.log", "--flush", model=tmp_path / "dns.sieve")
    assert any("DNS records, and none came" in each.get("message", "") for each in events)


def test_a_table_of_windows_is_taken_as_it_is(watch, latest, windows_model, site, tmp_path):
    ds.extract_windows(site / "conn.log").write_csv(table := tmp_path / "windows.csv")
    raw = latest(watch(site / "conn.log", "--flush", model=windows_model, state="raw"))
    made = latest(watch(table, "--flush", model=windows_model))
    assert raw and {k: e["count"] for k, e in made.items()} == {
        k: e["count"] for k, e in raw.items()
    }


def test_a_model_of_a_table_of_windows_knows_their_length(site):
    windows = ds.extract_windows(site / "flows.parquet", window="2h")
    assert triage.row_period(ds.fit(windows, method="all", model="forest")) == 7200


def test_a_replaced_model_is_picked_up_and_a_damaged_one_is_not(site, log, tmp_path):
    header, rows = log
    model = shutil.copy(site / "flows.sieve", tmp_path / "model.sieve")
    (path := tmp_path / "conn.log").write_bytes(header + b"".join(rows[:1000]))
    events = ds.watch(model, path, state=tmp_path / "state")
    first = next(events)["model"]
    model.write_bytes(b"half")
    assert "not a driftsieve model" in next(e for e in events if e["kind"] == "health")["message"]
    shutil.copy(site / "other.sieve", model)
    assert next(e for e in events if e["kind"] == "health")["check"] == "model"
    path.write_bytes(header + b"".join(rows))
    assert next(e for e in events if e.get("status") == "new")["model"] != first
    events.close()


def test_a_model_with_other_steps_ends_the_windows_of_the_last(
    watch, latest, site, log, windows_model, tmp_path
):
    (path := tmp_path / "conn.log").write_bytes(log[0] + b"".join(log[1][:40]))
    flushed = latest(watch(path, "--flush", model=windows_model, state="whole"))
    events = watch(path, model=windows_model) + watch(path)
    assert flushed and latest(events) == flushed and "afresh" in checks(events)["model"]["message"]


def test_unreadable_rows_are_counted_and_cost_no_others(watch, latest, model, site, log, tmp_path):
    header, rows = log
    damaged = [*rows[:900], b"cut\tshort\n", *rows[900:], b"\x00\xff\n"]
    (path := tmp_path / "conn.log").write_bytes(header + b"".join(damaged))
    events = watch(path, model=model)
    assert latest(events) == latest(watch(site / "conn.log", model=model, state="clean"))
    health = checks(events)["unreadable"]
    assert health["count"] == 2 and "conn.log: line 908: ragged row" in health["message"]


@pytest.mark.parametrize("steps", [["flows"], ["flows", "windows"]])
def test_flows_that_steps_hold_back_or_leave_out_are_counted_too(watch, site, tmp_path, steps):
    detector = ds.fit(site / "flows.parquet", extract=steps, method="all", model="forest")
    detector.save(tmp_path / "m.sieve")
    lines = ds.extract_flows(site / "conn.log", joins=False).head(900).write_csv().splitlines()
    lines[500] = "01/02/2024" + lines[500][26:]
    lines[-1] = lines[-1].rpartition(",")[0] + ",perhaps"
    (path := tmp_path / "flows.csv").write_text("\n".join(lines) + "\n")
    assert checks(watch(path, "--flush", model=tmp_path / "m.sieve"))["unreadable"]["count"] == 2


def test_a_log_that_does_not_fit_is_refused_and_stays_unread(cli, watch, site, tmp_path):
    ds.fit(ds.make_drifting(400), method="all", model="naive-bayes").save(tmp_path / "m.sieve")
    ran = cli("watch", tmp_path / "m.sieve", site / "conn.log", "--state", tmp_path / "s", "--once")
    assert ran.status == 2 and "conn.log" in ran.err and "lacks columns" in ran.err
    assert any(each["kind"] == "incident" for each in watch(site / "conn.log", state="s"))


def test_time_passing_closes_incidents_and_tells_of_silence(
    watch, latest, model, site, log, tmp_path, monkeypatch
):
    header, rows = log
    (path := tmp_path / "conn.log").write_bytes(header + b"".join(rows[:40]))
    events, now = watch(path, model=model), time.time()
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: now + 7200)
        events += watch(path, model=model)
        assert watch(path, model=model) == []
    assert {each["status"] for each in latest(events).values()} == {True}
    assert list(checks(events)) == ["silent"]
    path.write_bytes(header + b"".join(rows[:50]))
    assert list(checks(watch(path, model=model))) == ["resumed"]


@pytest.mark.parametrize("has_drifted", [False, True])
def test_a_stale_model_is_told_of_once(watch, tmp_path, has_drifted):
    rng = np.random.default_rng(0)

    def rows(attack_size):
        label = rng.random(3000) < 0.3
        size = rng.normal(size=3000) + attack_size * label
        return pl.DataFrame(
            {"time": 1_700_000_000 + 60 * np.arange(3000), "size": size, "label": label}
        )

    model, path = tmp_path / "model.sieve", tmp_path / "rows.csv"
    ds.fit(rows(5), only="size", method="all", model="linear").save(model)
    rows(2 if has_drifted else 5).write_csv(path)
    assert ("stale" in checks(watch(path, model=model))) == has_drifted
    assert watch(path, model=model) == []


def test_a_slow_reader_of_events_is_not_taken_for_an_idle_log(site, log, tmp_path, monkeypatch):
    header, rows = log
    (path := tmp_path / "conn.log").write_bytes(header + b"".join(rows[:5]))
    monkeypatch.setattr(watcher, "_SAVING_SHARE", 1)
    events, now = ds.watch(site / "flows.sieve", path, state=tmp_path / "state"), time.time()
    first = next(events)
    path.write_bytes(header + b"".join(rows[:40]))
    monkeypatch.setattr(time, "time", lambda: now + 7200)
    second = next(events)
    assert (second["id"], second["status"], second["count"]) == (first["id"], "open", 10)
    events.close()


def test_allowed_alerts_are_hidden_and_counted_until_the_rule_ends(watch, latest, site, tmp_path):
    (rules := tmp_path / "allow.csv").write_text(
        "destination,port,end,class,note\n203.0.113.0/25,443,2024-03-05,,updates\n"
        "10.0.2.0/24,,2030-01-01,c2,hides no scan\n"
    )
    every = latest(watch(site / "conn.log", state="all"))
    events = watch(site / "conn.log", "--allow", rules)
    left = latest(events).values()
    beacons = [each for each in left if (each["destination"] or "").startswith("203.0.113.")]
    assert [each["first_seen"][:10] for each in beacons] == ["2024-03-06"]
    assert sum(each["predicted"] == "scan" and each["count"] > 50 for each in left) == 3
    n_hidden = sum(each["count"] for each in events if each.get("check") == "allowed")
    assert sum(e["count"] for e in every.values()) - sum(e["count"] for e in left) == n_hidden > 150


def test_an_allow_list_is_read_again_when_its_rule_is_taken_out(site, log, tmp_path):
    header, rows = log
    (rules := tmp_path / "allow.csv").write_text("address,end\n0.0.0.0/0,2030-01-01\n")
    (path := tmp_path / "conn.log").write_bytes(header + b"".join(rows[:40]))
    events = ds.watch(site / "flows.sieve", path, state=tmp_path / "state", allow=rules)
    assert next(events)["check"] == "allowed"
    rules.write_text("address,end\n")
    path.write_bytes(header + b"".join(rows[:80]))
    assert next(events)["count"] == 1
    events.close()


def test_a_user_is_allowed_by_name_and_a_weekend_ends_no_incident(tmp_path):
    days = pl.date_range(date(2024, 1, 1), date(2024, 6, 28), eager=True)
    rows = [
        {"user": user, "date": day, "uploads": 50 * is_leak + day.day % 5, "label": int(is_leak)}
        for user in ("ann", "bob", "cy")
        for day in days.filter(days.dt.weekday() < 6)
        for is_leak in [user != "cy" and day.month % 2 == 0]
    ]
    table = pl.DataFrame(rows)
    detector = ds.fit(table, time="date", method="all", model="forest", jobs=1)
    (rules := tmp_path / "allow.csv").write_text("entity,end\nBOB,2024-04-30\n")
    found = ds.find_incidents(detector, table, allow=rules)
    assert sorted(found["entity", "count"].rows()) == [
        ("ann", 20), ("ann", 21), ("ann", 22), ("bob", 20)
    ]  # fmt: skip
    assert set(found["entity_type"]) == {"user"}


def test_incidents_beyond_the_days_top_are_counted_and_listed(cli, watch, latest, site, tmp_path):
    every = latest(watch(site / "conn.log", state="all"))
    events = watch(site / "conn.log", "--max-incidents", "1/day")
    held = cli("incidents", tmp_path / "state", "--held-back", "--json").json["incidents"]
    assert held and {each["id"] for each in held} == every.keys() - latest(events).keys()
    counts = {e["subject"]: e["count"] for e in events if e.get("check") == "held_back"}
    assert sum(counts.values()) == len(held)


def test_verdicts_typed_in_a_spreadsheet_become_labelled_rows(cli, watch, model, site, tmp_path):
    watch(site / "conn.log", model=model)
    sheet, rows = tmp_path / "incidents.csv", tmp_path / "rows.parquet"
    assert cli("incidents", tmp_path / "state", "-o", sheet).status == 0
    listed = pl.read_csv(sheet).sort("count", descending=True).head(3)
    listed.with_columns(verdict=pl.Series(["TRUE", " False positive", ""])).write_csv(sheet)
    assert cli("incidents", tmp_path / "state", "--verdicts", sheet, "-o", rows).status == 0
    table = pl.read_parquet(rows)
    assert set(table["label"]) == {listed["predicted"][0], "benign"}
    assert ds.load(model).score(table)["alert"].all()

    listed.with_columns(verdict=pl.lit("flase")).write_csv(sheet)
    assert "line 2: a verdict is" in cli("incidents", tmp_path / "state", "--verdicts", sheet).err


def test_an_event_that_was_cut_short_is_removed_from_the_file(watch, site, tmp_path):
    (output := tmp_path / "events.jsonl").write_text('{"kind":"health"}\n{"kind":"inci')
    watch(site / "conn.log", "-o", output)
    assert len([json.loads(line) for line in output.read_text().splitlines()]) > 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("none.log --once", "no such file"),
        ("- --once", "score takes a stream"),
        ("conn.log --once -o conn.log", "is an input"),
        (". --once -o conn.log", "is an input"),
        ("conn.log --once --format cef", "no format 'cef'"),
        ("conn.log --once --max-incidents 5/week", "--max-incidents must be"),
        ("conn.log --once --gap soon", "--gap is a length"),
        ("conn.log --flush", "needs --once"),
        ("conn.log --once --state conn.log", "cannot keep the state"),
    ],
)
def test_a_bad_command_gets_one_message(cli, site, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(site)
    ran = cli("watch", "flows.sieve", "--state", tmp_path, *arguments.split())
    assert (ran.status, ran.out) == (2, "") and cause in ran.err


def test_a_damaged_state_is_refused(cli, site, tmp_path):
    (tmp_path / "state.sqlite").write_text("something else" * 100)
    ran = cli("watch", site / "flows.sieve", site / "conn.log", "--state", tmp_path, "--once")
    assert ran.status == 2 and "cannot use the state" in ran.err
