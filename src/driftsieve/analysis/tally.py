"""Counts of outcomes and scores, in bounded memory."""

import numpy as np
import polars as pl

from driftsieve.search.metrics import Curve

MAX_LINES = 500_000
_MANTISSA_BITS, _FIRST_ROUNDING = 52, 16


class Tally:
    """How many rows share each combination of values, of which one is `score`.

    Up to MAX_LINES rows it is exact. Beyond, scores may lose their last digits. That touches only
    the curves, since whether a row alerted is a value of its own.
    """

    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []
        self._bits = _MANTISSA_BITS

    def add(self, rows: pl.DataFrame) -> None:
        part = self._rounded(rows).with_columns(count=pl.lit(1, pl.Int64))
        self._parts.append(part)
        if sum(map(len, self._parts)) > MAX_LINES and self._merge() > MAX_LINES // 2:
            while self._bits and self._merge() > MAX_LINES // 4:
                self._bits = min(self._bits - 2, _FIRST_ROUNDING)
                self._parts = [self._rounded(self._parts[0])]

    def lines(self) -> pl.DataFrame:
        """Combinations with their `count`, the highest score first. One may recur."""
        return pl.concat(self._parts).sort("score", descending=True)

    def _merge(self) -> int:
        """The number of lines, once each combination has one."""
        merged = pl.concat(self._parts).group_by(pl.exclude("count")).agg(pl.sum("count"))
        self._parts = [merged]
        return len(merged)

    def _rounded(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Towards the nearer of 0 and 1, where scores crowd, so that both ends keep their order."""
        if self._bits == _MANTISSA_BITS:
            return rows
        scores = rows["score"].to_numpy()
        margins = np.minimum(scores, 1 - scores).view(np.int64)
        margins = (margins & (-1 << _MANTISSA_BITS - self._bits)).view(np.float64)
        return rows.with_columns(score=np.where(scores > 0.5, 1 - margins, margins))


def confusion_of(lines: pl.DataFrame, n_classes: int) -> np.ndarray:
    """From lines with `truth`, `predicted` and `count`."""
    truth, predicted, count = (lines[name].to_numpy() for name in ("truth", "predicted", "count"))
    cells = np.bincount(truth * n_classes + predicted, count, n_classes**2)
    return cells.astype(np.int64).reshape(n_classes, n_classes)


def curve_of(lines: pl.DataFrame, benign: int) -> Curve:
    """From some of `Tally.lines`, in their order."""
    truth, scores, count = (lines[name].to_numpy() for name in ("truth", "score", "count"))
    is_last = np.r_[scores[1:] != scores[:-1], True]
    sides = (np.cumsum(count * side)[is_last] for side in (truth != benign, truth == benign))
    return Curve(np.r_[np.inf, scores[is_last]], *(np.r_[0, side] for side in sides))
