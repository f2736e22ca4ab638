"""Whether a share of rows has changed, beyond chance and by enough to matter."""

from dataclasses import dataclass
from math import lgamma, log

import numpy as np

from driftsieve.data.encoding import Encoder
from driftsieve.detector.reference import NO_MARK, Reference

FALSE_REPORTS = 0.05  # the most often that any shift is found in rows that have not moved
LEAST_EFFECT = 0.2  # Cohen's h: from 50% to 60%, from 10% to 17%, or from nothing to 1%


@dataclass(frozen=True)
class Shift:
    """The set of a feature's values whose share of the rows changed most."""

    feature: str
    moved: bool
    effect: float  # Cohen's h, from 0 to pi
    values: str  # in words: `at least 12.5`, `'tcp'`, `missing`
    training_share: float
    share: float


def cohens_h(before: np.ndarray | float, after: np.ndarray | float) -> np.ndarray:
    """The signed distance between two shares, on a scale where their noise is even."""
    return 2 * (np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))


def log_tail(old: int, n_old: int, new: int, n_new: int) -> float:
    """A close upper bound on the log p-value of Fisher's exact test, towards the side observed.

    The hypergeometric terms fall at a growing rate, so a geometric series lies above them.
    """
    if new * n_old < old * n_new:
        old, new = n_old - old, n_new - new
    decay = old * (n_new - new) / ((new + 1) * (n_old - old + 1))
    term = _log_choose(n_old, old) + _log_choose(n_new, new) - _log_choose(n_old + n_new, old + new)
    return min(0.0, term - log(1 - decay))


class ShiftTest:
    """Each bin of each feature, and each run of bins from the top, is a two-by-two table.

    The chance of a false report is divided evenly among the tables, `n_others` more included.
    """

    def __init__(self, reference: Reference, encoder: Encoder, n_others: int) -> None:
        self._encoder, self._marks = encoder, reference.marks
        self._old, self._n_old = _events(reference.counts), reference.n_counted
        is_number = encoder.n_categories[:, None] == 0
        n_bins = (reference.marks != NO_MARK).sum(axis=1, keepdims=True) + 1 + is_number
        places = np.arange(reference.counts.shape[1])
        is_run = is_number & (places > 2) & (places < n_bins - 1)  # the others are single bins
        self._is_tested = np.hstack([places < n_bins, is_run])
        self._log_level = log(FALSE_REPORTS / 2 / (int(self._is_tested.sum()) + n_others))

    def differs(self, old: int, n_old: int, new: int, n_new: int) -> bool:
        matters = abs(cohens_h(old / n_old, new / n_new)) >= LEAST_EFFECT
        return bool(matters) and log_tail(old, n_old, new, n_new) <= self._log_level

    def shifts(self, counts: np.ndarray) -> list[Shift]:
        """One per feature, from its histogram of new rows: the moved first, most moved first."""
        new, n_new = _events(counts), int(counts[0].sum())
        before, after = self._old / self._n_old, new / n_new
        effects = np.abs(cohens_h(before, after)).round(12) * self._is_tested
        shifts = []
        for feature, name in enumerate(self._encoder.names):
            # Of equal effects, the set that grew most is the clearest to name.
            order = np.lexsort((before[feature] - after[feature], -effects[feature]))
            proven = (
                event
                for event in order[: np.count_nonzero(effects[feature] >= LEAST_EFFECT)]
                if self.differs(
                    int(self._old[feature, event]), self._n_old, int(new[feature, event]), n_new
                )
            )
            event = next(proven, None)
            at = feature, int(order[0] if event is None else event)
            sizes = float(before[at]), float(after[at])
            shifts.append(
                Shift(name, event is not None, float(effects[at]), self._say(*at), *sizes)
            )
        return sorted(shifts, key=lambda shift: (not shift.moved, -shift.effect))

    def _say(self, feature: int, event: int) -> str:
        is_run, place = divmod(event, self._old.shape[1] // 2)
        marks = self._marks[feature]
        vocabulary = self._encoder.vocabularies.get(self._encoder.names[feature])
        if vocabulary is not None:
            if not place:
                return "rare or unseen"
            category = vocabulary[int(marks[place - 1])]
            return repr(category) if category else "missing"
        if not place:
            return "missing"
        low, high = np.r_[-NO_MARK, marks, NO_MARK][place - 1 : place + 1]
        if low == -NO_MARK:
            return "present" if high == NO_MARK else f"below {high:g}"
        return f"{low:g} or more" if is_run or high == NO_MARK else f"{low:g} to {high:g}"


def _events(counts: np.ndarray) -> np.ndarray:
    """The rows in each bin, then those in or above each bin."""
    return np.hstack([counts, counts[:, ::-1].cumsum(axis=1)[:, ::-1]])


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
