"""Time and peak memory of `extract sandbox` and `extract insider` against plain baselines.

    python benchmarks/extract.py prepare DIR [--rows 30000000]
    python benchmarks/extract.py sandbox DIR
    python benchmarks/extract.py insider DIR

Inputs are synthetic. Each contender runs in a process of its own, timed after its imports, and
their counts must agree. `--only driftsieve` skips the baseline.
"""

import argparse
import json
import multiprocessing
import resource
import runpy
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from driftsieve.extract import extract_insider, extract_sandbox
from driftsieve.extract.insider.config import Config

EXAMPLES = Path(__file__).parent.parent / "examples"
ROWS_PER_DAY = 60_000
SITES = {
    name: [h for h in hosts if "*" not in h] or ["keylog.example"]
    for name, hosts in Config().site_categories.items()
}


def prepare(folder: Path, n_rows: int) -> None:
    runpy.run_path(str(EXAMPLES / "make_reports.py"))["write"](folder / "reports", 40, 500)
    rng = np.random.default_rng(0)
    listed = [host for hosts in SITES.values() for host in hosts]
    hosts = pl.Series(listed + [f"site{number}.example" for number in range(500)])
    with (folder / "http.csv").open("wb") as file:
        for day in range(n_rows // ROWS_PER_DAY):
            seconds = np.sort(rng.integers(5 * 3600, 21 * 3600, ROWS_PER_DAY)) + day * 86_400
            events = pl.DataFrame(
                {
                    "time": np.datetime64("2010-01-01", "ms") + seconds * 1000,
                    "user": rng.integers(1000, 2000, ROWS_PER_DAY),
                    "host": hosts.gather(rng.integers(0, len(hosts), ROWS_PER_DAY)),
                    "token": rng.integers(10**17, 10**18, ROWS_PER_DAY),
                }
            )
            events.select(
                id=pl.format("ID-{}", "token"),
                date=pl.col("time").dt.strftime("%m/%d/%Y %H:%M:%S"),
                user=pl.format("USR{}", "user"),
                pc=pl.format("PC-{}", "user"),
                url=pl.format("http://{}/Some_Article/section/{}.html", "host", "token"),
                content=pl.lit("a few words that stand for the text of the page"),
            ).write_csv(file, include_header=day == 0)


def sandbox_driftsieve(folder: Path) -> list[int]:
    table = extract_sandbox(folder / "reports")
    return [len(table), sum(table.select(pl.col("^api:.*$").sum()).row(0))]


def sandbox_json_load(folder: Path) -> list[int]:
    rows = []
    for path in sorted((folder / "reports").rglob("*.json")):
        with path.open() as file:
            processes = json.load(file)["behavior"]["processes"]
        rows.append(Counter(call["api"] for process in processes for call in process["calls"]))
    return [len(rows), sum(row.total() for row in rows)]


def insider_driftsieve(folder: Path) -> list[int]:
    days = extract_insider(folder / "http.csv")
    return [len(days), *days.drop("user", "date", "setting:config").sum().row(0)]


def insider_pandas(folder: Path) -> list[int]:
    log = pd.read_csv(folder / "http.csv", usecols=["date", "user", "url"])
    times = pd.to_datetime(log["date"], format="%m/%d/%Y %H:%M:%S")
    host = log["url"].str.extract(r"//([^/]+)", expand=False)
    counts = pd.DataFrame(
        {"visits": 1, "after_hours": ~times.dt.hour.between(7, 18)}
        | {name: host.isin(hosts) for name, hosts in SITES.items()}
    )
    days = counts.groupby([log["user"], times.dt.normalize()]).sum()
    return [len(days), *map(int, days.sum())]


CONTENDERS = {
    "sandbox": {"driftsieve": sandbox_driftsieve, "json.load": sandbox_json_load},
    "insider": {"driftsieve": insider_driftsieve, "pandas": insider_pandas},
}


def measure(work, folder: Path) -> tuple[float, float, list[int]]:
    """Seconds, peak gigabytes and the counts."""
    start = time.perf_counter()
    counts = work(folder)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, counts


def race(task: str, folder: Path, only: str | None) -> None:
    results = []
    for name, work in CONTENDERS[task].items():
        if only in (None, name):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results.append(pool.submit(measure, work, folder).result())
            seconds, gigabytes, counts = results[-1]
            ratio = seconds / results[0][0]
            print(f"{task:8} {name:11} {seconds:7.2f} s {ratio:5.1f}x {gigabytes:6.2f} GB peak")
            if counts != results[0][2]:
                sys.exit(f"the counts differ: {results[0][2]} and {counts}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["prepare", *CONTENDERS])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=30_000_000, help="rows of the web log")
    parser.add_argument("--only", help="run one contender")
    given = parser.parse_args()
    if given.task == "prepare":
        prepare(given.folder, given.rows)
    else:
        race(given.task, given.folder, given.only)
