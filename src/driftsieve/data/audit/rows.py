"""Faults of a table's rows, which make figures look better than they are."""

import numpy as np

from driftsieve.data.audit.profile import Finding
from driftsieve.errors import listing

_FEWEST_ROWS = 10  # of a class, to speak of its period
_CONFINED = 0.25


def find_copies(copies: np.ndarray, y: np.ndarray) -> list[Finding]:
    """`copies` numbers the rows from 0, equal rows alike."""
    findings = []
    sizes = np.bincount(copies)
    if n_repeats := len(y) - int(np.count_nonzero(sizes)):
        message = (
            f"{_rows(n_repeats, len(y))} repeat the features of an earlier row; random splits "
            "keep the copies of a row on one side"
        )
        findings.append(Finding("duplicate-rows", None, message))
    some_class = np.zeros(len(sizes), y.dtype)
    some_class[copies] = y
    if len(disputed := np.unique(copies[y != some_class[copies]])):
        message = (
            f"{_rows(sizes[disputed].sum(), len(y))} have the same features as a row with another "
            f"label, in {len(disputed):,} sets; no detector can get them all right"
        )
        findings.append(Finding("conflicting-labels", None, message))
    return findings


def find_overlap(training: np.ndarray, test: np.ndarray) -> list[Finding]:
    """Report test rows that are also training rows. Equal rows must have equal numbers in both."""
    if not (n_seen := int(np.isin(test, training).sum())):
        return []
    message = (
        f"{_rows(n_seen, len(test), 'test rows')} have the features of a training row, so figures "
        "on them reward memory"
    )
    return [Finding("test-overlap", None, message)]


def find_sorted_labels(is_attack: np.ndarray) -> list[Finding]:
    n_changes, share = np.count_nonzero(np.diff(is_attack)), is_attack.mean()
    if 20 * (n_changes + 1) > 2 * share * (1 - share) * len(is_attack):  # the changes if shuffled
        return []
    message = (
        f"benign rows and attacks come in {n_changes + 1:,} blocks, so a row's place gives its "
        "label away; never split this table by position"
    )
    return [Finding("row-order", None, message)]


def find_confined_classes(time: np.ndarray, y: np.ndarray, classes: list[object]) -> list[Finding]:
    """Report classes whose middle 90% of rows fall in a small part of the table's time span."""

    def span(times: np.ndarray) -> np.ndarray:
        return np.quantile(times, [0.05, 0.95], method="nearest")

    first, last = span(time)
    confined = []
    for place in np.flatnonzero(np.bincount(y) >= _FEWEST_ROWS):
        start, end = span(time[y == place])
        others = time[y != place]
        is_apart = len(others) and ((others >= start) & (others <= end)).mean() < 0.05
        if end - start < _CONFINED * (last - first) or is_apart:
            start, end = np.array([start, end], "datetime64[us]").astype("datetime64[s]")
            message = (
                f"class {listing([classes[place]])} is confined to one period, about {start} to "
                f"{end}; a detector may learn the period and not the class"
            )
            confined.append(Finding("confined-class", None, message))
    return confined


def _rows(count: int, total: int, what: str = "rows") -> str:
    return f"{count:,} of {total:,} {what} ({count / total:.1%})"
