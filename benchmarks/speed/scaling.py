"""Ten times the rows or columns may take at most 12 times the time. All inputs are synthetic."""

import tempfile
from functools import partial

import polars as pl

import driftsieve as ds
from benchmarks.inputs import office
from benchmarks.inputs.reports import many_reports
from benchmarks.timing.row import Row, Work, kept, made, scratch

# The rows and columns of the smaller table. A search is slow, so it gets fewer rows.
SEARCHED = {"rows": (3000, 12), "columns": (1000, 20)}
SCORED = {"rows": (10_000, 12), "columns": (4000, 20)}
FLOWS, REPORTS = 15_000, 8


def table(sizes, axis, times):
    n_rows, n_columns = sizes[axis]
    n_rows, n_columns = (
        (n_rows * times, n_columns) if axis == "rows" else (n_rows, n_columns * times)
    )
    counts = {"n_stable": n_columns // 4, "n_fading": n_columns // 4, "n_noise": n_columns // 2}
    return ds.make_drifting(n_rows, n_redundant=0, **counts)


def fitted(rows, **options):
    """On a few of the rows. A model of all columns is the one that grows with them."""
    path = scratch() / f"scale-{rows.width}-{len(options)}.sieve"
    few = rows.gather_every(rows.height // 2000 or 1)
    options = {"method": "all", "model": "boosted", "time": "seen"} | options
    return ds.load(made(path, lambda path: ds.fit(few, **options).save(path)))


def fit(method, **options):
    return lambda rows: partial(ds.fit, rows, method=method, **{"model": "linear"} | options)


def update(rows):
    old = ds.fit(rows.head(rows.height * 19 // 20), time="seen")
    return partial(ds.update, old, rows)


def replay(rows):
    settings = {"start": "2023-01", "period": "year", "labels": 20, "baselines": False}
    return partial(ds.replay, rows, time="seen", **settings)


def history(rows):
    rows = rows.with_columns(user=pl.int_range(pl.len()) % (rows.height // 100))
    return partial(ds.extract_history, rows, group="user", time="seen")


def watch(log):
    model = ds.load(office.model(scratch(), "windows"))
    options = {"once": True, "flush": True}
    return lambda: list(ds.watch(model, log, state=tempfile.mkdtemp(dir=scratch()), **options))


# Each is given its input, and returns the call to time.
ON_SEARCHED = {
    **{name: fit(name) for name in ("mrmr", "boruta", "l1", "importance", "stability", "vote")},
    "novelty": fit("novelty", model="auto"),
    "attacker-adds": fit("all", model="boosted", attacker_adds="fading_*"),
    "update": update,
    "replay": replay,
    "compare-periods": lambda rows: partial(
        ds.compare, rows, methods=["info-gain"], model="linear", time="seen", period="quarter"
    ),
}
ON_SCORED = {
    "adapt": lambda rows: partial(
        ds.adapt, fitted(rows), rows.filter(label="benign").drop("label")
    ),
    "drift-picks": lambda rows: partial(ds.drift, fitted(rows), rows.drop("label"), to_label=100),
    "explain-all": lambda rows: partial(fitted(rows).score, rows[::10], explain="all"),
    "evasion": lambda rows: partial(ds.evaluate, fitted(rows), rows, attacker_adds="fading_*"),
    "history": history,
}
ON_LOGS = {
    "flows": lambda log: partial(ds.extract_flows, log),
    "windows": lambda log: partial(ds.extract_windows, log),
    "watch-incidents": watch,
}


def row(name, axis, job, source):
    def side(times):
        return Work(job(source(times)))

    return Row(f"scale-{name}:{axis}", partial(side, 10), {"a tenth": partial(side, 1)}, 1 / 12)


ROWS = [
    *(
        row(name, axis, job, partial(table, sizes, axis))
        for jobs, sizes in ((ON_SEARCHED, SEARCHED), (ON_SCORED, SCORED))
        for name, job in jobs.items()
        for axis in sizes
    ),
    *(
        row(name, "rows", job, lambda times: office.long_log(kept(), FLOWS * times))
        for name, job in ON_LOGS.items()
    ),
    row(
        "sandbox-tokens",
        "rows",
        lambda reports: partial(ds.extract_sandbox, reports, tokens=True),
        lambda times: many_reports(REPORTS * times),
    ),
]
