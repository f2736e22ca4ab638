"""The classes of new rows, matched to a detector's."""

from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.labels import BENIGN_NAMES, MAX_CLASSES, UNLABELLED, class_key, read_labels
from driftsieve.detector.detector import Detector
from driftsieve.errors import InputError, listing, notes


class Classes:
    """The detector's classes, then those that only the rows have, in order of arrival."""

    def __init__(self, detector: Detector, benign: Any) -> None:
        self.names, self.benign = list(detector.classes), detector.benign
        self.n_known = len(self.names)
        self._stated = benign
        self._own_benign = class_key(self.names[self.benign])
        attacks = {class_key(name): place for place, name in enumerate(self.names)}
        del attacks[self._own_benign]
        if benign is None:
            self._places = dict.fromkeys([self._own_benign, *BENIGN_NAMES], self.benign) | attacks
        else:
            self._places = attacks | {class_key(benign): self.benign}

    def number(self, column: pl.Series) -> np.ndarray:
        """Int32 [rows]: a place in `names`, or UNLABELLED."""
        labels = read_labels(column)
        for name in labels.classes:
            place = self._places.setdefault(class_key(name), len(self.names))
            if place == len(self.names):
                self.names.append(name)
            elif place == self.benign and class_key(name) != self._own_benign:
                self.names[place] = name
        if len(self.names) > self.n_known + MAX_CLASSES:
            raise InputError(
                f"the label column {column.name!r} has over {MAX_CLASSES:,} classes that the "
                "detector does not know. Is it the right column?"
            )
        places = [self._places[class_key(name)] for name in labels.classes]
        return np.array([*places, UNLABELLED], np.int32)[labels.codes]

    def check_benign(self, confusion: np.ndarray) -> None:
        """Refuse to count benign rows as attacks because they go by an unknown name."""
        rows, quiet = confusion.sum(axis=1), confusion[:, self.benign]
        if rows[self.benign]:
            return
        found = listing([self.names[place] for place in np.flatnonzero(rows)], 20)
        if self._stated is not None and class_key(self._stated) != self._own_benign:
            raise InputError(f"no row has the benign class {self._stated!r}; there are {found}")
        quietest = quiet.argmax()
        looks_benign = quietest >= self.n_known and 2 * quiet[quietest] > rows[quietest]
        if self._stated is None and looks_benign and np.count_nonzero(rows) > 1:
            raise InputError(
                f"cannot tell which class is benign; name it with --benign, or give --benign "
                f"{self.names[self.benign]} if every row is an attack. Candidates: {found}"
            )
        notes.warning("no row is benign, so false alarms are not measured; classes: %s", found)
