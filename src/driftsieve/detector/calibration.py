"""Thresholds and credibility, from the scores of held-out rows."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from driftsieve.errors import InputError
from driftsieve.models.base import expect, expect_array

OWN_DECISION = 0.5  # attack more likely than benign
_MARGIN = 1e-4  # in log-odds
_TIED = 1e-6  # quiet scores this close, as a share, differ only by rounding
_ROUNDED_UP = 1 + 1e-15  # `score_one` adds in another order, which must not break a tie
# The guarantee: with 95% confidence, the false-alarm rate is within 1.5 times the one asked.
SLACK, _CONFIDENCE = 1.5, 0.95
# Unlabelled rows hold some attacks, which score highest. So more of them may alert than the rate
# says, as long as the promise would hold without any.
_UNLABELLED_EXCESS = 1.35
_FEWEST_COUNTED = 5  # where fewer rows lie above a threshold, it is estimated from the tail
_FEWEST_FOR_TAIL, _LEAST_EXPECTED = 1000, 0.05  # rows in all, and rows expected to alert
_TAIL_SHARE, _TAIL_ROWS = 0.02, (50, 500)


@dataclass(frozen=True)
class Calibration:
    benign_scores: np.ndarray  # float64, rising
    attack_scores: np.ndarray
    is_presumed: bool = False  # the benign rows are a site's own, which nobody has labelled
    # The share of the budget that is set aside, for false alarms that these rows do not show.
    spent: float = 0.0

    @classmethod
    def of(
        cls, scores: np.ndarray, is_attack: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> "Calibration":
        """From the held-out scores.

        A model that has seen a user's other days scores that user's held-out days too low. So
        benign scores are raised, rank by rank, to the latest `out_of_fold` scores, which come from
        models that never saw the user.
        """
        benign = np.sort(scores[~is_attack])
        if out_of_fold is not None and len(benign):
            latest = np.sort(out_of_fold[-len(benign) :])
            places = np.arange(len(benign)) * len(latest) // len(benign)
            benign = np.maximum(benign, latest[places])
        return cls(benign, np.sort(scores[is_attack]))

    def threshold(self, false_alarm_rate: float | None) -> float:
        """The score that an alert must exceed, so that ties fall on the quiet side."""
        if false_alarm_rate is None:
            return OWN_DECISION
        if not len(self.benign_scores):
            return 1.0
        rate, excess = false_alarm_rate, _UNLABELLED_EXCESS if self.is_presumed else 1
        n_above = int(_alarms_allowed(len(self.benign_scores), rate, excess) * (1 - self.spent))
        highest_quiet = float(self.benign_scores[-1 - n_above])
        if self.is_estimate(rate):
            estimate = _tail_quantile(self.benign_scores, rate * (1 - self.spent))
            highest_quiet = max(highest_quiet, estimate)
        # A hair above it, so that another runtime's rounding cannot make its ties alert.
        return highest_quiet + _MARGIN * highest_quiet * (1 - highest_quiet)

    def is_estimate(self, false_alarm_rate: float | None) -> bool:
        """Whether the threshold comes from the tail's shape, since too few rows lie above it."""
        n_rows = len(self.benign_scores)
        has_tail = self.is_presumed and n_rows >= _FEWEST_FOR_TAIL
        return has_tail and (false_alarm_rate or 1) * n_rows < _FEWEST_COUNTED

    def require(self, false_alarm_rate: float) -> None:
        """Refuse a rate that is too low to guarantee with this many rows."""
        n_rows, need = len(self.benign_scores), benign_rows_needed(false_alarm_rate)
        if self.is_presumed:
            if n_rows < (need := site_rows_needed(false_alarm_rate)):
                raise InputError(
                    f"a false-alarm rate of {false_alarm_rate:g} takes {need:,} rows of the site, "
                    f"and this model has {n_rows:,}; adapt it with that rate"
                )
        elif n_rows < need:
            raise InputError(
                f"a false-alarm rate of {false_alarm_rate:g} takes {need:,} held-out benign rows "
                f"to promise, and this model has {n_rows:,}; fit it again with that rate"
            )

    def credibility(self, scores: np.ndarray, alert: np.ndarray) -> np.ndarray:
        """Each verdict's conformal p-value.

        For an alert it is the share of held-out attacks that score no higher. For a quiet row it is
        the share of held-out benign rows that score no lower.
        """
        benign, attack = self.benign_scores, self.attack_scores
        credibility = np.empty(len(scores))
        n_worse = np.searchsorted(attack, scores[alert], side="right")
        credibility[alert] = (n_worse + 1) / (len(attack) + 1)
        n_worse = len(benign) - np.searchsorted(benign, scores[~alert] * (1 - _TIED), side="left")
        credibility[~alert] = (n_worse + 1) / (len(benign) + 1)
        return credibility

    def credibility_of(self, score: float, alert: bool) -> float:
        """The same for one verdict."""
        side = self.attack_scores if alert else self.benign_scores
        if alert:
            return (int(side.searchsorted(score * _ROUNDED_UP, "right")) + 1) / (len(side) + 1)
        return (len(side) - int(side.searchsorted(score * (1 - _TIED))) + 1) / (len(side) + 1)

    def check(self) -> None:
        for scores in (self.benign_scores, self.attack_scores):
            expect_array(scores, np.float64, (None,), "calibration scores")
            expect(np.diff(scores) >= 0, "calibration scores")
        expect(0 <= self.spent < 1, "calibration")


