"""Active learning: which rows to label, to teach a detector the most. The rule is ours.

Most picks are the rows on which, with their copies, the most mistakes are expected. The others
explore, to find what the detector is confident and wrong about. Each of those is the centre of a
cluster of uncertain or suspicious rows that earlier picks do not cover (greedy coverage).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from driftsieve.analysis.evaluation import EvaluationOptions
from driftsieve.data.batches import whole_rows
from driftsieve.data.encoding import sandbox_counts
from driftsieve.data.frames import is_stream
from driftsieve.data.labels import UNLABELLED
from driftsieve.data.matrix import Matrix, hash_rows
from driftsieve.detector.detector import Detector
from driftsieve.detector.reference import SEEN, Reference
from driftsieve.detector.stream import ScoredBatch, scored_batches
from driftsieve.errors import InputError, notes
from driftsieve.io.combine import stack
from driftsieve.io.names import MALFORMED, find_column
from driftsieve.models.adapted import AdaptedModel
from driftsieve.models.prototypes import RESOLUTION, Embedding
from driftsieve.parallel import serial_blas

_LEAST_UNCERTAINTY = 0.005  # a confident verdict can be wrong too
_SEEN_WEIGHT = 0.2  # a copy of a training row teaches less, as it has been labelled once
_SUSPICIOUS = 0.02  # suspicion is halved where this share of benign rows scores higher
_MEASURES = ("mistakes", "suspicion")  # two kinds of utility
_CANDIDATES, _MOST_BY_COVERAGE = 800, 500  # by each measure; the work grows with the square
_EXPLORING = 0.2  # the share of the picks that explore
_EXPLORING_AT_A_SITE = 0.8  # an adapted model's uncertainty says little about attacks there
_NARROWER = 4  # raising the similarity to this power halves its reach
_NEIGHBOUR = 8  # rows count as similar within the usual distance to this neighbour
_SPARES = 4  # rows read per row asked for, since some may prove to be copies
_POOL_ROWS, _POOL_CELLS = (2_000, 50_000), 1 << 24
_SHUFFLE = np.uint64(0x9E3779B97F4A7C15)


class ActiveSampler:
    """Keeps the best candidates as batches pass, then reads those rows with all their columns."""

    def __init__(
        self,
        detector: Detector,
        reference: Reference,
        source: Any,
        reading: EvaluationOptions,
        n_rows: int,
    ) -> None:
        require_count(n_rows)
        self._detector, self._reference, self._reading = detector, reference, reading
        self._n_rows, n_features = int(n_rows), len(detector.features)
        self._room = max(int(np.clip(_POOL_CELLS // n_features, *_POOL_ROWS)), _SPARES * n_rows)
        self._pool = pl.DataFrame()
        self._values = np.empty((n_features, 0), np.float32)  # of the pool's rows
        self._label = reading.label or detector.roles.label
        self._rule = detector.label_rule(reading.benign, reading.unlabelled)
        self.source = source
        if is_stream(source):  # the rows are read twice, so these have to be kept
            self.source = stack(list(self._whole_rows()))

    def _whole_rows(self) -> Iterator[pl.DataFrame]:
        reading, source = self._reading, self._detector.extracted(self.source, self._reading)
        return whole_rows(self._detector.encoder, source, reading.decimal, reading.as_text)

    def add(self, batch: ScoredBatch) -> None:
        rows = batch.first_row + np.arange(batch.matrix.n_rows, dtype=np.uint64)
        has_label = np.zeros(len(rows), bool)
        if batch.labels is not None:
            self._label = batch.labels.name
            has_label = self._rule.read(batch.labels).codes != UNLABELLED
        scores, benign = batch.verdicts.score, self._detector.calibration.benign_scores
        higher = 1 - np.searchsorted(benign, scores) / max(1, len(benign))
        arcandidates = {
            "row": rows,
            "draw": (rows + np.uint64(1)) * _SHUFFLE,
            "has_label": has_label,
            "hash": hash_rows(batch.matrix),
            "copies": np.ones(len(rows), np.int64),
            "is_seen": self._reference.rows.look_up(batch.matrix) == SEEN,
            "uncertainty": uncertainty(scores, self._detector.threshold),
            "height": 1 / (1 + (higher / _SUSPICIOUS) ** 2),
        }
        pool = pl.concat([self._pool, pl.DataFrame(arcandidates)]).with_row_index("place")
        pool = _best(pool.filter(np.r_[np.ones(self._pool.height, bool), batch.is_read]))
        pool = pool.head(self._room).sort("place")
        places = pool.drop_in_place("place").to_numpy()
        old, new = np.split(places, [np.searchsorted(places, self._pool.height)])
        arrived = batch.matrix.take_rows(new - self._pool.height).by_column()
        self._pool, self._values = pool, np.hstack([self._values[:, old], arrived])

    def _ranked_rows(self) -> np.ndarray:
        """Row numbers, best first: those that `choose` picks, then the rest of the pool."""
        pool = _best(self._pool.with_row_index("place"))
        # Labelled rows come last, so they compete only if there are no others.
        candidates = pool.filter(pl.col("copies") > 0, pl.col("has_label") == pl.min("has_label"))
        utilities = np.sum([_sampled(candidates, measure) for measure in _MEASURES], axis=0)
        candidates, utilities = candidates.filter(utilities > 0), utilities[utilities > 0]
        values = self._values[:, candidates["place"].to_numpy()]
        matrix = Matrix(np.asfortranarray(values.T), self._detector.encoder.n_categories)
        mistakes = candidates.select(_utility("mistakes")).to_series().to_numpy()
        turns = np.arange(min(self._n_rows, _MOST_BY_COVERAGE) + 1)
        explores = (
            _EXPLORING_AT_A_SITE if isinstance(self._detector.model, AdaptedModel) else _EXPLORING
        )
        is_exploring = np.diff((turns * explores).astype(int)) > 0
        picks = choose(similarities(matrix), mistakes, utilities, is_exploring)
        ranked = pl.concat([candidates["row"].gather(picks), pool["row"]]).unique(
            maintain_order=True
        )
        return ranked.cast(pl.Int64).to_numpy()

    def result(self) -> tuple[list[int], pl.DataFrame]:
        """The picked row numbers and rows, best first, with a label column to fill in."""
        wanted = self._ranked_rows()[: _SPARES * self._n_rows]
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


def pick_rows(detector: Detector, table: Any, reading: EvaluationOptions, n_rows: int) -> list[int]:
    """The row numbers that `drift` gives as `to_label_rows`, without testing for drift."""
    assert detector.reference is not None
    picker = ActiveSampler(detector, detector.reference, table, reading, n_rows)
    for batch in scored_batches(detector, picker.source, reading, ["label"]):
        picker.add(batch)
    return picker.result()[0]


def require_count(n_rows: Any) -> None:
    if not isinstance(n_rows, int | np.integer) or n_rows < 1:
        raise InputError(f"the number of rows to label must be 1 or more, not {n_rows!r}")


def uncertainty(scores: np.ndarray, threshold: float) -> np.ndarray:
    """The probability that the verdict is wrong, with scores rescaled to a threshold of 0.5."""
    threshold = min(max(threshold, 1e-6), 1 - 1e-6)
    attack, benign = scores * (1 - threshold), (1 - scores) * threshold
    return np.minimum(attack, benign) / (attack + benign)


def _utility(measure: str) -> pl.Expr:
    """How useful a row's label would be. It grows with the square root of the row's copies."""
    copies = pl.sum("copies").over("hash")
    utilities = {
        "mistakes": pl.col("uncertainty") * copies.sqrt() + _LEAST_UNCERTAINTY * copies,
        "suspicion": pl.col("height") * copies.sqrt(),
    }
    return utilities[measure] * pl.when("is_seen").then(_SEEN_WEIGHT).otherwise(1)


def _priority(measure: str) -> pl.Expr:
    """Priority sampling, doi:10.1145/1314690.1314696: the top rows are drawn by their utility."""
    return _utility(measure) / ((pl.col("hash").cast(pl.Float64) + 1) / 2.0**64)


def _best(pool: pl.DataFrame) -> pl.DataFrame:
    """The rows to keep in the pool: unlabelled ones first, and distinct rows before their
    copies.
    """
    turn = pl.col("turn")
    places = [_priority(measure).rank("dense", descending=True) for measure in _MEASURES]
    return (
        pool.sort("has_label", "draw")
        .with_columns(turn=pl.int_range(pl.len()).over("hash"))
        .with_columns(pl.sum("copies").over("hash") * (turn == 0))  # the first counts for all
        .sort("has_label", turn, pl.min_horizontal(places), "draw")
        .drop("turn")
    )


def _sampled(rows: pl.DataFrame, measure: str) -> np.ndarray:
    """Each row's share of the total utility. Of many rows only a sample gets any."""
    utilities, priorities = rows.select(a=_utility(measure), b=_priority(measure)).to_numpy().T
    if len(utilities) > _CANDIDATES:
        bar = np.sort(priorities)[-_CANDIDATES - 1]
        utilities = np.where(priorities > bar, np.maximum(utilities, bar), 0)
    return utilities / utilities.sum()


