"""Each reader. Peers check nothing that they read."""

import gzip
from functools import partial

import polars as pl
import readers
from contest import Job, Work
from scipy.io.arff import loadarff
from shapes import SHAPES
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import driftsieve as ds
from jobs.data import as_arff, as_file, made, split

LOG_ROWS, EXCEL_CELLS = 200_000, 200_000


def _folder(name, write, options):
    return made(options.folder / name, lambda path: (path.mkdir(), write(path)))


def log(name, shape, options):
    return _folder("logs", partial(readers.generate, n_rows=LOG_ROWS), options) / name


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


def reading(name, file, peer, read, usual, shapes=SHAPES):
    def side(read, shape, options):
        return Work(partial(read or ds.read_table, str(file(shape, options))))

    return Job(f"read-{name}", partial(side, None), {peer: partial(side, read)}, usual, shapes)


def zat(path):
    return readers.reader("zat")(path)


JOBS = [
    reading(
        "csv",
        partial(as_file, part="train", ending="csv"),
        "polars",
        pl.read_csv,
        ["floats", "wide"],
    ),
    reading("gzip", gzipped, "polars", pl.read_csv, ["floats"]),
    reading("parquet", partial(as_file, part="train"), "polars", pl.read_parquet, ["long"]),
    reading("jsonl", partial(log, "conn.jsonl"), "polars", pl.read_ndjson, ["logs"], ["logs"]),
    reading("zeek", partial(log, "conn.log"), "zat", zat, ["logs"], ["logs"]),
    reading("arff", as_arff, "SciPy", loadarff, ["floats"]),
    reading("svmlight", svmlight, "scikit-learn", load_svmlight_file, ["sparse-counts"]),
    reading("xlsx", excel, "polars", pl.read_excel, ["floats"]),
]
