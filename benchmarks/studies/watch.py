"""What `watch` promises: few incidents, equal results after kills, and a short delay.

`captures` uses public logs, and the other two synthetic ones.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import driftsieve as ds
from benchmarks.inputs.office import OFFICE, append, long_log, model, office
from benchmarks.inputs.public import data_folder

COMMAND = [sys.executable, "-m", "driftsieve"]


def run(*arguments):
    subprocess.run([*COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)


def watching(folder: Path, name: str, log: Path) -> list:
    """The arguments of a run with a new state."""
    shutil.rmtree(folder / "state", ignore_errors=True)
    (folder / "events.jsonl").unlink(missing_ok=True)
    return ["watch", model(folder, name), log, "--state", folder / "state"]


def delay(folder: Path, seed: int) -> None:
    header, rows = office(folder)
    probes = rows.filter(pl.col("id.resp_h").str.starts_with("10.0.2.")).head(4)
    for kind, name in (("flows", "its flow"), ("quick", "its window's end and lateness")):
        with (log := folder / "live.log").open("wb", buffering=0) as file:
            file.write(header)
            command = [*COMMAND, *watching(folder, kind, log)]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                delays = []
                for turn in range(11):
                    time.sleep(random.uniform(0.2, 0.5))
                    host, now = f"10.9.9.{turn}", time.time()
                    ends = {"id.orig_h": pl.lit(host), "ts": now}
                    append(probes.with_columns(**ends), file)
                    next(line for line in process.stdout if json.loads(line).get("entity") == host)
                    delays.append(time.time() - (now if kind == "flows" else now // 2 * 2 + 3))
                process.terminate()
        print(f"after {name}: {np.mean(delays[1:]):.2f} s, at most {max(delays[1:]):.2f} s")


def latest(folder: Path) -> dict:
    events = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    found = (each for each in events if each["kind"] == "incident")
    return {each["id"]: each | {"status": each["status"] == "closed"} for each in found}


def kills(folder: Path, seed: int) -> None:
    """The log grows by random bytes, and each run is killed soon after a save."""
    whole, rng, log = long_log(folder, 400_000), random.Random(seed), folder / "grown.log"
    output, text = ["-o", folder / "events.jsonl"], whole.read_bytes()
    run(*watching(folder, "windows", whole), *output, "--once", "--flush")
    expected = latest(folder)
    table = ds.find_incidents(ds.load(model(folder, "windows")), ds.read_table(whole))
    counts = {name: each["count"] for name, each in expected.items()}
    print("table equals file:", dict(table["id", "count"].iter_rows()) == counts)

    arguments, cuts = watching(folder, "windows", log), sorted(rng.sample(range(len(text)), 200))
    parts = [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    with log.open("wb", buffering=0) as file:
        for turn in range(20):
            file.write(parts[10 * turn])
            with subprocess.Popen([*COMMAND, *arguments, *output]) as process:
                journal, began = folder / "state/state.sqlite-wal", time.time()
                while not (journal.exists() and journal.stat().st_mtime > began):
                    time.sleep(0.01)
                for part in parts[10 * turn + 1 : 10 * turn + 10]:
                    file.write(part)
                    time.sleep(rng.uniform(0, 0.2))
                process.kill()
        file.write(parts[-1])
    n_before = len(latest(folder))
    run(*arguments, *output, "--once", "--flush")
    print(f"killed 20 times: {latest(folder) == expected}; {n_before} of {len(expected)} by then")


def capture_sets():
    """Each capture is judged by a model of the others in its set."""
    root = data_folder() / "network"
    zeek = [*root.glob("ctu-zeek/*/conn.log.labeled.xz"), *root.glob("zeek/iot23*")]
    flows = {path: ds.read_table(path)[[*OFFICE["FIELDS"], "label"]] for path in sorted(zeek)}
    known = pl.col("label").str.to_lowercase().is_in(["benign", "malicious"])
    for path in flows:
        others = [rows for other, rows in flows.items() if other != path]
        rows = pl.concat(others, how="diagonal_relaxed").filter(known)
        rows = rows.with_columns(pl.col("label").str.to_lowercase())
        name = "IoT-23" if "iot23" in path.name else "ctu-zeek"
        yield name, path, rows, {}, "id.orig_h"
    alerts = {path: ds.read_table(path) for path in sorted(root.glob("ait-ads/*"))}
    for path in alerts:
        rows = pl.concat(rows for other, rows in alerts.items() if other != path)
        roles = {"label": "event_label", "benign": "-", "only": ["name", "short"]}
        yield "ait-ads", path, rows.sample(100_000, seed=0), roles, "host"


def captures(folder: Path, seed: int) -> None:
    totals = {}
    for name, path, rows, roles, entity in capture_sets():
        quick = {"method": "all", "model": "forest", "false_alarm_rate": 0.01, "seed": seed}
        detector = ds.fit(rows, **roles, **quick)
        shutil.rmtree(folder / "state", ignore_errors=True)
        events = ds.watch(detector, path, state=folder / "state", once=True, flush=True)
        found = {each["id"]: each for each in events if each["kind"] == "incident"}.values()
        keep = [entity, "id.resp_h"] if entity == "id.orig_h" else [entity]
        alerts = detector.score(path, keep=keep, alerts_only=True).filter("alert")
        assert sum(each["count"] for each in found) == alerts.height
        named = {(who, e["predicted"]) for e in found for who in e["sources"] or [e["entity"]]}
        assert named == set(alerts[entity, "predicted"].iter_rows())
        if entity == "id.orig_h":  # a flood holds only sources that alerted on its target
            pairs = {(who, e["entity"]) for e in found for who in e["sources"] or ()}
            assert pairs <= set(alerts[keep].iter_rows())
        print(f"{os.path.relpath(path, path.parents[1])}: {alerts.height:,} alerts, {len(found):,}")
        for key in (name, "all"):
            totals[key] = totals.get(key, 0) + np.array([alerts.height, len(found)])
    for name, (n_alerts, n_incidents) in sorted(totals.items()):
        print(
            f"{name}: {n_alerts:,} alerts, {n_incidents:,} incidents: {n_alerts / n_incidents:.0f}"
        )


CASES = {case.__name__: case for case in (captures, kills, delay)}


def add_options(parser):
    parser.add_argument("--seed", type=int, default=0)


def main(given):
    with tempfile.TemporaryDirectory() as folder:
        for name in given.cases:
            CASES[name](Path(folder), given.seed)
