"""Which results make which chart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.analysis.figures import Evaluation
from driftsieve.report.plot import Axis, Line, Plot
from driftsieve.search.metrics import Curve

_CURVE_STEPS = 100


def roc(evaluations: Mapping[str, Evaluation]) -> Plot:
    """The first evaluation's threshold is marked. No false alarm at all stands on the left edge."""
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
    """The counts at a bounded number of places along the curve, dense where false alarms are few.

    Places between two thresholds are included, since a straight stroke across a run of tied scores
    would overstate the detector on a log axis or in precision.
    """
    steps = np.arange(len(curve.caught))
    caught, false_alarms = curve.caught, curve.false_alarms
    places = np.r_[
        np.interp(np.linspace(0.1, caught[-1], _CURVE_STEPS), caught, steps),
        np.interp(np.geomspace(0.1, false_alarms[-1], _CURVE_STEPS), false_alarms, steps),
    ]
    places = np.unique(np.r_[0, places, np.floor(places), np.ceil(places)])
    return np.interp(places, steps, caught), np.interp(places, steps, false_alarms)
