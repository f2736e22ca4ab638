"""Time and peak memory of the commands on long tables of KDD Cup 99's shape.

    DRIFTSIEVE_DATA=DIR python benchmarks/big_tables.py FOLDER [MILLIONS...] [--commands A,B]

The rows are synthetic: real ones drawn at random, with five counts shifted so that most are
distinct. FOLDER keeps them, as Parquet.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

SHIFTED = ("src_bytes", "dst_bytes", "count", "srv_count", "dst_host_count")


def write_rows(path, n_rows):
    import numpy as np
    import polars as pl
    from measure import data_folder

    from driftsieve.io.table import read_table
    from driftsieve.io.write import write_table

    real = read_table(data_folder() / "network/kdd99/kddcup.data_10_percent.gz").rechunk()
    rng, size = np.random.default_rng(0), 500_000
    batches = (
        real[rng.integers(real.height, size=size)].with_columns(
            pl.col(name).cast(pl.Int64) + rng.integers(30, size=size) for name in SHIFTED
        )
        for _ in range(n_rows // size)
    )
    write_table(batches, path)


def run(*arguments):
    """Seconds and peak GB. This process stays small, since a child's peak starts from its size."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        raise SystemExit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("millions", nargs="*", type=float, default=[0.5, 5, 50])
    parser.add_argument("--commands", default="fit,score,evaluate,drift")
    parser.add_argument("--write", action="store_true", help="only write the tables")
    options = parser.parse_args()
    for millions in options.millions:
        rows, model = (options.folder / f"{millions:g}m.{end}" for end in ("parquet", "sieve"))
        if options.write:
            write_rows(rows, int(millions * 1e6))
            continue
        if not rows.exists():
            run(__file__, options.folder, millions, "--write")
        commands = {
            "fit": [rows, "-o", model],
            "score": [model, rows, "-o", options.folder / "verdicts.parquet"],
            "evaluate": [model, rows],
            "drift": [model, rows],
        }
        for name in options.commands.split(","):
            seconds, peak = run("-m", "driftsieve", name, *commands[name])
            print(f"{millions:g} million rows, {name}: {seconds:.1f} s, {peak:.2f} GB", flush=True)
