"""The schema: learned once from the training table, and then used to parse every later table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from driftsieve.data.matrix import LARGEST, Matrix
from driftsieve.data.tokens import with_absent
from driftsieve.errors import InputError, listing
from driftsieve.io.cells import MISSING, DecimalMarks, read_numbers
from driftsieve.io.names import match_names, nameless
from driftsieve.io.nested import simple
from driftsieve.io.sandbox.columns import PrefixLengths, is_report_feature, is_token
from driftsieve.io.times import parse_times
from driftsieve.kernels.rows import number_keys
from driftsieve.memory import require_memory
from driftsieve.parallel import lazy_property

MAX_VOCABULARY = 10_000  # rarer values of a column are treated as unseen
MISSING_CATEGORY = ""
# Zeek's unset marks and booleans, which some readers convert and others leave as text.
SYNONYMS = {"-": MISSING_CATEGORY, "(empty)": MISSING_CATEGORY, "T": "true", "F": "false"}
_ONCE_SHARE, _FEW_VALUES, _ONCE_SHARE_OF_FEW = 0.001, 16, 0.01
_GLANCE_ROWS, _OFFSET_ROWS, _LOSS = 32, 1000, 0.75
_PLAIN_NUMBERS = {pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8}
_WINDOWS_CALL = re.compile(r"api:[A-Z]")


class Cells(NamedTuple):
    """Some of a column's cells, as text."""

    rows: np.ndarray
    text: pl.Series


class Parsed(NamedTuple):
    """A parsed table. Cells that could not be encoded are NaN in the matrix, and listed by
    feature.
    """

    matrix: Matrix
    strays: dict[int, Cells]  # text in a column that held numbers in training
    unseen: dict[int, Cells]  # categories that training lacked


