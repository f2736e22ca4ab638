"""The user's seed, and a seeded sample of a long table, taken as its batches go by."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.labels import UNLABELLED, LabelRule, class_key
from driftsieve.data.roles import Roles
from driftsieve.errors import InputError
from driftsieve.io.names import find_column

_DRAW = "__draw__"


def to_seed(random_state: Any) -> int:
    """An integer seed. None draws a fresh one, and leaves numpy's global state alone."""
    if isinstance(random_state, int | np.integer):
        return int(random_state) % (1 << 31)
    if not isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        raise InputError(f"the seed must be a whole number, not {random_state!r}")
    return int(np.random.default_rng(random_state).integers(1 << 31))


class RowSampler:
    """Keeps about `max_rows` labelled rows, all classes at one rate so that their shares stay true.

    A rare class keeps at least a fiftieth of `max_rows`, or all its rows. Each row gets one random
    draw and the lowest draws are kept, so the sample does not depend on batches or files.
    """

    def __init__(self, label: str | None, rule: LabelRule, max_rows: int, seed: int) -> None:
        if max_rows < 100:
            raise InputError(f"--max-rows must be at least 100, not {max_rows}")
        self._label, self._max_rows, self._seed = label, max_rows, to_seed(seed)
        self.rule = rule
        self._least = max(1, max_rows // 50)
        self._restart()

    def _restart(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        self._counts: Counter[Hashable] = Counter()
        self.n_labelled = self.n_unlabelled = 0
        self.weights: np.ndarray | None = None

    def filter_batch(self, batch: pl.DataFrame, first_row: int = 0) -> pl.DataFrame:
        """The batch's labelled rows that may yet be among those kept."""
        if not first_row:
            self._restart()
            self._label = Roles.find(batch, self._label, None, None).label
        draws = self._rng.random(batch.height, np.float32)
        keys, codes = self.strata(batch)
        is_labelled = codes != UNLABELLED
        counts = np.bincount(codes[is_labelled], minlength=len(keys))
        self._counts.update(dict(zip(keys, counts, strict=True)))
        self.n_labelled += int(is_labelled.sum())
        self.n_unlabelled += batch.height - int(is_labelled.sum())
        is_kept = draws < self._cutoffs(keys)[codes]  # the cutoffs only fall as more rows come
        batch = batch.hstack([pl.Series(_DRAW, draws)])
        return batch if is_kept.all() else batch.filter(is_kept)

    def finish(self, filtered: pl.DataFrame) -> pl.DataFrame:
        """The sample, from all that `filter_batch` let through. Its `plain_rows` favour no class,
        and its `weights` say how many of the table's rows each stands for, if that varies."""
        if self.n_labelled > self._max_rows:
            keys, codes = self.strata(filtered)
            bars = self._cutoffs(keys)[codes]
            is_kept = filtered[_DRAW].to_numpy() < bars
            filtered, weights = filtered.filter(is_kept), 1 / np.minimum(bars[is_kept], 1)
            self.weights = weights if np.ptp(weights) else None
        draws = filtered.drop_in_place(_DRAW).to_numpy()
        self.plain_rows = np.flatnonzero(draws < self._max_rows / max(1, self.n_labelled))
        return filtered

    def strata(self, rows: pl.DataFrame) -> tuple[list[Hashable], np.ndarray]:
        """The strata, of which small ones keep extra rows, and each row's stratum."""
        label = find_column(self._label or "", rows.columns)
        labels = self.rule.read(rows[label] if label else pl.Series([None] * rows.height))
        keys = [None if self.rule.is_benign(name) else class_key(name) for name in labels.classes]
        return [*keys], labels.codes

    def _cutoffs(self, keys: list[Hashable]) -> np.ndarray:
        """The draw below which a row of each stratum is kept, and then 0 for unlabelled rows."""
        counts = np.maximum(1, [self._counts[key] for key in keys])
        return np.r_[np.maximum(self._max_rows / max(1, self.n_labelled), self._least / counts), 0]
