"""APIGraph month by month: a detector left alone, against ones updated with 100 labels a month.

    python benchmarks/replay.py DATA_FOLDER [--year 2012] [--months 12] [--seed 0] [--jobs N]

Each month is judged before any of its rows is labelled. The F1 lost to drift is the gap between
the first detector's F1 on held-out rows of its own year and its mean F1 on the later months.
"""

import argparse
import logging
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

import driftsieve as ds

N_FEATURES, N_LABELS = 32, 100
HELD_OUT_SHARE = 0.1


def read_month(file):
    """The rows of one file. Those of 2012 have no month, and count as January's."""
    arrays = np.load(file, allow_pickle=False)
    table = pl.from_numpy(arrays["X_train"].astype(np.uint8), orient="row")
    labels = pl.Series(np.where(arrays["y_train"] > 0, "malware", "benign"))
    return table.with_columns(label=labels, month=date.fromisoformat(f"{file.name[:7]}-01"))


def chosen_by_drift(detector, month, rng, jobs):
    return ds.drift(detector, month.drop("label"), to_label=N_LABELS, jobs=jobs).to_label_rows


def chosen_at_random(detector, month, rng, jobs):
    return rng.choice(month.height, N_LABELS, replace=False)


def replay(detector, labelled, months, choose, seed, jobs):
    """Yield each month's F1."""
    rng = np.random.default_rng(seed)
    for month in months:
        yield ds.evaluate(detector, month, jobs=jobs).alerts.f1
        if choose and month is not months[-1]:
            labelled = pl.concat([labelled, month[choose(detector, month, rng, jobs)]])
            detector = ds.update(detector, labelled, time="month", jobs=jobs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds malware/apigraph")
    parser.add_argument("--year", type=int, default=2012, help="of the training rows")
    parser.add_argument("--months", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    logging.getLogger("driftsieve").setLevel(logging.ERROR)

    files = sorted((given.data / "malware/apigraph").glob("*.npz"))
    year = pl.concat(read_month(file) for file in files if int(file.name[:4]) == given.year)
    later = [file for file in files if int(file.name[:4]) > given.year]
    months = [read_month(file) for file in later[: given.months]]
    year = year.sample(fraction=1, shuffle=True, seed=given.seed)
    n_held_out = int(HELD_OUT_SHARE * year.height)
    held_out, training = year[:n_held_out], year[n_held_out:]
    dating = {"time": "month"} if year["month"].n_unique() > 1 else {"ignore": "month"}
    first = ds.fit(training, max_features=N_FEATURES, seed=given.seed, jobs=given.jobs, **dating)
    fresh = ds.evaluate(first, held_out).alerts.f1
    print(f"F1 on held-out rows of {given.year}: {fresh:.3f}")

    policies = {"no labels": None, "drift": chosen_by_drift, "random": chosen_at_random}
    means = {}
    for name, choose in policies.items():
        scores = list(replay(first, training, months, choose, given.seed, given.jobs))
        means[name] = np.mean(scores)
        regained = (means[name] - means["no labels"]) / (fresh - means["no labels"])
        by_month = " ".join(f"{score:.2f}" for score in scores)
        print(
            f"{name:10} mean F1 {means[name]:.3f}  regained {regained:4.0%}  {by_month}", flush=True
        )


if __name__ == "__main__":
    main()
