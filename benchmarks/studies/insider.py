"""Insider detection on CERT r4.2 user-days, beside plain boosted trees.

Training ends before 2010-11-01, and the test is everything from then on. `--validation` leaves
those rows out and tests on September and October instead: try new designs there.
"""

from datetime import date

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import driftsieve as ds
from benchmarks.inputs.public import read
from benchmarks.peers import lightgbm

USER_DAYS = "insider/user_days.csv.xz"
RATE, LOOSER_RATE = 0.001, 0.005
TEST_START, VALIDATION_START = date(2010, 11, 1), date(2010, 9, 1)
ROLES = {"label": "scenario", "time": "date", "group": "user"}
FITS = {
    "stack": {"method": "scenario-stack"},
    "paper": {"method": "scenario-stack", "settings": {"preset": "paper"}},
    "auto": {},
}
CASES, SEEDS = [*FITS, "lightgbm-simple", "lightgbm"], 5


def show(name: str, scores: np.ndarray, test: pl.DataFrame) -> None:
    """Compare rankings at one true false-alarm rate, with a threshold read off the test rows."""
    is_attack = test["scenario"].to_numpy() > 0
    alert = scores > np.quantile(scores[~is_attack], 1 - RATE, method="higher")
    caught, malicious = (test["user"].filter(is_attack & rows).n_unique() for rows in (alert, True))
    print(
        f"{name}: average precision {average_precision_score(is_attack, scores):.3f}, "
        f"{caught} of {malicious} accounts at {RATE:.1%} false alarms"
    )


def run_ours(name: str, train: pl.DataFrame, test: pl.DataFrame, seed: int) -> None:
    detector = ds.fit(train, false_alarm_rate=RATE, seed=seed, **ROLES, **FITS[name])
    show(
        f"{name}, {len(detector.features)} features", detector.score(test)["score"].to_numpy(), test
    )
    for rate in (RATE, LOOSER_RATE):
        found = ds.evaluate(detector, test, false_alarm_rate=rate).to_dict()
        print(
            f"  at its own threshold for {rate:.1%}: {found['entities']['caught']} accounts, "
            f"{found['false_alarm_rate']:.2%} false alarms"
        )
    for part, figures in (found.get("learners") or {}).items():
        print(f"  {part}: average precision {figures['average_precision']:.3f}")


def run_peer(name: str, train: pl.DataFrame, test: pl.DataFrame) -> None:
    X, new = (rows.drop("user", "date", "scenario").to_numpy() for rows in (train, test))
    # Without the penalty, steps on so rare a class diverge.
    peer = lightgbm(n_estimators=300, learning_rate=0.05, reg_lambda=1)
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


def add_options(parser):
    parser.add_argument("--validation", action="store_true")


def main(given):
    def split(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        day = pl.col("date").cast(pl.String).str.head(10).str.to_date()
        if given.validation:
            table = table.filter(day < TEST_START)
        start = VALIDATION_START if given.validation else TEST_START
        return table.filter(day < start), table.filter(day >= start)

    days = read(USER_DAYS)
    train, test = split(ds.extract_history(days, **ROLES))
    for name in given.cases:
        if name in FITS:
            for seed in range(given.seeds):
                run_ours(name, train, test, seed)
        else:
            run_peer(
                name, *(train, test) if name == "lightgbm" else split(with_simple_history(days))
            )
