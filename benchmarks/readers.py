"""Time and peak memory of read_table against bare polars and zat, on synthetic files.

    python benchmarks/readers.py [--rows N] [--folder DIR]

Each reader runs in a process of its own: the best of five reads, imports excluded.
"""

import argparse
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEERS = {
    "flows.csv": "polars",
    "quoted.csv": "polars",
    "wide.csv": "polars",
    "conn.log": "zat",
    "conn.jsonl": "polars-json",
}


def reader(name):
    import polars as pl

    if name == "zat":
        from zat.log_to_dataframe import LogToDataFrame

        return LogToDataFrame().create_dataframe
    if name == "driftsieve":
        from driftsieve.io.table import read_table

        return read_table
    return pl.read_ndjson if name == "polars-json" else pl.read_csv


def measure(name, path):
    read, seconds = reader(name), []
    for _ in range(5):
        start = time.perf_counter()
        n_rows = len(read(path))
        seconds.append(time.perf_counter() - start)
        if len(seconds) == 1:
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([min(seconds), peak_mb, n_rows]))


def generate(folder, n_rows):
    import numpy as np
    import polars as pl

    from driftsieve.io.formats.zeek import CONN_COLUMNS

    fields = {name: kind for name, kind in CONN_COLUMNS.items() if name != "ip_proto"}
    random = np.random.default_rng(0)

    def words(*choices):
        return pl.Series(choices).gather(random.integers(len(choices), size=n_rows))

    def counts():
        return random.lognormal(4, 3, n_rows).astype(np.int64)

    flows = pl.DataFrame(
        {
            "proto": words("tcp", "udp", "icmp"),
            "service": words("http", "dns", "ssl", "ssh", "other"),
            **{f"count_{i}": counts() for i in range(24)},
            **{f"rate_{i}": random.random(n_rows).round(4) for i in range(15)},
            "label": words("normal", "dos", "port scan"),
        }
    )
    flows.write_csv(folder / "flows.csv")
    flows.write_csv(folder / "quoted.csv", quote_style="non_numeric")
    flags = (random.random((1500, 20_000)) < 0.02).astype(np.int8)
    pl.DataFrame(flags, schema=[f"api_{i}" for i in range(20_000)]).write_csv(folder / "wide.csv")

    makers = {
        "time": lambda: (1.7e9 + random.random(n_rows).cumsum()).round(6),
        "interval": lambda: pl.Series(random.random(n_rows).round(6)).scatter(
            range(0, n_rows, 3), None
        ),
        "addr": lambda: "10.0.3." + pl.Series(random.integers(255, size=n_rows)).cast(pl.String),
        "port": lambda: random.integers(65536, size=n_rows),
        "count": counts,
        "bool": lambda: words("T", "F"),
        "set": lambda: words(None, None, "CHhAvVGS1DHFjwGM9"),
    }
    conn = pl.DataFrame(
        {
            name: makers.get(kind, lambda: words("SF", "S0", "ShADadfF", None))()
            for name, kind in fields.items()
        }
    ).with_columns(uid="C" + pl.Series(random.integers(2**60, size=n_rows)).cast(pl.String))
    header = (
        "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
        "#open\t2024-01-01-00-00-00\n#fields\t{}\n#types\t{}\n"
    ).format("\t".join(fields), "\t".join(fields.values()).replace("set", "set[string]"))
    rows = conn.write_csv(include_header=False, separator="\t", null_value="-")
    (folder / "conn.log").write_text(header + rows + "#close\t2024-01-02-00-00-00\n")
    conn.head(n_rows // 4).write_ndjson(folder / "conn.jsonl")


def run(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def compare(folder, n_rows):
    if not all((folder / file).exists() for file in PEERS):
        run("--generate", "--folder", folder, "--rows", n_rows)  # keeps this process small
    print(f"{'file':12}{'MB':>5}  {'peer':12}{'peer s':>7}{'ours s':>8}{'ours/peer':>11}  peak MB")
    for file, peer in PEERS.items():
        if peer == "zat" and not importlib.util.find_spec("zat"):
            print(f"{file:12} skipped: pip install zat")
            continue
        path = folder / file
        theirs, their_peak, their_rows = json.loads(run("--measure", peer, path).splitlines()[-1])
        ours, our_peak, our_rows = json.loads(run("--measure", "driftsieve", path))
        assert our_rows == their_rows
        print(
            f"{file:12}{path.stat().st_size / 1e6:5.0f}  {peer:12}{theirs:7.2f}{ours:8.2f}"
            f"{ours / theirs:11.2f}  {our_peak:.0f} against {their_peak:.0f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--folder", type=Path, help="keep the files here, and reuse them")
    parser.add_argument("--generate", action="store_true", help="only write the files")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.folder or Path(scratch)
            folder.mkdir(exist_ok=True)
            (generate if options.generate else compare)(folder, options.rows)
