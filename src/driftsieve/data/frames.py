"""Whatever holds the user's rows, as a polars table."""

import math
import os
from collections.abc import Iterator
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from driftsieve.cluster import Cluster
from driftsieve.errors import InputError
from driftsieve.io.folders import has_stream
from driftsieve.io.names import MALFORMED, distinct_names
from driftsieve.io.nested import flat_columns
from driftsieve.io.reading import Request
from driftsieve.io.table import read_whole
from driftsieve.parallel import require_polars


class Tables:
    """Rows that are made batch by batch as they are read, such as those extracted from logs."""

    def __iter__(self) -> Iterator[pl.DataFrame]:
        raise NotImplementedError


def to_table(source: Any, **reading: Any) -> pl.DataFrame:
    """A polars or pandas table, or else what `read_table` takes, with those of a `Request`."""
    require_polars()
    if is_path(source):
        return read_whole(source, Request(**reading))[0]
    if isinstance(source, Tables):
        return pl.concat(source, how="diagonal_relaxed")
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    table = from_frame(source)
    if table is None:
        raise InputError(
            f"expected a polars or pandas table or a path, not {type(source).__name__}"
        )
    names = table.columns
    is_flat = not any(isinstance(dtype, pl.Struct) for dtype in table.dtypes)
    if (is_flat and distinct_names(names) == names) or MALFORMED in names:  # as readers mark rows
        return table
    columns = list(flat_columns(table))
    names = distinct_names(column.name for column in columns)
    return pl.DataFrame(list(map(pl.Series.alias, columns, names)))


def is_path(source: Any) -> bool:
    """A path, or a list of them."""
    paths = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def is_stream(source: Any) -> bool:
    """Whether some of the rows can be read only once."""
    return is_path(source) and has_stream(source)


def cluster_for(scheduler: Any, source: Any) -> Cluster | None:
    """From an address or a Dask client. Its workers can read files, but no table or stream."""
    if scheduler is None:
        return None
    cluster = scheduler if isinstance(scheduler, Cluster) else Cluster(scheduler)
    return cluster if is_path(source) and not has_stream(source) else None


def is_frame(value: Any) -> bool:
    return isinstance(value, pl.DataFrame) or (hasattr(value, "iloc") and value.ndim == 2)


def from_frame(frame: Any) -> pl.DataFrame | None:
    """None unless `frame` is a polars or pandas table. polars' own conversion needs pyarrow."""
    if not is_frame(frame):
        return None
    require_polars()
    if isinstance(frame, pl.DataFrame):
        return frame
    if len(set(map(str, frame.columns))) < frame.shape[1]:
        raise InputError("the table has two columns of the same name")
    return pl.DataFrame([to_series(column, str(name)) for name, column in frame.items()])


def to_series(column: Any, name: str) -> pl.Series:
    require_polars()
    if isinstance(column, pl.Series):
        return column
    if hasattr(column, "iloc"):
        if getattr(column.dtype, "tz", None) is not None:
            column = column.dt.tz_convert(None)
        if not isinstance(column.dtype, np.dtype) or column.dtype.kind == "O":
            column = column.to_numpy(dtype=object, na_value=None)
    values = np.asarray(column)
    if values.dtype.kind in "Mm":  # polars takes only some units of times and durations
        values = values.astype(f"{values.dtype.kind}8[us]")
    if values.dtype.kind == "f" and values.dtype.itemsize > 8:
        values = values.astype(np.float64)
    if values.dtype.kind != "O":
        return pl.Series(name, values)
    cells = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in values]
    if not _are_mixed(cells):
        series = pl.Series(name, cells, strict=False)
        if series.dtype != pl.Object:  # such as pandas' periods and intervals
            return series
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells])


def _are_mixed(cells: list[Any]) -> bool:
    """polars would make a time among numbers a number, and drop numbers among dicts."""
    kinds = ((date, np.datetime64), (timedelta, np.timedelta64), time, dict)
    types = set(map(type, cells)) - {type(None)}
    return len({tuple(issubclass(each, kind) for kind in kinds) for each in types}) > 1
