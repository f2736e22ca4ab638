"""A table or files, judged by a detector a batch at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from driftsieve.data.encoding import MISSING_CATEGORY, as_text
from driftsieve.data.frames import is_path, to_table
from driftsieve.data.matrix import Matrix
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.detector.scoring import encode_batch, tables_for
from driftsieve.errors import InputError
from driftsieve.io.folders import has_stream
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
    unlabelled: Any = None
    time: str | None = None
    group: str | None = None
    period: str | None = None  # second, minute, hour, day, week, month, quarter or year
    date_order: str | None = None
    decimal: str | None = None
    jobs: int | None = None

    @property
    def options(self) -> dict[str, Any]:
        """The keywords with which files are read."""
        return {"date_order": self.date_order, "decimal": self.decimal}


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
    given = {"label": reading.label, "time": reading.time, "group": reading.group}
    names = {role: name or getattr(detector.roles, role) for role, name in given.items()}
    needed, optional = ([*filter(None, roles.values())] for roles in (given, names))
    tables = tables_for(detector, source, needed, optional, **reading.options)
    first_row = 0
    for table in _sliced(detector, tables):
        matrix = encode_batch(detector, table, first_row)
        found = {role: name and find_column(name, table.columns) for role, name in names.items()}
        for role, name in given.items():
            if name and not found[role]:
                raise InputError(f"no column {name!r} in the data, which --{role} names")
        label, time, group = found.values()
        times, entities = (pl.Series(dtype=kind).clear(table.height) for kind in (TIME, pl.String))
        if time:
            times = nameless(parse_times(table[time], date_order=reading.date_order))
        if group:
            entities = as_text(table[group]).replace(MISSING_CATEGORY, None)
        verdicts = detector.judge(matrix, jobs=reading.jobs)
        yield Batch(first_row, matrix, verdicts, table[label] if label else None, times, entities)
        first_row += table.height
    if not first_row:
        raise InputError("the table has no rows")


def is_pipe(source: Any) -> bool:
    """Whether some of the rows can be read only once."""
    return is_path(source) and has_stream(source)


def whole_rows(detector: Detector, source: Any, reading: Reading) -> Iterator[pl.DataFrame]:
    """Batches with every column."""
    if is_path(source):
        return read_batches(
            source, text_columns=[*detector.encoder.vocabularies], **reading.options
        )
    return iter([to_table(source)])


def _sliced(detector: Detector, tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for table in tables:
        yield from table.iter_slices(min(_BATCH_ROWS, 1 + _BATCH_CELLS // len(detector.features)))
