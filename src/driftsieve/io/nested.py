"""Typed columns of any shape, as Parquet and JSON have them, made flat and simple."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from driftsieve.io.names import nameless

_SIMPLE = {pl.String, pl.Boolean, pl.Datetime, pl.Date, pl.Float32, pl.Float64}
_SIMPLE |= {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}


def is_simple(dtype: pl.DataType) -> bool:
    """Whether the type needs no flattening. `==` would be too slow for very wide tables."""
    return type(dtype) in _SIMPLE


def flat_columns(columns: Iterable[pl.Series]) -> Iterator[pl.Series]:
    """The columns, with each struct's fields as `outer.inner`."""
    for column in columns:
        if isinstance(column.dtype, pl.Struct):
            fields = nameless(column).struct.unnest() if column.struct.fields else ()
            yield from flat_columns(field.alias(f"{column.name}.{field.name}") for field in fields)
        else:
            yield column


def flat_names(name: str, dtype: object) -> list[str]:
    """What `flat_columns` makes of a column's name."""
    if not isinstance(dtype, pl.Struct):
        return [name]
    return [flat for f in dtype.fields for flat in flat_names(f"{name}.{f.name}", f.dtype)]


def pruned(schema: Mapping[str, Any], kept: Collection[str], prefix: str = "") -> dict[str, Any]:
    """The part of a schema that holds the columns whose flat names are `kept`."""
    parts = {}
    for key, dtype in schema.items():
        if not isinstance(dtype, pl.Struct):
            if prefix + key in kept:
                parts[key] = dtype
        elif inner := pruned(dtype.to_schema(), kept, f"{prefix}{key}."):
            parts[key] = pl.Struct(inner)
    return parts


def simple(column: pl.Series) -> pl.Series:
    """Numbers, booleans, times or text. A list is text with commas, as Zeek writes it."""
    return column if is_simple(column.dtype) else _simple(nameless(column)).alias(column.name)


def _simple(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Array):
        return _simple(column.arr.to_list())
    if isinstance(dtype, pl.BaseExtension):
        return simple(column.ext.storage())
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return column.cast(pl.List(pl.String)).list.join(",")
    if dtype.is_nested() and not isinstance(dtype, pl.Struct):  # lists of lists, and maps
        encoded = column.to_frame("v").to_struct().struct.json_encode()
        return encoded.str.slice(5).str.head(-1)
    if dtype == pl.Binary:
        with suppress(pl.exceptions.PolarsError):  # old writers store text so
            return column.cast(pl.String)
        return column.bin.encode("hex")
    if (
        dtype in (pl.Int128, pl.UInt128)
        and column.cast(pl.Int64, strict=False).count() < column.count()
    ):
        return column.cast(pl.String)  # ids, which a float would run together
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128, pl.Float16):
        return column.cast(pl.Float64)
    if dtype in (pl.Categorical, pl.Enum, pl.Time):
        return column.cast(pl.String)
    return column
