"""The public data sets."""

import os
import zipfile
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


def read(path):
    return ds.read_table(data_folder() / path)


@cache
def table(name):
    return read(FILES[name])


def elderan(columns=None):
    """Its cells: an id, the label, the family, and then the flags."""
    with zipfile.ZipFile(data_folder() / "malware/elderan/RansomwareData.zip") as archive:
        file = archive.open("RansomwareData.csv")
        return np.loadtxt(file, np.int16, delimiter=",", usecols=columns)


def as_numbers(features):
    """Text as integer codes, which every peer takes."""
    codes = features.with_columns(pl.col(pl.String).rank("dense").fill_null(0))
    return codes.to_numpy().astype(np.float32)


def arrays(name):
    """Shuffled rows, and classes of which 0 is benign. Only UNSW-NB15 has more than two."""
    rows = table(name).sample(fraction=1, shuffle=True, seed=0)
    if name == "unsw-nb15":
        features = rows.drop("id", "label", "attack_cat")
        y = rows["attack_cat"].replace("Normal", "").rank("dense") - 1
    elif name == "mlran":
        features, y = rows[:, 4:], rows["label"] == "ransomware"
    else:
        features, y = rows[:, :41], rows["label"] != "normal"
    return as_numbers(features), y.to_numpy().astype(np.int64)
