"""Tables written as CSV, TSV, JSON Lines or Parquet."""

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl
import polars.selectors as cs

from driftsieve.errors import InputError, listing
from driftsieve.io.atomic import atomic_write, check_writable
from driftsieve.io.names import nameless
from driftsieve.io.source import STDIN, Source

# Text that a spreadsheet would run as a formula gets a `'` in front. If it has one already it gets
# another, so that reading can undo it. A lone sign or a signed number is harmless.
_FORMULA = r"^'*(\s*[=@+\-＝＠＋－]|[\t\r])"  # noqa: RUF001
_HARMLESS = r"^'*[+-](\d+\.?\d*([eE][+-]?\d+)?)?$"
# Unicode's control characters but for tab and line feed, and its overrides of text direction.
_CONTROL = r"[\p{Cc}\u202a-\u202e\u2066-\u2069&&[^\t\n]]"
_SLICE_CELLS, _HELD_BYTES, _FEW_ROWS = 500_000, 32 << 20, 2000
# The reader passes over a spreadsheet's lines of totals and units, so rows like them are quoted.
TOTAL = r"(?:(?:grand )?total|sum)s?:?"
UNIT = re.compile(r"-|\(\D+\)|\[\D+\]")


def write_table(
    frames: pl.DataFrame | Iterable[pl.DataFrame], path: Source | None, streamed: str = "csv"
) -> None:
    """Write a table, or its batches one at a time, whole or not at all.

    The ending of `path` picks the format. None writes to standard output, batch by batch, in the
    format `streamed`.
    """
    check_output(path)
    if isinstance(frames, pl.DataFrame):
        frames = [frames if str(path).lower().endswith(".parquet") else with_plain_dates(frames)]
    batches = _alike(frames)
    if path is None or path == STDIN:
        sys.stdout.flush()
        _WRITERS[f".{streamed}"](batches, sys.stdout.buffer)
        return
    with atomic_write(path) as file:
        _WRITERS[Path(path).suffix.lower()](batches, file)


def with_plain_dates(table: pl.DataFrame) -> pl.DataFrame:
    """For text: a column of times that all fall on midnight is one of dates."""
    times = table.select(cs.datetime(time_zone=None))
    dates = [each for each in times if (nameless(each).dt.time() == time.min).all()]
    return table.with_columns(nameless(each).dt.date().alias(each.name) for each in dates)


def check_output(path: Source | None, also: Iterable[str] = ()) -> None:
    """Refuse a path that `write_table` could not write. The caller can `also` write others."""
    if path is None or path == STDIN:
        return
    target = Path(path)
    if target.suffix.lower() not in _WRITERS:
        endings = listing([*_WRITERS, *also])
        raise InputError(f"{path}: the ending picks the format; use one of {endings}")
    check_writable(path)


def _alike(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Batches with the first one's columns, in its order."""
    names = None
    for frame in frames:
        names = names or frame.columns
        if frame.columns != names and set(frame.columns) != set(names):
            changed = sorted(set(names).symmetric_difference(frame.columns))
            raise InputError(f"the columns change part of the way through: {listing(changed)}")
        yield frame if frame.columns == names else frame[names]


def unescape_formulas(text: pl.Expr) -> pl.Expr:
    """Text without the `'` that was put before it to keep a spreadsheet from running it."""
    is_guarded = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return pl.when(is_guarded).then(text.str.strip_prefix("'")).otherwise(text)


def _escape_formulas(text: pl.Series, on_terminal: bool) -> pl.Series:
    if on_terminal:
        text = text.str.replace_all(_CONTROL, "\ufffd")
    starts_with_letters = str(text.min()) >= "A" and str(text.max()) < "~"  # a quicker test
    if starts_with_letters or not (runs := text.str.contains(_FORMULA)).any():
        return text
    return ("'" + text).zip_with(runs & ~text.str.contains(_HARMLESS), text)


def _write_delimited(batches: Iterator[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    on_terminal = file.isatty()
    for place, batch in enumerate(batches):
        if place == 0:
            names = _escape_formulas(pl.Series(batch.columns, dtype=pl.String), on_terminal)
            quoted = '"' + names.str.replace_all('"', '""', literal=True) + '"'
            header = quoted.zip_with(names.str.contains('[",;\t\r\n]'), names)
            file.write(f"{separator.join(header)}\n".encode())
        safe = pl.DataFrame(
            [
                _escape_formulas(nameless(column).cast(pl.String), on_terminal).alias(column.name)
                if column.dtype in (pl.String, pl.Categorical, pl.Enum)
                else column
                for column in batch.get_columns()
            ]
        )
        write = partial(pl.DataFrame.write_csv, include_header=False, separator=separator)
        if _needs_quotes(safe, is_first=place == 0):
            write = partial(write, quote_style="non_numeric", null_value='""' * (batch.width == 1))
        _write_slices(safe, write, file)
        file.flush()


def _needs_quotes(batch: pl.DataFrame, is_first: bool) -> bool:
    if batch.width == 1:  # or a reader would take a cell's `;` for the separator
        return True
    if batch.is_empty() or (firsts := nameless(batch.to_series())).dtype != pl.String:
        return False
    if is_first and all(UNIT.fullmatch(str(cell)) for cell in batch.row(0) if cell is not None):
        return True
    return firsts.tail(1).str.contains(f"(?i)^{TOTAL}$").any()


def _write_json_lines(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for batch in batches:
        _write_slices(batch, pl.DataFrame.write_ndjson, file)
        file.flush()


def _write_slices(batch: pl.DataFrame, write: Callable[..., object], file: BinaryIO) -> None:
    """Python does the writing, so that a closed pipe or a full disk raises its usual error."""
    for rows in batch.iter_slices(1 + _SLICE_CELLS // max(batch.width, 1)):
        write(rows, text := io.BytesIO())
        file.write(text.getbuffer())


def _write_parquet(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """Earlier rows wait on disk, since a later batch may widen a column's type."""
    parts: list[pl.LazyFrame] = []
    held, names = pl.DataFrame(), {}
    with TemporaryDirectory(".partial", ".", Path(file.name).parent) as folder:
        try:
            for batch in batches:
                # polars would take a name like `^a$` for a pattern.
                names = {str(place): name for place, name in enumerate(batch.columns)}
                batch = batch.rename({name: place for place, name in names.items()})
                if held.height * held.width > _SLICE_CELLS or held.estimated_size() > _HELD_BYTES:
                    held.write_ipc(part := Path(folder, str(len(parts))))
                    parts.append(pl.scan_ipc(part, glob=False))
                    held = held.clear()
                held = pl.concat([held, batch], how="vertical_relaxed") if held.width else batch
            rows = pl.concat([*parts, held.lazy()], how="vertical_relaxed")
            # A row group is built in memory, which rows of very long cells would fill.
            n_rows = 1 + _HELD_BYTES * held.height // max(1, int(held.estimated_size()))
            group = n_rows if n_rows < _FEW_ROWS else None
            rows.cast({pl.Null: pl.String}).rename(names).sink_parquet(file, row_group_size=group)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error)) from error


_WRITERS: dict[str, Callable[[Iterator[pl.DataFrame], BinaryIO], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}
