"""Table columns to a `Matrix`, in the same way at fitting and at scoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.matrix import LARGEST, Matrix
from driftsieve.errors import InputError, listing
from driftsieve.io.names import match_names, nameless
from driftsieve.io.nested import simple
from driftsieve.io.sandbox import with_absent_counts
from driftsieve.io.text.cells import MISSING, MISSING_NUMBER
from driftsieve.kernels.rows import number_keys
from driftsieve.memory import require_memory
from driftsieve.parallel import lazy_property

MAX_VOCABULARY = 10_000  # rarer values of a column are treated as unseen
MISSING_CATEGORY = ""


@dataclass(frozen=True)
class Encoder:
    names: list[str]
    vocabularies: dict[str, list[str]]  # for the text columns; every other column is a number

    @classmethod
    def fit(cls, table: pl.DataFrame) -> "Encoder":
        vocabularies = {}
        for name, dtype in table.schema.items():
            if not _is_number(dtype):
                vocabularies[name] = _commonest(table[name])
        return cls(table.columns, vocabularies)

    @property
    def n_categories(self) -> np.ndarray:
        return np.array([len(self.vocabularies.get(name, ())) for name in self.names], np.int64)

    @lazy_property
    def _numberings(self) -> dict[str, "_Numbering"]:
        return {name: _Numbering(words) for name, words in self.vocabularies.items()}

    def take(self, columns: np.ndarray) -> "Encoder":
        names = [self.names[column] for column in columns]
        taken = Encoder(names, {n: self.vocabularies[n] for n in names if n in self.vocabularies})
        vars(taken)["_numberings"] = self._numberings  # making them outlasts a small batch
        return taken

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the hashes, which another release of polars would not match."""
        return Encoder, (self.names, self.vocabularies)

    def encode(self, table: pl.DataFrame, first_row: int = 0) -> Matrix:
        """Find the columns by name. `first_row` is the table's place in its file, for messages."""
        table = with_absent_counts(table, self.names)
        found = match_names(self.names, table.columns)
        if missing := [name for name in self.names if name not in found]:
            raise InputError(f"the data lacks columns that the model needs: {listing(missing)}")
        shape = (table.height, len(self.names))
        require_memory(4 * shape[0] * shape[1], f"a table of {shape[0]:,} x {shape[1]:,}")
        values = np.empty(shape, np.float32, order="F")
        columns = dict(zip(table.columns, table.get_columns(), strict=True))
        for place, name in enumerate(self.names):
            column = columns[found[name]]
            if name in self.vocabularies:
                values[:, place] = self._numberings[name].numbers(column)
            elif column.dtype.is_integer() or column.dtype == pl.Float32:
                values[:, place] = column.to_numpy()
            else:
                values[:, place] = _as_numbers(column, first_row).to_numpy()
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bits.
        np.clip(values, -LARGEST, LARGEST, out=values)
        values += np.float32(0)
        return Matrix(values, self.n_categories)


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null)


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


def parse_numbers(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Text as Float64, and the places of the cells that are neither numbers nor missing."""
    text = as_text(column).str.to_lowercase()
    numbers = text.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    is_missing = text.is_in([*map(str.lower, MISSING), *MISSING_NUMBER])
    return numbers, (numbers.is_null() & ~is_missing).arg_true()


def _untidied_text(column: pl.Series) -> pl.Series:
    return nameless(column) if column.dtype == pl.String else as_text(column)


def _commonest(column: pl.Series) -> list[str]:
    """Each distinct cell is tidied once, and not once per row."""
    cells = _untidied_text(column)
    counted = cells.rename("value").value_counts()
    counted = counted.with_columns(value=as_text(counted["value"])).group_by("value").sum()
    counted = counted.sort("count", "value", descending=[True, False])
    return counted["value"].head(MAX_VOCABULARY).to_list()


class _Numbering:
    """Text as its place in a vocabulary, found by 64-bit hash: a tenth of a cast's time."""

    def __init__(self, vocabulary: list[str]) -> None:
        words = pl.Series(vocabulary, dtype=pl.String)
        self._exact, self._lowered = (
            w.hash().to_numpy() for w in (words, words.str.to_lowercase())
        )
        # `TCP` is `tcp`, unless training showed that letter case means something here.
        self._has_case = len(set(self._lowered.tolist())) < len(words)

    def numbers(self, column: pl.Series) -> np.ndarray:
        text = _untidied_text(column)
        numbers = _places(text, self._exact)
        if len(rows := np.flatnonzero(np.isnan(numbers))):  # only these need tidying
            text = as_text(text.gather(rows))
            if self._has_case:
                numbers[rows] = _places(text, self._exact)
            else:
                numbers[rows] = _places(text.str.to_lowercase(), self._lowered)
        return numbers


def _places(text: pl.Series, known: np.ndarray) -> np.ndarray:
    """Float32: each cell's place among the known hashes, or NaN."""
    places = number_keys(np.concatenate([known, text.hash().to_numpy()]))[len(known) :]
    return np.where(places < len(known), places.astype(np.float32), np.float32(np.nan))


def _as_numbers(column: pl.Series, first_row: int) -> pl.Series:
    if column.dtype.is_temporal():
        unit = pl.Duration("us") if column.dtype == pl.Duration else pl.Datetime("us")
        column = column if column.dtype == pl.Time else column.cast(unit)
        return (column.to_physical() / 1e6).cast(pl.Float32)
    if _is_number(column.dtype):
        return column.cast(pl.Float32)
    numbers, strays = parse_numbers(column)
    if len(strays):
        raise InputError(
            f"column {column.name!r} held numbers in training, but row "
            f"{first_row + strays[0] + 1:,} has {column[strays[0]]!r}"
        )
    return numbers.cast(pl.Float32)
