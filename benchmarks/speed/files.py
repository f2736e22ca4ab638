"""Each reader and writer. Peers check nothing that they read or write."""

import gzip
from functools import partial

import numpy as np
import polars as pl
from scipy.io.arff import loadarff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import driftsieve as ds
from benchmarks.inputs.logs import LOG_ROWS, flow_log
from benchmarks.inputs.shapes import SHAPES
from benchmarks.inputs.tables import as_arff, as_file, split
from benchmarks.timing.row import Row, Work, kept, made, rows, scratch
from driftsieve.io.svmlight import read_sparse
from driftsieve.io.table import read_batches
from driftsieve.io.write import write_table

EXCEL_CELLS = 200_000


def gzipped(shape):
    def write(path):
        path.write_bytes(gzip.compress(as_file(shape, "test", "csv").read_bytes(), 1))

    return made(kept() / f"{shape}.csv.gz", write)


def svmlight(shape):
    train, _ = split(shape)
    return made(kept() / f"{shape}.svm", lambda p: dump_svmlight_file(train.X, train.y, str(p)))


def excel(shape):
    train, _ = split(shape)
    table = train[: EXCEL_CELLS // train.X.shape[1]].labelled()[:, -16_000:]
    return made(kept() / f"{shape}.xlsx", table.write_excel)


def reading(name, file, peer, theirs, inputs=SHAPES, ours=ds.read_table):
    def side(read, given):
        return Work(partial(read, str(file(given))))

    peers, n_threads = {peer: partial(side, theirs)}, None if peer == "polars" else 1
    return rows(f"read-{name}", inputs, partial(side, ours), peers, threads=n_threads)


def reading_columns(ending, theirs):
    """Twelve columns, as a model would ask for."""

    def side(read, shape):
        width = split(shape)[0].X.shape[1]
        columns = [f"x{place * width // 12}" for place in range(12)]
        return Work(partial(read, as_file(shape, "train", ending), columns=columns))

    ours = partial(side, lambda path, columns: list(read_batches(path, columns=columns)))
    return rows(f"read-{ending}-columns", SHAPES, ours, {"polars": partial(side, theirs)})


def writing(ending, theirs):
    def side(write):
        scores, credibility = np.random.default_rng(0).random((2, LOG_ROWS))
        classes = pl.Series(["normal", "dos"]).gather((scores > 0.9).astype(int))
        columns = {"score": scores, "alert": scores > 0.9, "predicted": classes}
        verdicts = pl.DataFrame(columns | {"credibility": credibility})
        return Work(partial(write, verdicts, scratch() / f"verdicts.{ending}"))

    return Row(f"write-{ending}", partial(side, write_table), {"polars": partial(side, theirs)})


def zat(path):
    from zat.log_to_dataframe import LogToDataFrame

    return LogToDataFrame().create_dataframe(path)


ROWS = [
    *reading("csv", partial(as_file, ending="csv"), "polars", pl.read_csv),
    *reading("csv", flow_log, "polars", pl.read_csv, ["flows.csv", "quoted.csv"]),
    *reading("gzip", gzipped, "polars", pl.read_csv),
    *reading("parquet", as_file, "polars", pl.read_parquet),
    *reading_columns("csv", pl.read_csv),
    *reading_columns("parquet", pl.read_parquet),
    *reading("jsonl", flow_log, "polars", pl.read_ndjson, ["conn.jsonl"]),
    *reading("zeek", flow_log, "zat", zat, ["conn.log"]),
    *reading("arff", as_arff, "SciPy", loadarff),
    # The peer gives a sparse matrix, as the second of these does. The first gives a table.
    *reading("svmlight", svmlight, "scikit-learn", load_svmlight_file),
    *reading("sparse", svmlight, "scikit-learn", load_svmlight_file, ours=read_sparse),
    *reading("xlsx", excel, "polars", pl.read_excel),
    writing("csv", pl.DataFrame.write_csv),
    writing("jsonl", pl.DataFrame.write_ndjson),
    writing("parquet", pl.DataFrame.write_parquet),
]
