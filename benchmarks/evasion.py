"""Detection on the ransomware trial after an attacker has switched flags on.

    DRIFTSIEVE_DATA=DIR python benchmarks/evasion.py [MODEL...] [--seeds N] [--no-use]

Every model meets the attackers of `evaluate --attacker-adds '*'`, at the threshold that gives 1%
false alarms on the test rows. Each figure is the mean over the splits, and then over the seeds.
"""

import argparse
import logging
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from trial_data import ransomware

import driftsieve as ds
from driftsieve.detector.calibration import Calibration
from driftsieve.models.base import Model

RATE = 0.01


@dataclass(frozen=True)
class Peer(Model):
    classifier: Any

    def probabilities(self, matrix, n_jobs=1):
        return self.classifier.predict_proba(np.log1p(matrix.values))


@dataclass(frozen=True)
class FixedThreshold(Calibration):
    value: float = 0.5

    def threshold(self, false_alarm_rate):
        return self.value


def ours(split, **keywords):
    return ds.fit(split.train, label="label", jobs=1, **split.roles, **keywords)


def peer(split, classifier, **keywords):
    """On every feature, in a detector of ours so that it meets the same attackers."""
    detector = ours(split, method="all", model="naive-bayes", **keywords)
    values = np.log1p(detector.encoder.encode(split.train).values)
    return replace(detector, model=Peer(classifier.fit(values, split.train["label"].to_numpy())))


def monotone_lightgbm(split, **keywords):
    n_features = len(ours(split, method="all", model="naive-bayes", **keywords).features)
    trees = LGBMClassifier(
        n_estimators=200, n_jobs=1, verbose=-1, monotone_constraints=[1] * n_features
    )
    return peer(split, trees, **keywords)


MODELS = {
    "default": ours,
    "monotone": lambda split, **keywords: ours(split, attacker_adds="*", **keywords),
    "logistic": lambda split, **keywords: peer(
        split, LogisticRegression(max_iter=1000), **keywords
    ),
    "monotone-lightgbm": monotone_lightgbm,
}


def measure(detector, rows):
    benign = np.sort(detector.score(rows.filter(label="benign"), jobs=1)["score"].to_numpy())
    threshold = benign[-1 - int(RATE * len(benign))]
    calibration = FixedThreshold(**vars(detector.calibration), value=threshold)
    start = time.process_time()
    found = ds.evaluate(replace(detector, calibration=calibration), rows, attacker_adds="*", jobs=1)
    curve = {each.changes: each for each in found.evasion.curve}
    return {
        "0": found.alerts.detection_rate,
        **{str(changes): each.detection_rate for changes, each in curve.items()},
        **{f"blind {changes}": curve[changes].blind_detection_rate for changes in (5, 50)},
        "attack seconds": time.process_time() - start,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-use", action="store_true", help="leave out MLRan's machine names")
    given = parser.parse_args()
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")

    rows = pl.DataFrame(
        {"model": name, "seed": seed}
        | measure(MODELS[name](split, seed=seed, use=() if given.no_use else split.use), split.test)
        for name in given.names or MODELS
        for seed in range(given.seeds if name in ("default", "monotone") else 1)
        for split in ransomware()
    )
    by_seed = rows.group_by("model", "seed", maintain_order=True).mean().drop("seed")
    ranges = pl.min("5").alias("least 5"), pl.max("5").alias("most 5")
    with pl.Config(tbl_cols=-1, tbl_width_chars=200, float_precision=3):
        print(by_seed.group_by("model", maintain_order=True).agg(pl.all().mean(), *ranges))


if __name__ == "__main__":
    main()
