"""The default detector beside what a user would do without it, on every detection trial.

`detected` is the detection rate at 1% false alarms, with the threshold read from the test rows, so
it measures ranking alone. `own` is what a user gets from `--false-alarm-rate 0.01`. The peers use
every column, untuned. Each figure is the mean over a trial's splits, and then over the seeds.
"""

import time

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import driftsieve as ds
from benchmarks.inputs.public import as_numbers
from benchmarks.inputs.trials import CONFIRMATION, DESIGN, OTHERS, is_attack
from benchmarks.peers import RATE, lightgbm
from driftsieve.search.metrics import Alerts, Curve

CASES, SEEDS = DESIGN | CONFIRMATION | OTHERS, 5
PEERS = {
    "lightgbm": lambda seed, jobs: lightgbm(n_estimators=200, random_state=seed, n_jobs=jobs),
    "forest": lambda seed, jobs: RandomForestClassifier(random_state=seed, n_jobs=jobs),
    "logistic": lambda *_: LogisticRegression(max_iter=1000),
}


def peer_curves(split, seed, jobs):
    """Text is coded as integers. Zeek's ids, addresses and settings are left out, as in `fit`."""
    unfit = ["label", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "local_orig", "local_resp"]
    unfit += split.roles.values()
    both = pl.concat([split.train, split.test], how="vertical_relaxed").drop(unfit, strict=False)
    numbers = as_numbers(both)
    for name, make in PEERS.items():
        values = numbers if name == "lightgbm" else np.nan_to_num(numbers, nan=-1, posinf=1e30)
        if name == "logistic":
            values = np.sign(values) * np.log1p(np.abs(values))
        train, test = np.split(values, [split.train.height])
        scores = make(seed, jobs).fit(train, is_attack(split.train)).predict_proba(test)[:, 1]
        yield name, Curve.trace(is_attack(split.test), scores)


def measure(split, seed, given):
    options = {"max_features": given.max_features, "seed": seed, "jobs": given.jobs}
    options["use"] = () if given.no_use else split.use
    start = time.perf_counter()
    detector = ds.fit(split.train, label="label", false_alarm_rate=RATE, **split.roles, **options)
    seconds = time.perf_counter() - start
    verdicts, truth = detector.score(split.test, jobs=given.jobs), is_attack(split.test)
    wrong = pl.Series(~truth)  # a row without a verdict counts as a mistake
    curve = Curve.trace(truth, verdicts["score"].fill_null(wrong.cast(float)).to_numpy())
    own = Alerts.count(truth, verdicts["alert"].fill_null(wrong).to_numpy())
    figures = {
        "detected": curve.detection_at(RATE),
        "own detected": own.detection_rate,
        "own false alarms": own.false_alarm_rate,
        "average precision": curve.average_precision,
        "columns kept": len(detector.features) / (split.train.width - 1 - len(split.roles)),
        "unscored": verdicts["error"].is_not_null().mean(),
        "seconds": seconds,
    }
    if not given.no_peers:
        peers = dict(peer_curves(split, seed, given.jobs))
        figures |= {name: each.detection_at(RATE) for name, each in peers.items()}
        figures["lightgbm at own"] = peers["lightgbm"].detection_at(own.false_alarm_rate)
    return figures


def summary(rows, *keys):
    """Means, and the range of the seeds' means in detection and average precision."""
    figures = pl.exclude("trial", "split", "seed")
    by_seed = rows.group_by(*keys, "seed", maintain_order=True).agg(figures.mean())
    ranged = pl.col("detected", "average precision")
    ranges = ranged.min().name.prefix("least "), ranged.max().name.prefix("most ")
    means = by_seed.group_by(*keys, maintain_order=True).agg(figures.mean(), *ranges)
    if "lightgbm" not in means:
        return means
    return means.with_columns(lead=pl.col("detected") - pl.max_horizontal(*PEERS))


def add_options(parser):
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--max-features", type=int)
    parser.add_argument("--no-use", action="store_true", help="leave out MLRan's machine names")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("-o", dest="output", help="a CSV file for the figures of every run")


def main(given):
    rows = pl.DataFrame(
        {"trial": name, "split": split.name, "seed": seed} | measure(split, seed, given)
        for name in given.cases
        for split in CASES[name]()
        for seed in range(given.seeds)
    )
    if given.output:
        rows.write_csv(given.output)
    for group in (DESIGN, CONFIRMATION):
        if (own := rows.filter(pl.col("trial").is_in(list(group)))).height:
            by_trial = own.group_by("trial", "seed").agg(pl.exclude("split").mean())
            mean = summary(by_trial.with_columns(trial=pl.lit("mean")), "trial")
            print(pl.concat([summary(own, "trial"), mean]), end="\n\n")
    if (own := rows.filter(pl.col("trial").is_in(list(OTHERS)))).height:
        print(summary(own, "trial", "split"))
