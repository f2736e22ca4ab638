"""The geometry of a line chart, which the `chart` macro draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any, ClassVar

import numpy as np

_MOST_DOTS = 48


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    is_log: bool = False

    @classmethod
    def around(cls, title: str, values: Any, form: str = "g", least_step: float = 1e-3) -> "Axis":
        """From round number to round number. `form` is "g", or "%" for shares."""
        known = np.asarray(values, float)
        known = known[np.isfinite(known)] if np.isfinite(known).any() else np.array([0, 1])
        wanted = max(np.ptp(known) / 5, least_step)
        unit = 10.0 ** floor(log10(wanted))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= wanted)
        last = ceil(known.max() / step - 1e-9)
        first = floor(known.min() / step + 1e-9)
        if first == last:
            first, last = (first - 1, last) if last else (0, 1)
        ticks = [step * place for place in range(first, last + 1)]
        return cls(title, ticks[0], ticks[-1], {tick: _label(tick, form) for tick in ticks})

    @classmethod
    def decades(cls, title: str, least: float, most: float, form: str = "g") -> "Axis":
        first = floor(log10(least))
        ticks = [10.0**power for power in range(first, max(ceil(log10(most)), first + 1) + 1)]
        return cls(title, ticks[0], ticks[-1], {tick: _label(tick, form) for tick in ticks}, True)

    @classmethod
    def named(cls, title: str, names: Sequence[str]) -> "Axis":
        """At 0, 1, 2 and so on, with as many of the names as fit."""
        step = ceil(len(names) * (max(map(len, names)) + 3) / 60)
        return cls(title, -0.5, len(names) - 0.5, dict(list(enumerate(names))[::step]))

    def shares(self, values: Any) -> np.ndarray:
        """How far along each value lies, from 0 to 1. Those beyond an end stand on it."""
        scale = np.log if self.is_log else np.asarray
        low, high = scale([self.low, self.high])
        return (scale(np.clip(np.asarray(values, float), self.low, self.high)) - low) / (high - low)


@dataclass(frozen=True)
class Line:
    name: str
    x: Any
    y: Any  # NaN leaves a gap
    has_dots: bool = True


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    mark: tuple[str, float, float] | None = None  # a ringed point: its name, x and y

    left: ClassVar = 58
    right: ClassVar = 462
    top: ClassVar = 10
    bottom: ClassVar = 200

    def across(self, x: Any) -> np.ndarray:
        return (self.left + self.x.shares(x) * (self.right - self.left)).round(1)

    def down(self, y: Any) -> np.ndarray:
        return (self.bottom - self.y.shares(y) * (self.bottom - self.top)).round(1)

    def strokes(self, line: Line) -> list[np.ndarray]:
        """Each unbroken run of the line, as [points, 2]."""
        points = np.column_stack([self.across(line.x), self.down(line.y)])
        runs = np.split(points, np.flatnonzero(np.isnan(points).any(axis=1)))
        return [known for run in runs if len(known := run[~np.isnan(run).any(axis=1)])]

    def dots(self, line: Line) -> list[np.ndarray]:
        """Every point of a short line, and else those that no stroke would show."""
        shows_all = line.has_dots and len(line.x) <= _MOST_DOTS
        return [point for run in self.strokes(line) if shows_all or len(run) == 1 for point in run]


def _label(tick: float, form: str) -> str:
    digits = f"{100 * tick if form == '%' else tick:,.6f}".rstrip("0").rstrip(".")
    return digits + "%" * (form == "%")
