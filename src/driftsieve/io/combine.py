"""Batches from one file or many, put together as one table."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import filterfalse

import polars as pl
import polars.selectors as cs

from driftsieve.errors import listing, notes
from driftsieve.io.names import match_names
from driftsieve.io.reading import Reading
from driftsieve.io.sandbox.columns import is_token


class ColumnAliases:
    """Gives each column the spelling that it had when it was first seen."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = frame.columns
        if not self._seen.issuperset(names):
            found = match_names(filterfalse(is_token, names), self._seen)  # tokens are exact
            respelled = [found.get(name, name) for name in names]
            if respelled != names and len(set(respelled)) == len(names):
                frame = frame.clone()
                frame.columns = names = respelled
            self._seen.update(names)
        return frame


def check_alike(parts: Sequence[tuple[Reading, pl.DataFrame]]) -> None:
    """Refuse files that are not one table, and name the columns that only some of them have."""
    first, expected = parts[0][0], set(parts[0][1].columns)
    told = set()
    for reading, frame in parts[1:]:
        if reading in told or (reading is first and first.omits_columns):
            continue
        differing = sorted(filterfalse(is_token, expected.symmetric_difference(frame.columns)))
        if not differing:
            continue
        told.add(reading)
        n_shared = len(expected.intersection(frame.columns))
        difference = f"its columns differ from those that {first.name} starts with"
        # Runs differ in their tokens, so those that only one file has are no sign of another table.
        n_lacking = len(expected.intersection(differing))
        if n_shared < min(n_lacking, len(differing) - n_lacking):
            raise reading.error(f"{difference}: {listing(differing)}")
        if not reading.zero_columns:
            notes.warning(
                "%s: %s; missing where absent: %s", reading.name, difference, listing(differing)
            )


def without_spare_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Drop exact repeats of a column that has the same name, and empty columns without a name."""
    names = dict.fromkeys(table.columns)
    nameless = list(filter(re.compile(r"column_\d+").fullmatch, names))
    has_header = len(nameless) < len(names)
    spare = [name for name in nameless if has_header and table[name].null_count() == len(table)]
    for name in names:
        original, _, copy_number = name.rpartition(".")
        if copy_number.isdigit() and original in names and table[name].equals(table[original]):
            notes.warning("column %r is there twice; one copy is kept", original)
            spare.append(name)
    return table.drop(cs.by_name(spare)) if spare else table


def clashing_columns(frames: Sequence[pl.DataFrame]) -> list[str]:
    """The columns that are text in one frame, and numbers or booleans in another."""
    texts = [frame.select(cs.string()) for frame in frames]
    names = {column.name for columns in texts for column in columns if column.count()}
    clashing = set()
    for frame, columns in zip(frames, texts, strict=True):
        if others := names.difference(column.name for column in columns):
            typed = map(frame.get_column, others.intersection(frame.columns))
            clashing |= {c.name for c in typed if c.count() and not c.dtype.is_temporal()}
    return sorted(clashing)


def stack(frames: Sequence[pl.DataFrame], zero_columns: Collection[str] = ()) -> pl.DataFrame:
    """The frames' rows, by column name. Where a frame lacks a column it is missing, or zero."""
    with suppress(pl.exceptions.PolarsError):  # most often all have the same columns and types
        return pl.concat(frames, rechunk=False)
    parts: dict[str, dict[int, pl.Series]] = {}
    for place, frame in enumerate(frames):
        for column in frame:
            parts.setdefault(column.name, {})[place] = column
    heights = [frame.height for frame in frames]
    return pl.DataFrame(
        [
            _joined(found, heights, 0 if name in zero_columns else None).alias(name)
            for name, found in parts.items()
        ]
    )


def _joined(parts: dict[int, pl.Series], heights: list[int], absent: int | None) -> pl.Series:
    types = {part.dtype for part in parts.values() if part.null_count() < len(part)}
    dtype = _common_type(types or {part.dtype for part in parts.values()})
    joined = pl.Series(dtype=dtype)
    for place, height in enumerate(heights):
        if place not in parts:
            joined.append(pl.Series([absent], dtype=dtype).new_from_index(0, height))
        else:
            joined.append(parts[place] if parts[place].dtype == dtype else parts[place].cast(dtype))
    return joined


def _common_type(types: set[pl.DataType]) -> pl.DataType:
    if len(types) == 1:
        return types.pop()
    if all(dtype.is_temporal() for dtype in types):
        return pl.Datetime("us")
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        whole = not any(dtype.is_float() or dtype == pl.UInt64 for dtype in types)
        return pl.Int64() if whole else pl.Float64()
    return pl.String()
