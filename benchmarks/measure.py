"""What the benchmarks share: timing, and the public data sets as arrays."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import driftsieve as ds

FILES = {
    "nsl-kdd": "network/nsl-kdd/KDDTrain+.txt.xz",
    "nsl-kdd-test": "network/nsl-kdd/KDDTest+.txt.xz",
    "unsw-nb15": "network/unsw-nb15/UNSW_NB15_testing-set.csv.xz",
    "mlran": "malware/mlran/mlran_dated.csv.xz",
}


def data_folder():
    if not os.environ.get("DRIFTSIEVE_DATA"):
        raise SystemExit("set DRIFTSIEVE_DATA to the folder of public data sets")
    return Path(os.environ["DRIFTSIEVE_DATA"])


@cache
def table(name):
    return ds.read_table(data_folder() / FILES[name])


def timed(work, repeats=1):
    """The least wall-clock time of some runs, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def as_markdown():
    """Within this, tables print whole and as Markdown."""
    return pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=400,
        float_precision=3,
    )


def random_masks(n_masks, n_features, size):
    order = np.random.default_rng(0).random((n_masks, n_features)).argsort(axis=1)
    return order < size


def as_numbers(features, dtype=np.float64):
    """Text as integer codes, which every peer takes."""
    return (
        features.with_columns(pl.col(pl.String).rank("dense").fill_null(0)).to_numpy().astype(dtype)
    )


def arrays(name):
    """NSL-KDD and MLRan as attack against benign; UNSW-NB15 with its ten classes."""
    rows = table(name)
    if name == "unsw-nb15":
        features, y = rows.drop("id", "label", "attack_cat"), rows["attack_cat"].rank("dense") - 1
    elif name == "mlran":
        features, y = rows[:, 4:], rows["label"] == "ransomware"
    else:
        features, y = rows[:, :41], rows["label"] != "normal"
    return np.ascontiguousarray(as_numbers(features, np.float32)), y.to_numpy().astype(np.int64)
