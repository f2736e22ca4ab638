"""A wide svmlight file, kept sparse."""

from pathlib import Path
from typing import Any

import polars as pl

from driftsieve.data.frames import is_path
from driftsieve.data.matrix import Matrix
from driftsieve.io.source import open_bytes
from driftsieve.io.svmlight import is_svmlight, read_sparse

_MOST_DENSE_CELLS = 50_000_000


def read_wide_sparse(source: Any) -> tuple[Matrix, pl.Series, list[str]] | None:
    """Features, labels and names, if `source` is one svmlight file too large to be a table."""
    paths = source if isinstance(source, list | tuple) else [source]
    if len(paths) != 1 or not is_path(paths) or not Path(paths[0]).is_file():
        return None
    with open_bytes(paths[0]) as stream:
        if not is_svmlight(stream.read(1 << 20)):
            return None
    values, labels, names = read_sparse(paths[0])
    if values.shape[0] * values.shape[1] <= _MOST_DENSE_CELLS:
        return None
    return Matrix.of_numbers(values), labels, names
