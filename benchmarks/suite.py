"""Every method, model, reader and command beside its fastest peer, as a Markdown table.

    pip install -e '.[benchmark]'
    python benchmarks/suite.py [PATTERN...] [--full] [--threads N]

A row is `JOB:SHAPE`, and a pattern such as `linear-*` or `*:wide` picks among the default rows,
or with `--full` among all. Inputs are synthetic. The ratio is the time of the fastest peer whose
quality comes within 0.01 of ours, over our time; the worst row comes first. Needs Linux.
"""

import argparse
import os
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

POOLS = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
HEADER = [
    "Row",
    "Ratio",
    "Seconds",
    "MB",
    "Quality",
    "Peer",
    "Its seconds",
    "Its MB",
    "Its quality",
    "Other peers",
]


def line(cells):
    return "| " + " | ".join(cells) + " |"


def run(options):
    from contest import race
    from jobs import JOBS

    rows = [
        (job, shape)
        for job in JOBS
        for shape in (job.shapes if options.full else job.usual)
        if any(
            fnmatch(name, pattern)
            for name in (job.name, f"{job.name}:{shape}")
            for pattern in options.patterns or "*"
        )
    ]
    results = []
    for job, shape in rows:
        results.append(race(job, shape, options))
        print(line(results[-1].cells()), file=sys.stderr, flush=True)
    clock = "CPU" if options.cpu_time else "Wall-clock"
    print(f"{clock} time with --threads {options.threads}.\n")
    print(line(HEADER), line(["---"] * len(HEADER)), sep="\n")
    for result in sorted(results, key=lambda result: result.ratio):
        print(line(result.cells()))
    print(*by_shape({result.name: result.cells()[1] for result in results}), sep="\n")


def by_shape(ratios):
    """The same ratios as a table of jobs by shapes."""
    from shapes import SHAPES

    jobs = dict.fromkeys(name.partition(":")[0] for name in ratios)
    yield from ("", line(["Job", *SHAPES]), line(["---"] * (1 + len(SHAPES))))
    for job in jobs:
        if any(cells := [ratios.get(f"{job}:{shape}", "") for shape in SHAPES]):
            yield line([f"`{job}`", *cells])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", metavar="PATTERN")
    parser.add_argument("--full", action="store_true", help="every job on every shape")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--limit", type=float, default=5, help="seconds that any peer may take")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument(
        "--folder", type=Path, help="for tuning: keep inputs and peers' results, and reuse them"
    )
    given = parser.parse_args()
    os.environ.update(dict.fromkeys(POOLS, str(given.threads)))  # read once, on import
    with tempfile.TemporaryDirectory() as scratch:
        given.folder = (given.folder or Path(scratch)).resolve()
        given.folder.mkdir(exist_ok=True)
        run(given)
