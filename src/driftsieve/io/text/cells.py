"""Columns of text cells become numbers, booleans or clean text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import polars as pl

from driftsieve.io.names import nameless
from driftsieve.io.reading import Reading
from driftsieve.io.text.numbers import decimal_mark, doubtful_cells, plain_numbers, written_numbers

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N", "NaN", "nan")
# Among text these are values: UNSW-NB15's service `-`, or a cipher called `none`.
MISSING_NUMBER = ("-", "--", "\u2013", "\u2014", ".", "na", "n.a.", "none", "missing", "unknown")
_VALUE_WORDS = {*map(str.lower, MISSING), *MISSING_NUMBER, "true", "false", "inf", "infinity"}
_STRAY_SHARE = 0.05
_ENOUGH_CELLS = 100  # fewer say too little about a column to overrule or bind other batches


def cleaned_text(texts: Iterable[pl.Series], may_be_padded: bool = True) -> list[pl.Series]:
    """Those text columns that change if they lose surrounding spaces and spellings of missing."""
    if not (columns := list(texts)):
        return []
    stripped = pl.all().str.strip_chars()
    is_short = pl.all().str.len_bytes() <= max(map(len, MISSING))
    changes = pl.all().filter(is_short).is_in(MISSING).any()
    if may_be_padded:
        changes |= stripped.str.len_bytes().sum() < pl.all().str.len_bytes().sum()
    changing = list(compress(columns, pl.DataFrame(columns).select(changes).row(0)))
    cleaned = pl.when(~stripped.is_in(MISSING)).then(stripped)
    return pl.DataFrame(changing).select(cleaned).get_columns() if changing else []


def clean_text(column: pl.Series, may_be_padded: bool = True) -> pl.Series:
    """Any one column as clean text."""
    text = column.cast(pl.String)
    return next(iter(cleaned_text([text], may_be_padded)), text)


def _is_plainly_text(column: pl.Series) -> bool:
    """Whether most of a spread-out sample are words, which spares the work of parsing them."""
    if len(column) < _ENOUGH_CELLS:
        return False
    cells = column.gather_every(len(column) // 500 + 1).fill_null("").to_list()
    sample = Counter(cell.strip().lower() for cell in cells)
    words = (word for word in sample if "a" <= word[:1] <= "z" and word not in _VALUE_WORDS)
    return sum(sample[word] for word in words) >= max(_ENOUGH_CELLS, len(cells) / 2)


class Typer:
    """Types one file's text columns, batch after batch.

    A few stray cells among numbers or booleans become missing, with a note, or make their row
    malformed where such rows are marked. More than a few make the column text.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._texts: set[str] = set()
        self._typed: dict[str, pl.DataType] = {}
        self._declared: set[str] = set()
        self._first_strays: dict[str, str] = {}
        self.decimal = reading.request.decimal
        self.doubtful_marks = ","

    def declare_text(self, names: Iterable[str]) -> None:
        self._texts.update(names)

    def declare_numbers(self, names: Iterable[str]) -> None:
        self._declared.update(names)

    def remember(self, types: Mapping[str, pl.DataType]) -> None:
        """The types of columns that were parsed elsewhere. Text may yet prove to be numbers."""
        self._typed.update((n, t) for n, t in types.items() if not isinstance(t, pl.String))

    def is_text(self, name: str) -> bool:
        return name in self._texts

    def is_typed(self, name: str) -> bool:
        return name in self._typed or name in self._declared

    def settle(
        self, column: pl.Series, lines: Sequence[int], may_be_padded: bool = True
    ) -> pl.Series:
        """The typed column; `lines` holds each cell's line number, for messages."""
        name = column.name
        has_text = column.dtype == pl.String
        is_open = not self.is_typed(name) and not self.is_text(name)
        if has_text and is_open and _is_plainly_text(nameless(column)):
            self._texts.add(name)
        if self.is_text(name):
            return clean_text(column, may_be_padded)
        if has_text:
            column = self._from_text(name, nameless(column), lines).alias(name)
        if column.null_count() == len(column):
            return column.cast(self._typed.get(name, pl.Float64), strict=False)
        if column.dtype != pl.String:
            self._typed[name] = column.dtype
        return column

    def _from_text(self, name: str, column: pl.Series, lines: Sequence[int]) -> pl.Series:
        text = column.str.strip_chars()
        lowered = text.str.to_lowercase()
        spelled_nan = lowered == "nan"
        blank = (text.is_in(MISSING) | lowered.is_in(MISSING_NUMBER)).fill_null(True)
        n_cells = len(text) - int(blank.sum())
        known = self.is_typed(name)
        if not n_cells and not known:
            return clean_text(column)
        cells = text.set(blank & ~spelled_nan.fill_null(False), None)
        values = self._values(cells, lowered.set(blank, None))
        strays = (values.is_null() & ~blank).arg_true()
        n_values = n_cells - len(strays)
        # Words among nothing but 0 and 1 are more likely rare classes than mistakes.
        allowed = _STRAY_SHARE * n_cells if values.drop_nulls().n_unique() > 2 else 0
        few_strays = len(strays) < n_values and len(strays) <= max(1, allowed)
        stays = known and (n_cells < _ENOUGH_CELLS or self._reading.request.mark_malformed)
        if few_strays or stays or not len(strays) or name in self._declared:
            self._check_decimal(name, cells, lines)
            self._report_strays(name, text, strays, lines, values.dtype)
            return values
        if n_values >= len(strays) or known:
            example = text[strays[0]][:40]
            self._reading.note(f"column {name!r} is read as text, since it holds {example!r}")
        if n_cells >= _ENOUGH_CELLS:
            self._texts.add(name)
        return clean_text(column)

    def _values(self, cells: pl.Series, lowered: pl.Series) -> pl.Series:
        """The cells as numbers or as booleans, whichever fits more of them."""
        numbers = plain_numbers(cells)
        complete = numbers.null_count() == cells.null_count()
        if complete and (self.decimal != "," or numbers.dtype.is_integer()):
            return numbers
        if cells.str.contains(r"^[+\-\u2212.,]?[\d\u221e]").any():
            numbers = written_numbers(cells, decimal_mark(cells) or self.decimal or ".")
        booleans = lowered.replace_strict({"true": True, "false": False}, default=None)
        return booleans if booleans.null_count() < numbers.null_count() else numbers

    def _check_decimal(self, name: str, cells: pl.Series, lines: Sequence[int]) -> None:
        if self.decimal:
            return
        doubtful = doubtful_cells(cells, self.doubtful_marks).arg_true()
        if len(doubtful):
            self.decimal = decimal_mark(cells)
            if not self.decimal:
                raise self._reading.error(
                    f"{cells[doubtful[0]]!r} in column {name!r} could have a decimal mark"
                    " or grouped thousands; name the decimal mark with --decimal . or --decimal ,",
                    lines[doubtful[0]],
                )

    def _report_strays(
        self,
        name: str,
        text: pl.Series,
        strays: pl.Series,
        lines: Sequence[int],
        dtype: pl.DataType,
    ) -> None:
        kind = "true or false" if dtype == pl.Boolean else "a number"

        def describe(row: int) -> str:
            return f"{text[row][:40]!r} in column {name!r} is not {kind}"

        if self._reading.request.mark_malformed:
            for row in strays:
                self._reading.malformed(lines[row], describe(row))
        elif len(strays):
            first = f"line {lines[strays[0]]}: {describe(strays[0])}; such cells read as missing"
            self._reading.note(self._first_strays.setdefault(name, first), len(strays))
