"""A table, files or a stream, parsed by a schema a batch at a time, with faulty rows marked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftsieve.data.encoding import Encoder, as_text
from driftsieve.data.frames import Tables, is_path, is_stream, to_table
from driftsieve.data.lost_features import LostFeatures
from driftsieve.data.matrix import Matrix
from driftsieve.data.metadata import SHORT_PAST, settings_of
from driftsieve.data.roles import INPUT_PREFIX, VERDICT_COLUMNS, without_verdicts
from driftsieve.data.runs import as_features, read_run_parts
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.cells import DecimalMarks
from driftsieve.io.folders import list_files
from driftsieve.io.layouts import layout_of
from driftsieve.io.names import MALFORMED, expand_columns, match_names
from driftsieve.io.reading import Reading, Request
from driftsieve.io.sandbox.columns import SIGNATURE, Features
from driftsieve.io.sandbox.tables import SequenceReader
from driftsieve.io.table import read_parts, read_request

_MOST_NOTES, _ENOUGH_ROWS = 10, 100


@dataclass(frozen=True)
class Batch:
    first_row: int
    rows: pl.DataFrame
    matrix: Matrix
    errors: pl.Series  # why a row can have no verdict; null on the others
    is_read: np.ndarray  # bool: the matrix holds what the row did, even if that is too little

    @cached_property
    def is_sound(self) -> np.ndarray:
        return self.errors.is_null().to_numpy()

    @cached_property
    def short_past(self) -> np.ndarray | None:
        """Bool [rows], if they have been through `history`."""
        marks = self.rows.get_column(SHORT_PAST, default=None)
        if marks is None or marks.dtype == pl.Boolean:
            return None if marks is None else marks.fill_null(False).to_numpy()
        return as_text(marks).str.to_lowercase().is_in(["true", "1"]).to_numpy()


class Findings(NamedTuple):
    """What a batch adds to the notes and totals of its source."""

    columns: list[str]  # those that it has, if it lacks any
    lacking: list[str]
    is_absent: np.ndarray | None  # bool [features]: without a value; None once enough are seen
    causes: pl.Series  # the first few that the reader has not told
    example: pl.Series  # its first error, if any
    n_rows: int
    n_read: int
    n_errors: int
    n_short: int

    def after(self, n_rows: int) -> "Findings":
        """The same, renumbered for a file that was parsed separately and follows `n_rows` rows."""
        causes, example = (renumbered(each, n_rows) for each in (self.causes, self.example))
        return self._replace(causes=causes, example=example)


def renumbered(errors: pl.Series, n_rows: int) -> pl.Series:
    """Add `n_rows` to the row numbers in the errors of a file that was parsed separately."""
    if not (n_rows and errors.count()):
        return errors
    number, cause = errors.str.extract_groups(r"(?s)^row (\d+)(: .*)").struct.unnest()
    moved = "row " + (number.cast(pl.Int64) + n_rows).cast(pl.String) + cause
    return moved.fill_null(errors).alias(errors.name)


class Parser:
    """Parses the tables of one source as they come."""

    def __init__(self, encoder: Encoder, request: Request, source: Any = None) -> None:
        """`request` names the columns that are wanted beside the features."""
        self._encoder, self._request, self._source = encoder, request, source
        self._needed = list(dict.fromkeys([*encoder.names, *request.columns]))
        # `score` prefixes a feature that is named like one of its own columns.
        self._moved = [INPUT_PREFIX + name for name in VERDICT_COLUMNS if name in encoder.names]
        self._losses = LostFeatures(encoder)
        self._marks: dict[Reading | None, DecimalMarks] = {}  # of the current file
        self._n_rows = self._n_read = self._n_errors = self._n_short = 0
        self._example: Any = None
        self._told: set[str] = set()
        self._n_examined = self._n_sampled = 0  # of the first rows, for features without a value
        self._is_absent = encoder.is_filled | (encoder.n_categories > 0)

    @property
    def request(self) -> Request:
        """How to read files."""
        encoder, request = self._encoder, self._request
        counts = set(encoder.counts)
        others = [*self._moved, *VERDICT_COLUMNS] if self._moved else []
        marks = [*encoder.settings, *([SHORT_PAST] if encoder.has_history else [])]
        filled = compress(encoder.names, encoder.is_filled)
        return replace(
            _by_schema(encoder, request),
            columns=[*(name for name in encoder.names if name not in counts), *request.columns],
            optional=[*encoder.counts, *request.optional, *others, *marks],
            verbatim=[*request.verbatim, *others],
            filled=[name for name in filled if name not in counts],
            known=encoder.other_columns,
        )

    def batches(self, most_rows: int = 0) -> Iterator[Batch]:
        """Every row of the source."""
        tables: Iterable[tuple[Reading | None, pl.DataFrame]]
        request, is_of_runs = self.request, bool(self._encoder.counts)
        if is_path(self._source):
            read = read_run_parts if is_of_runs else read_parts
            tables = read(list_files(self._source, request.asked), request)
        else:
            tables = ((None, table) for table in _in_memory(self._source))
        tables = as_features(tables, request) if is_of_runs else tables
        for file, table in tables:
            if is_long := 0 < most_rows < table.height:
                self._encoder.learn_marks(table, self._marks_of(file))
            for part in table.iter_slices(most_rows) if is_long else [table]:
                yield self.parse(part, file)
        self.finish()

    def finish(self) -> None:
        """Give the totals, or refuse a source without a readable row."""
        n_rows = f"{self._n_rows:,}"
        if self._n_rows and not self._n_read:
            raise InputError(f"no row could be scored: {self._example!s}")
        if self._n_errors:
            notes.warning("%s of %s rows could not be scored", f"{self._n_errors:,}", n_rows)
        if self._n_short:
            notes.warning(
                "%s of %s rows have too little past, and are marked %r: attacks are missed more "
                "often there. Give the earlier rows too, if there are any",
                *(f"{self._n_short:,}", n_rows, SHORT_PAST),
            )

    def _marks_of(self, file: Reading | None) -> DecimalMarks:
        if file not in self._marks:
            self._marks = {file: DecimalMarks()}
        return self._marks[file]

    def parse(self, table: pl.DataFrame, file: Reading | None = None) -> Batch:
        batch, findings = self.examine(table, file, self._n_rows)
        self.record(findings)
        return batch

    def examine(
        self, table: pl.DataFrame, file: Reading | None, first_row: int
    ) -> tuple[Batch, Findings]:
        """The part of `parse` that needs no other file, so that any process can do it."""
        encoder = self._encoder
        settings_of(table, encoder.settings, "the model was fitted with")
        table = encoder.with_absent_counts(without_verdicts(table) if self._moved else table)
        errors = table.get_column(MALFORMED, default=None)
        if errors is None:
            errors = pl.Series(dtype=pl.String).clear(table.height)
        is_told = errors.is_not_null()  # by the reader
        found = match_names(self._needed, table.columns)
        lacking = [name for name in self._needed if name not in found]
        columns = table.columns if lacking else []
        if lacking:
            if features := set(lacking).intersection(encoder.names):
                errors = errors.fill_null(
                    f"lacks columns that are needed: {listing(sorted(features))}"
                )
            table = table.hstack([errors.clear(table.height).alias(name) for name in lacking])
        decimal = self._request.decimal or (file.decimal if file else None)
        parsed = encoder.parse(table, decimal, self._marks_of(file))
        for feature, (rows, text) in parsed.strays.items():
            name, cells = encoder.names[feature], zip(rows + first_row + 1, text, strict=True)
            said = [
                f"row {at}: {cell[:40]!r} in column {name!r} is not a number" for at, cell in cells
            ]
            errors = _marked(errors, rows, said)
        is_read = errors.is_null().to_numpy()
        for rows, cause in self._losses.find(parsed, is_read, file):
            errors = _marked(errors, rows, cause)

        is_absent = None
        if self._n_examined < _ENOUGH_ROWS and is_read.any():
            self._n_examined += table.height
            is_absent = np.isnan(parsed.matrix.values[0])
            is_absent[is_absent] = np.isnan(parsed.matrix.values[:, is_absent]).all(axis=0)
        batch = Batch(first_row, table, parsed.matrix, errors, is_read)
        return batch, Findings(
            columns,
            lacking,
            is_absent,
            causes=errors.filter(~is_told).drop_nulls().unique(maintain_order=True)[:_MOST_NOTES],
            example=errors.drop_nulls()[:1],
            n_rows=table.height,
            n_read=int(is_read.sum()),
            n_errors=errors.count(),
            n_short=0 if batch.short_past is None else int(batch.short_past.sum()),
        )

    def record(self, findings: Findings) -> None:
        """The rest of `parse`, for the batches of all files in their order."""
        if findings.lacking and not self._n_rows:
            _require_columns(findings.lacking, self._encoder, self._source, findings.columns)
        if findings.is_absent is not None and self._n_sampled < _ENOUGH_ROWS:
            self._note_absent(findings.is_absent, findings.n_rows)
        for cause in findings.causes:
            self._tell(cause)
        self._example = self._example or findings.example.first()
        self._n_rows += findings.n_rows
        self._n_read += findings.n_read
        self._n_errors += findings.n_errors
        self._n_short += findings.n_short

    def _note_absent(self, is_absent: np.ndarray, n_rows: int) -> None:
        """Warn of features that have no value in the first rows.

        The rows are still scored, since during a scan a feature may really be absent from all of
        them.
        """
        self._n_sampled += n_rows
        self._is_absent &= is_absent
        if self._n_sampled >= _ENOUGH_ROWS and self._is_absent.any():
            names = listing(compress(self._encoder.names, self._is_absent))
            self._tell(
                f"the first {self._n_sampled:,} rows have only missing or unseen values in {names}"
            )

    def _tell(self, cause: str) -> None:
        if cause not in self._told and len(self._told) < _MOST_NOTES:
            self._told.add(cause)
            notes.warning("%s", cause)


def parsed_batches(encoder: Encoder, source: Any, request: Request) -> Iterator[Batch]:
    """Every row of `source`, with the features and the other columns that `request` names."""
    return Parser(encoder, request, source).batches()


def _by_schema(encoder: Encoder, request: Request) -> Request:
    """`request`, with each feature's type and the marks that training was read with."""
    return replace(
        request,
        text_columns=[*encoder.vocabularies, *encoder.times, *request.text_columns],
        number_columns=encoder.names,
        decimal=request.decimal or encoder.decimal,
        date_order=request.date_order or encoder.date_order,
        mark_malformed=True,
        sandbox=Features.like(encoder.counts, encoder.starts),
    )


