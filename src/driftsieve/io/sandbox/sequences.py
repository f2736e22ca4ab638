"""Tables with a row per run that lists its calls in order, such as MalbehavD's."""

import re

import polars as pl

from driftsieve.errors import InputError
from driftsieve.io.names import MALFORMED, find_column, nameless
from driftsieve.io.sandbox.columns import REPORT, SECONDS, SHA256, Features
from driftsieve.io.sandbox.counts import call_counts
from driftsieve.io.sandbox.report import Call, Process, is_notice
from driftsieve.io.sandbox.runs import Row, SandboxRun
from driftsieve.io.sandbox.tokens import call_tokens
from driftsieve.io.sandbox.trace import Trace, starts_of

GIVES = ("api:", "API:", "PAIR:")  # a sequence tells nothing else

_ONE_COLUMN = ("calls", "api_calls", "apis", "api", "sequence", "api_sequence")
_NUMBERED = re.compile(r"(\D*)(\d+)")
_NAME = re.compile(r"[^\s,;|\[\]'\"]+")


def call_columns(table: pl.DataFrame) -> list[str]:
    """The columns that hold the calls, in order. There are none in any other kind of table."""
    names = table.columns
    for name in filter(None, (find_column(each, names) for each in _ONE_COLUMN)):
        # With a single call in each cell, the rows are calls and not runs.
        if any(len(calls) > 1 for calls in _calls(table.head(100), [name])):
            return [name]
    for start, name in enumerate(names):
        if (first := _NUMBERED.fullmatch(name)) and int(first[2]) <= 1:
            found = [name]
            for place, later in enumerate(names[start + 1 :], 1):
                # A header may stop short of the longest row, and readers then make names up.
                is_unnamed = later.startswith(("column_", "Unnamed: "))
                if not is_unnamed and later != f"{first[1]}{int(first[2]) + place}":
                    break
                found.append(later)
            if len(found) > 1 and _holds_names(table[name]):
                return found
    return []


def require_calls(table: pl.DataFrame, source: str) -> list[str]:
    if columns := call_columns(table):
        return columns
    raise InputError(
        f"{source}: neither a sandbox report nor a table of calls, which has their names in "
        "columns numbered 0, 1, 2 and so on, or all in one column `calls`"
    )


def _holds_names(column: pl.Series) -> bool:
    cells = nameless(column).drop_nulls()
    return cells.dtype == pl.String and cells.str.contains(r"^\s*[A-Za-z_]|^$").all()


def _calls(table: pl.DataFrame, columns: list[str]) -> list[list[str]]:
    cells = [table[name].to_list() for name in columns if table[name].count()]
    rows = zip(*cells, strict=True) if cells else [()] * table.height
    return [_NAME.findall(" ".join(map(str, filter(None, row)))) for row in rows]


def load_sequences(
    table: pl.DataFrame, columns: list[str], features: Features, source: str, first_row: int = 0
) -> tuple[list[SandboxRun], list[pl.Series]]:
    """The runs, and the table's other columns."""
    if features.starts and features.starts.column == SECONDS:
        raise InputError(f"{source}: call sequences have no times; give --first a number of calls")

    def text_of(name: str) -> list[str | None]:
        found = find_column(name, table.columns)
        return table[found].cast(pl.String).to_list() if found else [None] * table.height

    runs = []
    facts = zip(_calls(table, columns), *map(text_of, (REPORT, SHA256, MALFORMED)), strict=True)
    for number, (apis, name, digest, fault) in enumerate(facts, first_row + 1):
        run = SandboxRun(
            name or f"{source}#{number}", [], {SHA256: digest} if digest else {}, fault
        )
        try:
            run.rows = [] if fault else _rows(apis, features)
        except InputError as error:
            run.failure = str(error)
        runs.append(run)
    taken = {*columns, *(find_column(name, table.columns) for name in (REPORT, SHA256, MALFORMED))}
    return runs, [column for column in table.get_columns() if column.name not in taken]


def _rows(apis: list[str], features: Features) -> list[Row]:
    if all(map(is_notice, apis)):
        raise InputError("failed run: no API calls were recorded")
    processes = [Process(list(map(Call, apis)))]
    traces = starts_of(processes, features.starts) if features.starts else [Trace(processes, {})]
    return [
        Row(
            call_counts(each) if features.counts else {},
            call_tokens(each) if features.tokens else (),
        )
        for each in traces
    ]
