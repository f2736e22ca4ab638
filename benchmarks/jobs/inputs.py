"""Each reader and writer. Peers check nothing that they read or write."""

import gzip
from functools import partial

import numpy as np
import polars as pl
from contest import Job, Work
from scipy.io.arff import loadarff
from shapes import SHAPES
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import driftsieve as ds
from driftsieve.io.svmlight import read_sparse
from driftsieve.io.table import read_batches
from driftsieve.io.write import write_table
from jobs.data import as_arff, as_file, made, split
from jobs.logs import write_logs

LOG_ROWS, EXCEL_CELLS = 200_000, 200_000


def log(name, shape, options):
    folder = made(options.folder / "logs", lambda path: (path.mkdir(), write_logs(path, LOG_ROWS)))
    return folder / name


def gzipped(shape, options):
    def write(path):
        path.write_bytes(gzip.compress(as_file(shape, options, "test", "csv").read_bytes(), 1))

    return made(options.folder / f"{shape}.csv.gz", write)


def svmlight(shape, options):
    train, _ = split(shape, options)
    path = options.folder / f"{shape}.svm"
    return made(path, lambda path: dump_svmlight_file(train.X, train.y, str(path)))


def excel(shape, options):
    train, _ = split(shape, options)
    table = train[: EXCEL_CELLS // train.X.shape[1]].labelled()[:, -16_000:]
    return made(options.folder / f"{shape}.xlsx", table.write_excel)


def reading(name, file, peer, theirs, usual, shapes=SHAPES, ours=None):
    def side(read, shape, options):
        return Work(partial(read or ds.read_table, str(file(shape, options))))

    return Job(f"read-{name}", partial(side, ours), {peer: partial(side, theirs)}, usual, shapes)


def reading_log(name, file, peer, theirs):
    return reading(name, partial(log, file), peer, theirs, ["logs"], ["logs"])


def reading_columns(ending, theirs):
    """Twelve columns, as a model would ask for."""

    def side(read, shape, options):
        width = split(shape, options)[0].X.shape[1]
        columns = [f"x{place * width // 12}" for place in range(12)]
        return Work(partial(read, as_file(shape, options, "train", ending), columns=columns))

    ours = partial(side, lambda path, columns: list(read_batches(path, columns=columns)))
    return Job(f"read-{ending}-columns", ours, {"polars": partial(side, theirs)}, ["wide"], SHAPES)


def writing(ending, theirs):
    def side(write, shape, options):
        scores, credibility = np.random.default_rng(0).random((2, LOG_ROWS))
        classes = pl.Series(["normal", "dos"]).gather((scores > 0.9).astype(int))
        columns = {"score": scores, "alert": scores > 0.9, "predicted": classes}
        verdicts = pl.DataFrame(columns | {"credibility": credibility})
        return Work(partial(write, verdicts, options.folder / f"verdicts.{ending}"))

    peers, shapes = {"polars": partial(side, theirs)}, ["verdicts"]
    return Job(f"write-{ending}", partial(side, write_table), peers, shapes, shapes)


def zat(path):
    from zat.log_to_dataframe import LogToDataFrame

    return LogToDataFrame().create_dataframe(path)


CSV, PARQUET = (partial(as_file, part="train", ending=ending) for ending in ("csv", "parquet"))
JOBS = [
    reading("csv", CSV, "polars", pl.read_csv, ["floats", "wide"]),
    reading_log("flows-csv", "flows.csv", "polars", pl.read_csv),
    reading_log("quoted-csv", "quoted.csv", "polars", pl.read_csv),
    reading("gzip", gzipped, "polars", pl.read_csv, ["floats"]),
    reading("parquet", PARQUET, "polars", pl.read_parquet, ["long"]),
    reading_columns("csv", pl.read_csv),
    reading_columns("parquet", pl.read_parquet),
    reading_log("jsonl", "conn.jsonl", "polars", pl.read_ndjson),
    reading_log("zeek", "conn.log", "zat", zat),
    reading("arff", as_arff, "SciPy", loadarff, ["floats"]),
    # The peer gives a sparse matrix, as the second of these does. The first gives a table.
    reading("svmlight", svmlight, "scikit-learn", load_svmlight_file, ["sparse-counts"]),
    reading("sparse", svmlight, "scikit-learn", load_svmlight_file, ["wide"], ours=read_sparse),
    reading("xlsx", excel, "polars", pl.read_excel, ["floats"]),
    writing("csv", pl.DataFrame.write_csv),
    writing("jsonl", pl.DataFrame.write_ndjson),
    writing("parquet", pl.DataFrame.write_parquet),
]
