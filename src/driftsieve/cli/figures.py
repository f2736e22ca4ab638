"""Figures as the terminal shows them."""

from collections.abc import Mapping
from typing import Any

from driftsieve.cli.console import say_table

_HEADLINES = {
    "detection_rate": "detection rate",
    "false_alarm_rate": "false-alarm rate",
    "precision": "precision",
    "f1": "F1",
    "accuracy": "accuracy",
    "auc": "AUC",
    "macro_f1": "macro-F1",
}


def number(value: float | None) -> str:
    return "n/a" if value is None or value != value else f"{value:.4f}"


def say_figures(columns: Mapping[str, Mapping[str, Any]]) -> None:
    """The headline figures of some evaluations, side by side."""
    say_table(
        ["", *columns],
        [
            [title, *(number(each[key]) for each in columns.values())]
            for key, title in _HEADLINES.items()
        ],
    )
