"""The synthetic office of examples/make_flows.py: its log, longer ones, and detectors for it."""

import runpy
from pathlib import Path

import polars as pl

import driftsieve as ds
from benchmarks.timing.row import made

EXAMPLES = Path(__file__).parents[2] / "examples"
OFFICE = runpy.run_path(str(EXAMPLES / "make_flows.py"))
COPIES, DAYS = 100, 14
MODELS = {
    "flows": {"time": "ts", "false_alarm_rate": 0.005},
    "windows": {"extract": ["windows"]},
    "quick": {"extract": ["windows"], "window": "2s", "lateness": "1s"},
}


def _files(folder):
    return made(folder / "office", lambda path: (path.mkdir(), OFFICE["write"](path, DAYS)))


def model(folder, name):
    def write(path):
        flows = ds.extract_labels(_files(folder) / "conn.log", _files(folder) / "rules.csv")
        ds.fit(flows, **{"false_alarm_rate": 0.01} | MODELS[name]).save(path)

    return made(folder / f"office-{name}.sieve", write)


def office(folder: Path) -> tuple[bytes, pl.DataFrame]:
    lines = (_files(folder) / "conn.log").read_bytes().splitlines(keepends=True)
    options = {"separator": "\t", "has_header": False, "infer_schema": False}
    rows = pl.read_csv(b"".join(lines[7:]), new_columns=list(OFFICE["FIELDS"]), **options)
    return b"".join(lines[:7]), rows.with_columns(pl.col("ts").cast(pl.Float64))


def append(rows: pl.DataFrame, file) -> None:
    rows.write_csv(file, separator="\t", include_header=False, float_precision=6)
    file.flush()


def _write_log(path, header, tables):
    with path.open("wb", buffering=0) as file:
        file.write(header)
        for rows in tables:
            append(rows, file)


def long_log(folder, n_rows):
    """A hundred such offices, a minute apart, for as many weeks as it takes."""

    def write(path):
        (header, rows), host = office(folder), pl.col("id.orig_h").str
        rows = pl.concat(
            rows.with_columns(pl.col("ts") + 60 * copy, host.replace("10.0.", f"10.{copy}."))
            for copy in range(COPIES)
        ).sort("ts")
        turns = (
            rows.head(n_rows - start).with_columns(pl.col("ts") + turn * DAYS * 86_400)
            for turn, start in enumerate(range(0, n_rows, rows.height))
        )
        _write_log(path, header, turns)

    return made(folder / f"office-{n_rows}.log", write)


def scan_log(folder, n_rows):
    """Every row has a source of its own. Half go to one target, and half to as many."""

    def write(path):
        (header, rows), number = office(folder), pl.int_range(pl.len())
        probe = rows.filter(pl.col("id.resp_p") == "445").head(1)
        address = pl.format("{}.{}.{}", number // 65536, number // 256 % 256, number % 256)
        target = pl.when(number % 2 == 0).then(pl.lit("10.0.2.1")).otherwise("12." + address)
        ends = {"id.orig_h": "11." + address, "id.resp_h": target}
        probes = probe.sample(n_rows, with_replacement=True)
        _write_log(path, header, [probes.with_columns(pl.col("ts") + number / 1000, **ends)])

    return made(folder / f"scan-{n_rows}.log", write)