def whole_rows(
    encoder: Encoder, source: Any, decimal: str | None = None, as_text: bool = False
) -> Iterator[pl.DataFrame]:
    """The rows that `parsed_batches` gives, with every column and as they are written."""
    request = _by_schema(encoder, Request(decimal=decimal, verbatim=["*"]))
    if as_text:
        request = replace(request, text_columns=["*"], number_columns=())
    tables = read_request(source, request) if is_path(source) else _in_memory(source)
    return map(SequenceReader(request).push, tables) if encoder.counts else tables


def _in_memory(source: Any) -> Iterator[pl.DataFrame]:
    return iter(source if isinstance(source, Tables) else [to_table(source)])


def columns_of(encoder: Encoder, source: Any) -> list[str]:
    first = next(whole_rows(encoder, source, as_text=True))
    return [name for name in first.columns if name != MALFORMED]


def _require_columns(
    lacking: Sequence[str], encoder: Encoder, source: Any, columns: list[str]
) -> None:
    if features := [name for name in lacking if name in encoder.names]:
        layout = layout_of(encoder.names)
        is_of_flows = (layout and layout.holds == "flows") or "packets_received" in features
        hint = "; a model fitted with --extract flows reads any sensor's logs" * bool(is_of_flows)
        if all(name.startswith(SIGNATURE) for name in features):
            hint = "; give --signatures to `extract sandbox`"
        raise InputError(f"the data lacks columns that the model needs: {listing(features)}{hint}")
    if is_stream(source):
        raise InputError(f"no column {listing(lacking)} in the stream")
    # Only the columns in use were read, so suggestions for a misspelt name need the file's header.
    expand_columns(lacking, columns_of(encoder, source) if is_path(source) else columns)


def _marked(errors: pl.Series, rows: np.ndarray, causes: str | list[str]) -> pl.Series:
    """Add errors to these rows. A row that has one already keeps it."""
    return errors.fill_null(errors.clear(len(errors)).scatter(rows, causes))
