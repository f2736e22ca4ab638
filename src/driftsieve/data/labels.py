"""What the values of a label column mean."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.encoding import as_text
from driftsieve.errors import InputError, listing
from driftsieve.io.names import nameless

BENIGN_NAMES = ("normal", "benign", "goodware", "0", "false")
UNLABELLED_NAMES = ("", "unknown", "background")
UNLABELLED = -1
MAX_CLASSES = 1000


def class_key(value: Any) -> str:
    """What two spellings of one class share: case, spaces, accents' encoding, `1.0`, `normal.`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold().removesuffix(".")
    return text.removesuffix(".0") if text.removesuffix(".0").lstrip("-").isdigit() else text


@dataclass(frozen=True)
class Labels:
    classes: list[Any]  # as the user most often spelled them, in the column's own type
    codes: np.ndarray  # int32 [rows]: a place in `classes`, or UNLABELLED


def read_labels(column: pl.Series) -> Labels:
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
    spellings = counted.sort("count", "value", descending=[True, False])["value"].to_list()
    by_key: dict[str, Any] = {}
    for spelling in spellings:
        if class_key(spelling) not in UNLABELLED_NAMES:
            by_key.setdefault(class_key(spelling), spelling)
    if len(by_key) > MAX_CLASSES:
        raise _too_many_classes(title, len(by_key))
    keys = sorted(by_key, key=by_key.__getitem__)
    places = {key: place for place, key in enumerate(keys)}
    if not keys:
        return Labels([], np.full(len(column), UNLABELLED, np.int32))
    codes = column.replace_strict(
        spellings,
        [places.get(class_key(spelling), UNLABELLED) for spelling in spellings],
        default=UNLABELLED,
        return_dtype=pl.Int32,
    )
    return Labels([by_key[key] for key in keys], codes.to_numpy(writable=True))


def find_benign(classes: Sequence[Any], benign: Any = None) -> int | None:
    """The place of the class named `benign`, or of the one class whose name makes it plain."""
    keys = [class_key(name) for name in classes]
    if benign is None:
        plain = [place for place, key in enumerate(keys) if key in BENIGN_NAMES]
        return plain[0] if len(plain) == 1 else None
    if class_key(benign) not in keys:
        raise InputError(
            f"no row has the benign class {benign!r}; there are {listing(classes, 20)}"
        )
    return keys.index(class_key(benign))


def presume_benign(classes: Sequence[Any], codes: np.ndarray, benign: Any = None) -> int:
    """`find_benign`, or else the first of two classes or the commonest of more."""
    place = find_benign(classes, benign)
    if place is not None:
        return place
    return 0 if len(classes) <= 2 else int(np.bincount(codes).argmax())


def _too_many_classes(column: str, count: int) -> InputError:
    return InputError(
        f"the label column {column!r} has {count:,} different values; the limit is "
        f"{MAX_CLASSES:,} classes. Is it the right column?"
    )
