"""Typed columns of any shape, as Parquet and JSON have them, made flat and simple."""

from collections.abc import Iterable, Iterator

import polars as pl

from driftsieve.io.names import nameless


def flat_columns(columns: Iterable[pl.Series]) -> Iterator[pl.Series]:
    """The columns, with each struct's fields as `outer.inner`."""
    for column in columns:
        if column.dtype == pl.Struct:
            fields = nameless(column).struct.unnest() if column.struct.fields else ()
            yield from flat_columns(field.alias(f"{column.name}.{field.name}") for field in fields)
        else:
            yield column


def simple(column: pl.Series) -> pl.Series:
    """Numbers, booleans, times or text. A list is text with commas, as Zeek writes it."""
    return _simple(nameless(column)).alias(column.name)


def _simple(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Array):
        return _simple(column.arr.to_list())
    if isinstance(dtype, pl.List):
        if not dtype.inner.is_nested():
            return column.cast(pl.List(pl.String)).list.join(",")
        encoded = column.to_frame("v").to_struct().struct.json_encode()
        return encoded.str.slice(5).str.head(-1)
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128, pl.Float16):
        return column.cast(pl.Float64)
    if dtype in (pl.Categorical, pl.Enum, pl.Time):
        return column.cast(pl.String)
    return column
