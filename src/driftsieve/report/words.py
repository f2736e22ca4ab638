"""Numbers and users' text, as a page spells them."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from math import isfinite
from typing import Any

from markupsafe import Markup, escape

from driftsieve.detector.detector import Detector
from driftsieve.display import printable

_LONGEST_NAME, _LONGEST_TEXT, _LONGEST_COMMAND = 160, 400, 20_000
_METRIC_NAMES = {
    "false_alarm_rate": "false-alarm rate",
    "macro_f1": "macro-F1",
    **{name: name.upper() for name in ("f1", "auc", "ets", "csi", "pag")},
}


def as_text(value: Any, most: int = _LONGEST_TEXT) -> Markup:
    """Escape and shorten a value. Every value on a page passes through here.

    Long text loses its middle, because paths and URLs differ most at their ends.
    """
    if isinstance(value, Markup):
        return value
    text = printable(value)
    return escape(text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 :]}")


def name(value: Any, most: int = _LONGEST_NAME) -> Markup:
    """A column or class, set apart so that right-to-left text cannot reorder its neighbours."""
    return Markup('<code dir="ltr">{}</code>').format(as_text(value, most))


def names(values: list[Any], most: int = 6) -> Markup:
    shown = Markup(", ").join(map(name, values[:most]))
    return shown if len(values) <= most else shown + f" and {len(values) - most:,} more"


def number(value: float | None, form: str = "z.3f") -> str:
    if value is None or not isfinite(value):
        return "n/a"
    return format(value, form)


def percent(share: float | None) -> str:
    """A percentage, with enough digits that it is not wrongly rounded to 0% or 100%."""
    if share is None or not 0 < share < 1:
        return number(share, ".0%")
    digits = 1 + (share < 0.1)
    while round(100 * share, digits) in (0, 100):
        digits += 1
    return number(share, f".{digits}%")


def count(value: float, noun: str = "") -> str:
    return f"{round(value):,} {noun}{'s' * (round(value) != 1)}" if noun else f"{round(value):,}"


def metric_name(key: str) -> str:
    return _METRIC_NAMES.get(key, key.replace("_", " "))


def fit_call(detector: Detector) -> str:
    """The Python that fits it again."""
    keywords = asdict(detector.roles) | {
        "benign": detector.classes[detector.benign],
        "false_alarm_rate": detector.false_alarm_rate,
        **detector.training.get("recipe", {}),
    }
    given = ", ".join(f"{key}={value!r}" for key, value in keywords.items() if value is not None)
    is_update = hasattr(detector.fit_result, "contest")
    return f"ds.{'update(detector, ' if is_update else 'fit('}table, {given})"


FILTERS: dict[str, Callable[..., Any]] = {
    "command": partial(as_text, most=_LONGEST_COMMAND),
    **{each.__name__: each for each in (name, names, number, percent, count, metric_name)},
}
