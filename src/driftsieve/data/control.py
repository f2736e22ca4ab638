"""The small tables that steer a run: rules, costs, manifests, answers and staff directories.

Their cells are taken as written. One that cannot be read is refused with its line, since taking
it for empty would change what the table says.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import polars as pl

from driftsieve.data.frames import is_path, to_table
from driftsieve.errors import InputError
from driftsieve.io.times import find_date_order, parse_times

LINE = "__line__"
_EARLIEST = datetime(1971, 1, 1)  # any small number would pass for seconds since 1970


class ControlTable:
    """`cells` is stripped text, null where blank. Rows without any text are left out."""

    def __init__(self, source: Any, name: object = "the table") -> None:
        table = to_table(source, text_columns=["*"], verbatim=["*"], line_column=LINE)
        self.name = str(source if is_path(source) else name)
        self._unit = "line" if LINE in table.columns else "row"
        table = table if LINE in table.columns else table.with_row_index(LINE, 1)
        cells = pl.exclude(LINE)
        table = table.with_columns(cells.cast(pl.String).str.strip_chars().replace("", None))
        table = table.filter(pl.any_horizontal(cells.is_not_null()))
        self.cells, self._lines = table.drop(LINE), table[LINE]

    def error(self, cause: object, row: int | None = None) -> InputError:
        place = "" if row is None else f", {self._unit} {self._lines[row]}"
        return InputError(f"{self.name}{place}: {cause}")

    @contextmanager
    def at(self, row: int | None = None) -> Iterator[None]:
        """Add the file's name and the line of `row` to any `ValueError` raised inside."""
        try:
            yield
        except ValueError as error:
            raise self.error(error, row) from error

    def refuse(self, is_bad: pl.Series, cause: str, cells: pl.Series | None = None) -> None:
        """Stop at the first bad row. Its cell of `cells` is quoted before the cause."""
        for row in is_bad.arg_true():
            raise self.error(cause if cells is None else f"{cells[row]!r} {cause}", row)

    def times(self, cells: pl.Series, date_order: str | None) -> pl.Series:
        """A column as times, in any mix of spellings."""
        dates = cells.alias("date")  # under this name, a spreadsheet's serial days are dates
        order = date_order or find_date_order(cells)
        with self.at():
            times = parse_times(dates, date_order=order, strict=False)
        # A number's unit is judged from its whole column, so odd cells get a second look alone.
        for row in (cells.is_not_null() & (times.is_null() | (times < _EARLIEST))).arg_true():
            with self.at(row):
                try:
                    time = parse_times(dates[row : row + 1], date_order=order).item()
                except InputError as error:
                    raise ValueError(str(error).removeprefix("column 'date': ")) from error
                if time is None or (time < _EARLIEST and re.fullmatch(r"[-+]?[\d.]+", cells[row])):
                    raise ValueError(f"{cells[row]!r} is not a date; write it like 2024-01-31")
            times[row] = time
        return times.alias(cells.name)


def is_bare_date(cells: pl.Series) -> pl.Series:
    """Which times are written as a day, without a time of day."""
    return ~cells.str.contains(r"(?i):|\d ?[ap]\.?m|^\d{5}\.\d*[1-9]|([0-9][^0-9]*){9}")
