"""A seeded sample of a table too long to learn from whole, taken as its batches go by."""

from collections import Counter

import numpy as np
import polars as pl

from driftsieve.data.labels import UNLABELLED, class_key, read_labels
from driftsieve.data.roles import Roles
from driftsieve.io.names import find_column

_DRAW = "__draw__"


class RowSampler:
    """Keeps about `max_rows` labelled rows, every class at one rate, so that shares stay true.

    A class that this would leave with under a fiftieth of `max_rows` keeps that many, or all it
    has. Each row has one random draw and the lowest draws are kept, so the sample does not depend
    on how the rows are cut into batches or files.
    """

    def __init__(self, label: str | None, max_rows: int, seed: int) -> None:
        self._label, self._max_rows, self._seed = label, max_rows, seed
        self._least = max(1, max_rows // 50)
        self._restart()

    def _restart(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        self._counts: Counter[str] = Counter()
        self.n_labelled = self.n_unlabelled = 0

    def sift(self, batch: pl.DataFrame, first_row: int = 0) -> pl.DataFrame:
        """The batch's labelled rows that may yet be among those kept."""
        if not first_row:
            self._restart()
            self._label = Roles.find(batch, self._label, None, None).label
        draws = self._rng.random(batch.height, np.float32)
        label = find_column(self._label or "", batch.columns)
        labels = read_labels(batch[label] if label else pl.Series([None] * batch.height))
        keys, is_labelled = list(map(class_key, labels.classes)), labels.codes != UNLABELLED
        self._counts.update(dict(zip(keys, np.bincount(labels.codes[is_labelled]), strict=True)))
        self.n_labelled += int(is_labelled.sum())
        self.n_unlabelled += batch.height - int(is_labelled.sum())
        # The bars only fall as more rows come. The last one, 0, is for unlabelled rows.
        bars = np.array([*map(self._bar, keys), 0])
        is_kept = draws < bars[labels.codes]
        batch = batch.hstack([pl.Series(_DRAW, draws)])
        return batch if is_kept.all() else batch.filter(is_kept)

    def finish(self, sifted: pl.DataFrame) -> pl.DataFrame:
        """The sample, from all that `sift` let through. Its `plain_rows` favour no class."""
        if self.n_labelled > self._max_rows:
            labels = read_labels(sifted[find_column(self._label or "", sifted.columns) or ""])
            bars = np.array([self._bar(class_key(name)) for name in labels.classes])
            sifted = sifted.filter(sifted[_DRAW].to_numpy() < bars[labels.codes])
        draws = sifted.drop_in_place(_DRAW).to_numpy()
        self.plain_rows = np.flatnonzero(draws < self._max_rows / max(1, self.n_labelled))
        return sifted

    def _bar(self, key: str) -> float:
        return max(self._max_rows / self.n_labelled, self._least / self._counts[key])
