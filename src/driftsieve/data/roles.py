"""Which column is the label, the time and the group, and which may be features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftsieve.errors import InputError, listing
from driftsieve.io.cells import clean_text
from driftsieve.io.names import expand_columns, find_column, nameless, require_column
from driftsieve.io.times import parse_times

# The first of these that a table has is its label.
LABEL_NAMES = (
    "label",
    "class",
    "target",
    "attack_cat",
    "scenario",
    "attack",
    "is_attack",
    "labels",
)
VERDICT_COLUMNS = ("score", "alert", "predicted", "credibility", "error")
INPUT_PREFIX = "input."  # of a kept column that has the name of one of ours
_REASON = re.compile(r"reason_\d(_value|_contribution)?")


@dataclass(frozen=True)
class Roles:
    label: str
    time: str | None = None
    group: str | None = None

    @classmethod
    def find(
        cls, table: pl.DataFrame, label: str | None, time: str | None, group: str | None
    ) -> "Roles":
        """The roles as the table spells them."""
        label = _plain_label(table) if label is None else require_column(label, table.columns)
        time, group = (name and require_column(name, table.columns) for name in (time, group))
        if label in (time, group):
            raise InputError(f"column {label!r} cannot be the label and the time or group as well")
        return cls(label, time, group)

    def candidates(
        self, columns: Sequence[str], ignore: Sequence[str], only: Sequence[str]
    ) -> list[str]:
        """The columns that the user allows as features, in the table's order."""
        barred = {self.label, self.time, self.group, *expand_columns(ignore, columns)}
        allowed = set(expand_columns(only, columns) if only else columns)
        return [name for name in columns if name in allowed and name not in barred]


def verdict_columns(columns: Sequence[str]) -> list[str]:
    """The columns that `score` wrote, if it wrote this table. One or two such names may be
    chance.
    """
    ours = [name for name in VERDICT_COLUMNS if name in columns]
    if len(ours) < 4 and not {"predicted", "credibility"} <= set(ours):
        return []
    return [*ours, *filter(_REASON.fullmatch, columns)]


def without_verdicts(table: pl.DataFrame, spared: Sequence[str | None] = ()) -> pl.DataFrame:
    """Undo what `score` added to a table, except for the `spared` columns."""
    if not (ours := [name for name in verdict_columns(table.columns) if name not in spared]):
        return table
    moved = [n for n in table.columns if n not in ours and n.replace(INPUT_PREFIX, "") in ours]
    own_names = {name: name.removeprefix(INPUT_PREFIX) for name in moved}
    return without_verdicts(table.drop(ours).rename(own_names), spared)


def time_numbers(column: pl.Series, date_order: str | None = None) -> np.ndarray:
    """Microseconds since 1970, int64."""
    times = parse_times(column, date_order=date_order)
    if times.has_nulls():
        raise InputError(
            f"the time column {column.name!r} is empty in {times.null_count():,} rows, which a "
            "split by time cannot place; fill or remove them"
        )
    return nameless(times).dt.epoch("us").to_numpy()


def group_numbers(column: pl.Series) -> np.ndarray:
    """Int32. The rows without a group form one group."""
    column = nameless(column)
    column = clean_text(column) if column.dtype == pl.String else column
    return column.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()


def _plain_label(table: pl.DataFrame) -> str:
    for name in LABEL_NAMES:
        if (column := find_column(name, table.columns)) is not None:
            return column
    # A label has few values, and is usually among the first or last columns.
    ends = dict.fromkeys([*table.columns[:-21:-1], *table.columns[:20]])
    few = [name for name in ends if 2 <= nameless(table[name]).n_unique() <= 50]
    few.sort(key=lambda name: table.schema[name].is_numeric())
    # A file of one class has one value there, so the name has to tell.
    named = [name for name in ends if any(word in name.lower() for word in LABEL_NAMES)]
    raise InputError(
        "cannot tell which column is the label; add one with `extract labels`, or name it with "
        "--label. "
        f"Candidates: {listing(dict.fromkeys([*named, *few]) or ends)}"
    )