@dataclass(frozen=True)
class Encoder:
    names: list[str]
    vocabularies: dict[str, list[str]]  # for the text columns; every other column is a number
    offsets: dict[str, float] = field(default_factory=dict)  # taken off before rounding to float32
    times: list[str] = field(default_factory=list)  # held as seconds since 1970
    # sandbox counts and tokens, for which absent means zero
    counts: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # text in which new values were very rare
    decimal: str | None = None
    date_order: str | None = None
    # The features that were missing in some training row, and the table's other columns.
    with_gaps: list[str] = field(default_factory=list)
    has_empty_rows: bool = False
    other_columns: list[str] | None = None  # None if they are not known
    n_unchosen: int = 0  # the last so many of those passed the audit, and were not selected
    constants: list[str] = field(
        default_factory=list
    )  # those that the audit found to have one value
    starts: PrefixLengths | None = None  # at which sandbox runs are judged, if not at their end
    settings: dict[str, str] = field(default_factory=dict)  # that the rows were extracted with
    has_history: bool = False  # then rows say whether their past is short
    knows_times: bool = False  # whether `times` is complete; format 1 did not record it

    @classmethod
    def fit(cls, table: pl.DataFrame) -> "Encoder":
        vocabularies, closed, times, precise = {}, [], [], []
        for column in table.get_columns():
            name, dtype = column.name, column.dtype
            if not _is_number(dtype):
                vocabularies[name], is_closed = _commonest(column)
                closed += [name] * is_closed
            elif isinstance(dtype, pl.Date | pl.Datetime):
                times.append(name)
                precise.append(_as_floats(column))
            elif isinstance(dtype, pl.Float64 | pl.Int64 | pl.UInt64 | pl.Int32 | pl.UInt32):
                precise.append(column)
        numbers = pl.DataFrame(precise)
        found = find_offsets(numbers) if numbers.height else {}
        offsets = {precise[place].name: offset for place, offset in found.items()}
        return cls(table.columns, vocabularies, offsets, times, closed=closed, knows_times=True)

    def with_gaps_of(self, matrix: Matrix) -> "Encoder":
        """The encoder, with a record of which features are missing in some of these training
        rows.
        """
        if matrix.is_sparse:
            return self
        may_have_gaps = np.isnan(matrix.values.min(axis=0)) | ~np.isnan(self.blanks)
        is_empty, names = np.full(matrix.n_rows, may_have_gaps.all()), []
        for feature in np.flatnonzero(may_have_gaps):
            values = matrix.values[:, feature]
            is_text = matrix.n_categories[feature]
            is_gap = values == self.blanks[feature] if is_text else np.isnan(values)
            is_empty &= is_gap
            names += [self.names[feature]] * bool(is_gap.any())
        return replace(self, with_gaps=names, has_empty_rows=bool(is_empty.any()))

    @lazy_property
    def n_categories(self) -> np.ndarray:
        return np.array([len(self.vocabularies.get(name, ())) for name in self.names], np.int64)

    @lazy_property
    def blanks(self) -> np.ndarray:
        """Float32 [features]: what a missing cell becomes."""
        blanks = np.full(len(self.names), np.nan, np.float32)
        for feature in np.flatnonzero(self.n_categories):
            blanks[feature] = blank_number(self.vocabularies[self.names[feature]])
        return blanks

    @lazy_property
    def is_filled(self) -> np.ndarray:
        """Bool [features]: those that every training row had."""
        with_gaps = set(self.with_gaps)
        return np.array([name not in with_gaps for name in self.names])

    @lazy_property
    def _numberings(self) -> dict[str, "_Numbering"]:
        return {name: _Numbering(words) for name, words in self.vocabularies.items()}

    @property
    def audit_results(self) -> dict[str, bool]:
        """Whether each column passed the audit in fitting. A constant one may yet come to vary."""
        others, constants = self.other_columns or [], set(self.constants)
        n_failed = len(others) - self.n_unchosen
        known = {name: at >= n_failed for at, name in enumerate(others) if name not in constants}
        return (known if self.n_unchosen else {}) | dict.fromkeys(self.names, True)

    def take(self, columns: np.ndarray) -> "Encoder":
        names = [self.names[column] for column in columns]
        kept, others = set(names), self.other_columns
        facts: dict[str, Any] = {
            fact: list(filter(kept.__contains__, getattr(self, fact)))
            for fact in ("times", "counts", "closed", "with_gaps")
        }
        taken = replace(
            self,
            names=names,
            vocabularies={n: self.vocabularies[n] for n in names if n in self.vocabularies},
            offsets={name: offset for name, offset in self.offsets.items() if name in kept},
            other_columns=others and [*others, *(name for name in self.names if name not in kept)],
            n_unchosen=self.n_unchosen + len(self.names) - len(names) if others else 0,
            **facts,
        )
        # building them takes longer than a small batch
        vars(taken)["_numberings"] = self._numberings
        return taken

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the hashes, which another release of polars would not match."""
        return Encoder, tuple(getattr(self, each.name) for each in fields(self))

    def encode(self, table: pl.DataFrame) -> Matrix:
        """Find the columns by name. A word where training had numbers is an error."""
        matrix, strays, _ = self.parse(self.with_absent_counts(table))
        for feature, (rows, text) in strays.items():
            raise InputError(
                f"column {self.names[feature]!r} held numbers in training, but row "
                f"{rows[0] + 1:,} has {text[0]!r}"
            )
        return matrix

    @np.errstate(over="ignore")
    def parse(
        self, table: pl.DataFrame, decimal: str | None = None, marks: DecimalMarks | None = None
    ) -> Parsed:
        """Encode the table, and list the cells that do not fit.

        `decimal` replaces the fitted decimal mark, and `marks` holds the marks that earlier rows
        showed.
        """
        found = match_names(self.names, table.columns)
        if missing := [name for name in self.names if name not in found]:
            raise InputError(f"the data lacks columns that the model needs: {listing(missing)}")
        shape = (table.height, len(self.names))
        require_memory(4 * shape[0] * shape[1], f"a table of {shape[0]:,} x {shape[1]:,}")
        values, strays, unseen = np.empty(shape, np.float32, order="F"), {}, {}
        columns = dict(zip(table.columns, table.get_columns(), strict=True))
        for place, name in enumerate(self.names):
            column = columns[found[name]]
            if name in self.vocabularies:
                values[:, place], cells = self._numberings[name].numbers(column)
                if cells:
                    unseen[place] = cells
                continue
            if type(column.dtype) not in _PLAIN_NUMBERS:
                column, cells = self._as_numbers(name, nameless(column), decimal, marks)
                if cells:
                    strays[place] = cells
            if name in self.offsets:
                column = nameless(column).cast(pl.Float64) - self.offsets[name]
            values[:, place] = column.to_numpy()
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bits.
        np.clip(values, -LARGEST, LARGEST, out=values)
        values += np.float32(0)
        return Parsed(Matrix(values, self.n_categories), strays, unseen)

    def learn_marks(self, table: pl.DataFrame, marks: DecimalMarks) -> None:
        """Learn the decimal marks of the numeric features that this table holds as text."""
        for name, column in match_names(self.names, table.select(cs.string()).columns).items():
            if name not in self.vocabularies:
                marks.learn(name, table[column])

    def _as_numbers(
        self, name: str, column: pl.Series, decimal: str | None, marks: DecimalMarks | None
    ) -> tuple[pl.Series, Cells | None]:
        is_time = isinstance(column.dtype, pl.Date | pl.Datetime)
        if column.dtype.is_nested() or (is_time and self.knows_times and name not in self.times):
            text = column.cast(pl.String) if is_time else "[" + as_text(column) + "]"
            numbers, is_stray = pl.Series(dtype=pl.Float64).clear(len(text)), column.is_not_null()
        elif _is_number(column.dtype):
            return _as_floats(column), None
        elif name in self.times:
            text = as_text(column)
            numbers = _as_floats(parse_times(text, date_order=self.date_order, strict=False))
            is_stray = numbers.is_null() & (text != MISSING_CATEGORY)
        else:
            text = _untidied_text(column)
            proved = marks.learn(name, text) if marks else None
            numbers, is_stray = read_numbers(text, decimal or self.decimal, proved)
        rows = is_stray.arg_true()
        return numbers, Cells(rows.to_numpy(), text.gather(rows)) if len(rows) else None

    def with_absent_counts(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add zeros for sandbox counts that have no column, because no run in the table had
        them.
        """
        return with_absent(table, self.counts, set(self.with_gaps)) if self.counts else table


