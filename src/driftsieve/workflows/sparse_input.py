"""A wide svmlight file, kept sparse."""

from typing import Any

import polars as pl

from driftsieve.data.frames import is_path
from driftsieve.data.matrix import Matrix
from driftsieve.io.folders import as_list, can_reread
from driftsieve.io.formats.svmlight import is_svmlight
from driftsieve.io.source import open_bytes
from driftsieve.io.svmlight import read_sparse

_MOST_DENSE_CELLS = 50_000_000


def read_wide_sparse(source: Any) -> tuple[Matrix, pl.Series, list[str]] | None:
    """Features, labels and names, if `source` is one svmlight file too large to be a table."""
    paths = as_list(source) if is_path(source) else []
    if len(paths) != 1 or not can_reread(paths[0]):
        return None
    with open_bytes(paths[0]) as stream:
        if not is_svmlight(stream.read(1 << 20)):
            return None
    values, labels, names = read_sparse(paths[0])
    if values.shape[0] * values.shape[1] <= _MOST_DENSE_CELLS:
        return None
    return Matrix.of_numbers(values), labels, names
