"""How often `drift` says `stale` in the periods where a detector was hurt, and in the others.

A period is hurt if misses doubled or false alarms tripled against `fit`'s held-out figures. Those
are often 0, which one mistake doubles, so `floored` takes them as at least 2.5% and 1%, and
`literal` as they are. `drift` sees no label. Periods of under 100 rows are left out.
"""

import polars as pl

import driftsieve as ds
from benchmarks.inputs.trials import android_years, luflow, pe_headers, ransomware_rows

SEEDS = 3
FLOORS = {"floored": (0.025, 0.01), "literal": (1e-9, 1e-9)}


def trials():
    """Each data set's name, rows, time column, period of each row, and first periods to judge."""
    rows = ransomware_rows()
    years = rows["first_seen"].cast(pl.String).str.head(4).cast(int)
    yield "MLRan", rows, "first_seen", years, range(2013, 2022, 2)
    rows = next(pe_headers(2016)).train
    yield "ClaMP", rows, "CreationYear", rows["CreationYear"], range(2009, 2013)
    split = next(luflow())
    days = split.test["time_start"] // 86400
    rows = pl.concat([split.train, split.test], how="vertical_relaxed")
    yield "LUFlow", rows, "time_start", rows["time_start"] // 86400, [days.min()]
    yield "LUFlow", split.test, "time_start", days, [days.min() + 2]
    for first, time in ((2012, None), (2013, "month")):  # the rows of 2012 have no months
        rows = android_years(*range(first, 2016))
        months = rows["month"].dt.strftime("%Y-%m")
        yield "APIGraph", rows if time else rows.drop("month"), time, months, [f"{first + 1}-01"]


def judged_periods(detector, rows, periods):
    held_out = detector.training["held_out"]
    for period in periods.unique().sort():
        own = rows.filter(periods == period).select(*detector.features, "label")
        if own.height < 100:
            continue
        found = ds.drift(detector, own.drop("label"), jobs=1)
        alerts = ds.evaluate(detector, own, jobs=1).alerts
        for truth, (misses, false_alarms) in FLOORS.items():
            more_misses = 1 - alerts.detection_rate >= 2 * max(
                1 - held_out["detection_rate"], misses
            )
            more_alarms = alerts.false_alarm_rate >= 3 * max(
                held_out["false_alarm_rate"], false_alarms
            )
            hurt = more_misses or more_alarms
            yield {"truth": truth, "hurt": hurt, "stale": found.stale, "drifted": found.drifted}


def shares(results, *keys):
    hurt = pl.col("hurt")
    return (
        results.group_by("truth", *keys)
        .agg(
            hurt=hurt.sum(),
            stale_of_hurt=pl.col("stale").filter(hurt).mean(),
            others=(~hurt).sum(),
            stale_of_others=pl.col("stale").filter(~hurt).mean(),
            drifted_of_others=pl.col("drifted").filter(~hurt).mean(),
        )
        .sort("truth", *keys)
    )


def add_options(parser):
    parser.add_argument("--rate", type=float, default=0.01, help="0 for the model's own threshold")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--jobs", type=int, default=2)


def main(given):
    options = {"method": given.method, "false_alarm_rate": given.rate or None, "jobs": given.jobs}
    results = []
    for name, rows, time, periods, cuts in trials():
        for cut in cuts:
            past, later = rows.filter(periods < cut), rows.filter(periods >= cut)
            for seed in range(given.seeds):
                detector = ds.fit(past, time=time, seed=seed, **options)
                judged = judged_periods(detector, later, periods.filter(periods >= cut))
                results += [{"data": name, "seed": seed} | each for each in judged]
    for keys in (["data"], ["seed"], []):
        print(shares(pl.DataFrame(results), *keys), end="\n\n")
