"""What a few labels each period keep of the F1, by `replay` on public dated tables."""

import polars as pl

import driftsieve as ds
from benchmarks.inputs.trials import android_years, luflow_days, pe_headers, ransomware_rows
from benchmarks.studies import with_range

SEEDS = 3


def pe_years():
    (split,) = pe_headers()
    return pl.concat([split.train, split.test])


# The rows, then time, start, period and labels.
CASES = {
    "android": (lambda: android_years(2012, 2013, 2014, 2015), "month", "2013-01", "month", 100),
    "ransomware": (ransomware_rows, "first_seen", "2015-01", "year", 20),
    "pe-headers": (pe_years, "CreationYear", "2009", "year", 20),
    "luflow": (lambda: luflow_days("*.xz"), "time_start", "2020-07-10", "day", 30),
}


def add_options(parser):
    parser.add_argument("--no-baselines", action="store_true")
    parser.add_argument("--jobs", type=int)


def main(given):
    for name in given.cases:
        read, *settings = CASES[name]
        rows, options = read(), {"baselines": not given.no_baselines, "jobs": given.jobs}
        options |= zip(("time", "start", "period", "labels"), settings, strict=True)
        found = [ds.replay(rows, seed=seed, **options) for seed in range(given.seeds)]
        cells = (
            f"{strategy} {with_range([each.mean(strategy)['f1'] for each in found])}"
            for strategy in found[0].runs
        )
        print(name, *cells, sep=" | ", flush=True)
