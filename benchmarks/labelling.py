"""What a few labels each period keep of the F1, by `replay` on public dated tables.

    python benchmarks/labelling.py [--seeds 3] [--no-baselines] [--jobs N] [TABLE...]
    python benchmarks/labelling.py --time [--jobs N]

`--time` sets three months of APIGraph, with our picks, against refitting LightGBM (200 rounds).
"""

import argparse
import logging
from datetime import date

import numpy as np
import polars as pl
from measure import timed
from trial_data import android_years, luflow_days, pe_headers, ransomware_rows

import driftsieve as ds


def pe_years():
    (split,) = pe_headers()
    return pl.concat([split.train, split.test])


# The rows, then time, start, period and labels.
TABLES = {
    "android": (lambda: android_years(2012, 2013, 2014, 2015), "month", "2013-01", "month", 100),
    "ransomware": (ransomware_rows, "first_seen", "2015-01", "year", 20),
    "pe-headers": (pe_years, "CreationYear", "2009", "year", 20),
    "luflow": (lambda: luflow_days("*.xz"), "time_start", "2020-07-10", "day", 30),
}


def measure(name, given):
    read, *settings = TABLES[name]
    rows, keywords = read(), dict(zip(("time", "start", "period", "labels"), settings, strict=True))
    keywords |= {"baselines": not given.no_baselines, "jobs": given.jobs}
    found = [ds.replay(rows, seed=seed, **keywords) for seed in range(given.seeds)]
    cells = []
    for strategy in found[0].runs:
        f1s = [each.mean(strategy)["f1"] for each in found]
        cells.append(f"{strategy} {np.mean(f1s):.3f} ({min(f1s):.3f} to {max(f1s):.3f})")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def time_periods(jobs):
    import lightgbm

    labelled, later = android_years(2012), android_years(2013)
    detector, seconds = ds.fit(labelled, ignore="month", jobs=jobs), []

    def ours(rows):
        ds.evaluate(detector, rows, jobs=jobs)
        picks = ds.drift(detector, rows.drop("label"), to_label=100, jobs=jobs).to_label_rows
        more = pl.concat([labelled, rows[picks]])
        return more, ds.update(detector, more, time="month", jobs=jobs)

    def peer(rows):
        model = lightgbm.LGBMClassifier(n_estimators=200, n_jobs=jobs, verbose=-1)
        model.fit(labelled.drop("label", "month").to_numpy(), labelled["label"] != "benign")
        return model.predict_proba(rows.drop("label", "month").to_numpy())

    for month in (1, 2, 3):
        rows = later.filter(month=date(2013, month, 1))
        own, (labelled, detector) = timed(lambda rows=rows: ours(rows))
        seconds.append((own, timed(lambda rows=rows: peer(rows))[0]))
    own, other = np.median(seconds, axis=0)
    print(f"a period: {own:.2f} s; LightGBM {other:.2f} s; {other / own:.2f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-baselines", action="store_true")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    if given.time:
        time_periods(given.jobs)
        return
    for name in given.tables:
        measure(name, given)


if __name__ == "__main__":
    main()