def sandbox_counts(columns: Sequence[str]) -> list[str]:
    """The tokens, and the counts of a table known by its `report` column or Windows calls."""
    are_reports = {"report", "sha256"} <= set(columns) or any(map(_WINDOWS_CALL.match, columns))
    return list(filter(is_report_feature if are_reports else is_token, columns))


def find_offsets(numbers: np.ndarray | pl.DataFrame) -> dict[int, float]:
    """An offset to subtract from each column whose values are too close together for float32."""

    def sample(size: int) -> Any:
        return numbers[np.linspace(0, len(numbers) - 1, min(size, len(numbers))).astype(int)]

    glance = np.sort(np.asarray(sample(_GLANCE_ROWS), np.float64), axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(glance, axis=0)
        is_crowded = ((steps > 0) & (steps < np.abs(glance[1:]) * 2**-18)).any(axis=0)
        if not is_crowded.any():
            return {}
        crowded = np.asarray(sample(_OFFSET_ROWS)[:, np.flatnonzero(is_crowded)], np.float64)
        offsets = {}
        for place, values in zip(np.flatnonzero(is_crowded).tolist(), crowded.T, strict=True):
            distinct = np.unique(values[np.isfinite(values)])
            middle = float(distinct[len(distinct) // 2].round())
            plain, shifted = (len(np.unique(np.float32(distinct - by))) for by in (0, middle))
            if plain < _LOSS * shifted:
                offsets[place] = middle
    return offsets


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null)


def _as_floats(column: pl.Series) -> pl.Series:
    if not column.dtype.is_temporal():
        return column.cast(pl.Float64)
    unit = pl.Duration("us") if column.dtype == pl.Duration else pl.Datetime("us")
    return (column if column.dtype == pl.Time else column.cast(unit)).to_physical() / 1e6


def as_text(column: pl.Series) -> pl.Series:
    """Nameless text, as a reader would give it, with MISSING_CATEGORY for missing cells."""
    if column.dtype in (pl.Struct, pl.Object):
        raise InputError(f"column {column.name!r} holds {column.dtype}; ignore it or flatten it")
    cells = simple(nameless(column))
    if cells.dtype.is_float():  # whole numbers become floats when a reader meets a gap
        text = cells.cast(pl.String).str.strip_suffix(".0")
    else:
        text = cells.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(MISSING).fill_null(True), MISSING_CATEGORY)


def _untidied_text(column: pl.Series) -> pl.Series:
    return nameless(column) if column.dtype == pl.String else as_text(column)


def _commonest(column: pl.Series) -> tuple[list[str], bool]:
    """The vocabulary, and whether it is closed. Each distinct cell is tidied only once."""
    counted = _untidied_text(column).rename("value").value_counts()
    counted = counted.with_columns(value=as_text(counted["value"])).group_by("value").sum()
    counted = counted.sort("count", "value", descending=[True, False])
    # The share of values seen once is the chance that the next is new (Good and Turing).
    most = _ONCE_SHARE_OF_FEW if counted.height <= _FEW_VALUES else _ONCE_SHARE
    is_closed = (counted["count"] == 1).sum() <= most * len(column)
    vocabulary = counted["value"].head(MAX_VOCABULARY).to_list()
    return vocabulary, is_closed and counted.height <= MAX_VOCABULARY


def blank_number(vocabulary: list[str]) -> float:
    """The place of the category that stands for a missing cell, or NaN."""
    blanks = (MISSING_CATEGORY, *(word for word, meaning in SYNONYMS.items() if not meaning))
    return next((vocabulary.index(word) for word in blanks if word in vocabulary), np.nan)


def category_keys(text: pl.Series, has_case: bool) -> pl.Series:
    """A key that all spellings of a category share, such as `02`, `2` and `2.0`."""
    keys = text if has_case else text.str.to_lowercase()
    keys = keys.replace({word if has_case else word.lower(): key for word, key in SYNONYMS.items()})
    if len(rows := keys.str.contains(r"^[-+.]?\d").arg_true()):
        numbers = read_numbers(keys.gather(rows), ".")[0].cast(pl.Float64)
        numbers = numbers.set((numbers.abs() >= 2**53).fill_null(True), None)
        keys = keys.scatter(rows, as_text(numbers).zip_with(~numbers.is_null(), keys.gather(rows)))
    return keys


class _Numbering:
    """Finds text in a vocabulary by 64-bit hash, which is ten times faster than a cast."""

    def __init__(self, vocabulary: list[str]) -> None:
        self._words = pl.Series(vocabulary, dtype=pl.String)
        self._exact, self._blank = self._words.hash().to_numpy(), blank_number(vocabulary)

    @lazy_property
    def _has_case(self) -> bool:
        """`TCP` is `tcp`, unless training showed that letter case means something here."""
        return self._words.str.to_lowercase().n_unique() < len(self._words)

    @lazy_property
    def _keys(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys' hashes, and the place of the commonest word of each."""
        keys = category_keys(self._words, self._has_case)
        firsts = keys.arg_unique()
        return keys.gather(firsts).hash().to_numpy(), firsts.to_numpy().astype(np.float32)

    def numbers(self, column: pl.Series) -> tuple[np.ndarray, Cells | None]:
        """Each cell's index, as float32, and the unseen cells. Only unmatched cells are
        normalised.
        """
        text = _untidied_text(column)
        numbers = _places(text, self._exact)
        rows = np.flatnonzero(np.isnan(numbers))
        if text.has_nulls():
            is_null = text.is_null().to_numpy()
            numbers[is_null], rows = self._blank, rows[~is_null[rows]]
        if not len(rows):
            return numbers, None
        text = text.gather(rows)
        copies = number_keys(text.hash().to_numpy(writable=True))
        words = as_text(text.gather(np.unique(copies, return_index=True)[1]))
        keys, (known, firsts) = category_keys(words, self._has_case), self._keys
        exact, by_key = _places(words, self._exact), _places(keys, known)
        by_key = np.r_[firsts, np.nan][np.nan_to_num(by_key, nan=-1).astype(int)]
        places = np.where(np.isnan(exact), by_key, exact)
        numbers[rows] = places[copies]
        is_unseen = (np.isnan(places) & (keys != MISSING_CATEGORY).to_numpy())[copies]
        unseen = Cells(rows[is_unseen], words.gather(copies[is_unseen]))
        return numbers, unseen if is_unseen.any() else None


def _places(text: pl.Series, known: np.ndarray) -> np.ndarray:
    """Float32: each cell's place among the known hashes, or NaN."""
    places = number_keys(np.concatenate([known, text.hash().to_numpy()]))[len(known) :]
    return np.where(places < len(known), places.astype(np.float32), np.float32(np.nan))
