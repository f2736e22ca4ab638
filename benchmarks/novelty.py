"""The method `novelty` beside PyOD's detectors, all fitted on each trial's benign rows alone.

    DRIFTSIEVE_DATA=DIR python benchmarks/novelty.py [TRIAL...] [--seeds 3] [--most-rows N]

Figures are the detection rate at 1% false alarms on the test rows, and the processor seconds to fit
and score, on one thread. The peers get signed logarithms, standardised, and one-hot text; preparing
those is not timed. `fit` is told that the rows are benign, and also runs its audit and a trial run;
`NoveltyDetector` takes them as unlabelled.
"""

import argparse
import logging
import sys
import time
import warnings

import numpy as np
import polars as pl
from pyod.models.ecod import ECOD
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from threadpoolctl import threadpool_limits
from trial_data import DESIGN

import driftsieve as ds
from driftsieve.data.encoding import Encoder
from driftsieve.search.metrics import Curve

PEERS = {"kNN": KNN, "isolation forest": IForest, "LOF": LOF, "ECOD": ECOD}


def scaled(train, test):
    encoder = Encoder.fit(train)
    both = np.vstack([encoder.encode(rows).values for rows in (train, test)])
    is_text = encoder.n_categories > 0
    logs = np.sign(both[:, ~is_text]) * np.log1p(np.abs(both[:, ~is_text]))
    means, deviations = (each(logs[: train.height], axis=0) for each in (np.nanmean, np.nanstd))
    numbers = np.nan_to_num((logs - means) / np.where(deviations > 1e-6, deviations, 1))
    flags = [both[:, [at]] == np.arange(encoder.n_categories[at]) for at in np.flatnonzero(is_text)]
    return np.split(np.ascontiguousarray(np.hstack([numbers, *flags]), np.float32), [train.height])


def scorers(train, test, seed, peers):
    """Names, and functions that fit and score."""

    def command():
        detector = ds.fit(
            train.with_columns(label=pl.lit("benign")), method="novelty", seed=seed, jobs=1
        )
        return detector.score(test, jobs=1)["score"].fill_null(1).to_numpy()

    def estimator():
        return -ds.NoveltyDetector(random_state=seed, n_jobs=1).fit(train).score_samples(test)

    yield "fit", command
    yield "NoveltyDetector", estimator
    peers = [name for name in peers if not seed or name == "isolation forest"]  # the rest use none
    if peers:
        fitted, scored = scaled(train, test)
    for name in peers:
        peer = PEERS[name](**{"random_state": seed} if name == "isolation forest" else {})
        yield name, lambda peer=peer: peer.fit(fitted).decision_function(scored)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="TRIAL", help=", ".join(DESIGN))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--most-rows", type=int, default=10_000, help="to fit on, and to score")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    given = parser.parse_args()
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    ds.fit(ds.make_drifting(9000), method="novelty").score(ds.make_drifting(9))  # loads the kernels

    results = []
    for trial in given.names or DESIGN:
        print(trial, file=sys.stderr)
        for split in DESIGN[trial]():
            train, test = (
                rows.gather_every(-(-rows.height // given.most_rows)).drop(split.roles.values())
                for rows in (split.train.filter(label="benign"), split.test)
            )
            is_attack = (test.drop_in_place("label") != "benign").to_numpy()
            for seed in range(given.seeds):
                for name, score in scorers(train.drop("label"), test, seed, given.peers):
                    start, scores = time.process_time(), score()
                    seconds = time.process_time() - start
                    detected = Curve.trace(is_attack, scores.astype(float)).detection_at(0.01)
                    results.append((trial, name, seed, detected, seconds))
    results = pl.DataFrame(results, ["trial", "name", "seed", "detected", "seconds"], orient="row")
    for figure in ("detected", "seconds"):
        means = results.pivot("name", index="trial", values=figure, aggregate_function="mean")
        means = pl.concat([means, means.mean().with_columns(trial=pl.lit(f"mean {figure}"))])
        print(means.write_csv(separator="\t", float_precision=3))
    by_seed = results.group_by("name", "seed", "trial").agg(pl.mean("detected"))
    by_seed = by_seed.group_by("name", "seed").agg(pl.mean("detected"))
    ranges = by_seed.group_by("name").agg(least=pl.min("detected"), most=pl.max("detected"))
    print(ranges.sort("name").write_csv(separator="\t", float_precision=3))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
