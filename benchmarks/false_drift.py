"""How often `drift` reports drift in random samples of the training period.

    python benchmarks/false_drift.py DATA_FOLDER [--samples 25]

Each table is halved at random. A forest is fitted on one half, and samples of several sizes are
drawn from that half and from the other.
"""

import argparse
import logging
from pathlib import Path

import driftsieve as ds

TABLES = {
    "NSL-KDD": ("network/nsl-kdd/KDDTrain+.txt.xz", {}),
    "MLRan": ("malware/mlran/mlran_dated.csv.xz", {"time": "first_seen"}),
}
SIZES = (10, 100, 1000, 20_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=int, default=25)
    given = parser.parse_args()
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    for name, (path, roles) in TABLES.items():
        table = ds.read_table(given.data / path).sample(fraction=1, shuffle=True, seed=0)
        own, other = table[::2], table[1::2]
        detector = ds.fit(own, method="info-gain", model="forest", max_features=32, **roles)
        for side, rows in (("training rows", own), ("other rows", other)):
            rows, reports = rows[detector.features], []
            for size in SIZES:
                samples = (
                    rows.sample(size, with_replacement=True, seed=n) for n in range(given.samples)
                )
                reports.append(sum(ds.drift(detector, each).drifted for each in samples))
            print(f"{name}, {side}: {dict(zip(SIZES, reports, strict=True))} of {given.samples}")


if __name__ == "__main__":
    main()
