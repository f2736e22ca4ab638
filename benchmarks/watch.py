"""What `watch` promises: its speed, memory and delay, equal results, and few incidents.

    python benchmarks/watch.py speed DIR [--rows 20000000] [--repeats 3]
    python benchmarks/watch.py scan DIR --rows 800000 --model flows
    python benchmarks/watch.py delay DIR
    python benchmarks/watch.py kills DIR
    python benchmarks/watch.py captures DIR

Logs are synthetic, except for `captures`. Each run is a process of its own, start-up included.
"""

import argparse
import json
import os
import random
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from measure import data_folder

import driftsieve as ds

OFFICE = runpy.run_path(str(Path(__file__).parent.parent / "examples/make_flows.py"))
COMMAND = [sys.executable, "-m", "driftsieve"]
COPIES, DAYS = 100, 14


def prepare(folder: Path) -> None:
    if (folder / "quick.sieve").exists():
        return
    OFFICE["write"](folder, DAYS)
    flows = ds.extract_labels(folder / "conn.log", folder / "rules.csv")
    ds.fit(flows, time="ts", false_alarm_rate=0.005).save(folder / "flows.sieve")
    for name, window in (("windows", {}), ("quick", {"window": "2s", "lateness": "1s"})):
        detector = ds.fit(flows, extract=["windows"], false_alarm_rate=0.01, **window)
        detector.save(folder / f"{name}.sieve")


def office(folder: Path) -> tuple[bytes, pl.DataFrame]:
    lines = (folder / "conn.log").read_bytes().splitlines(keepends=True)
    options = {"separator": "\t", "has_header": False, "infer_schema": False}
    rows = pl.read_csv(b"".join(lines[7:]), new_columns=list(OFFICE["FIELDS"]), **options)
    return b"".join(lines[:7]), rows.with_columns(pl.col("ts").cast(pl.Float64))


def append(rows: pl.DataFrame, file) -> None:
    rows.write_csv(file, separator="\t", include_header=False, float_precision=6)
    file.flush()


def long_log(folder: Path, n_rows: int) -> Path:
    """A hundred such offices, a minute apart, for as many weeks as it takes."""
    if (path := folder / f"long-{n_rows}.log").exists():
        return path
    header, rows = office(folder)
    host = pl.col("id.orig_h").str
    rows = pl.concat(
        rows.with_columns(pl.col("ts") + 60 * copy, host.replace("10.0.", f"10.{copy}."))
        for copy in range(COPIES)
    ).sort("ts")
    with path.open("wb", buffering=0) as file:
        file.write(header)
        for turn, start in enumerate(range(0, n_rows, rows.height)):
            later = pl.col("ts") + turn * DAYS * 86_400
            append(rows.head(n_rows - start).with_columns(later), file)
    return path


def run(*arguments) -> np.ndarray:
    """Seconds, CPU seconds, and peak MB."""
    # A small go-between, since a child starts with the peak of the process that forked it.
    report = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=-3)"
    )
    report += "; u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    start = time.perf_counter()
    used = subprocess.check_output([sys.executable, "-c", report, *COMMAND, *map(str, arguments)])
    cpu, peak = map(float, used.split())
    return np.array([time.perf_counter() - start, cpu, peak / 1024])


def watching(folder: Path, model: str, log: Path) -> list:
    """The arguments of a run with a new state."""
    shutil.rmtree(folder / "state", ignore_errors=True)
    (folder / "events.jsonl").unlink(missing_ok=True)
    return ["watch", folder / f"{model}.sieve", log, "--state", folder / "state"]