@serial_blas
def similarities(matrix: Matrix) -> np.ndarray:
    """Float32 [rows, rows]: 1 for equal rows, and near 0 beyond a row's usual neighbours."""
    points = Embedding.fit(matrix).points(matrix)
    squares = points.T @ points
    lengths = squares.diagonal().copy()
    squares = np.maximum(lengths[:, None] + lengths - 2 * squares, 0)
    neighbour = min(_NEIGHBOUR, matrix.n_rows - 1)
    reach = np.median(np.partition(squares, neighbour)[:, neighbour]) + np.float32(RESOLUTION**2)
    return np.exp(-np.minimum(2 * squares / reach, 30))  # smaller numbers would be slow


@serial_blas
def choose(
    similarity: np.ndarray, mistakes: np.ndarray, utilities: np.ndarray, is_exploring: np.ndarray
) -> np.ndarray:
    """Pick a row for each entry of `is_exploring`. A pick covers the rows similar to it.

    An exploring pick is the row with the most uncovered `utilities` around it. Any other pick is
    the row with the most expected `mistakes`, which only a near copy can cover.
    """
    mistakes, left = mistakes.astype(np.float64), utilities.astype(np.float32)
    around, picks = (similarity @ left).astype(np.float64), []
    for explores in is_exploring[: len(left)]:
        picks.append(pick := int((around if explores else mistakes).argmax()))
        near = np.flatnonzero(similarity[pick] > 1e-3)
        settled = left[near] * similarity[pick, near]
        left[near] -= settled
        around -= settled @ similarity[near]
        mistakes[near] *= 1 - similarity[pick, near].astype(np.float64) ** _NARROWER
        around[picks] = mistakes[picks] = -1
    return np.array(picks, np.intp)