def benign_rows_needed(false_alarm_rate: float) -> int:
    """The fewest benign rows that can guarantee this rate, with their top score as threshold."""
    if not (isinstance(false_alarm_rate, Real) and 0 < false_alarm_rate <= 0.5):
        raise InputError(
            f"the false-alarm rate is a share above 0 and up to 0.5 (0.01 is 1%), "
            f"not {false_alarm_rate!r}"
        )
    return math.ceil(math.log(1 - _CONFIDENCE) / math.log1p(-SLACK * false_alarm_rate))


def site_rows_needed(false_alarm_rate: float) -> int:
    """The fewest of a site's rows from which that rate can be counted or estimated."""
    for_counting = benign_rows_needed(false_alarm_rate)
    return min(for_counting, max(_FEWEST_FOR_TAIL, round(_LEAST_EXPECTED / false_alarm_rate)))


def _tail_quantile(scores: np.ndarray, rate: float) -> float:
    """The score that this share of rows would exceed, from rising `scores`.

    The highest log-odds are fitted by a generalised Pareto distribution, with the probability-
    weighted moments of Hosking and Wallis (doi:10.1080/00401706.1987.10488243).
    """
    n_tail = int(np.clip(_TAIL_SHARE * len(scores), *_TAIL_ROWS))
    highest = np.clip(scores[-1 - n_tail :], _TIED, 1 - _TIED)
    odds = np.log(highest / (1 - highest))
    excesses = odds[1:] - odds[0]
    if not (mean := excesses.mean()):
        return float(highest[0])
    weighted = (excesses * np.linspace(1, 0, n_tail)).mean()
    # The shape is limited: a few rows cannot show that the tail ends, and a heavy tail would come
    # from attacks.
    shape = float(np.clip(2 - mean / max(mean - 2 * weighted, _TIED), -0.25, 0.1)) or _TIED
    rarity = n_tail / len(scores) / rate
    quantile = odds[0] + mean * (1 - shape) * (rarity**shape - 1) / shape
    return min(1 / (1 + math.exp(-quantile)), 1 - _TIED)


def _alarms_allowed(n_rows: int, rate: float, excess: float = 1) -> int:
    """How many of the n benign rows may lie above the threshold.

    With k above it, the expected rate on new rows is (k + 1) / (n + 1), which must be within
    `excess` times the rate. The true rate exceeds p with probability P(Binomial(n, p) <= k), which
    must be within 5% for p = SLACK * rate.
    """
    limit = SLACK * rate
    counts = np.arange(1, max(1, int(excess * rate * (n_rows + 1) + 1e-9)))
    log_ratios = np.log((n_rows - counts + 1) / counts * limit / (1 - limit))
    chances = np.exp(n_rows * math.log1p(-limit) + np.r_[0, np.cumsum(log_ratios)])
    return max(0, int(np.searchsorted(np.cumsum(chances), 1 - _CONFIDENCE, side="right")) - 1)
