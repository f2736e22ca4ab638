"""Detection from the first 5, 10 and 20 calls of MalbehavD's runs, against LightGBM.

    DRIFTSIEVE_DATA=... python benchmarks/early_detection.py [--seeds 3] [--no-peer]

Five folds, with the copies of a sequence in one fold. driftsieve fits one detector for all lengths;
LightGBM gets a model for each, on the same calls and pairs. "At 1%" is read off the ROC curve of
all folds' scores. The last line is at the detector's own threshold, with alerts counted by run.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedGroupKFold

import driftsieve as ds

LENGTHS = [5, 10, 20]


def at_1_percent(is_attack: np.ndarray, scores: np.ndarray) -> list[float]:
    curves = (roc_curve(is_attack, column, drop_intermediate=False) for column in scores.T)
    return [caught[false_alarms <= 0.01].max() for false_alarms, caught, _ in curves]


def measure(runs: pl.DataFrame, seed: int, with_peer: bool) -> dict[str, list[float]]:
    is_attack, n_lengths = runs["labels"].to_numpy() == 1, len(LENGTHS)
    sequences = runs.drop("sha256", "labels").hash_rows().rank("dense").to_numpy()
    starts = ds.extract_sandbox(runs, tokens=True, first=LENGTHS)
    flags = starts.select("^(API|PAIR):.*$").to_numpy().reshape(len(runs), n_lengths, -1)
    ours, peer, alerts = (np.zeros((len(runs), n_lengths)) for _ in range(3))
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
    for train, test in folds.split(is_attack, is_attack, sequences):
        options = {"tokens": True, "first": LENGTHS, "false_alarm_rate": 0.01}
        detector = ds.fit(runs[train], extract="sandbox", seed=seed, **options)
        verdicts = detector.score(starts[(test[:, None] * n_lengths + range(n_lengths)).ravel()])
        ours[test] = verdicts["score"].to_numpy().reshape(-1, n_lengths)
        alerts[test] = verdicts["alert"].to_numpy().reshape(-1, n_lengths)
        for place in range(n_lengths * with_peer):
            from lightgbm import LGBMClassifier

            model = LGBMClassifier(verbose=-1, random_state=seed)
            model.fit(flags[train, place], is_attack[train])
            peer[test, place] = model.predict_proba(flags[test, place])[:, 1]
    so_far = np.maximum.accumulate(alerts, axis=1)
    return {
        **({"LightGBM at 1%": at_1_percent(is_attack, peer)} if with_peer else {}),
        "driftsieve at 1%": at_1_percent(is_attack, ours),
        "driftsieve, caught so far": so_far[is_attack].mean(axis=0).tolist(),
        "driftsieve, false alarms so far": so_far[~is_attack].mean(axis=0).tolist(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    folder = Path(os.environ["DRIFTSIEVE_DATA"], "malware", "malbehavd")
    table = ds.read_table(folder / "MalBehavD-V1-dataset.csv.xz")
    results = [measure(table, seed, not given.no_peer) for seed in range(given.seeds)]
    print(f"{'first calls':32}", *(f"{length:<21}" for length in LENGTHS))
    for name in results[0]:
        figures = np.array([result[name] for result in results]).T
        print(f"{name:32}", *(f"{x.mean():.3f} ({x.min():.3f}-{x.max():.3f})  " for x in figures))
