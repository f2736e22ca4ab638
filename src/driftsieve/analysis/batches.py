"""A table or files, judged by a detector a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from driftsieve.data.frames import is_path, to_table
from driftsieve.data.matrix import Matrix
from driftsieve.data.roles import LABEL_NAMES
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.errors import InputError
from driftsieve.io.names import find_column, nameless
from driftsieve.io.table import read_batches
from driftsieve.io.times import TIME, parse_times

_BATCH_ROWS, _BATCH_CELLS = 1 << 17, 1 << 24


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The keywords that `evaluate` and `drift` share, which are the commands' options.

    A role that is not given is the detector's, if the rows have that column.
    """

    label: str | None = None
    benign: Any = None
    time: str | None = None
    group: str | None = None
    period: str | None = None  # second, minute, hour, day, week, month, quarter or year
    false_alarm_rate: float | None = None  # in place of the fitted one
    date_order: str | None = None
    decimal: str | None = None
    jobs: int | None = None


@dataclass(frozen=True)
class Batch:
    first_row: int
    matrix: Matrix
    verdicts: Verdicts
    labels: pl.Series | None
    times: pl.Series  # null where there is none
    entities: pl.Series  # text, likewise


def judge_batches(detector: Detector, source: Any, reading: Reading) -> Iterator[Batch]:
    """`source` is a polars or pandas table, or what `read_table` takes."""
    roles, features = detector.roles, detector.features
    usual_labels = [name for name in LABEL_NAMES if not find_column(name, features)]
    given = {"label": reading.label, "time": reading.time, "group": reading.group}
    own = {"label": [roles.label, *usual_labels], "time": [roles.time], "group": [roles.group]}
    names = {role: [given[role]] if given[role] else list(filter(None, own[role])) for role in own}
    needed = [*features, *(name for each in names.values() for name in each if name)]
    first_row = 0
    for table in tables(detector, source, reading, list(dict.fromkeys(needed))):
        matrix = detector.encoder.encode(table, first_row)
        labels, times, entities = (_find(table, names[role], role, given[role]) for role in own)
        nothing = pl.repeat(None, table.height, eager=True)
        yield Batch(
            first_row,
            matrix,
            detector.judge(matrix, reading.false_alarm_rate, reading.jobs),
            labels,
            nothing.cast(TIME) if times is None else _times(times, reading),
            (nothing if entities is None else nameless(entities)).cast(pl.String),
        )
        first_row += table.height
    if not first_row:
        raise InputError("the table has no rows")


def tables(
    detector: Detector, source: Any, reading: Reading, columns: Sequence[str] | None
) -> Iterator[pl.DataFrame]:
    """Runs of rows with at least those of `columns` that there are; None asks for all."""
    if is_path(source):
        frames = read_batches(
            source,
            columns=columns,
            text_columns=list(detector.encoder.vocabularies),
            date_order=reading.date_order,
            decimal=reading.decimal,
        )
    else:
        frames = iter([to_table(source)])
    for frame in frames:
        yield from frame.iter_slices(min(_BATCH_ROWS, 1 + _BATCH_CELLS // len(detector.features)))


def _find(
    table: pl.DataFrame, names: Sequence[Any], role: str, given: str | None
) -> pl.Series | None:
    found = [table[column] for name in names if (column := find_column(name, table.columns))]
    if given and not found:
        raise InputError(f"no column {given!r} in the data, which --{role} names")
    return found[0] if found else None


def _times(column: pl.Series, reading: Reading) -> pl.Series:
    return nameless(parse_times(column, date_order=reading.date_order))
