"""Insider detection on CERT r4.2 user-days through the commands, beside plain boosted trees.

    python benchmarks/insider.py user_days.csv.xz [--only NAME]... [--validation]

The table has `user`, `date`, `scenario` (0 is benign) and daily counts. Training ends before
2010-11-01, and the test is everything from then on. `--validation` leaves those rows out and tests
on September and October instead: try new designs there.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

RATE = 0.001
TEST_START, VALIDATION_START = date(2010, 11, 1), date(2010, 9, 1)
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
    found = driftsieve("evaluate", model, folder / "test.parquet")
    driftsieve("score", model, folder / "test.parquet", "-o", folder / "scores.parquet")
    test = pl.read_parquet(folder / "test.parquet", columns=["user", "scenario"])
    show(name, pl.read_parquet(folder / "scores.parquet")["score"].to_numpy(), test)
    print(
        f"  at its own threshold: {found['entities']['caught']} accounts, "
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


def main() -> None:
    names = [*FITS, "lightgbm-simple", "lightgbm"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("user_days", type=Path)
    parser.add_argument("--only", action="append", choices=names)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()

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
