"""Figures as the terminal shows them."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

from driftsieve.cli.console import say, say_table

TITLES = {
    "detection_rate": "detection",
    "false_alarm_rate": "false alarms",
    "precision": "precision",
    "f1": "F1",
    "accuracy": "accuracy",
    "auc": "AUC",
    "macro_f1": "macro-F1",
    "average_precision": "avg precision",
}
_HEADLINES = {
    "rows": "rows",
    "attacks": "attacks",
    **{key: TITLES[key] for key in TITLES if key != "average_precision"},
    "detection_rate": "detection rate",
    "false_alarm_rate": "false-alarm rate",
}
_BY_START = ("detection_rate", "false_alarm_rate")


def number(value: float | None, form: str = ".4f") -> str:
    return "n/a" if value is None or isnan(value) else format(value, form)


def say_starts(points: Sequence[Mapping[str, Any]]) -> None:
    """Detection against calls or seconds."""
    unit = next(iter(points[0]))
    rows = [
        [f"{own[unit]:,}", f"{own['runs']:,}", *(number(own[k]) for k in _BY_START)]
        for own in points
    ]
    say("By run, counting an alert at this or any earlier start:")
    say_table([f"first {unit}", "runs", *(TITLES[key] for key in _BY_START)], rows)


def say_figures(columns: Mapping[str, Mapping[str, Any]]) -> None:
    """The headline figures of some evaluations, side by side."""
    rows = []
    for key, title in _HEADLINES.items():
        form = ".4f" if key in TITLES else ","
        rows.append([title, *(number(each[key], form) for each in columns.values())])
    say_table(["", *columns], rows)
