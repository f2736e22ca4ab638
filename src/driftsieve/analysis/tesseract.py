"""TESSERACT's three constraints on a test set, and its area under time.

Pendlebury et al., "TESSERACT: Eliminating Experimental Bias in Malware Classification across Space
and Time", USENIX Security 2019, doi:10.48550/arXiv.1807.07838. The tolerances are ours.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np

from driftsieve.analysis.periods import spell_time
from driftsieve.errors import listing

_SHARE_TOLERANCE = 1.5
_HIGHEST_USUAL_SHARE = 0.2  # twice that of TESSERACT's study
_ENOUGH_FOR_A_WINDOW = 5  # so many rows of each kind fall apart by chance once in 126 times


@dataclass(frozen=True)
class Breach:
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


def check_order(n_early: int, training_end: int) -> list[Breach]:
    """C1: every test row is strictly later than every training row."""
    message = (
        f"{n_early:,} rows are no later than the last training row ({spell_time(training_end)}), "
        "so the detector has seen their future"
    )
    return [Breach("C1", message)] if n_early else []


def check_windows(periods: Mapping[str, Mapping[bool, Window]]) -> list[Breach]:
    """C2: in each period, attack rows (True) and benign rows (False) come from the same window."""
    faults: dict[str, list[str]] = {}
    for name, sides in periods.items():
        if fault := _window_fault(sides.get(False), sides.get(True)):
            faults.setdefault(fault, []).append(name)
    return [Breach("C2", f"{fault} in {listing(names)}") for fault, names in faults.items()]


def check_share(found: float, stated: float | None) -> list[Breach]:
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
    return [] if is_kept else [Breach("C3", message)]


def _window_fault(benign: Window | None, attack: Window | None) -> str | None:
    if benign is None or attack is None:
        return f"no {'attack' if benign else 'benign'} rows"
    are_apart = attack.first > benign.last or attack.last < benign.first
    if are_apart and min(benign.n_rows, attack.n_rows) >= _ENOUGH_FOR_A_WINDOW:
        order = "later" if attack.first > benign.last else "earlier"
        return f"every attack is {order} than every benign row"
    return None
