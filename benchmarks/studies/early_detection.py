"""Detection from the first 5, 10 and 20 calls of MalbehavD's runs, against LightGBM.

Five folds, with the copies of a sequence in one fold. driftsieve fits one detector for all lengths;
LightGBM gets a model for each, on the same calls and pairs. "At 1%" is read off the ROC curve of
all folds' scores. The last line is at the detector's own threshold, with alerts counted by run.
"""

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedGroupKFold

import driftsieve as ds
from benchmarks.inputs.public import read
from benchmarks.peers import detection, lightgbm
from benchmarks.studies import with_range

LENGTHS, SEEDS = [5, 10, 20], 3


def measure(runs: pl.DataFrame, seed: int) -> dict[str, list[float]]:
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
        for place in range(n_lengths):
            model = lightgbm(random_state=seed).fit(flags[train, place], is_attack[train])
            peer[test, place] = model.predict_proba(flags[test, place])[:, 1]
    so_far = np.maximum.accumulate(alerts, axis=1)
    return {
        "LightGBM at 1%": [detection(is_attack, scores) for scores in peer.T],
        "driftsieve at 1%": [detection(is_attack, scores) for scores in ours.T],
        "driftsieve, caught so far": so_far[is_attack].mean(axis=0).tolist(),
        "driftsieve, false alarms so far": so_far[~is_attack].mean(axis=0).tolist(),
    }


def main(given):
    table = read("malware/malbehavd/MalBehavD-V1-dataset.csv.xz")
    results = [measure(table, seed) for seed in range(given.seeds)]
    print("first calls", *LENGTHS, sep=" | ")
    for name in results[0]:
        print(name, *map(with_range, np.array([each[name] for each in results]).T), sep=" | ")
