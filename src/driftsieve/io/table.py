"""Reading files, folders and standard input as one table, whole or in batches."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl
import polars.selectors as cs

from driftsieve.errors import InputError, listing, notes
from driftsieve.io.combine import (
    ColumnAliases,
    check_alike,
    clashing_columns,
    stack,
    without_spare_columns,
)
from driftsieve.io.folders import Sources, are_reports, can_reread, list_files
from driftsieve.io.formats import read_frames
from driftsieve.io.layouts.quirks import note_swapped_partition
from driftsieve.io.names import MALFORMED, nameless
from driftsieve.io.reading import Reading, Request
from driftsieve.io.sandbox.tables import report_batches
from driftsieve.io.source import Source, open_bytes, source_name
from driftsieve.io.spread import map_files
from driftsieve.io.times import NUMERIC_DATE, looks_like_times, parse_times
from driftsieve.memory import require_memory

__all__ = ["MALFORMED", "Sources", "read_batches", "read_table"]

Sift = Callable[[pl.DataFrame, int], pl.DataFrame]
Part = tuple[Reading, pl.DataFrame]
Item = TypeVar("Item")


def read_table(
    sources: Sources,
    *,
    date_order: str | None = None,
    decimal: str | None = None,
    text_columns: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    keep_ids: bool = False,
    line_column: str | None = None,
) -> pl.DataFrame:
    r"""Read files as one table, whatever their format and compression.

    sources
        A file, a folder, `-` for standard input, or a list of them. Columns are matched by name,
        ignoring letter case and spaces.
    date_order
        `dmy` or `mdy`. If given, columns of dates like 01/02/2024 are read as times in that order.
    decimal
        `.` or `,`: the decimal mark, where the numbers leave it in doubt (1,234).
    text_columns
        Names or `*` patterns of columns to keep as text, so that 007 stays 007.
    verbatim
        Names or patterns of columns whose cells stay as written, `NA` and spaces included. Such a
        column is read as numbers only if every cell is a plain number, unlike 007 or 1e3.
    keep_ids
        Keep as text any column of whole numbers that have leading zeros or exceed 64 bits.
    line_column
        Add a column of this name, with each row's line in its file. Parquet has no lines.

    >>> from pathlib import Path
    >>> import driftsieve as ds
    >>> _ = Path("export.csv").write_text("user;megabytes\nann;1,5\nbob;20,25\n")
    >>> ds.read_table("export.csv").rows()
    [('ann', 1.5), ('bob', 20.25)]
    """
    request = Request(text_columns=text_columns, date_order=date_order, decimal=decimal)
    request = replace(request, verbatim=verbatim, keep_ids=keep_ids, line_column=line_column)
    return read_whole(sources, request)[0]


def read_whole(
    sources: Sources, request: Request, filter_batch: Sift | None = None
) -> tuple[pl.DataFrame, str | None]:
    """The table, and the decimal mark that was given or that its numbers needed.

    `filter_batch` gets each batch and the number of its first row, and returns the part to keep.
    """
    paths = list_files(sources, ())
    parts = _gather(paths, request, filter_batch)
    check_alike(parts)
    clashing = clashing_columns([frame for _, frame in parts])
    if clashing := [name for name in clashing if not request.is_verbatim(name)]:
        notes.warning("%s: read as text, though some stretches hold numbers", listing(clashing))
        if all(map(can_reread, paths)):  # once more, to keep those numbers as they were written
            parts.clear()
            request = replace(request, text_columns=[*request.text_columns, *clashing])
            parts = _gather(paths, request, filter_batch)
    zero_columns = set().union(*(reading.zero_columns for reading in dict(parts)))
    marks = (request.decimal, *(reading.decimal for reading in dict(parts)))
    table = without_spare_columns(stack([frame for _, frame in parts], zero_columns))
    return table, next(filter(None, marks), None)


def read_batches(
    sources: Sources,
    *,
    columns: Sequence[str] = (),
    optional: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    date_order: str | None = None,
    decimal: str | None = None,
    mark_malformed: bool = False,
) -> Iterator[pl.DataFrame]:
    """The rows of `read_table` in order, in flat memory; standard input as its rows arrive.

    `columns` names those that are needed and `optional` those to read where they exist; naming
    none reads all. With `mark_malformed`, a bad line is reported and gives a row of nulls, with the
    reason in the column `MALFORMED`; without, it is an InputError.
    Each batch is typed on what has been seen so far, so integers may widen to floats later on.
    """
    request = Request(columns, optional, text_columns, date_order, decimal, mark_malformed)
    return read_request(sources, request)


def read_request(sources: Sources, request: Request) -> Iterator[pl.DataFrame]:
    """As `read_batches`, with any option of a request."""
    return (frame for _, frame in read_parts(list_files(sources, request.asked), request))


def read_parts(
    paths: list[Source],
    request: Request,
    may_be_empty: bool = False,
    files: Iterator[Iterator[Part]] | None = None,
) -> Iterator[Part]:
    """The batches, each with what is known of its file.

    `files` is a `read_files` that has these paths next, so that a cluster can read beyond them.
    """
    if are_reports(paths):
        yield from report_batches(paths, request)
        return
    aliases = ColumnAliases()
    for reading, frame in of_all_files(paths, files or read_files(paths, request), may_be_empty):
        yield reading, aliases.apply(frame)


def read_files(paths: Sequence[Source], request: Request) -> Iterator[Iterator[Part]]:
    files = map_files(partial(read_file, request), paths, request.cluster)
    return map(_with_one_reading, files) if request.cluster else files


def _with_one_reading(parts: Iterator[Part]) -> Iterator[Part]:
    """Give all batches of a file one `Reading`, since each comes from a worker with its own
    copy.
    """
    first = None
    for reading, frame in parts:
        first = first or reading
        vars(first).update(vars(reading))
        yield first, frame


def read_file(request: Request, path: Source) -> Iterator[Part]:
    reading = Reading(source_name(path), request, live=not can_reread(path))
    n_rows = 0
    with open_bytes(path) as stream:
        for frame in read_frames(stream, reading):
            if frame.height:
                n_rows += frame.height
                _count_non_finite(frame, reading)
                yield reading, _with_dates(frame, reading)
    note_swapped_partition(reading, n_rows)
    reading.finish()


def of_all_files(
    paths: Sequence[Source], files: Iterable[Iterable[Item]], may_be_empty: bool = False
) -> Iterator[Item]:
    """The batches of one file after another. The files that have none are named."""
    rowless = []
    for path, batches in zip(paths, files, strict=False):
        rowless.append(source_name(path))
        for number, batch in enumerate(batches):
            if not number:
                rowless.pop()
            yield batch
    if len(rowless) == len(paths) and not may_be_empty:
        raise InputError(f"{rowless[0]}: is empty: it has no rows of data")
    if rowless:
        notes.warning("no rows of data in %s", listing(rowless))


def _count_non_finite(frame: pl.DataFrame, reading: Reading) -> None:
    # One at a time: a list of a wide frame's columns sets off the garbage collector.
    columns = map(frame.to_series, range(frame.width))
    for column in (column for column in columns if column.dtype.is_float()):
        if not math.isfinite(column.sum()) and (count := (~nameless(column).is_finite()).sum()):
            reading.note(f"infinite or NaN cells in {column.name!r}", int(count))


def _with_dates(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Dates like 01/02/2024 as times, if their order was given."""
    order = reading.request.date_order
    if order is None:
        return frame
    texts = reading.request.texts(frame.columns)
    dates = [
        parse_times(column, date_order=order)
        for column in frame.select(cs.string())
        if column.name not in texts
        and not reading.request.is_verbatim(column.name)
        and nameless(column).str.contains(NUMERIC_DATE).any()
        and looks_like_times(column)
    ]
    return frame.with_columns(dates)


def _gather(
    paths: list[Source], request: Request, filter_batch: Sift | None
) -> list[tuple[Reading, pl.DataFrame]]:
    """Every batch, unless they would fill the memory."""
    parts, size, n_rows = [], 0, 0
    for reading, batch in read_parts(paths, request):
        frame = filter_batch(batch, n_rows) if filter_batch else batch
        n_rows += batch.height
        parts.append((reading, frame))
        size += int(frame.estimated_size())
        # Joining the batches and encoding them takes as much again.
        require_memory(size, f"{reading.name}: a table of over {n_rows:,} rows")
    return parts
