"""Rows that describe the starts of sandbox runs, such as their first 100 and 200 calls.

All starts of a run stay on one side of a split, and together raise one alert.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from driftsieve.data.dataset import Dataset
from driftsieve.data.tokens import shows_absent
from driftsieve.errors import InputError
from driftsieve.io.folders import are_reports, has_stream
from driftsieve.io.names import nameless
from driftsieve.io.reading import Reading, Request
from driftsieve.io.sandbox.columns import (
    CALLS,
    REPORT,
    RUN,
    RUN_COLUMNS,
    SHA256,
    TOKENS,
    PrefixLengths,
    start_column,
)
from driftsieve.io.sandbox.tables import SequenceReader
from driftsieve.io.source import Source
from driftsieve.io.table import read_parts
from driftsieve.kernels.rows import number_keys

Part = tuple[Reading | None, pl.DataFrame]


@dataclass(frozen=True)
class Runs:
    column: str  # of the lengths
    of_row: np.ndarray  # int32 [rows]: each row's run
    lengths: np.ndarray  # float64 [rows]

    @classmethod
    def find(cls, table: pl.DataFrame) -> "Runs | None":
        """None unless the rows are starts of runs."""
        if (column := start_column(table.columns)) is None:
            return None
        lengths = _lengths(table, column)
        if n_lacking := np.count_nonzero(~(lengths > 0)):
            raise InputError(
                f"column {column!r} has no length in {n_lacking:,} rows; extract all rows with "
                "--first, in one unit"
            )
        names = table[[name for name in (REPORT, SHA256) if name in table.columns]]
        # Tables that were joined may use one name twice, but a run has each length only once.
        turn = pl.int_range(pl.len()).over(*names.columns, pl.lit(pl.Series(lengths)))
        keys = names.with_columns(turn=turn).hash_rows().to_numpy(writable=True)
        return cls(column, number_keys(keys), lengths)

    @property
    def starts(self) -> PrefixLengths:
        return PrefixLengths(self.column, np.unique(self.lengths).tolist())

    @property
    def last_rows(self) -> np.ndarray:
        """Each run's longest start."""
        order = np.lexsort((self.lengths, self.of_row))
        return order[np.cumsum(np.bincount(self.of_row)) - 1]

    def take_rows(self, rows: np.ndarray) -> "Runs":
        return Runs(self.column, self.of_row[rows], self.lengths[rows])

    def rows_of(self, runs: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.of_row, runs))

    def peaks(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """For each run, the position in `rows` of its highest-scoring start."""
        order = np.argsort(-scores, kind="stable")
        return order[np.unique(self.of_row[rows[order]], return_index=True)[1]]

    def kept_together(self, data: Dataset) -> Dataset:
        """Make each run and its copies a group, unless the user has given groups."""
        if data.groups is not None:
            return data
        return replace(data, groups=data.take_rows(self.last_rows).copies[self.of_row])


def _lengths(table: pl.DataFrame, column: str) -> np.ndarray:
    return nameless(table[column]).cast(pl.Float64, strict=False).to_numpy()


def read_run_parts(files: list[Source], request: Request) -> Iterable[Part]:
    """Read only the model's columns if they show how the table was extracted, and else all."""
    if are_reports(files):
        return read_parts(files, request)
    if not has_stream(files):
        optional = [*request.optional, *RUN_COLUMNS, TOKENS]
        first = next(parts := read_parts(files, replace(request, optional=optional)))
        if shows_absent(first[1], optional):
            return chain([first], parts)
    return read_parts(files, replace(request, columns=(), optional=()))


def as_features(parts: Iterable[Part], request: Request) -> Iterator[Part]:
    """Turn call sequences into a sandbox model's features. Other tables pass unchanged."""
    assert request.sandbox
    sequences = SequenceReader(request)
    for file, table in parts:
        table = sequences.push(table, file.name if file else "")
        _require_starts(table, request.sandbox.starts)
        yield file, table


def _require_starts(table: pl.DataFrame, fitted: PrefixLengths | None) -> None:
    """The threshold holds only for the lengths that it was set for."""
    column = start_column(table.columns)
    lengths = np.unique(_lengths(table, column)) if column else np.empty(0)
    own = PrefixLengths(column, lengths[lengths > 0].tolist()) if column else None
    is_known = table.height and REPORT in table.columns  # bare features do not say
    if is_known and own != fitted and not (own and fitted and own.is_within(fitted)):
        was, are = (f"--first {each}" if each else "whole runs" for each in (fitted, own))
        raise InputError(
            f"the model was fitted on {was} and these rows are {are}; give the reports "
            "themselves, or extract them again as in fitting"
        )


def verdict_per_run(verdicts: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Reduce the verdicts on a run's starts to one: that with the highest score, and the length at
    which the run first alerted. Other rows pass unchanged.
    """
    if RUN not in rows.columns or (column := start_column(rows.columns)) is None:
        return verdicts
    lines = pl.DataFrame([rows[RUN], rows[column], verdicts["score"], verdicts["alert"]])
    runs = (
        lines.with_row_index()
        .group_by(RUN, maintain_order=True)
        .agg(
            pl.col("index").get(pl.col("score").fill_null(0).arg_max()),
            pl.col(column).filter("alert").min(),
        )
    )
    name = "alert_after_calls" if column == CALLS else "alert_after_seconds"
    return verdicts[runs["index"]].insert_column(verdicts.width - 1, runs[column].alias(name))
