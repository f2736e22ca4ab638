"""Runs as tables: a column per feature, or all of a row's tokens in one cell."""

from collections.abc import Iterator, Sequence
from itertools import islice, repeat

import numpy as np
import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Reading, Request
from driftsieve.io.sandbox.columns import (
    CALLS,
    PRESENCE_SUFFIX,
    REPORT,
    RUN,
    SHA256,
    TOKENS,
    Features,
    has_features,
    in_column_order,
    is_count,
    is_report_feature,
    is_token,
)
from driftsieve.io.sandbox.runs import RUNS_PER_BATCH, Row, SandboxRun, load_reports
from driftsieve.io.sandbox.sequences import GIVES, call_columns, load_sequences
from driftsieve.io.source import Source

_MOST_TOKEN_COLUMNS, _MOST_TOKEN_CELLS = 50_000, 100_000_000
_NO_ROW = Row()


def feature_columns(runs: Sequence[SandboxRun], features: Features, sparse: bool) -> list[str]:
    """Every feature that occurs. TOKENS stands for the tokens if they are too many for columns."""
    rows = [row for run in runs for row in run.rows]
    suffix = PRESENCE_SUFFIX if features.presence else ""
    counts = in_column_order({name for row in rows for name in row.counts})
    counts = [name + suffix if name.startswith("api:") else name for name in counts]
    tokens: set[str] = set()
    for row in rows if features.tokens else ():
        tokens.update(row.tokens)
        if sparse or len(tokens) > min(_MOST_TOKEN_COLUMNS, _MOST_TOKEN_CELLS // len(rows)):
            return [*counts, TOKENS]
    return counts + in_column_order(tokens)


def run_table(
    runs: Sequence[SandboxRun], features: Features, names: Sequence[str], facts: Sequence[pl.Series]
) -> pl.DataFrame:
    """`report`, `sha256`, the `facts` of each run, and the features, null where a run failed."""
    starts = features.starts
    n_each = len(starts.lengths) if starts else 1
    rows = [row for run in runs for row in run.rows or repeat(_NO_ROW, n_each)]
    columns = [
        pl.Series(REPORT, [run.name for run in runs], pl.String),
        pl.Series(SHA256, [run.hashes.get(SHA256) for run in runs], pl.String),
        *facts,
    ]
    if starts:
        columns = pl.DataFrame(columns)[np.arange(len(runs)).repeat(n_each)].get_columns()
        lengths = np.array(starts.lengths, int if starts.column == CALLS else float)
        columns.append(pl.Series(starts.column, np.tile(lengths, len(runs))))
    values = [*_counts(rows, [*filter(is_count, names)]), *_flags(rows, [*filter(is_token, names)])]
    if TOKENS in names:
        values.append(pl.Series(TOKENS, [row.tokens_as_json for row in rows], pl.String))
    if failed := [place for place, row in enumerate(rows) if row is _NO_ROW]:
        values = [column.scatter(failed, None) for column in values]
    return pl.DataFrame(columns + values)


def run_tables(
    runs: Sequence[SandboxRun], features: Features, names: Sequence[str], facts: Sequence[pl.Series]
) -> Iterator[pl.DataFrame]:
    """`run_table`, in parts."""
    for start in range(0, len(runs), RUNS_PER_BATCH):
        part = slice(start, start + RUNS_PER_BATCH)
        yield run_table(runs[part], features, names, [column[part] for column in facts])


def _counts(rows: Sequence[Row], names: list[str]) -> Iterator[pl.Series]:
    counted = dict.fromkeys(name.removesuffix(PRESENCE_SUFFIX) for name in names)
    places = {name: place for place, name in enumerate(counted)}
    counts = np.zeros((len(places), len(rows)), np.int64)
    for number, row in enumerate(rows):
        for name, count in row.counts.items():
            if name in places:
                counts[places[name], number] = count
    for name in names:
        values = counts[places[name.removesuffix(PRESENCE_SUFFIX)]]
        yield pl.Series(name, values.clip(max=1) if name.endswith(PRESENCE_SUFFIX) else values)


def _flags(rows: Sequence[Row], names: list[str]) -> Iterator[pl.Series]:
    places = {name: place for place, name in enumerate(names)}
    flags = np.zeros((len(names) + 1, len(rows)), np.int8)  # the last takes the unwanted tokens
    for number, row in enumerate(rows if names else ()):
        flags[np.fromiter(map(places.get, row.tokens, repeat(-1)), np.intp), number] = 1
    cells, n_rows = pl.Series(flags.ravel()), len(rows)  # slices are quicker to make than Series
    return (cells.slice(place * n_rows, n_rows).alias(name) for name, place in places.items())


def report_batches(paths: list[Source], request: Request) -> Iterator[tuple[Reading, pl.DataFrame]]:
    """Batches of reports, with the failed ones named, and marked or left out."""
    reading = Reading("the sandbox reports", request, omits_columns=True)
    features, n_rows = request.sandbox or Features.like(request.asked), 0
    reports = load_reports(paths, features, cluster=request.cluster)
    while runs := list(islice(reports, RUNS_PER_BATCH)):
        for run in runs:
            if run.failure:
                notes.warning("%s: %s", run.name, run.failure)
        if not request.mark_malformed and (n_failed := sum(not run.rows for run in runs)):
            reading.note("failed or unreadable ones left out", n_failed)
            runs = [run for run in runs if run.rows]
        if runs:
            (frame,) = asked_tables(runs, features, request.asked, [])
            reading.zero_columns.update(filter(is_report_feature, frame.columns))
            n_rows += frame.height
            yield reading, frame if request.mark_malformed else frame.drop(MALFORMED)
    if not n_rows:
        raise reading.error("none could be read")
    reading.finish()


class SequenceReader:
    """Turns batches of call sequences into the features that a model asks for. Others pass."""

    def __init__(self, request: Request) -> None:
        self._features = request.sandbox or Features.like(request.asked)
        self._asked, self._n_rows = request.asked, 0

    def push(self, table: pl.DataFrame, source: str = "") -> pl.DataFrame:
        if has_features(table.columns) or not (columns := call_columns(table)):
            return table
        if others := [n for n in self._asked if is_report_feature(n) and not n.startswith(GIVES)]:
            raise InputError(
                f"{source or 'the table'} has only calls; the model needs {listing(others, 3)}"
            )
        runs, facts = load_sequences(table, columns, self._features, source, self._n_rows)
        self._n_rows += table.height
        return pl.concat(asked_tables(runs, self._features, self._asked, facts))


def asked_tables(
    runs: Sequence[SandboxRun], features: Features, asked: Sequence[str], facts: list[pl.Series]
) -> Iterator[pl.DataFrame]:
    """Tables of the `asked` features, or of all if none is asked for.

    Names that are not sandbox features get no column. So a model for other data finds them missing,
    and does not score zeros.
    """
    names = [name for name in asked if has_features([name])]
    names = names if asked else feature_columns(runs, features, sparse=True)
    marks = [pl.Series(MALFORMED, [run.failure for run in runs], pl.String)]
    if asked:
        marks.append(pl.Series(RUN, np.arange(len(runs))))
    for table in run_tables(runs, features, names, [*facts, *marks]):
        yield table.hstack([table.drop_in_place(MALFORMED)])
