"""`Detector.score_one` beside LightGBM's `Booster.predict` on one row, on one thread.

    python benchmarks/one_record.py [TABLE [--label COLUMN]]

Both learn from the same rows, with the features that `fit` chose; LightGBM has its default 100
trees. It is given each row as a ready array of numbers, while `score_one` starts from a dictionary.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import lightgbm
import numpy as np

import driftsieve as ds

N_RECORDS, REPEATS = 2000, 5


def microseconds(judge: Callable[[Any], Any], records: Sequence[Any]) -> float:
    started = time.process_time()
    for record in records:
        judge(record)
    return 1e6 * (time.process_time() - started) / len(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", help="by default a synthetic one")
    parser.add_argument("--label")
    given = parser.parse_args()
    table = ds.read_table(given.table) if given.table else ds.make_drifting(12_000).drop("seen")
    table = table.sample(min(len(table), 12_000), shuffle=True, seed=0)
    new, train = table[:N_RECORDS], table[N_RECORDS:]
    detector = ds.fit(train, label=given.label, jobs=1)
    is_attack = (train[detector.roles.label] != detector.classes[detector.benign]).to_numpy()
    settings = {"objective": "binary", "num_threads": 1, "verbose": -1}
    numbers = [np.ascontiguousarray(detector.encoder.encode(t).values) for t in (train, new)]
    peer = lightgbm.train(settings, lightgbm.Dataset(numbers[0], is_attack))

    records = new.to_dicts()
    verdicts = [detector.score_one(record)["alert"] for record in records]
    assert verdicts == detector.score(new)["alert"].to_list()
    sides = {
        "score_one": (detector.score_one, records),
        "LightGBM": (lambda row: peer.predict(row, num_threads=1), list(numbers[1][:, None])),
    }
    runs = [[microseconds(*side) for side in sides.values()] for _ in range(1 + REPEATS)]
    del runs[0]  # it warms both up
    print(f"{len(detector.features)} features, {np.mean(verdicts):.0%} of the records alert")
    for name, times in zip(sides, np.array(runs).T, strict=True):
        print(f"{name}: {times.mean():.0f} us a record ({times.min():.0f} to {times.max():.0f})")


if __name__ == "__main__":
    main()
