"""Labelled rows, ready to learn from."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.matrix import Matrix, number_copies
from driftsieve.parallel import lazy_property


@dataclass(frozen=True)
class Dataset:
    matrix: Matrix
    y: np.ndarray  # int32 [rows]: a place in `classes`
    classes: np.ndarray
    benign: int  # the benign class's place in `classes`
    names: np.ndarray  # object [features]
    time: np.ndarray | None = None  # int64 [rows]
    groups: np.ndarray | None = None  # int32 [rows]
    weights: np.ndarray | None = None  # float64 [rows], for the learners that take them
    # Bool [features]: those that an attacker can raise. The attack score must not fall with them.
    raisable: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return self.matrix.n_features

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @lazy_property
    def is_attack(self) -> np.ndarray:
        return self.y != self.benign

    @lazy_property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.y, minlength=self.n_classes)

    @property
    def fewest_groups(self) -> int:
        """How many groups hold benign rows or attack rows, whichever is fewer."""
        assert self.groups is not None
        return min(len(np.unique(self.groups[self.is_attack == side])) for side in (False, True))

    @lazy_property
    def copies(self) -> np.ndarray:
        """Int32 [rows]: rows with equal features share a number."""
        return number_copies(self.matrix)

    def fingerprint(self) -> str:
        """Changes with any value, name or role."""
        values = self.matrix.values
        parts = (
            [values.data, values.indices, values.indptr] if self.matrix.is_sparse else [values.T]
        )
        digest = hashlib.sha256(repr((self.names.tolist(), self.benign)).encode())
        for part in (*parts, self.matrix.n_categories, self.y, self.time, self.groups):
            digest.update(b"-" if part is None else np.ascontiguousarray(part).data)
        if self.raisable is not None:
            digest.update(self.raisable.tobytes())
        return digest.hexdigest()

    def take(self, rows: np.ndarray, columns: np.ndarray) -> "Dataset":
        matrix = self.matrix.take(rows, columns)
        return self._of_rows(rows, matrix)._of_columns(columns, matrix)

    def take_rows(self, rows: np.ndarray) -> "Dataset":
        return self._of_rows(rows, self.matrix.take_rows(rows))

    def take_columns(self, columns: np.ndarray) -> "Dataset":
        return self._of_columns(columns, self.matrix.take_columns(columns))

    def _of_rows(self, rows: np.ndarray, matrix: Matrix) -> "Dataset":
        return replace(
            self,
            matrix=matrix,
            y=self.y[rows],
            time=None if self.time is None else self.time[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def _of_columns(self, columns: np.ndarray, matrix: Matrix) -> "Dataset":
        return replace(
            self,
            matrix=matrix,
            names=self.names[columns],
            raisable=None if self.raisable is None else self.raisable[columns],
        )

    def directions(self) -> np.ndarray:
        """The monotone constraints, int8 [features], for two classes.

        1 means that raising the feature may only make the second class likelier, -1 the first, and
        0 either.
        """
        if self.raisable is None or self.n_classes != 2:
            return np.zeros(self.n_features, np.int8)
        return self.raisable * np.int8(1 - 2 * self.benign)

    def with_sample_weights(self) -> "Dataset":
        """Weigh recent rows more, and repeated rows less.

        Copies add little evidence, so 100 copies of a row together weigh as much as 10 rows. Call
        this before `take_columns`, after which different rows may look like copies.
        """
        weights = self.recency_weights() / np.sqrt(np.bincount(self.copies))[self.copies]
        return replace(self, weights=weights if self.weights is None else weights * self.weights)

    def recency_weights(self) -> np.ndarray:
        """Weights that grow with time, so that the newest row weighs four times the oldest.

        They have a mean of 1 among benign rows, and among attacks.
        """
        if self.time is None:
            return np.ones(self.n_rows)
        weights = 4 ** (np.searchsorted(np.sort(self.time), self.time, side="right") / self.n_rows)
        sides = self.is_attack.astype(np.intp)
        return weights * (np.bincount(sides)[sides] / np.bincount(sides, weights)[sides])

    def as_binary(self) -> "Dataset":
        """The same rows as attack against benign."""
        return self if self.n_classes == 2 else self.one_vs_rest(self.is_attack)

    def one_vs_rest(self, is_target: np.ndarray) -> "Dataset":
        """The same rows as two classes: 1 where `is_target`, and 0, taken as benign, elsewhere."""
        return replace(self, y=is_target.astype(np.int32), classes=np.arange(2), benign=0)
