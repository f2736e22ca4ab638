"""Time and peak memory of whole commands on long inputs, and `watch` beside `score`."""

import tempfile
from functools import partial

import numpy as np
import polars as pl

import driftsieve as ds
from benchmarks.inputs import office
from benchmarks.inputs.logs import web_log
from benchmarks.inputs.public import read
from benchmarks.inputs.reports import many_reports
from benchmarks.timing.row import Command, Row, kept, made, rows, scratch
from driftsieve.io.write import write_table

SHIFTED = ("src_bytes", "dst_bytes", "count", "srv_count", "dst_host_count")
SIZES = {"500k": 500_000, "5m": 5_000_000}


def driftsieve(*arguments):
    return Command(["-m", "driftsieve", *arguments])


def flows(size):
    """Synthetic: random rows of KDD Cup 99, with five counts shifted so that most are distinct."""

    def write(path):
        real = read("network/kdd99/kddcup.data_10_percent.gz").rechunk()
        rng, step = np.random.default_rng(0), min(SIZES.values())
        batches = (
            real[rng.integers(real.height, size=step)].with_columns(
                pl.col(name).cast(pl.Int64) + rng.integers(30, size=step) for name in SHIFTED
            )
            for _ in range(SIZES[size] // step)
        )
        write_table(batches, path)

    return made(kept() / f"flows-{size}.parquet", write)


def big(command, size):
    if command == "fit":
        return driftsieve("fit", flows(size), "-o", scratch() / "OUT.sieve")
    model = made(scratch() / "big.sieve", lambda path: ds.fit(flows("500k")).save(path))
    output = ["-o", scratch() / "OUT.parquet"] if command == "score" else []
    return driftsieve(command, model, flows(size), *output)


def extracting(kind, source, size, *options):
    return driftsieve("extract", kind, source(size), *options, "-o", scratch() / "OUT.parquet")


def following(command, model, log, n_rows):
    given = [office.model(scratch(), model), log(kept(), n_rows)]
    if command == "score":
        return driftsieve("score", *given, "--alerts-only")
    watch = ["-m", "driftsieve", "watch", *given, "--once", "--flush", "--state"]
    return Command(lambda: [*watch, tempfile.mkdtemp(dir=scratch())])


def watch(name, *given):
    peers = {"score": partial(following, "score", *given)}
    return Row(f"watch-{name}", partial(following, "watch", *given), peers, goal=1 / 2)


ROWS = [
    Row("big-extract-insider:30m", partial(extracting, "insider", web_log, 30_000_000)),
    Row("big-extract-tokens:10k", partial(extracting, "sandbox", many_reports, 10_000, "--tokens")),
    watch("windows:1m", "windows", office.long_log, 1_000_000),
    watch("windows:10m", "windows", office.long_log, 10_000_000),
    Row("watch-scan:800k", partial(following, "watch", "flows", office.scan_log, 800_000)),
]
for name in ("fit", "score", "evaluate", "drift"):
    ROWS += rows(f"big-{name}", SIZES, partial(big, name))
