"""The method `novelty` beside PyOD's detectors, all fitted on each trial's benign rows alone.

Figures are the detection rate at 1% false alarms on the test rows. `fit` is told that the rows are
benign, and `NoveltyDetector` takes them as unlabelled.
"""

from functools import partial

import polars as pl

import driftsieve as ds
from benchmarks.inputs.trials import DESIGN, benign_only
from benchmarks.peers import detection, pyod

CASES, SEEDS = DESIGN, 3


def by_fit(train, test, seed):
    detector = ds.fit(train.with_columns(label=pl.lit("benign")), method="novelty", seed=seed)
    return detector.score(test)["score"].fill_null(1)


def by_estimator(train, test, seed):
    return -ds.NoveltyDetector(random_state=seed).fit(train).score_samples(test)


def main(given):
    results = []
    for trial in given.cases:
        for train, test, is_attack in map(benign_only, DESIGN[trial]()):
            runs = [(name, 0, partial(pyod, name)) for name in ("KNN", "IForest", "LOF", "ECOD")]
            for name, score in (("fit", by_fit), ("NoveltyDetector", by_estimator)):
                runs += [(name, seed, partial(score, seed=seed)) for seed in range(given.seeds)]
            for name, seed, score in runs:
                results.append((trial, name, seed, detection(is_attack, score(train, test))))
    results = pl.DataFrame(results, ["trial", "name", "seed", "detected"], orient="row")
    print(results.pivot("name", index="trial", values="detected", aggregate_function="mean"))
    by_trial = results.group_by("name", "seed", "trial").agg(pl.mean("detected"))
    by_seed, mean = by_trial.group_by("name", "seed").agg(pl.mean("detected")), pl.col("detected")
    print(by_seed.group_by("name").agg(mean.mean(), least=mean.min(), most=mean.max()).sort("name"))
