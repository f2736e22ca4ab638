"""The line charts of each result, as geometry for the `chart` macro to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from math import ceil, floor, log10
from typing import Any, ClassVar

import numpy as np

from driftsieve.analysis.figures import Evaluation
from driftsieve.search.metrics import Curve

_MOST_DOTS = 48
_CURVE_STEPS = 100


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    is_log: bool = False

    @classmethod
    def around(cls, title: str, values: Any, form: str = "g", least_step: float = 1e-3) -> "Axis":
        """An axis that spans the values, between round numbers. `form` is "g", or "%" for
        shares.
        """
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
        """An axis with a name at 0, 1, 2 and so on, of which as many are shown as fit."""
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
        """The points to draw as dots: all of a short line, and else only isolated ones."""
        shows_all = line.has_dots and len(line.x) <= _MOST_DOTS
        return [point for run in self.strokes(line) if shows_all or len(run) == 1 for point in run]


def _label(tick: float, form: str) -> str:
    digits = f"{100 * tick if form == '%' else tick:,.6f}".rstrip("0").rstrip(".")
    return digits + "%" * (form == "%")


def roc(evaluations: Mapping[str, Evaluation]) -> Plot:
    """ROC curves, with the first one's threshold marked. Zero false alarms is on the left edge."""
    lines = []
    for name, each in evaluations.items():
        caught, false_alarms = _thinned(each.curve)
        lines.append(Line(name, false_alarms / false_alarms[-1], caught / caught[-1], False))
    alerts = next(iter(evaluations.values())).alerts
    half_an_alarm = 0.5 / (alerts.false_alarms + alerts.quiet)
    rates = Axis.decades("false-alarm rate (log scale)", half_an_alarm, 1, "%")
    return Plot(
        "Detection against false alarms (ROC)",
        replace(rates, ticks=rates.ticks | {rates.low: "0"}),
        Axis.around("detection rate", [0, 1], "%"),
        lines,
        ("operating point", alerts.false_alarm_rate, alerts.detection_rate),
    )


def precision_recall(evaluations: Mapping[str, Evaluation]) -> Plot:
    lines = []
    for name, each in evaluations.items():
        caught, false_alarms = (counts[1:] for counts in _thinned(each.curve))
        lines.append(Line(name, caught / caught[-1], caught / (caught + false_alarms), False))
    alerts = next(iter(evaluations.values())).alerts
    return Plot(
        "Precision against recall",
        Axis.around("recall (detection rate)", [0, 1], "%"),
        Axis.around("precision", [0, 1], "%"),
        lines,
        ("operating point", alerts.detection_rate, alerts.precision),
    )


def by_size(curve: Sequence[Mapping[str, Any]]) -> Plot:
    sizes = [point["size"] for point in curve]
    shown = {"quality": "quality", "detection_at_1_percent": "detection at 1% false alarms"}
    lines = [Line(name, sizes, [point[key] for point in curve]) for key, name in shown.items()]
    chosen = next(point for point in curve if point["chosen"])
    return Plot(
        "Quality against feature count",
        Axis.around("features", sizes, least_step=1),
        Axis.around("on validation folds", [line.y for line in lines], "%"),
        lines,
        ("chosen", chosen["size"], chosen["quality"]),
    )


def by_start(unit: str, points: Sequence[Mapping[str, Any]]) -> Plot:
    lengths = [point[unit] for point in points]
    shown = {"detection_rate": "attacks caught", "false_alarm_rate": "benign runs alerted"}
    lines = [Line(name, lengths, [point[key] for point in points]) for key, name in shown.items()]
    across = Axis.around(f"first {unit}", [0, *lengths])
    return Plot(f"Detection against {unit}", across, Axis.around("of runs", [0, 1], "%"), lines)


def evasion(evaluation: Evaluation) -> Plot:
    assert evaluation.evasion
    start = evaluation.alerts.detection_rate
    changes, *rates = zip((0, start, start), *map(astuple, evaluation.evasion.curve), strict=True)
    names = ("attacker can query the model", "knows only benign rows")
    return Plot(
        "Detection after additions",
        Axis.named("additions", list(map(str, changes))),
        Axis.around("detection rate", [0, 1], "%"),
        [Line(name, range(len(changes)), own) for name, own in zip(names, rates, strict=True)],
    )


def set_aside(evaluation: Evaluation) -> Plot:
    points = evaluation.set_aside
    shares = [point.share for point in points]
    shown = {"detection_rate": "detection rate", "precision": "precision"}
    lines = [Line(name, shares, [getattr(at, key) for at in points]) for key, name in shown.items()]
    return Plot(
        "Quality against the share set aside",
        Axis.around("rows set aside", shares, "%"),
        Axis.around("on the other rows", [line.y for line in lines], "%"),
        lines,
    )


def progress(history: Sequence[tuple[int, float]]) -> Plot:
    proposals, merits = np.array(history).T
    steps = np.unique(np.linspace(0, len(history) - 1, _CURVE_STEPS).astype(int))
    merits = np.where(np.isfinite(merits), merits, np.nan)
    return Plot(
        "Progress of the search",
        Axis.around("subsets proposed", [0, proposals[-1]], least_step=1),
        Axis.around("the search's own measure", merits),
        [Line("best so far", proposals[steps], merits[steps])],
    )


def over_time(
    title: str, unit: str, periods: Mapping[str, Any], shares: Mapping[str, Sequence[float]]
) -> Plot:
    """A line for each of `shares`, which have a value per period. Any second one is a guide."""
    lines = [
        Line(name, range(len(periods)), values, has_dots=not place)
        for place, (name, values) in enumerate(shares.items())
    ]
    heights = Axis.around("", np.r_[0, *shares.values()], "%")
    return Plot(title, Axis.named(unit, list(periods)), heights, lines)


def _thinned(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """A bounded number of points along the curve, densest where false alarms are few.

    Points between two thresholds are included. A straight line across tied scores would flatter the
    detector on a log axis, or in precision.
    """
    steps = np.arange(len(curve.caught))
    caught, false_alarms = curve.caught, curve.false_alarms
    places = np.r_[
        np.interp(np.linspace(0.1, caught[-1], _CURVE_STEPS), caught, steps),
        np.interp(np.geomspace(0.1, false_alarms[-1], _CURVE_STEPS), false_alarms, steps),
    ]
    places = np.unique(np.r_[0, places, np.floor(places), np.ceil(places)])
    return np.interp(places, steps, caught), np.interp(places, steps, false_alarms)
