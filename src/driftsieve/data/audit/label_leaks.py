"""Columns that are the label in disguise: second labels, family names and others' verdicts."""

import numpy as np

from driftsieve.data.audit import names
from driftsieve.data.audit.profile import ENOUGH, Finding, Profile
from driftsieve.data.labels import BENIGN_WORDS, class_key

_WEAK, _STRONG = 0.6, 0.9  # accuracies
_BENIGN_WORDS = {*BENIGN_WORDS, "clean", "legitimate", "harmless"}
_FILLERS = {"", "-", "none", "null", "na", "n/a", "unknown"}
_LEAST_EVIDENCE = 18  # nats: even among 200,000 columns, chance seldom gives such a match
_GUILTY = (
    "malicious|malware|suspicious|infected|attack|anomal(y|ous)|alert(ed)?|block(ed)?|drop(ped)?"
    "|quarantined?"
)
_OTHER_VERDICTS = "allow(ed)?|pass(ed)?|accept|reject|deny|undetected|unknown|none|ok|safe|"
_OTHER_VERDICTS += "|".join(sorted(_BENIGN_WORDS))
_DETECTION_NAME = (
    r"^(ET|ETPRO|GPL) [A-Z_]{3,} |^(MALWARE|INDICATOR|EXPLOIT|SERVER)-[A-Z]+ "  # network rules
    r"|(?i)^(\w+[:./])?(trojan|ransom|backdoor|worm|virus|adware|win32|win64)[-.:/]\w+[-.:/!]\w"
    r"|^\d\d?/[4-7]\d$"  # an antivirus tally, such as 12/70
)


def find_second_label(column: Profile, accuracy: float) -> Finding | None:
    """`accuracy` is how well the column tells benign from attack alone."""
    is_named_so = column.is_named(names.VERDICT) or (
        accuracy >= _WEAK and column.is_named(names.VERDICT_WORD)
    )
    if is_named_so or _reads_like_verdicts(column):
        return column.finding("label", "is another detector's verdict, which new rows lack")
    if column.is_named(names.ANSWER):
        return column.finding("label", "is named like a second label")
    if _is_filled_on_one_side(column):
        return column.finding("label", "is filled in for only benign rows or only attacks")
    is_labelled_so = accuracy >= _STRONG and _reads_like_label(column)
    if is_labelled_so or (_holds_codes(column) and _settles_side(column.counts)):
        return column.finding("label", "is a second label: its value gives the class away")
    if _names_attacks(column):
        return column.finding("label", "names attacks or their families, and no benign row")
    return None


def _reads_like_verdicts(column: Profile) -> bool:
    if not column.is_text or not len(column.texts):
        return False
    words = column.texts.unique()
    words = words.filter(~words.str.contains(f"(?i)^({_OTHER_VERDICTS})$"))
    are_guilty = len(words) > 0 and words.str.contains(f"(?i)^({_GUILTY})$").all()
    return are_guilty or words.str.contains(_DETECTION_NAME).sum() > 0.6 * len(words)


def _names_attacks(column: Profile) -> bool:
    """Whether benign rows all share one value, and many attacks have others, such as a family
    name.
    """
    if column.is_measurement or not (column.is_text or column.is_whole):
        return False
    benign, attacks = column.counts.T
    usual = int(benign.argmax())
    if benign[usual] < max(ENOUGH, 0.99 * benign.sum()):
        return False
    own = attacks[benign == 0]
    if own.sum() * np.log1p(benign.sum() / max(1, attacks.sum())) < _LEAST_EVIDENCE:
        return False
    if column.is_named(names.CLASS_WORD):
        return True
    if not column.is_text:
        return False
    cell = column.value(usual)
    word = "" if cell is None else class_key(cell)
    share = own.sum() / attacks.sum()
    if word in _BENIGN_WORDS:
        return bool(share >= 0.25)
    return word in _FILLERS and bool(share >= 0.5 and np.count_nonzero(own > 1) >= 3)


def _settles_side(counts: np.ndarray) -> bool:
    """Whether each value occurs in only benign rows or only attacks, beyond what chance
    explains.
    """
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
    """Whether the values could be class codes: text, two values, or consecutive whole numbers."""
    if column.is_measurement:
        return False
    if column.is_text or len(column.counts) == 2:
        return True
    if not column.is_whole or np.count_nonzero(column.counts[:, 0]) != 1:
        return False
    attack_codes = np.unique(column.values[column.is_attack])
    return bool(0 < len(attack_codes) > np.ptp(attack_codes) / 2)
