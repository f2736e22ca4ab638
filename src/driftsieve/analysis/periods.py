"""Calendar periods for rows that arrive in batches, their span unknown until the last."""

import numpy as np
import polars as pl

from driftsieve.errors import InputError, no_such
from driftsieve.io.times import TIME

# Each unit's length, and how a period is named.
UNITS = {
    "second": ("1s", "%Y-%m-%d %H:%M:%S"),
    "minute": ("1m", "%Y-%m-%d %H:%M"),
    "hour": ("1h", "%Y-%m-%d %H:00"),
    "day": ("1d", "%Y-%m-%d"),
    "week": ("1w", "%G-W%V"),
    "month": ("1mo", "%Y-%m"),
    "quarter": ("1q", "%Y-Q%q"),
    "year": ("1y", "%Y"),
}
MAX_PERIODS = 2000
_MOST_CHOSEN, _LEAST_MEAN_ROWS = 48, 50


class Periods:
    """Unless a unit is given, it grows as rows arrive. Each unit then nests in the next."""

    def __init__(self, unit: str | None) -> None:
        if unit is not None and unit not in UNITS:
            raise no_such("period", unit, UNITS)
        self._units = [unit] if unit else [name for name in UNITS if name != "week"]
        self._starts = pl.Series(dtype=TIME)
        self._n_rows = 0

    @property
    def unit(self) -> str | None:
        return self._units[0] if self._n_rows else None

    def place(self, times: pl.Series) -> pl.Series:
        """The start of each row's period, in the unit so far. A row without a time has none."""
        if not times.count():
            return times
        self._n_rows += times.count()
        self._starts = self._distinct(pl.concat([self._starts, times.drop_nulls()]), 0)
        while len(self._starts) > _MOST_CHOSEN and len(self._units) > 1:
            self._widen()
        if len(self._starts) > MAX_PERIODS:
            raise InputError(
                f"the rows fall in more than {MAX_PERIODS:,} periods of a {self._units[0]}; "
                "name a longer --period"
            )
        return self._truncate(times, 0)

    def settle(self) -> None:
        """Widen periods that hold too few rows, or whose times are no finer than the next unit."""
        while self._n_rows and len(self._units) > 1:
            wider = self._distinct(self._starts, 1)
            is_thin = self._n_rows < _LEAST_MEAN_ROWS * len(self._starts)
            if not (is_thin and len(wider) > 1) and not wider.equals(self._starts):
                return
            self._widen()

    def name(self, starts: pl.Series) -> pl.Series:
        """The final period of each start that `place` gave. Names sort in order of time."""
        names = self._starts.dt.strftime(UNITS[self._units[0]][1])
        return self._truncate(starts, 0).replace_strict(
            self._starts, names, default=None, return_dtype=pl.String
        )

    def _widen(self) -> None:
        self._starts = self._distinct(self._starts, 1)
        del self._units[0]

    def _truncate(self, times: pl.Series, place: int) -> pl.Series:
        return times.dt.truncate(UNITS[self._units[place]][0])

    def _distinct(self, times: pl.Series, place: int) -> pl.Series:
        return self._truncate(times, place).unique().sort()


def spell_time(microseconds: int) -> str:
    text = np.datetime_as_string(np.datetime64(microseconds, "us"), "s")
    return str(text).removesuffix("T00:00:00")
