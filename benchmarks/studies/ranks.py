"""Every selector at 16 and at 32 features, on the detection trials, with the same final models.

Each selector's choice is cut or filled up to the size, as by `compare --equal-size`. A forest,
boosted trees and a linear model then learn from it. The figure is the mean of their detection rates
at 1% false alarms on the test rows, and selectors are ranked by it within each trial and size. Each
run is added to the CSV file, and is not run again.
"""

import csv
import time
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.inputs.trials import DESIGN
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.forest import Forest
from driftsieve.learners.linear import Linear
from driftsieve.methods.outside import ResizedSelector
from driftsieve.methods.registry import SELECTORS
from driftsieve.search.loop import TimeBudget
from driftsieve.search.metrics import Curve
from driftsieve.search.run import Run
from driftsieve.workflows.compare.folds import against_test
from driftsieve.workflows.methods import METHODS
from driftsieve.workflows.prepare import Options, prepare

SIZES, RATE, SEEDS = (16, 32), 0.01, 3
NAMES = [*SELECTORS, "vote"]
CASES = [name for name in DESIGN if name != "luflow"]  # its ten columns leave nothing to choose
MODELS = {"forest": Forest(), "boosted": Boosted(), "linear": Linear()}
KEYS = ("trial", "split", "seed", "size", "selector")


class ProcessorClock(TimeBudget):
    """Counts the time of this process, so that other work on the machine cuts no search short."""

    @property
    def remaining(self):
        seconds = max(0.0, self.deadline - time.process_time())
        self.ran_out |= not seconds
        return seconds


def spread_out(splits, count):
    """The middle one of each of `count` equal runs."""
    count = min(count, len(splits))
    return [splits[(2 * place + 1) * len(splits) // (2 * count)] for place in range(count)]


def encoded(split, n_rows):
    options = Options(label="label", use=split.use, max_rows=n_rows, **split.roles)
    prepared = prepare(split.train, options)
    test = split.test.sample(min(n_rows, split.test.height), seed=0)
    folds = against_test(prepared, test, options, 1)
    return prepared.data, folds.data.take_rows(folds.repeats[0][0].test)


def measure(train, test, seed, size, name, budget):
    selector = ResizedSelector(selector=METHODS[name]().with_params(max_features=size))
    start = time.process_time()
    run = Run(seed, n_jobs=1, clock=ProcessorClock(start + budget))
    columns = np.flatnonzero(selector.with_params(max_features=size).choose(replace(train), run))
    seconds = time.process_time() - start
    rows, tested = (
        train.as_binary().with_sample_weights().take_columns(columns),
        test.matrix.take_columns(columns),
    )
    scores = [model.fit(rows, seed).scores(tested, rows.benign) for model in MODELS.values()]
    detected = [Curve.trace(test.is_attack, each).detection_at(RATE) for each in scores]
    return *detected, seconds, run.cut_short


def run_missing(given):
    """Returns the keys of all the runs that were asked for."""
    if not given.output.exists():
        given.output.write_text(",".join([*KEYS, *MODELS, "seconds", "cut_short"]) + "\n")
    with given.output.open(newline="") as file:
        done = {tuple(line[: len(KEYS)]) for line in csv.reader(file)}
    asked = []
    for trial in given.cases:
        for split in spread_out(list(DESIGN[trial]()), given.splits):
            tables = cache(partial(encoded, split, given.rows))
            for task in product(range(given.seeds), SIZES, NAMES):
                asked.append(key := tuple(map(str, (trial, split.name, *task))))
                if key not in done:
                    figures = measure(*tables(), *task, given.budget)
                    with given.output.open("a", newline="") as file:
                        csv.writer(file, lineterminator="\n").writerow([*key, *figures])
    return pl.DataFrame(asked, KEYS, orient="row")


def ranks(runs):
    """A row per selector. Equal figures share their ranks."""
    runs, figures = runs.with_columns(detected=pl.mean_horizontal(*MODELS)), ["detected", *MODELS]
    means = runs.group_by("trial", "size", "selector", maintain_order=True).agg(pl.mean(*figures))
    ranked = means.with_columns(
        pl.col(figures).rank(descending=True).over("trial", "size").name.prefix("rank by ")
    )
    rank = pl.col("rank by detected")
    table = ranked.group_by("selector").agg(
        rank.mean().alias("rank"),
        *(rank.filter(pl.col("size") == str(size)).mean().alias(f"at {size}") for size in SIZES),
        pl.mean(*(f"rank by {model}" for model in MODELS), "detected"),
    )
    costs = runs.group_by("selector").agg(pl.mean("seconds"), pl.sum("cut_short"))
    by_trial = means.pivot("trial", index="selector", values="detected", aggregate_function="mean")
    return table.join(costs, "selector").join(by_trial, "selector").sort("rank", "selector")


def add_options(parser):
    parser.add_argument("-o", dest="output", type=Path, default=Path("ranks.csv"))
    parser.add_argument("--splits", type=int, default=3, help="the most of each trial")
    parser.add_argument("--rows", type=int, default=20_000, help="the most to train and to test on")
    parser.add_argument("--budget", type=float, default=15, help="processor seconds for a search")


def main(given):
    asked = run_missing(given)
    runs = pl.read_csv(given.output, schema_overrides=dict.fromkeys(KEYS, pl.String))
    print(ranks(runs.join(asked, KEYS, how="semi")))
