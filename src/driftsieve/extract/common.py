"""What the extractors share: their input, the words for labels, and finding columns."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from driftsieve.errors import InputError, listing
from driftsieve.io.names import find_column, nameless, require_column
from driftsieve.io.source import Source
from driftsieve.io.table import Sources

BENIGN = "benign"
UNKNOWN = "unknown"

# A dictionary that an extractor fills with what it matched and left out: the output of `--json`.
Summary = dict[str, Any]


def as_list(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


def first_column(names: Iterable[str], columns: Sequence[str]) -> str | None:
    """The column that answers to the earliest of `names`."""
    return next(filter(None, (find_column(name, columns) for name in names)), None)


def chosen_column(
    given: str | None, usual: Sequence[str], columns: Sequence[str], option: str
) -> str:
    """The column that the user gave with `option`, or else the one with a usual name."""
    found = require_column(given, columns) if given else first_column(usual, columns)
    if found is None:
        raise InputError(f"name the column for {option}; there are {listing(columns, 20)}")
    return found


def text(column: str) -> pl.Expr:
    """A column as stripped text, null where it is blank."""
    return pl.col(column).cast(pl.String).str.strip_chars().replace("", None)


def cell_keys(column: pl.Series) -> pl.Series:
    """Hashes that are equal where the cells are, but for surrounding spaces. Blank is null."""
    cells = nameless(column)
    if not cells.dtype.is_numeric():
        cells = cells.to_frame("cell").select(text("cell")).to_series()
    return cells.hash().set(cells.is_null(), None)


def class_counts(labels: pl.Series) -> dict[str, int]:
    return dict(labels.alias("class").value_counts().sort("class").iter_rows())
