"""Parquet."""

import binascii
import io
import re
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import unquote

import polars as pl
import polars.selectors as cs
from polars.exceptions import PanicException, PolarsError

from driftsieve.io.cells import TypeInferrer
from driftsieve.io.names import distinct_names, nameless
from driftsieve.io.nested import flat_columns, flat_names, is_simple, simple
from driftsieve.io.parquet_footer import as_decimals, readable
from driftsieve.io.reading import Reading
from driftsieve.io.source import check_expansion, read_document

_BATCH_CELLS, _BATCH_ROWS = 16_000_000, 2000  # whichever is more
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PERIODS = {"Y": "y", "A": "y", "Q": "q", "M": "mo", "D": "d", "h": "h", "min": "m", "s": "s"}


def is_parquet(head: bytes) -> bool:
    return head.startswith((b"PAR1\x15", b"PAR1\x00"))


def read_parquet(file: io.BufferedReader, reading: Reading) -> Iterator[pl.DataFrame]:
    if reading.live or not file.seekable():  # the index of a Parquet file is at its end
        file = io.BytesIO(read_document(file, reading.name))  # type: ignore[assignment]
    try:
        content, scales = readable(file)
        table = _with_partitions(pl.scan_parquet(content), reading.name)
        yield from _batches(table, content, scales, reading)
    except (PolarsError, PanicException, OSError, binascii.Error) as error:
        cause = str(error).splitlines()[0]
        raise reading.error(f"unsupported or damaged Parquet file: {cause}") from error


def _with_partitions(table: pl.LazyFrame, path: str) -> pl.LazyFrame:
    """Add the columns of Hive-style partitions, which folder names such as `proto=tcp` hold."""
    for name, value in re.findall(r"(?<![^/\\])(\w+)=([^/\\]*)(?=[/\\])", path):
        if name not in table.collect_schema():
            cell = int(value) if re.fullmatch(r"0|[1-9][0-9]{0,17}", value) else unquote(value)
            table = table.with_columns(pl.lit(None if cell == _NO_PARTITION else cell).alias(name))
    return table


def _batches(
    table: pl.LazyFrame, file: BinaryIO, scales: dict[str, int], reading: Reading
) -> Iterator[pl.DataFrame]:
    schema = table.collect_schema()
    reading.check_size(len(schema))
    fields = [(outer, name) for outer, dtype in schema.items() for name in flat_names(outer, dtype)]
    origins = dict(zip(distinct_names(name for _, name in fields), fields, strict=True))
    wanted = reading.request.wanted(list(origins))
    needed = {origins[name][0] for name in wanted}
    names = [name for name, (outer, _) in origins.items() if outer in needed]
    n_rows = table.select(pl.len()).collect().item()
    n_packed = file.seek(0, io.SEEK_END)
    check_expansion(reading.name, n_rows * len(names), n_packed)
    if len(needed) < len(schema):
        table = table.select(cs.by_name([outer for outer in schema if outer in needed]))
    step = max(_BATCH_ROWS, _BATCH_CELLS // max(len(names), 64))
    if any(schema[outer].is_nested() for outer in needed):  # a list may hold any number of cells
        check_expansion(reading.name, _size(table.head(1).collect()) * min(n_rows, step), n_packed)
    for start in range(0, n_rows, step):
        frame = table.slice(start, step).collect()
        check_expansion(reading.name, int(frame.estimated_size()), n_packed)
        if not all(map(is_simple, frame.dtypes)):
            check_expansion(reading.name, _size(frame), n_packed)
            columns = zip(names, flat_columns(frame), strict=True)
            is_number = reading.request.is_number
            frame = pl.DataFrame(
                [_simple(column, scales, is_number(name)).alias(name) for name, column in columns]
            )
            frame = frame.cast({pl.Null: pl.Float64})
        frame.columns = names
        frame = frame[wanted] if len(wanted) < len(names) else frame
        if texts := reading.request.texts(wanted):
            frame = frame.with_columns(frame[name].cast(pl.String) for name in texts)
        yield frame.with_columns(TypeInferrer(reading).cleaned(frame.select(cs.string())))


def _simple(column: pl.Series, scales: dict[str, int], is_number: bool) -> pl.Series:
    dtype = column.dtype
    if is_number and dtype.is_nested():  # joined by a comma, two numbers would pass for one
        return "[" + simple(nameless(column)) + "]"
    if isinstance(dtype, pl.Binary):
        scale = scales.get(column.name, scales.get(column.name.rpartition(".")[2]))
        return simple(column) if scale is None else as_decimals(column, scale)
    if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.period":
        frequency = re.search(r'"(\w+)(-DEC)?"}', dtype.ext_metadata() or "")
        if unit := frequency and _PERIODS.get(frequency[1]):  # so many of them since 1970
            steps = nameless(column).ext.storage().cast(pl.String) + unit
            return pl.select(pl.datetime(1970, 1, 1).dt.offset_by(pl.lit(steps))).to_series()
    return simple(column)


def _size(frame: pl.DataFrame) -> int:
    """The frame's size in bytes, once its categorical columns are expanded to text."""
    coded = frame.select(cs.categorical() | cs.enum())
    lengths = (nameless(column).cat.len_bytes().cast(pl.Int64) for column in coded)
    return int(frame.estimated_size()) + sum(int(each.sum()) for each in lengths)
