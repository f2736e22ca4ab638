"""Columns that are the label in another form, and honest ones that come close to it."""

import numpy as np

from driftsieve.data.audit import names
from driftsieve.data.audit.finding import Finding
from driftsieve.data.audit.profile import Profile
from driftsieve.data.labels import BENIGN_NAMES, class_key

_NEARLY_PERFECT = 0.975
_STRONG = 0.9
_BENIGN_WORDS = {*BENIGN_NAMES, "clean", "legitimate"} - {"0", "false"}
_LEAST_EVIDENCE = 18  # nats: even among 200,000 columns, chance seldom gives such a match
_SHORTCUT_VALUES, _SHORTCUT_ROWS, _SHORTCUT_SHARE = 32, 200, 0.1


def find_second_label(column: Profile, accuracy: float) -> Finding | None:
    """`accuracy` is how well the column tells benign from attack alone."""
    if column.is_named(names.VERDICT):
        return column.finding("label", "is another detector's verdict, which new rows lack")
    if column.is_named(names.ANSWER):
        return column.finding("label", "is named like a second label")
    if _is_filled_on_one_side(column):
        return column.finding("label", "is filled in for only benign rows or only attacks")
    is_labelled_so = accuracy >= _STRONG and _reads_like_label(column)
    if is_labelled_so or (_holds_codes(column) and _settles_side(column.counts)):
        return column.finding("label", "is a second label: its value gives the class away")
    return None


def find_shortcut(column: Profile, accuracy: float) -> Finding | None:
    """A column that stays, but that may owe its strength to how the data was gathered."""
    if accuracy >= _NEARLY_PERFECT:
        message = f"alone tells benign from attack in {accuracy:.1%} of rows; is it known in time?"
        return column.finding("near-perfect", message, leaves_out=False)
    counts = column.counts
    if 2 < len(counts) <= _SHORTCUT_VALUES and (totals := counts.sum(0)).min() >= _SHORTCUT_ROWS:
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


def _settles_side(counts: np.ndarray) -> bool:
    """Whether no value has both benign and attack rows, and not by chance."""
    totals = counts.sum(axis=0)
    if counts.min(axis=1).any() or not totals.all():
        return False
    repeats = totals - np.count_nonzero(counts, axis=0)  # a value's first row proves nothing
    evidence = -repeats @ np.log(totals / totals.sum())
    return bool(evidence >= _LEAST_EVIDENCE and (repeats >= totals / 2).all())


def _is_filled_on_one_side(column: Profile) -> bool:
    cells = 2 * np.isnan(column.values) + column.is_attack
    return not column.is_measurement and _settles_side(
        np.bincount(cells, minlength=4).reshape(2, 2)
    )


def _reads_like_label(column: Profile) -> bool:
    if column.distinct_share > 0.5:
        return False
    if column.is_named(names.LABEL_WORD):
        return column.is_text or column.is_whole
    usual = column.value(int(column.counts[:, 0].argmax()))
    return column.is_text and class_key(usual) in _BENIGN_WORDS


def _holds_codes(column: Profile) -> bool:
    """Text, two values, or a run of whole numbers of which one stands for benign."""
    if column.is_measurement:
        return False
    if column.is_text or len(column.counts) == 2:
        return True
    if not column.is_whole or np.count_nonzero(column.counts[:, 0]) != 1:
        return False
    attack_codes = np.unique(column.values[column.is_attack])
    return bool(0 < len(attack_codes) > np.ptp(attack_codes) / 2)
