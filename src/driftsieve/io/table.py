"""Reading files, folders and standard input as one table, whole or in batches."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.io.cells import Typer
from driftsieve.io.combine import Spellings, clashing_columns, stack
from driftsieve.io.folders import list_files
from driftsieve.io.formats import read_frames
from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Reading, Request
from driftsieve.io.source import STDIN, Source, open_bytes, source_name
from driftsieve.io.times import NUMERIC_DATE, check_date_order, parse_times

__all__ = ["MALFORMED", "Sources", "read_batches", "read_table"]

Sources = Source | Iterable[Source]


def read_table(
    sources: Sources,
    *,
    date_order: str | None = None,
    decimal: str | None = None,
    text_columns: Sequence[str] = (),
) -> pl.DataFrame:
    """Read files as one table, whatever their format and compression.

    Parameters
    ----------
    sources
        A file, a folder, `-` for standard input, or a list of them. Columns are matched by name,
        ignoring letter case and spaces.
    date_order
        `dmy` or `mdy`. If given, columns of dates like 01/02/2024 are read as times in that order.
    decimal
        `.` or `,`: the decimal mark, where the numbers leave it in doubt (1,234).
    text_columns
        Columns to keep as text even if they look like numbers, so that 007 stays 007.
    """
    request = _request(None, text_columns, date_order, decimal, False)
    paths = list_files(_as_list(sources), request)
    parts = list(_read(paths, request))
    frames = [frame for _, frame in parts]
    clashing = clashing_columns(frames)
    if clashing:
        notes.warning("%s: numbers in some rows and text in others", listing(clashing))
        if all(os.path.isfile(path) for path in paths):  # noqa: PTH113
            again = replace(request, columns=None, text_columns=[*text_columns, *clashing])
            frames = [frame for _, frame in _read(paths, again)]
    _check_alike(parts)
    zero_columns = set().union(*{id(r): r.zero_columns for r, _ in parts}.values())
    return _without_spare_columns(stack(frames, zero_columns))


def read_batches(
    sources: Sources,
    *,
    columns: Sequence[str] | None = None,
    text_columns: Sequence[str] = (),
    date_order: str | None = None,
    decimal: str | None = None,
    mark_malformed: bool = False,
) -> Iterator[pl.DataFrame]:
    """The rows of `read_table` in order, in flat memory; standard input as its rows arrive.

    `columns` names those that are needed. With `mark_malformed`, a bad line is reported and gives
    a row of nulls, with the reason in the column `MALFORMED`; without, it is an InputError.
    Each batch is typed on what has been seen so far, so integers may widen to floats later on.
    """
    request = _request(columns, text_columns, date_order, decimal, mark_malformed)
    paths = list_files(_as_list(sources), request)
    return (frame for _, frame in _read(paths, request))


def _as_list(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


def _request(
    columns: Sequence[str] | None,
    text_columns: Sequence[str],
    date_order: str | None,
    decimal: str | None,
    mark_malformed: bool,
) -> Request:
    check_date_order(date_order)
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal is . or , and not {decimal!r}")
    return Request(columns, text_columns, date_order, decimal, mark_malformed)


def _read(paths: list[Source], request: Request) -> Iterator[tuple[Reading, pl.DataFrame]]:
    spellings = Spellings()
    for path in paths:
        reading = Reading(source_name(path), request, live=path == STDIN)
        n_rows = 0
        with open_bytes(path) as stream:
            for frame in read_frames(stream, reading):
                if frame.height:
                    n_rows += frame.height
                    yield reading, spellings.apply(_finished(frame, reading))
        if not n_rows:
            raise reading.error("is empty: it has no rows of data")
        reading.finish()


def _finished(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    return frame


def _check_alike(parts: list[tuple[Reading, pl.DataFrame]]) -> None:
    pass


def _without_spare_columns(table: pl.DataFrame) -> pl.DataFrame:
    return table
