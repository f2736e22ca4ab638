"""Insider detection on CERT r4.2 user-days through the commands, beside plain boosted trees.

    python benchmarks/insider.py user_days.csv.xz [--only NAME]... [--validation]
    python benchmarks/insider.py user_days.csv.xz --daily [--seeds N]

The table has `user`, `date`, `scenario` (0 is benign) and daily counts. Training ends before
2010-11-01, and the test is everything from then on. `--validation` leaves those rows out and tests
on September and October instead: try new designs there.

`--daily` fits with `--extract history`, feeds the days one at a time with the state saved and
restored in between, and then scores the test days with the past cut short.
"""

import argparse
import io
import json
import logging
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import driftsieve as ds
from driftsieve.detector.stream import JudgedStream, Judging

RATE, LOOSER_RATE = 0.001, 0.005
TEST_START, VALIDATION_START = date(2010, 11, 1), date(2010, 9, 1)
PASTS = (1, 5, 20, 60)
ROLES = ("--label", "scenario", "--time", "date", "--group", "user")
FITS = {
    "stack": ("--method", "scenario-stack"),
    "paper": ("--method", "scenario-stack", "--set", "preset=paper"),
    "auto": (),
}


def driftsieve(*arguments: object) -> dict:
    command = [sys.executable, "-m", "driftsieve", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command))


def show(name: str, scores: np.ndarray, test: pl.DataFrame) -> None:
    """Compare rankings at one true false-alarm rate, with a threshold read off the test rows."""
    is_attack = test["scenario"].to_numpy() > 0
    alert = scores > np.quantile(scores[~is_attack], 1 - RATE, method="higher")
    caught, malicious = (test["user"].filter(is_attack & rows).n_unique() for rows in (alert, True))
    print(
        f"{name}: average precision {average_precision_score(is_attack, scores):.3f}, "
        f"{caught} of {malicious} accounts at {RATE:.1%} false alarms"
    )


def run_commands(name: str, folder: Path, seed: int) -> None:
    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    model, started, cpu_before = folder / "model.sieve", time.perf_counter(), cpu_seconds()
    options = (*ROLES, *FITS[name], "--false-alarm-rate", RATE, "--seed", seed)
    fitted = driftsieve("fit", folder / "train.parquet", "-o", model, *options)
    seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu_before
    driftsieve("score", model, folder / "test.parquet", "-o", folder / "scores.parquet")
    test = pl.read_parquet(folder / "test.parquet", columns=["user", "scenario"])
    show(name, pl.read_parquet(folder / "scores.parquet")["score"].to_numpy(), test)
    for rate in (RATE, LOOSER_RATE):
        found = driftsieve("evaluate", model, folder / "test.parquet", "--false-alarm-rate", rate)
        print(
            f"  at its own threshold for {rate:.1%}: {found['entities']['caught']} accounts, "
            f"{found['false_alarm_rate']:.2%} false alarms"
        )
    print(f"  {len(fitted['features'])} features, fitted in {seconds:.0f} s ({cpu:.0f} s of CPU)")
    for part, figures in (found.get("learners") or {}).items():
        print(f"  {part}: average precision {figures['average_precision']:.3f}")


def run_peer(name: str, train: pl.DataFrame, test: pl.DataFrame) -> None:
    from lightgbm import LGBMClassifier

    X, new = (rows.drop("user", "date", "scenario").to_numpy() for rows in (train, test))
    # Without the penalty, steps on so rare a class diverge.
    peer = LGBMClassifier(n_estimators=300, learning_rate=0.05, reg_lambda=1, verbose=-1)
    scores = peer.fit(X, train["scenario"].to_numpy() > 0).booster_.predict(new)
    show(name, scores, test)


def with_simple_history(days: pl.DataFrame) -> pl.DataFrame:
    """Each count's earlier mean, z-score and rolling means, per user."""
    counts = pl.exclude("user", "date", "scenario")
    past = {"window_size": 1000, "min_samples": 1}
    mean, spread = counts.shift().rolling_mean(**past), counts.shift().rolling_std(**past)
    added = {"mean": mean, "z": (counts - mean) / (spread + 0.1)}
    added |= {f"last_{n}": counts.rolling_mean(n, min_samples=1) - mean for n in (5, 20)}
    columns = [value.over("user").name.suffix(f":{name}") for name, value in added.items()]
    return days.sort("user", "date").with_columns(columns)


