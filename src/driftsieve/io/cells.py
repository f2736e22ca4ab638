"""Columns of text cells become numbers, booleans or clean text.

Numbers are read as people write them: decimal commas, grouped thousands, percentages, hexadecimal.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import polars as pl

from driftsieve.io.names import nameless
from driftsieve.io.reading import Reading

_GROUPED = r"^[+-]?[1-9]\d?\d?(?:[{}]\d\d\d)+(?:[{}]\d*)?$"
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_IPV4 = r"^(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}$"
_OTHER_MARK = {".": ",", ",": "."}
MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N", "NaN", "nan")
# These mean missing only among numbers. In text they are values, such as a cipher called `none`.
MISSING_NUMBER = ("-", "--", "\u2013", "\u2014", ".", "na", "n.a.", "none", "missing", "unknown")
_VALUE_WORDS = {*map(str.lower, MISSING), *MISSING_NUMBER, "true", "false", "inf", "infinity"}
_BLANKS = [*map(str.lower, MISSING), *MISSING_NUMBER]
_BOOLEANS = {"true": "1", "t": "1", "false": "0", "f": "0"}
_ID = r"^\s*(0\d+|\d{19,})\s*$"
_FRACTION = r"^-?(0|[1-9][0-9]{0,9})(\.[0-9]+)?$"
_SCALED, _SCALE_ZEROS = r"^\s*(\d+)\.(\d) {}\s*$", {"M": 5, "G": 8, "T": 11}
_STRAY_SHARE = 0.05
_ENOUGH_CELLS = 100  # fewer say too little about a column to overrule or bind other batches


def _only_groups(mark: str) -> str:
    return rf"^[+-]?[1-9]\d?\d?[{mark}]\d\d\d$"


def decimal_mark(text: pl.Series) -> str | None:
    """The decimal mark that most cells show, if any: 1,5 shows a comma, but 1,500 is ambiguous."""
    return DecimalMarks().learn("", text)


class DecimalMarks:
    """Each column's decimal mark, from all its cells so far and not from one batch alone."""

    def __init__(self) -> None:
        self._votes: dict[str, Counter[str]] = defaultdict(Counter)

    def learn(self, name: str, text: pl.Series) -> str | None:
        votes = self._votes[name]
        votes.update(_proofs(nameless(text).str.strip_chars()))
        return max(votes, key=votes.__getitem__) if votes.total() else None


def _proofs(text: pl.Series) -> dict[str, int]:
    cell, proofs = pl.first(), []
    for mark, other in _OTHER_MARK.items():
        fraction = rf"^[+-]?\d*[{mark}]\d+(?:[eE][+-]?\d+)? ?%?$"
        proofs.append(cell.str.contains(f"{fraction}|{_GROUPED.format(other, mark)}").alias(mark))
    telling = text.to_frame("").filter(~cell.str.contains(f"{_IPV4}|{_only_groups('.,')}"))
    return telling.select(proof.sum() for proof in proofs).row(0, named=True)


def doubtful_cells(text: pl.Series, marks: str) -> pl.Series:
    """Which cells have one of `marks` where it could be a decimal mark or group thousands."""
    return text.str.contains(_only_groups(marks))


def plain_numbers(text: pl.Series) -> pl.Series:
    """Int64 if that loses nothing, else Float64; null where a cell is not a plain number."""
    integers = text.cast(pl.Int64, strict=False)
    if integers.null_count() == text.null_count():
        return integers
    floats = text.cast(pl.Float64, strict=False)
    return integers if integers.null_count() == floats.null_count() else floats


def written_numbers(text: pl.Series, mark: str) -> pl.Series:
    """As `plain_numbers`, for any spelling with this decimal mark."""
    text = text.str.replace_many({"\u2212": "-", "\u221e": "inf"})
    percent = text.str.ends_with("%")
    text = text.str.replace(r"\s?%$", "")
    groupers = _OTHER_MARK[mark] + _SPACERS
    grouped = text.str.contains(_GROUPED.format(groupers, mark))
    if grouped.any() and not text.str.contains(_IPV4).all():
        text = text.str.replace_all(f"[{groupers}]", "").zip_with(grouped, text)
    text = text.str.replace(mark, ".", literal=True)
    hexadecimal = text.str.extract(r"^0[xX]([0-9a-fA-F]{1,15})$").str.to_integer(base=16)
    text = hexadecimal.cast(pl.String).fill_null(text)
    if percent.any():
        text = (text + "e-2").zip_with(percent, text)
    return plain_numbers(text)


