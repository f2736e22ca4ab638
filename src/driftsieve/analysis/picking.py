"""The rows most worth labelling. The rule is ours.

Rows whose features fall in the same coarse bins form a cell, and one label tends to settle its
whole cell. So a cell is worth the mistakes to be expected in it, and gives one row, drawn by lot.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from driftsieve.analysis.evaluation import Reading
from driftsieve.data.batches import whole_rows
from driftsieve.data.encoding import sandbox_counts
from driftsieve.data.frames import is_stream
from driftsieve.data.labels import UNLABELLED
from driftsieve.data.matrix import Matrix, hash_rows
from driftsieve.detector.detector import Detector
from driftsieve.detector.reference import NO_MARK, SEEN, Reference
from driftsieve.detector.stream import Judged
from driftsieve.errors import InputError, notes
from driftsieve.io.combine import stack
from driftsieve.io.names import MALFORMED, find_column

_NOVELTY = 0.02  # added to the chance of a mistake on a row that training lacked
_FEW_EDGES, _BINS_PER_CELL = 8, 3
_SPARES = 4  # candidates per row asked for, since some may prove to be copies
_LEAST_POOL = 50_000
_SHUFFLE = np.uint64(0x9E3779B97F4A7C15)


class Picker:
    """Keeps the best candidates as batches pass, then reads those rows with all their columns."""

    def __init__(
        self, detector: Detector, reference: Reference, source: Any, reading: Reading, n_rows: int
    ) -> None:
        if not isinstance(n_rows, int | np.integer) or n_rows < 1:
            raise InputError(f"the number of rows to label must be 1 or more, not {n_rows!r}")
        self._detector, self._reference, self._reading = detector, reference, reading
        self._n_rows = int(n_rows)
        self._pool: list[pl.DataFrame] = []
        self._label = reading.label or detector.roles.label
        self._rule = detector.label_rule(reading.benign, reading.unlabelled)
        self.source = source
        if is_stream(source):  # the rows are read twice, so these have to be kept
            self.source = stack(list(self._whole_rows()))

    def _whole_rows(self) -> Iterator[pl.DataFrame]:
        reading = self._reading
        return whole_rows(self._detector.encoder, self.source, reading.decimal, reading.as_text)

    def add(self, batch: Judged) -> None:
        rows = batch.first_row + np.arange(batch.matrix.n_rows, dtype=np.uint64)
        is_new = self._reference.rows.look_up(batch.matrix) != SEEN
        has_label = np.zeros(len(rows), bool)
        if batch.labels is not None:
            self._label = batch.labels.name
            has_label = self._rule.read(batch.labels).codes != UNLABELLED
        candidates = {
            "row": rows,
            "lot": (rows + np.uint64(1)) * _SHUFFLE,
            "has_label": has_label,
            "cell": _cells(batch.matrix, self._reference.marks),
            "worth": _doubt(batch.verdicts.score, self._detector.threshold) + _NOVELTY * is_new,
        }
        self._pool = [
            self._best(pl.concat([*self._pool, pl.DataFrame(candidates).filter(batch.is_read)]))
        ]

    def result(self) -> tuple[list[int], pl.DataFrame]:
        """The rows' places and the rows, best first, with a label column to fill in."""
        wanted = self._pool[0]["row"].head(_SPARES * self._n_rows).cast(pl.Int64).to_numpy()
        rising, parts, first_row = np.sort(wanted), [], 0
        for table in self._whole_rows():
            start, stop = np.searchsorted(rising, [first_row, first_row + table.height])
            if stop > start:
                parts.append(table[rising[start:stop] - first_row])
            if stop == len(rising):
                break
            first_row += table.height
        counts = sandbox_counts([name for part in parts for name in part.columns])
        rows = stack(parts, set(counts))[np.searchsorted(rising, wanted)]
        rows = rows.drop(MALFORMED, strict=False)
        label = find_column(self._label, rows.columns)
        hashes = rows.drop(cs.by_name(label or [])).hash_rows()
        kept = hashes.is_first_distinct().arg_true().head(self._n_rows).to_numpy()
        if len(kept) < self._n_rows:
            notes.warning("only %s distinct rows were found to label", f"{len(kept):,}")
        if label is None:
            rows = rows.with_columns(pl.lit(None, pl.String).alias(self._label))
        return wanted[kept].tolist(), rows[kept]

    def _best(self, pool: pl.DataFrame) -> pl.DataFrame:
        """Unlabelled rows first; of those, a row of every cell before a second row of any."""
        turn = pl.col("turn")
        return (
            pool.sort("has_label", "lot")
            .with_columns(pl.sum("worth").over("cell"), turn=pl.int_range(pl.len()).over("cell"))
            .sort("has_label", turn, -pl.col("worth").round(9), "lot")
            .head(max(_LEAST_POOL, _SPARES * self._n_rows))
            .with_columns(pl.col("worth") * (turn == 0))  # one row carries its cell's sum onward
            .drop("turn")
        )


def _doubt(scores: np.ndarray, threshold: float) -> np.ndarray:
    """The chance of the other verdict, on a scale where the threshold is one half."""
    threshold = min(max(threshold, 1e-6), 1 - 1e-6)
    attack, benign = scores * (1 - threshold), (1 - scores) * threshold
    return np.minimum(attack, benign) / (attack + benign)


def _cells(matrix: Matrix, marks: np.ndarray) -> np.ndarray:
    values = matrix.by_column().copy()
    for feature in np.flatnonzero(~matrix.is_category):
        edges = marks[feature][marks[feature] != NO_MARK]
        if len(edges) > _FEW_EDGES:
            edges = edges[_BINS_PER_CELL - 1 :: _BINS_PER_CELL]
        values[feature] = np.searchsorted(np.r_[edges, NO_MARK], values[feature], side="right")
    return hash_rows(Matrix(values.T, matrix.n_categories))
