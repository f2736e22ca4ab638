"""The commands `speed` and `summary`."""

import argparse
import os
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.timing import report, results
from benchmarks.timing.sets import SETS

BUILD = Path(__file__).parents[2] / "build" / "benchmarks"


def matching(names, patterns):
    """A pattern is a set's name, a job, or a row, with `*` for any text."""
    found = []
    for pattern in patterns or ["*"]:
        for group in SETS.get(pattern, []):
            found += filter(group.holds, names)
        found += [name for name in names if fnmatch(name, pattern) or fnmatch(name, f"{pattern}:*")]
    return list(dict.fromkeys(found))


def speed(arguments):
    """Time driftsieve beside its peers. Needs Linux."""
    parser = argparse.ArgumentParser("python -m benchmarks speed", description=speed.__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help=f"{', '.join(SETS)}, or like 'read-*'")
    add("--list", action="store_true", help="name the rows, and time none")
    add("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))), help="of every side")
    add("--busy", action="store_true", help="for a busy machine: one thread, and CPU time")
    add("--repeats", type=int, default=3, help="the fewest timed runs of every side")
    add("--patience", type=float, default=4, help="the seconds that any peer may take")
    add("-o", dest="output", type=Path, default=BUILD / "speed.jsonl", help="gains each result")
    add("--resume", action="store_true", help="skip the rows that the output has")
    add("--inputs", type=Path, default=BUILD / "inputs", help="keeps the generated inputs")
    given = parser.parse_args(arguments)
    n_threads = 1 if given.busy else given.threads

    from benchmarks.speed import all_rows
    from benchmarks.timing.measure import POOLS, measure

    if not (names := matching(all_rows(), given.patterns)):
        parser.error("no row matches; see --list")
    if given.list:
        print(*names, sep="\n")
        return 0
    if given.resume:
        done = results.load(given.output)
        names = [name for name in names if name not in done or done[name].has_failed]
    for folder in (given.inputs, given.output.parent):
        folder.mkdir(parents=True, exist_ok=True)
    has_failed = False
    print(report.head(report.HEADER))
    with tempfile.TemporaryDirectory(dir=given.inputs.resolve()) as scratch:
        os.environ.update(dict.fromkeys(POOLS, str(n_threads)))
        os.environ.update(BENCHMARK_INPUTS=str(Path(scratch).parent), BENCHMARK_SCRATCH=scratch)
        for name in names:
            result = measure(all_rows()[name], n_threads, given.busy, given.repeats, given.patience)
            results.append(result, given.output)
            print(report.row_line(result), flush=True)
            has_failed |= result.has_failed
    return int(has_failed)


def summary(arguments):
    """Print the table of docs/performance.md from the results of `speed`."""
    parser = argparse.ArgumentParser("python -m benchmarks summary", description=summary.__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=BUILD / "speed.jsonl")
    parser.add_argument("--rows", action="store_true", help="every row instead, the worst first")
    given = parser.parse_args(arguments)
    if not (found := list(results.load(given.file).values())):
        parser.error(f"{given.file} has no results; run `python -m benchmarks speed` first")
    print(report.every_row(found) if given.rows else report.summary(found))