def _unscaled(text: pl.Series) -> pl.Series:
    """nfdump, and so CIDDS, writes 2100000 as `2.1 M`."""
    if text.str.contains(_SCALED.format("[MGT]")).any():
        for unit, n_zeros in _SCALE_ZEROS.items():
            text = text.str.replace(_SCALED.format(unit), "${1}${2}" + "0" * n_zeros)
    return text


def cleaned_text(texts: Iterable[pl.Series], may_be_padded: bool = True) -> list[pl.Series]:
    """Strip spaces and turn words for missing into null. Returns only the columns that changed."""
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


def read_numbers(
    text: pl.Series, decimal: str | None, proved: str | None = None
) -> tuple[pl.Series, pl.Series]:
    """Parse text as numbers. Also returns which cells are neither a number nor missing.

    An ambiguous cell like 1,234 takes the decimal mark that its column shows, or else `decimal`.
    Without either it is not a number. `proved` is the mark that other parts of the column have
    shown.
    """
    if (proved or decimal) != ",":
        numbers = plain_numbers(text)
        if numbers.null_count() == text.null_count():
            return numbers, pl.zeros(len(text), pl.Boolean, eager=True)
    text = _unscaled(text).str.strip_chars().str.to_lowercase()
    is_blank = text.is_in(_BLANKS).fill_null(True)
    text = text.set(is_blank, None).replace(_BOOLEANS)
    mark = proved or decimal_mark(text) or decimal
    numbers = written_numbers(text, mark or ".")
    if numbers.null_count() > text.null_count():  # cells that prove the other mark
        numbers = numbers.cast(pl.Float64).fill_null(
            written_numbers(text, _OTHER_MARK[mark or "."])
        )
    if not mark:
        numbers = numbers.set(doubtful_cells(text, ",").fill_null(False), None)
    return numbers, numbers.is_null() & ~is_blank


