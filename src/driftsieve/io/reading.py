"""What the caller asked of a read, and what there is to tell about one file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from driftsieve.cluster import Cluster
from driftsieve.errors import InputError, notes
from driftsieve.io.limits import MAX_COLUMNS, MAX_FILLED_CELLS
from driftsieve.io.names import MALFORMED, match_names, matches_pattern, nameless, normalise_name
from driftsieve.io.sandbox.columns import Features

DATE_ORDERS = ("dmy", "mdy")
_MOST_NOTES = 12


def check_date_order(date_order: str | None) -> None:
    if date_order not in (None, *DATE_ORDERS):
        raise InputError(f"--date-order is dmy or mdy, not {date_order!r}")


@dataclass(frozen=True)
class Request:
    """The options of `read_table` and `read_batches`."""

    columns: Sequence[str] = ()
    optional: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    date_order: str | None = None
    decimal: str | None = None
    mark_malformed: bool = False
    number_columns: Sequence[str] = ()
    verbatim: Sequence[str] = ()
    keep_ids: bool = False
    line_column: str | None = None
    # From a schema, to tell a renamed key from one that is left out since it has no value.
    filled: Sequence[str] = ()  # the needed columns that every training row had
    known: Sequence[str] | None = None  # training's other columns
    sandbox: Features | None = None  # what to make of reports; else what `columns` suggest
    # For a step that reads any sensor: the logs to take from a mixed file, and their columns.
    logs: Sequence[str] = ()
    choose: Callable[[Sequence[str]], Sequence[str]] | None = None
    cluster: Cluster | None = None  # its workers read the files

    def __post_init__(self) -> None:
        check_date_order(self.date_order)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is . or , and not {self.decimal!r}")

    @cached_property
    def asked(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *self.optional]))

    def wanted(self, names: Sequence[str]) -> list[str]:
        """The names to read. If none was asked for, all, so that the caller can list them."""
        found = set(self.choose(names) if self.choose else match_names(self.asked, names).values())
        return [name for name in names if name in found] or list(names)

    def texts(self, names: Sequence[str]) -> set[str]:
        """The names to keep as text."""
        texts = set(match_names(self.text_columns, names).values())
        return texts.union(_fitting(names, self.text_columns))

    def is_verbatim(self, name: str) -> bool:
        names, patterns = self._verbatim
        if not names or normalise_name(name) in names:
            return bool(names)
        return any(_fitting([name], patterns)) and not self.is_number(name)

    def is_number(self, name: str) -> bool:
        return bool(self.number_columns) and normalise_name(name) in self._numbers

    @cached_property
    def _verbatim(self) -> tuple[set[str], list[str]]:
        return set(map(normalise_name, self.verbatim)), [
            name for name in self.verbatim if "*" in name
        ]

    @cached_property
    def _numbers(self) -> set[str]:
        return set(map(normalise_name, self.number_columns)) - set(
            map(normalise_name, self.text_columns)
        )


def _fitting(names: Sequence[str], patterns: Sequence[str]) -> Iterator[str]:
    patterns = [normalise_name(pattern) for pattern in patterns if "*" in pattern]
    return (
        name
        for pattern in patterns
        for name in names
        if matches_pattern(normalise_name(name), pattern)
    )


@dataclass(eq=False)
class Reading:
    """The state of reading one file: its notes, its bad lines, and what its format implies."""

    name: str
    request: Request
    live: bool = False
    # The columns where this format leaves zeros out, and whether it may leave any column out.
    zero_columns: set[str] = field(default_factory=set)
    omits_columns: bool = False
    decimal: str | None = None  # the mark that its numbers were found to need
    _tallies: Counter[str] = field(default_factory=Counter)
    _n_faults: int = 0
    _faults: dict[int, str] = field(default_factory=dict)

    def error(self, cause: str, line: int | None = None) -> InputError:
        place = self.name if line is None else f"{self.name}, line {line}"
        return InputError(f"{place}: {cause}")

    def check_size(self, n_columns: int, n_filled_rows: int = 0) -> None:
        """Refuse too many columns, or too many cells where the file does not spell each out."""
        if n_columns > MAX_COLUMNS:
            raise self.error(f"has more columns than the limit of {MAX_COLUMNS:,}")
        if n_columns * n_filled_rows > MAX_FILLED_CELLS:
            raise self.error(
                f"{n_filled_rows:,} rows by {n_columns:,} columns is past the limit of"
                f" {MAX_FILLED_CELLS:,} cells for a table whose file leaves cells out"
            )

    def note(self, what: str, count: int = 0) -> None:
        """Tell the user once, with the total count: at the end, or now if there may be no end."""
        if self.live and what not in self._tallies:
            notes.warning("%s: %s", self.name, what)
        self._tallies[what] += count

    def finish(self) -> None:
        """Give the notes that were waiting for their totals."""
        if self.live:
            return
        for what, count in list(self._tallies.items())[:_MOST_NOTES]:
            notes.warning("%s: %s%s", self.name, what, f": {count:,}" if count else "")
        if len(self._tallies) > _MOST_NOTES:
            notes.warning("%s: and %d more notes", self.name, len(self._tallies) - _MOST_NOTES)

    def malformed(self, line: int, reason: str) -> None:
        """Stop at a bad line, or report it and remember to mark it."""
        if not self.request.mark_malformed:
            raise self.error(reason, line)
        if line not in self._faults:
            self._n_faults += 1
            if self._n_faults <= _MOST_NOTES:
                notes.warning("%s", self.error(reason, line))
            else:
                self.note("further bad lines are marked, but not listed", 1)
            self._faults[line] = f"line {line}: {reason}"

    def with_marks(
        self, frame: pl.DataFrame, lines: Sequence[int], ends_block: bool = True
    ) -> pl.DataFrame:
        """The rows read from `lines`, with a row of nulls in the place of each malformed line.

        Such a row keeps any verbatim cells that could be read, since they say which row it is.
        """
        if name := self.request.line_column:
            frame = frame.hstack([pl.Series(name, lines, pl.Int64)])
        due = [line for line in self._faults if ends_block or line <= lines[-1]]
        if not due:
            return frame
        faults = {line: self._faults.pop(line) for line in due}
        rows = {line: row for row, line in enumerate(lines)}
        order = sorted({*rows, *faults})
        places = pl.Series([rows.get(line) for line in order], dtype=pl.UInt32)
        reasons = pl.Series(MALFORMED, [faults.get(line) for line in order], dtype=pl.String)
        sound = places.set(reasons.is_not_null(), None)
        columns = [
            nameless(column)
            .gather(places if self.request.is_verbatim(column.name) else sound)
            .alias(column.name)
            for column in frame
        ]
        return pl.DataFrame([*columns, reasons])