def speed(folder: Path, given: argparse.Namespace) -> None:
    for n_rows in (given.rows // 4, given.rows):
        log, scored, watched = long_log(folder, n_rows), [], []
        for _ in range(given.repeats if n_rows == given.rows else 1):
            scored.append(run("score", folder / f"{given.model}.sieve", log, "--alerts-only"))
            watched.append(run(*watching(folder, given.model, log), "--once", "--flush"))
        for name, runs in (("score", scored), ("watch", watched)):
            seconds, cpu, peak = np.mean(runs, axis=0)
            print(f"{n_rows:>11,} rows, {name}: {seconds:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MB")
        shares = (np.array(scored) / watched)[:, 0]
        print(f"  speed beside score: {shares.mean():.2f} ({min(shares):.2f} to {max(shares):.2f})")


def scan(folder: Path, given: argparse.Namespace) -> None:
    """Every row has a source of its own. Half go to one target, and half to as many."""
    header, rows = office(folder)
    probe = rows.filter(pl.col("id.resp_p") == "445").head(1)
    number = pl.int_range(pl.len())
    address = pl.format("{}.{}.{}", number // 65536, number // 256 % 256, number % 256)
    target = pl.when(number % 2 == 0).then(pl.lit("10.0.2.1")).otherwise("12." + address)
    for n_rows in (given.rows // 2, given.rows):
        probes = probe.sample(n_rows, with_replacement=True).with_columns(
            pl.col("ts") + number / 1000, ("11." + address).alias("id.orig_h")
        )
        with (log := folder / "scan.log").open("wb", buffering=0) as file:
            file.write(header)
            append(probes.with_columns(target.alias("id.resp_h")), file)
        seconds, cpu, peak = run(*watching(folder, given.model, log), "--once")
        size = sum(file.stat().st_size for file in (folder / "state").iterdir()) / 2**20
        print(
            f"{n_rows:>9,}: {seconds:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MB, state {size:.0f} MB"
        )


def delay(folder: Path, given: argparse.Namespace) -> None:
    header, rows = office(folder)
    probes = rows.filter(pl.col("id.resp_h").str.starts_with("10.0.2.")).head(4)
    for model, name in (("flows", "its flow"), ("quick", "its window's end and lateness")):
        with (log := folder / "live.log").open("wb", buffering=0) as file:
            file.write(header)
            command = [*COMMAND, *watching(folder, model, log)]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                delays = []
                for turn in range(11):
                    time.sleep(random.uniform(0.2, 0.5))
                    host, now = f"10.9.9.{turn}", time.time()
                    ends = {"id.orig_h": pl.lit(host), "ts": now}
                    append(probes.with_columns(**ends), file)
                    next(line for line in process.stdout if json.loads(line).get("entity") == host)
                    delays.append(time.time() - (now if model == "flows" else now // 2 * 2 + 3))
                process.terminate()
        print(f"after {name}: {np.mean(delays[1:]):.2f} s, at most {max(delays[1:]):.2f} s")


def latest(folder: Path) -> dict:
    events = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    found = (each for each in events if each["kind"] == "incident")
    return {each["id"]: each | {"status": each["status"] == "closed"} for each in found}


def kills(folder: Path, given: argparse.Namespace) -> None:
    """The log grows by random bytes, and each run is killed soon after a save."""
    whole, rng, log = long_log(folder, 400_000), random.Random(given.seed), folder / "grown.log"
    output, text = ["-o", folder / "events.jsonl"], whole.read_bytes()
    run(*watching(folder, given.model, whole), *output, "--once", "--flush")
    expected = latest(folder)
    table = ds.find_incidents(ds.load(folder / f"{given.model}.sieve"), ds.read_table(whole))
    counts = {name: each["count"] for name, each in expected.items()}
    print("table equals file:", dict(table["id", "count"].iter_rows()) == counts)

    arguments, cuts = watching(folder, given.model, log), sorted(rng.sample(range(len(text)), 200))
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


def captures(folder: Path, given: argparse.Namespace) -> None:
    totals = {}
    for name, path, rows, roles, entity in capture_sets():
        quick = {"method": "all", "model": "forest", "false_alarm_rate": 0.01, "seed": given.seed}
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


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (speed, scan, delay, kills, captures)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=tasks)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--model", choices=["windows", "flows"], default="windows")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    prepare(given.folder)
    tasks[given.task](given.folder, given)
