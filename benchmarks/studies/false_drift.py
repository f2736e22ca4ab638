"""How often `drift` reports drift in random samples of the training period.

Each table is halved at random. A forest is fitted on one half, and samples of several sizes are
drawn from that half and from the other.
"""

import driftsieve as ds
from benchmarks.inputs.public import table

CASES = {"nsl-kdd": {}, "mlran": {"time": "first_seen"}}
SIZES = (10, 100, 1000, 20_000)


def add_options(parser):
    parser.add_argument("--samples", type=int, default=25)


def main(given):
    for name in given.cases:
        shuffled, roles = table(name).sample(fraction=1, shuffle=True, seed=0), CASES[name]
        own, other = shuffled[::2], shuffled[1::2]
        detector = ds.fit(own, method="info-gain", model="forest", max_features=32, **roles)
        for side, rows in (("training rows", own), ("other rows", other)):
            rows, reports = rows[detector.features], []
            for size in SIZES:
                samples = (
                    rows.sample(size, with_replacement=True, seed=n) for n in range(given.samples)
                )
                reports.append(sum(ds.drift(detector, each).drifted for each in samples))
            print(f"{name}, {side}: {dict(zip(SIZES, reports, strict=True))} of {given.samples}")
