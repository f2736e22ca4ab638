"""The classes of new rows, matched to a detector's."""

from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.labels import MAX_CLASSES, UNLABELLED, as_keys, class_key
from driftsieve.detector.detector import Detector
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import nameless


class Classes:
    """The detector's classes, then those that only the rows have, in order of arrival."""

    def __init__(self, detector: Detector, benign: Any, unlabelled: Any) -> None:
        self.names, self.benign = list(detector.classes), detector.benign
        self.n_known = len(self.names)
        self._rule, self._stated = detector.label_rule(benign, unlabelled), as_keys(benign)
        self._own_benign = self.names[self.benign]
        self._attacks = {class_key(name): place for place, name in enumerate(self.names)}
        del self._attacks[class_key(self._own_benign)]

    def number(self, column: pl.Series, is_read: np.ndarray) -> np.ndarray:
        """Int32 [rows]: a place in `names`, or UNLABELLED."""
        if not is_read.all():
            column = nameless(column).set(pl.Series(~is_read), None).alias(column.name)
        labels, places = self._rule.read(column), []
        for code, name in enumerate(labels.classes):
            if code != labels.benign:
                places.append(self._attacks.setdefault(class_key(name), len(self.names)))
                self.names += [name] * (places[-1] == len(self.names))
                continue
            places.append(self.benign)
            if class_key(name) != class_key(self._own_benign):
                self.names[self.benign] = name
        if len(self.names) > self.n_known + MAX_CLASSES:
            raise InputError(
                f"the label column {column.name!r} has over {MAX_CLASSES:,} classes that the "
                "detector does not know. Is it the right column?"
            )
        return np.array([*places, UNLABELLED], np.int32)[labels.codes]

    def check_benign(self, confusion: np.ndarray) -> None:
        """Refuse to count benign rows as attacks because they go by an unknown name."""
        is_new = self._attacks.get("-1", 0) >= self.n_known
        if is_new and (doubt := self._rule.doubt(self.names)):
            raise InputError(f"the label column {doubt}")
        rows, quiet = confusion.sum(axis=1), confusion[:, self.benign]
        if rows[self.benign]:
            return
        found = listing([self.names[place] for place in np.flatnonzero(rows)], 20)
        if self._stated and not self._rule.is_benign(self._own_benign):
            raise InputError(f"no row has the benign class {self._stated[0]!r}; there are {found}")
        quietest = quiet.argmax()
        looks_benign = quietest >= self.n_known and 2 * quiet[quietest] > rows[quietest]
        if not self._stated and looks_benign and np.count_nonzero(rows) > 1:
            raise InputError(
                f"cannot tell which class is benign; name it with --benign, or give --benign "
                f"{self.names[self.benign]} if every row is an attack. Candidates: {found}"
            )
        notes.warning("no row is benign, so false alarms are not measured; classes: %s", found)
