"""A sample of a table's rows, a close look at one column of it, and what that finds."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from driftsieve.data.audit import names
from driftsieve.io.names import nameless

ENOUGH = 20  # fewer different values show no pattern
_NEIGHBOURS = 4  # on each side
_FEW_VALUES = 64


@dataclass(frozen=True)
class Finding:
    kind: str
    column: str | None  # None for a finding about rows
    message: str
    leaves_out: bool = False  # the column is no feature, unless the user insists


def sample_rows(is_attack: np.ndarray, per_side: int) -> np.ndarray:
    """Up to `per_side` benign rows and as many attack rows, in the table's order."""
    rng = np.random.default_rng(0)
    sides = (np.flatnonzero(~is_attack), np.flatnonzero(is_attack))
    picks = [rng.choice(side, min(per_side, len(side)), replace=False) for side in sides]
    return np.sort(np.concatenate(picks))


def balanced_rows(is_attack: np.ndarray, per_side: int) -> np.ndarray:
    """Equally many benign and attack rows, shuffled."""
    n_attacks = int(is_attack.sum())
    rows = sample_rows(is_attack, min(per_side, n_attacks, len(is_attack) - n_attacks))
    return np.random.default_rng(0).permutation(rows)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def as_numbers(column: pl.Series) -> np.ndarray:
    """Numbers that are equal where the cells are; NaN where they are missing."""
    dtype = column.dtype
    if dtype.is_numeric() and not isinstance(dtype, pl.Decimal | pl.Int128 | pl.UInt128):
        return column.to_numpy()
    column = nameless(column)
    if is_text(column):  # 53 bits of a hash fit a float
        return (column.cast(pl.String).hash() // 2048).set(column.is_null(), None).to_numpy()
    return (column.to_physical() if dtype.is_temporal() else column).cast(pl.Float64).to_numpy()


def accuracy_alone(values: np.ndarray, is_attack: np.ndarray) -> np.ndarray:
    """Each column's leave-one-out nearest-neighbour accuracy. `values` is [columns, rows].

    The rows must be balanced and shuffled. Noise scores a half even if all its values differ, and a
    column can score high without any single cut that separates the classes.
    """
    sides = np.where(is_attack, np.int8(1), np.int8(-1))[np.argsort(values, axis=1, kind="stable")]
    votes = np.zeros_like(sides)
    for distance in range(1, _NEIGHBOURS + 1):
        votes[:, distance:] += sides[:, :-distance]
        votes[:, :-distance] += sides[:, distance:]
    return (1 + np.sign(votes * sides).mean(axis=1)) / 2


@dataclass(frozen=True)
class Profile:
    name: str
    whole: pl.Series
    sample: pl.Series
    is_attack: np.ndarray  # of the sample
    is_unnamed: bool = False  # at the start of a table whose other columns have names

    def finding(self, kind: str, message: str, leaves_out: bool = True) -> Finding:
        return Finding(kind, self.name, message, leaves_out)

    def is_named(self, pattern: re.Pattern[str]) -> bool:
        return not self.is_extracted and bool(pattern.search(self._words))

    @cached_property
    def _words(self) -> str:
        return names.words_of(self.name)

    @cached_property
    def is_text(self) -> bool:
        return is_text(self.sample)

    @cached_property
    def is_extracted(self) -> bool:
        return not self.is_text and bool(names.EXTRACTED.search(self.name))

    @cached_property
    def is_measurement(self) -> bool:
        return self.is_extracted or self.is_named(names.MEASUREMENT)

    @cached_property
    def is_derived(self) -> bool:
        """Whether the name is a statistic of its last word, as `distinct_dst_ip` is of `ip`."""
        return self.is_named(names.DERIVED)

    @cached_property
    def values(self) -> np.ndarray:
        return as_numbers(self.sample).astype(np.float64)

    @cached_property
    def present(self) -> np.ndarray:
        """The values that are not missing, in the rows' order."""
        return self.values[np.isfinite(self.values)]

    @cached_property
    def distinct(self) -> np.ndarray:
        return self._sorted[0][np.isfinite(self._sorted[0])]

    @cached_property
    def distinct_share(self) -> float:
        return len(self.distinct) / max(1, len(self.present))

    @cached_property
    def is_whole(self) -> bool:
        """Whether the column holds whole numbers."""
        return not self.is_text and bool((self.distinct == self.distinct.round()).all())

    @cached_property
    def texts(self) -> pl.Series:
        """The cells that are not blank, as text."""
        texts = self.sample.cast(pl.String).str.strip_chars().drop_nulls()
        return texts.filter(~texts.is_in(["", "-"]))

    def mostly_matches(self, pattern: str) -> bool:
        texts = self.texts.gather_every(len(self.texts) // 500 + 1)
        return texts.str.contains(pattern).sum() > 0.8 * len(texts)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The different values, and each row's place among them."""
        values = np.unique(self.values)
        if len(values) <= _FEW_VALUES:  # numpy's argsort is slowest where most rows tie
            return values, np.searchsorted(values, self.values)
        return np.unique(self.values, return_inverse=True)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each row's rank among the distinct values, in a small type that sorts quickly."""
        return self._sorted[1].astype(np.min_scalar_type(len(self._sorted[0])))

    @cached_property
    def counts(self) -> np.ndarray:
        """[values, 2]: benign and attack rows of each value, the missing one included."""
        values, ranks = self._sorted
        return np.bincount(2 * ranks + self.is_attack, minlength=2 * len(values)).reshape(-1, 2)

    def value(self, rank: int) -> object:
        """The cell that `counts[rank]` counts."""
        return self.sample[int((self.ranks == rank).argmax())]