def _is_plainly_text(column: pl.Series) -> bool:
    """Whether most of a spread-out sample are words, which spares the work of parsing them."""
    if len(column) < _ENOUGH_CELLS:
        return False
    cells = column.gather_every(len(column) // 500 + 1).fill_null("").to_list()
    sample = Counter(cell.strip().lower() for cell in cells)
    words = (word for word in sample if "a" <= word[:1] <= "z" and word not in _VALUE_WORDS)
    return sum(sample[word] for word in words) >= max(_ENOUGH_CELLS, len(cells) / 2)


def _are_ids(text: pl.Series) -> bool:
    """Whether whole numbers would lose leading zeros, or the digits that 64 bits cannot hold."""
    text = text.filter((text < "1") | (text.str.len_bytes() > 18))  # quicker than the pattern
    odd = text.filter(text.str.contains(_ID)).str.strip_chars()
    return not odd.cast(pl.Int64, strict=False).cast(pl.String).equals(odd)


def _doubt(cell: str, name: str) -> str:
    return (
        f"{cell!r} in column {name!r} could have a decimal mark or grouped thousands; "
        "name the decimal mark with --decimal . or --decimal ,"
    )


class TypeInferrer:
    """Infers the types of one file's text columns, batch after batch.

    The request may fix a column's type, as a model's schema does. Otherwise the cells decide. A few
    words among numbers or booleans become missing, with a note, or mark their rows as malformed if
    the request asks for that. More than a few make the column text.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading, self._request = reading, reading.request
        self._texts: set[str] = set()
        self._typed: dict[str, pl.DataType] = {}
        self._declared: set[str] = set()
        self._first_strays: dict[str, str] = {}
        self._marks = DecimalMarks()
        self.decimal = reading.request.decimal
        self.doubtful_marks = ","

    @property
    def has_point(self) -> bool:
        """Whether 1.234 is certainly a fraction."""
        return self.decimal == "." if self.decimal else "." not in self.doubtful_marks

    def declare_text(self, names: Iterable[str]) -> None:
        self._texts.update(names)

    def declare_numbers(self, names: Iterable[str]) -> None:
        self._declared.update(names)

    def remember(self, types: Mapping[str, pl.DataType]) -> None:
        """Record the types that polars gave some columns. Text may still turn out to be numbers."""
        self._typed.update((n, t) for n, t in types.items() if not isinstance(t, pl.String))
        if self.decimal and not (self.decimal == "." and self.doubtful_marks == ","):
            self._reading.decimal = self.decimal

    def is_text(self, name: str) -> bool:
        return name in self._texts

    def is_typed(self, name: str) -> bool:
        return name in self._typed or name in self._declared or self._request.is_number(name)

    def may_guess(self, name: str, dtype: pl.DataType) -> bool:
        """Whether a parser may give the column this type without showing its cells to `settle`."""
        has_fractions = self._typed.get(name) == pl.Float64
        is_id = self._request.keep_ids and dtype.is_numeric() and not has_fractions
        return not (is_id or self.is_text(name) or self._request.is_verbatim(name))

    def cleaned(self, texts: Iterable[pl.Series], may_be_padded: bool = True) -> list[pl.Series]:
        """As `cleaned_text`, but for the columns that stay as they are written."""
        verbatim = self._request.is_verbatim
        return cleaned_text((each for each in texts if not verbatim(each.name)), may_be_padded)

    def settle(
        self, column: pl.Series, lines: Sequence[int], may_be_padded: bool = True
    ) -> pl.Series:
        """The typed column; `lines` holds each cell's line number, for messages."""
        name = column.name
        has_text = column.dtype == pl.String
        if self._request.is_verbatim(name):
            return self._verbatim(name, nameless(column)).alias(name)
        is_open = not self.is_typed(name) and not self.is_text(name)
        may_be_ids = has_text and self._request.keep_ids and name not in self._declared
        if (may_be_ids and _are_ids(nameless(column))) or (
            has_text and is_open and _is_plainly_text(nameless(column))
        ):
            self._texts.add(name)
        if self.is_text(name):
            return clean_text(column, may_be_padded)
        if has_text and self._request.is_number(name):
            column = self._as_numbers(name, nameless(column), lines).alias(name)
        elif has_text:
            column = self._from_text(name, nameless(column), lines).alias(name)
        if column.null_count() == len(column):
            return column.cast(self._typed.get(name, pl.Float64), strict=False)
        if column.dtype != pl.String:
            self._typed[name] = column.dtype
        return column

    def _verbatim(self, name: str, column: pl.Series) -> pl.Series:
        """Numbers, if no cell's spelling would be lost, as that of `007` or `1e3` would. Else
        text.
        """
        if column.dtype != pl.String or self.is_text(name):
            return column.cast(pl.String) if self.is_text(name) else column
        numbers = plain_numbers(column)
        if numbers.count() < column.count() or numbers.dtype.is_integer():
            is_kept = numbers.cast(pl.String).equals(column)
        else:
            is_kept = self.has_point and column.str.contains(_FRACTION).all()
        if not is_kept:
            self._texts.add(name)
        return numbers if is_kept else column

    def _as_numbers(self, name: str, text: pl.Series, lines: Sequence[int]) -> pl.Series:
        """A column that the request says is numbers, whatever this batch of it holds."""
        mark = self._marks.learn(name, text) or self.decimal
        numbers, is_stray = read_numbers(text, None, mark)
        for row in [] if mark else doubtful_cells(text, self.doubtful_marks).arg_true():
            self._reading.malformed(lines[row], _doubt(text[row], name))
        self._report_strays(name, text, is_stray.arg_true(), lines, numbers.dtype)
        return numbers

    def _from_text(self, name: str, column: pl.Series, lines: Sequence[int]) -> pl.Series:
        plain = plain_numbers(column)
        is_certain = plain.dtype.is_integer() or (self.has_point and plain.is_not_nan().any())
        if is_certain and 0 < plain.count() == column.count():
            return plain
        text = _unscaled(column).str.strip_chars()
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
        if len(strays) and few_strays and _are_ids(text):  # `1b` beside `02` is a code as well
            few_strays = not text.gather(strays).str.contains("^[0-9a-fA-F]+$").all()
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
            mark = decimal_mark(cells) or self.decimal
            numbers = written_numbers(cells, mark or ".")
            if (numbers.is_not_null() & cells.str.contains(",")).any():
                self._reading.decimal = self._reading.decimal or mark
        booleans = lowered.replace_strict({"true": True, "false": False}, default=None)
        return booleans if booleans.null_count() < numbers.null_count() else numbers

    def _check_decimal(self, name: str, cells: pl.Series, lines: Sequence[int]) -> None:
        if self.decimal:
            return
        doubtful = doubtful_cells(cells, self.doubtful_marks).arg_true()
        if len(doubtful):
            self.decimal = decimal_mark(cells)
            for row in [] if self.decimal else doubtful:
                self._reading.malformed(lines[row], _doubt(cells[row], name))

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
