"""Calendar periods of rows that arrive in batches, and TESSERACT's checks on them.

Pendlebury et al., "TESSERACT: Eliminating Experimental Bias in Malware Classification across Space
and Time", USENIX Security 2019, doi:10.48550/arXiv.1807.07838. The tolerances are ours.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np
import polars as pl

from driftsieve.errors import InputError, listing, no_such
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
_SHARE_TOLERANCE = 1.5
_HIGHEST_USUAL_SHARE = 0.2  # twice that of TESSERACT's study
_ENOUGH_FOR_A_WINDOW = 5  # rows of each kind; these separate in time by chance once in 126


class Periods:
    """Assigns rows to calendar periods.

    Unless a unit is given, it starts small and widens as rows arrive. Each unit nests in the next,
    so earlier periods can be merged.
    """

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
        """Choose the final unit: widen it while periods hold too few rows, or while that loses
        nothing.
        """
        while self._n_rows and len(self._units) > 1:
            wider = self._distinct(self._starts, 1)
            is_thin = self._n_rows < _LEAST_MEAN_ROWS * len(self._starts)
            if not (is_thin and len(wider) > 1) and not wider.equals(self._starts):
                return
            self._widen()

    def name(self, starts: pl.Series) -> pl.Series:
        """The name of the final period for each start that `place` gave. Names sort in order of
        time.
        """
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


@dataclass(frozen=True)
class Violation:
    constraint: str  # C1, C2 or C3
    message: str


class Window(NamedTuple):
    """When the benign rows, or the attack rows, of one period were seen."""

    n_rows: int
    first: int
    last: int


def area_under_time(figures: Sequence[float]) -> float:
    """The mean height of the line through one figure per period; undefined for fewer than two."""
    return float(np.trapezoid(figures)) / (len(figures) - 1) if len(figures) > 1 else nan


def check_order(n_early: int, training_end: int) -> list[Violation]:
    """C1: every test row is strictly later than every training row."""
    message = (
        f"{n_early:,} rows are no later than the last training row ({spell_time(training_end)}), "
        "so the detector has seen their future"
    )
    return [Violation("C1", message)] if n_early else []


def check_windows(periods: Mapping[str, Mapping[bool, Window]]) -> list[Violation]:
    """C2: in each period, attack rows (True) and benign rows (False) come from the same window."""
    faults: dict[str, list[str]] = {}
    for name, sides in periods.items():
        if fault := _window_fault(sides.get(False), sides.get(True)):
            faults.setdefault(fault, []).append(name)
    return [Violation("C2", f"{fault} in {listing(names)}") for fault, names in faults.items()]


def check_share(found: float, stated: float | None) -> list[Violation]:
    """C3: attacks are as rare among the test rows as in deployment."""
    if stated is None:
        is_kept = found <= _HIGHEST_USUAL_SHARE
        against = "more than is usual in deployment (state yours with --attack-share)"
    else:
        is_kept = stated / _SHARE_TOLERANCE <= found <= stated * _SHARE_TOLERANCE
        against = f"against {100 * stated:g}% in deployment"
    message = (
        f"attacks are {100 * found:.3g}% of the rows, {against}; precision, F1, accuracy and "
        "average precision will not carry over"
    )
    return [] if is_kept else [Violation("C3", message)]


def _window_fault(benign: Window | None, attack: Window | None) -> str | None:
    if benign is None or attack is None:
        return f"no {'attack' if benign else 'benign'} rows"
    are_apart = attack.first > benign.last or attack.last < benign.first
    if are_apart and min(benign.n_rows, attack.n_rows) >= _ENOUGH_FOR_A_WINDOW:
        order = "later" if attack.first > benign.last else "earlier"
        return f"every attack is {order} than every benign row"
    return None
