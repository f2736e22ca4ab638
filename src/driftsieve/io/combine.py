"""Batches from one file or many, put together as one table."""

from collections.abc import Collection, Sequence

import polars as pl

from driftsieve.io.names import match_names


class Spellings:
    """Gives each column the spelling that it had when it was first seen."""

    def __init__(self) -> None:
        self._seen: dict[str, None] = {}

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = frame.columns
        if not all(name in self._seen for name in names):
            found = match_names(names, self._seen)
            respelled = [found.get(name, name) for name in names]
            if respelled != names and len(set(respelled)) == len(names):
                frame = frame.clone()
                frame.columns = names = respelled
            self._seen.update(dict.fromkeys(names))
        return frame


def clashing_columns(frames: Sequence[pl.DataFrame]) -> list[str]:
    """The columns that are text in one frame, and numbers or booleans in another."""
    kinds: dict[str, set[bool]] = {}
    for frame in frames if not _same_schema(frames) else ():
        for column in frame:
            if column.null_count() < len(column) and not column.dtype.is_temporal():
                kinds.setdefault(column.name, set()).add(column.dtype == pl.String)
    return [name for name, seen in kinds.items() if len(seen) > 1]


def stack(frames: Sequence[pl.DataFrame], zero_columns: Collection[str] = ()) -> pl.DataFrame:
    """The frames' rows, by column name. Where a frame lacks a column it is missing, or zero."""
    if _same_schema(frames):
        return pl.concat(frames, rechunk=False)
    parts: dict[str, dict[int, pl.Series]] = {}
    for place, frame in enumerate(frames):
        for column in frame:
            parts.setdefault(column.name, {})[place] = column
    heights = [frame.height for frame in frames]
    return pl.DataFrame(
        _joined(found, heights, 0 if name in zero_columns else None).alias(name)
        for name, found in parts.items()
    )


def _same_schema(frames: Sequence[pl.DataFrame]) -> bool:
    first = frames[0].columns, frames[0].dtypes
    return all((frame.columns, frame.dtypes) == first for frame in frames[1:])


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
