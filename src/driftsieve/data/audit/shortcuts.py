"""Columns that are kept, but may predict well only because of how the data was gathered."""

import numpy as np

from driftsieve.data.audit import names
from driftsieve.data.audit.profile import Finding, Profile

_NEARLY_PERFECT = 0.975
_SHORTCUT_VALUES, _SHORTCUT_ROWS, _SHORTCUT_SHARE = 32, 200, 0.1


def find_shortcut(column: Profile, accuracy: float) -> Finding | None:
    if accuracy >= _NEARLY_PERFECT:
        message = f"alone tells benign from attack in {accuracy:.1%} of rows; is it known in time?"
        return column.finding("near-perfect", message, leaves_out=False)
    counts = column.counts
    # a call that only malware makes is a real signal
    if len(counts) == 2 and names.CALL.match(column.name):
        return None
    if 2 <= len(counts) <= _SHORTCUT_VALUES and (totals := counts.sum(0)).min() >= _SHORTCUT_ROWS:
        alone = np.where((counts[:, ::-1] == 0) & (counts >= _SHORTCUT_ROWS), counts / totals, 0)
        place, side = divmod(int(alone.argmax()), 2)
        if alone[place, side] >= _SHORTCUT_SHARE:
            own, other = ("attack", "benign") if side else ("benign", "attack")
            message = (
                f"is {column.value(place)!r} in {alone[place, side]:.0%} of {own} rows and no "
                f"{other} row looked at, which may be an artefact of collection"
            )
            return column.finding("shortcut", message, leaves_out=False)
    if column.is_named(names.TIME_TO_LIVE):
        message = "holds times to live, which may tell a test bed's machines apart"
        return column.finding("shortcut", message, leaves_out=False)
    return None


def may_be_shortcuts(values: np.ndarray, is_attack: np.ndarray) -> np.ndarray:
    """Which of `values` [columns, rows] are often set on one side, and never on the other."""
    is_set = values > 0
    attacks = np.count_nonzero(is_set & is_attack, axis=1)
    benign = np.count_nonzero(is_set, axis=1) - attacks
    return (np.minimum(benign, attacks) == 0) & (benign + attacks >= _SHORTCUT_ROWS)
