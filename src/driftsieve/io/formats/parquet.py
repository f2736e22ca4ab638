"""Parquet."""

import io
from collections.abc import Iterator

import polars as pl

from driftsieve.io.names import distinct_names
from driftsieve.io.nested import flat_columns, simple
from driftsieve.io.reading import Reading
from driftsieve.io.source import check_expansion, read_document
from driftsieve.io.text.cells import clean_text

_BATCH_CELLS = 16_000_000


def is_parquet(head: bytes) -> bool:
    return head.startswith((b"PAR1\x15", b"PAR1\x00"))


def read_parquet(file: io.BufferedReader, reading: Reading) -> Iterator[pl.DataFrame]:
    if reading.live or not file.seekable():  # the index of a Parquet file is at its end
        file = io.BytesIO(read_document(file, reading.name))  # type: ignore[assignment]
    try:
        table = pl.scan_parquet(file, hive_partitioning=False)
        empty = pl.DataFrame(schema=table.collect_schema())
        reading.check_size(empty.width)
        origins = [place for place, column in enumerate(empty) for _ in flat_columns([column])]
        names = distinct_names(column.name for column in flat_columns(empty))
        wanted, texts = set(reading.request.wanted(names)), reading.request.texts(names)
        needed = {place for place, name in zip(origins, names, strict=True) if name in wanted}
        names = [name for place, name in zip(origins, names, strict=True) if place in needed]
        n_rows = table.select(pl.len()).collect().item()
        check_expansion(reading.name, n_rows * len(names), file.seek(0, io.SEEK_END))
        if len(needed) < empty.width:
            table = table.select(pl.nth(sorted(needed)))
        step = max(1000, _BATCH_CELLS // max(len(names), 64))
        for start in range(0, n_rows, step):
            columns = flat_columns(table.slice(start, step).collect())
            yield pl.DataFrame(
                [
                    _cleaned(simple(column).alias(name), name in texts)
                    for name, column in zip(names, columns, strict=True)
                    if name in wanted
                ]
            )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise reading.error(f"damaged Parquet file: {str(error).splitlines()[0]}") from error


def _cleaned(column: pl.Series, is_text: bool) -> pl.Series:
    if is_text or column.dtype == pl.String:
        return clean_text(column)
    return column.cast(pl.Float64) if column.dtype == pl.Null else column
