"""Tests of whether a feature's values have shifted, from histograms of old and new rows."""

from dataclasses import dataclass
from math import inf, lgamma, log

import numpy as np

from driftsieve.data.encoding import Encoder
from driftsieve.detector.reference import NO_MARK, Reference

FALSE_REPORTS = 0.05  # the significance level of all tests together
# The part of that level which goes to the two rates. They rest on few held-out rows, so each gets
# more than a bin does.
FOR_RATES = 0.01
LEAST_EFFECT = 0.2  # Cohen's h: from 50% to 60%, from 10% to 17%, or from nothing to 1%


@dataclass(frozen=True)
class Shift:
    """The set of a feature's values whose share of the rows changed most."""

    feature: str
    moved: bool
    effect: float  # Cohen's h, from 0 to pi
    values: str  # in words: `12.5 or more`, `0`, `'tcp'`, `missing`
    training_share: float
    share: float


def cohens_h(before: np.ndarray | float, after: np.ndarray | float) -> np.ndarray:
    """Cohen's h: the signed difference of two shares, on a scale where all have equal variance."""
    return 2 * (np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))


def log_tail(old: int, n_old: int, new: int, n_new: int) -> float:
    """A close upper bound on the log p-value of Fisher's exact test, one-sided as observed.

    The hypergeometric terms shrink ever faster, so a geometric series bounds their sum.
    """
    if new * n_old < old * n_new:
        old, new = n_old - old, n_new - new
    decay = old * (n_new - new) / ((new + 1) * (n_old - old + 1))
    term = _log_choose(n_old, old) + _log_choose(n_new, new) - _log_choose(n_old + n_new, old + new)
    return min(0.0, term - log(1 - decay))


def shares_differ(old: int, n_old: int, new: int, n_new: int, level: float) -> bool:
    """Whether two shares are far enough apart to matter, by a two-sided test at that level."""
    matters = abs(cohens_h(old / n_old, new / n_new)) >= LEAST_EFFECT
    return bool(matters) and log_tail(old, n_old, new, n_new) <= log(level / 2)


class ShiftTest:
    """Tests whether the share of rows in any bin of a feature, or above any bin, has changed.

    Each is a two-by-two table. The significance level is divided evenly among them (Bonferroni).
    """

    def __init__(self, reference: Reference, encoder: Encoder) -> None:
        self._encoder, self._marks = encoder, reference.marks
        self._old, self._n_old = _events(reference.counts), reference.n_counted
        is_number = encoder.n_categories[:, None] == 0
        n_bins = (reference.marks != NO_MARK).sum(axis=1, keepdims=True) + 1 + is_number
        places = np.arange(reference.counts.shape[1])
        is_run = is_number & (places > 2) & (places < n_bins - 1)  # the others are single bins
        self._is_tested = np.hstack([places < n_bins, is_run])
        self._level = (FALSE_REPORTS - FOR_RATES) / int(self._is_tested.sum())

    def shifts(self, counts: np.ndarray, is_whole: np.ndarray) -> list[Shift]:
        """One per feature, from its histogram of new rows: the moved first, most moved first.

        `is_whole` says which features had only whole numbers in those rows.
        """
        new, n_old, n_new = _events(counts), self._n_old, int(counts[0].sum())
        before, after = self._old / n_old, new / n_new
        effects = np.abs(cohens_h(before, after)).round(12) * self._is_tested
        # Of equal effects, the set that grew most is the clearest to name.
        orders = np.lexsort((before - after, -effects))
        shifts = []
        for feature, name in enumerate(self._encoder.names):
            olds, news = self._old[feature].tolist(), new[feature].tolist()
            large = orders[feature, : np.count_nonzero(effects[feature] >= LEAST_EFFECT)]
            proven = (
                at for at in large if shares_differ(olds[at], n_old, news[at], n_new, self._level)
            )
            event = next(proven, None)
            at = feature, int(orders[feature, 0] if event is None else event)
            is_any_lower = any(olds[1 : at[1]]) or any(news[1 : at[1]])
            values = self._say(*at, is_whole[feature], is_any_lower)
            shares = float(before[at]), float(after[at])
            shifts.append(Shift(name, event is not None, float(effects[at]), values, *shares))
        return sorted(shifts, key=lambda shift: (not shift.moved, -shift.effect))

    def _say(self, feature: int, event: int, is_whole: bool, is_any_lower: bool) -> str:
        is_run, place = divmod(event, self._old.shape[1] // 2)
        marks = self._marks[feature][self._marks[feature] != NO_MARK].tolist()
        vocabulary = self._encoder.vocabularies.get(self._encoder.names[feature])
        if not place:
            return "missing" if vocabulary is None else "rare or unseen"
        if vocabulary is not None:
            category = vocabulary[int(marks[place - 1])]
            return repr(category) if category else "missing"
        offset = self._encoder.offsets.get(self._encoder.names[feature], 0)
        low, high = [-inf, *(mark + offset for mark in marks), inf][place - 1 : place + 1]
        high = inf if is_run else high
        # The bin around zero reaches below it, which reads oddly for bytes or a share.
        if low < 0 < high < inf and not is_any_lower and not (is_whole and low > -1):
            low = -inf
        if is_whole and np.ceil(low) < np.ceil(high):
            return _say_range(np.ceil(low) + 0, np.ceil(high) - 1, "{:.15g} or less", ".15g")
        form = ".15g" if offset else "g"
        return _say_range(low, high, f"below {{:{form}}}", form)


def _say_range(low: float, high: float, at_most: str, form: str) -> str:
    if low == -inf:
        return "present" if high == inf else at_most.format(high)
    if high == inf:
        return f"{low:{form}} or more"
    return f"{low:{form}}" if low == high else f"{low:{form}} to {high:{form}}"


def _events(counts: np.ndarray) -> np.ndarray:
    """The rows in each bin, then those in or above each bin."""
    return np.hstack([counts, counts[:, ::-1].cumsum(axis=1)[:, ::-1]])


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
