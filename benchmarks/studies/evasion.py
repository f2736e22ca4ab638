"""Detection on the ransomware trial after an attacker has switched flags on.

Every model meets the attackers of `evaluate --attacker-adds '*'`, at the threshold that gives 1%
false alarms on the test rows. Each figure is the mean over the splits, and then over the seeds.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

import driftsieve as ds
from benchmarks.inputs.trials import ransomware
from benchmarks.peers import RATE, lightgbm
from driftsieve.detector.calibration import Calibration
from driftsieve.models.base import Model

SEEDS = 3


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
    trees = lightgbm(n_estimators=200, monotone_constraints=[1] * n_features)
    return peer(split, trees, **keywords)


CASES = {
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
    found = ds.evaluate(replace(detector, calibration=calibration), rows, attacker_adds="*", jobs=1)
    curve = {each.changes: each for each in found.evasion.curve}
    return {
        "0": found.alerts.detection_rate,
        **{str(changes): each.detection_rate for changes, each in curve.items()},
        **{f"blind {changes}": curve[changes].blind_detection_rate for changes in (5, 50)},
    }


def add_options(parser):
    parser.add_argument("--no-use", action="store_true", help="leave out MLRan's machine names")


def main(given):
    rows = pl.DataFrame(
        {"model": name, "seed": seed}
        | measure(CASES[name](split, seed=seed, use=() if given.no_use else split.use), split.test)
        for name in given.cases
        for seed in range(given.seeds if name in ("default", "monotone") else 1)
        for split in ransomware()
    )
    by_seed = rows.group_by("model", "seed", maintain_order=True).mean().drop("seed")
    ranges = pl.min("5").alias("least 5"), pl.max("5").alias("most 5")
    print(by_seed.group_by("model", maintain_order=True).agg(pl.all().mean(), *ranges))
