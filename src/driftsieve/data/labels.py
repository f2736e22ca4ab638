"""What the values of a label column mean: benign, a class of attack, or no label."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.encoding import as_text
from driftsieve.errors import InputError, listing
from driftsieve.io.cells import MISSING_NUMBER
from driftsieve.io.names import matches_pattern, nameless

BENIGN_WORDS = ("normal", "benign", "goodware")
BENIGN_NAMES = (*BENIGN_WORDS, "0", "false")
UNLABELLED_NAMES = ("", "unknown", "background", "unlabelled", "unlabeled")
_PLACEHOLDERS = ("needmanuallabel", "flow=*background*", "<none>")  # CICFlowMeter, CTU-13, nfdump
# What analysts type for an alert that is no attack, and for one that they have not decided.
_DISMISSALS = (
    "false_positive false_alarm fp dismiss dismissed ok no n clean legitimate not_malicious"
)
_WITH_REMARK = ("benign", "false positive", "false alarm", "fp")  # as in `benign (backup job)`
_UNDECIDED = "? - unsure not_sure undecided maybe open pending todo tbd"
UNLABELLED = -1
MAX_CLASSES = 1000


def class_key(value: Any) -> str:
    """A key that all spellings of a class share. It ignores case, spaces, a final dot and `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold().removesuffix(".")
    return text.removesuffix(".0") if text.removesuffix(".0").lstrip("-").isdigit() else text


@dataclass(frozen=True)
class Labels:
    classes: list[Any]  # as the user most often spelled them, in the column's own type
    codes: np.ndarray  # int32 [rows]: a place in `classes`, or UNLABELLED
    benign: int | None = None  # the one class that all benign values have become
    benign_values: list[Any] = field(default_factory=list)

    def presumed_benign(self) -> int:
        """`benign`, or else the first of two classes or the commonest of more."""
        if self.benign is not None:
            return self.benign
        return 0 if len(self.classes) <= 2 else int(np.bincount(self.codes).argmax())


@dataclass(frozen=True)
class LabelRule:
    """Which values are benign and which are no label, as values or `*` patterns."""

    benign: list[str] = field(default_factory=lambda: list(BENIGN_NAMES))
    unlabelled: list[str] = field(default_factory=list)  # besides the usual ones

    def given(self, benign: Any = None, unlabelled: Any = None) -> "LabelRule":
        """The rule with the user's `--benign` and `--unlabelled`, each one value or several."""
        keys = as_keys(benign)
        if set(keys) & set(BENIGN_NAMES):  # a second word for benign is benign
            keys = list(dict.fromkeys([*keys, *BENIGN_WORDS]))
        return LabelRule(keys or self.benign, as_keys(unlabelled) or self.unlabelled)

    def with_classes(self, classes: Sequence[Any], benign: int) -> "LabelRule":
        """The rule for a fitted detector's later rows. Its attack classes never count as benign."""
        attacks = as_keys(list(classes))
        keys = dict.fromkeys([attacks.pop(benign), *self.benign, *BENIGN_NAMES])
        return replace(self, benign=[key for key in keys if key not in attacks])

    def for_verdicts(self, classes: Sequence[Any] = ()) -> "LabelRule":
        """Also with the words that analysts type, unless they name one of a detector's classes."""
        taken = as_keys(list(classes))
        benign, undecided = (
            [
                spelled
                for word in words.split()
                for space in (*" _-", "")
                if (spelled := word.replace("_", space)) not in taken
            ]
            for words in (_DISMISSALS, _UNDECIDED)
        )
        remarks = [f"{word}{mark}*" for word in _WITH_REMARK for mark in " ,:;"]
        benign += [each for each in remarks if not any(matches_pattern(key, each) for key in taken)]
        return LabelRule([*self.benign, *benign], [*self.unlabelled, *undecided])

    def is_unlabelled(self, value: Any) -> bool:
        key = class_key(value)
        is_usual = _matches(key, [*UNLABELLED_NAMES, *_PLACEHOLDERS])
        return not key or _matches(key, self.unlabelled) or (is_usual and not self.is_benign(key))

    def is_benign(self, value: Any) -> bool:
        return _matches(class_key(value), self.benign)

    def read(self, column: pl.Series) -> Labels:
        title = column.name
        if column.dtype.is_float():
            column = nameless(column).fill_nan(None)
            if ((column == column.round()) & column.is_finite()).all():
                column = column.cast(pl.Int64)
        elif not (column.dtype.is_integer() or column.dtype == pl.Boolean):
            column = as_text(column)
        column = column.alias("value")
        counted = column.drop_nulls().value_counts()
        if counted.height > 2 * MAX_CLASSES:
            raise _too_many_classes(title, counted.height)
        values = counted.sort("count", "value", descending=[True, False])["value"].to_list()
        values = [value for value in values if not self.is_unlabelled(value)]
        marks = [value for value in values if class_key(value) in MISSING_NUMBER]
        others = [class_key(value).lstrip("-") for value in values if value not in marks]
        if others and all(key.isdigit() or key in ("true", "false") for key in others):
            values = [value for value in values if value not in marks]  # as among any numbers
        if not values:
            return Labels([], np.full(len(column), UNLABELLED, np.int32))
        benign_values = list(filter(self.is_benign, values))
        keys = [None if value in benign_values else class_key(value) for value in values]
        names = dict(zip(keys[::-1], values[::-1], strict=True))  # the commonest of each
        if len(names) > MAX_CLASSES:
            raise _too_many_classes(title, len(names))
        places = {key: place for place, key in enumerate(sorted(names, key=names.__getitem__))}
        codes = column.replace_strict(
            values, [places[key] for key in keys], default=UNLABELLED, return_dtype=pl.Int32
        )
        classes = [names[key] for key in places]
        return Labels(classes, codes.to_numpy(writable=True), places.get(None), benign_values)

    def doubt(self, classes: Iterable[Any]) -> str | None:
        """A question for the user if -1 may mean "no label" among these classes, or else None."""
        keys = set(map(class_key, classes))
        # Beside another word for benign, 0 has become that word.
        has_zero = "0" in keys or any(map(self.is_benign, keys - {"1"}))
        if self.unlabelled or self.is_benign(-1) or not (has_zero and keys >= {"-1", "1"}):
            return None
        return (
            "has -1 beside 0 and 1, which often means no label; give --unlabelled -1 to leave "
            "those rows out, or --unlabelled '' if -1 is a class of attack"
        )


def as_keys(values: Any) -> list[str]:
    """The `class_key` of one value, of each of several, or of none."""
    several = isinstance(values, list | tuple | set | np.ndarray)
    return [class_key(value) for value in (values if several else [values]) if value is not None]


def _matches(key: str, patterns: Iterable[str]) -> bool:
    return any(
        key == pattern or ("*" in pattern and matches_pattern(key, pattern)) for pattern in patterns
    )


def require_benign(labels: Labels, benign: Any) -> None:
    """Refuse a `--benign` value that no row has, since a typo would turn benign rows into
    attacks.
    """
    for pattern in as_keys(benign):
        if not any(_matches(class_key(value), [pattern]) for value in labels.benign_values):
            raise InputError(
                f"no row has the benign class {pattern!r}; there are {listing(labels.classes, 20)}"
            )


def _too_many_classes(column: str, count: int) -> InputError:
    return InputError(
        f"the label column {column!r} has {count:,} different values; the limit is "
        f"{MAX_CLASSES:,} classes. Is it the right column?"
    )
