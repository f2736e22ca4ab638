"""What the extractors share: the words for labels, and finding columns such as a flow's fields."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from driftsieve.errors import InputError, listing
from driftsieve.io.layouts import fields_of, spellings_of
from driftsieve.io.names import find_column
from driftsieve.io.source import is_side_file

BENIGN = "benign"
UNKNOWN = "unknown"

# A dictionary that an extractor fills with what it matched and left out: the output of `--json`.
Summary = dict[str, Any]


def files_under(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    inside = sorted(file for file in path.rglob("*") if file.is_file())
    return [file for file in inside if not is_side_file(file.relative_to(path))]


def first_column(names: Iterable[str], columns: Sequence[str]) -> str | None:
    """The column that answers to the earliest of `names`."""
    return next(filter(None, (find_column(name, columns) for name in names)), None)


def text(column: str) -> pl.Expr:
    """A column as stripped text, null where it is blank."""
    return pl.col(column).cast(pl.String).str.strip_chars().replace("", None)


def class_counts(labels: pl.Series) -> dict[str, int]:
    return dict(labels.alias("class").value_counts().sort("class").iter_rows())


def find_fields(columns: Sequence[str], required: Sequence[str]) -> dict[str, str]:
    """The column of each field of a flow that is there. `port` is the destination's."""
    found = fields_of(columns)
    if "destination_port" in found:
        found["port"] = found["destination_port"]
    for field in required:
        if field not in found:
            names = spellings_of("destination_port" if field == "port" else field)
            raise InputError(
                f"the flows have no {field} column: it may be called"
                f" {listing(names, 12)}, but there are {listing(columns, 20)}"
            )
    return found