def feed_daily(detector: ds.Detector, days: pl.DataFrame) -> None:
    state, scores, costs = {}, [], []
    for (day,), rows in days.group_by("date", maintain_order=True):
        started, stream = time.process_time(), JudgedStream(detector, Judging(jobs=1))
        stream.restore({name: pl.read_ipc(saved) for name, saved in state.items()})
        scores += [batch.verdicts.score for batch in stream.push(rows)]
        for name, table in stream.state().items():
            table.write_ipc(saved := io.BytesIO())
            state[name] = saved.getvalue()
        costs.append((day[:7], len(rows), time.process_time() - started))
    is_equal = np.array_equal(np.concatenate(scores), detector.score(days)["score"])
    print(f"{len(costs)} days; scores equal to those of the whole table: {is_equal}")
    for number, month in ((2, "2010-02"), (15, "2011-03")):
        times = [1000 * seconds for own, n_rows, seconds in costs if own == month and n_rows > 500]
        spread = f"{min(times):.0f} to {max(times):.0f}"
        print(f"  a working day in month {number}: {np.mean(times):.0f} ms of CPU ({spread})")


def with_short_pasts(detector: ds.Detector, days: pl.DataFrame) -> list[float]:
    """Detection and false alarms on the test days, if everyone is new every so many days."""
    is_test, figures = pl.col("date") >= str(TEST_START), []
    is_attack = days.filter(is_test)["scenario"] > 0
    place = pl.int_range(pl.len()).over("user") + pl.col("user").rank("dense")
    for length in PASTS:
        rows = days.filter(is_test).with_columns(user=pl.format("{}/{}", "user", place // length))
        alerts = detector.score(rows)["alert"]
        figures += [alerts.filter(is_attack).mean(), alerts.filter(~is_attack).mean()]
    alerts = detector.score(days).filter(is_test)["alert"]
    return [*figures, alerts.filter(is_attack).mean(), alerts.filter(~is_attack).mean()]


def daily(path: Path, n_seeds: int) -> None:
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    days = ds.read_table(path).with_columns(pl.col("date").cast(pl.String).str.head(10))
    days, figures = days.sort("date", "user"), []
    roles = {"label": "scenario", "time": "date", "group": "user"}
    for seed in range(n_seeds):
        train = days.filter(pl.col("date") < str(TEST_START))
        detector = ds.fit(train, extract="history", false_alarm_rate=0.005, seed=seed, **roles)
        if not seed:
            feed_daily(detector, days)
        both = (detector, replace(detector, newcomers=None))
        figures.append([with_short_pasts(each, days) for each in both])
    for name, found in zip(
        ("as fitted", "first model alone"), np.swapaxes(figures, 0, 1), strict=True
    ):
        print(name)
        for at, length in enumerate((*PASTS, "all")):
            caught, alarms = found[:, 2 * at], found[:, 2 * at + 1]
            print(
                f"  {length} days: detection {caught.mean():.2f} ({caught.min():.2f} to "
                f"{caught.max():.2f}), false alarms {alarms.mean():.1%}"
            )


def main() -> None:
    names = [*FITS, "lightgbm-simple", "lightgbm"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("user_days", type=Path)
    parser.add_argument("--only", action="append", choices=names)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--daily", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    if given.daily:
        daily(given.user_days, given.seeds)
        return

    def split(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        day = pl.col("date").cast(pl.String).str.head(10).str.to_date()
        if given.validation:
            table = table.filter(day < TEST_START)
        start = VALIDATION_START if given.validation else TEST_START
        return table.filter(day < start), table.filter(day >= start)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        driftsieve("extract", "history", given.user_days, *ROLES, "-o", folder / "all.parquet")
        table = pl.read_parquet(folder / "all.parquet")
        for rows, side in zip(split(table), ("train", "test"), strict=True):
            rows.write_parquet(folder / f"{side}.parquet")
        for name in given.only or names:
            if name in FITS:
                for seed in range(given.seeds):
                    run_commands(name, folder, seed)
            elif name == "lightgbm":
                run_peer(name, *split(table))
            else:
                run_peer(name, *split(with_simple_history(table.select(pl.exclude("^.*:.*$")))))


if __name__ == "__main__":
    main()
