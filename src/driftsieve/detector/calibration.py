"""Scores of rows that chose neither the features nor the model: thresholds and credibility."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from driftsieve.errors import InputError
from driftsieve.models.base import expect, expect_array

OWN_DECISION = 0.5  # attack more likely than benign
_MARGIN = 1e-4  # in log-odds
_TIED = 1e-6  # quiet scores this close, as a share, differ only by rounding
SLACK, _CONFIDENCE = 1.5, 0.95  # the promise: within 1.5x of the rate, 19 times in 20


@dataclass(frozen=True)
class Calibration:
    benign_scores: np.ndarray  # float64, rising
    attack_scores: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, is_attack: np.ndarray) -> "Calibration":
        return cls(np.sort(scores[~is_attack]), np.sort(scores[is_attack]))

    def threshold(self, false_alarm_rate: float | None) -> float:
        """The score that an alert must exceed, so that ties fall on the quiet side."""
        if false_alarm_rate is None:
            return OWN_DECISION
        if not len(self.benign_scores):
            return 1.0
        n_above = _alarms_allowed(len(self.benign_scores), false_alarm_rate)
        highest_quiet = float(self.benign_scores[-1 - n_above])
        # A hair above it, so that another runtime's rounding cannot make its ties alert.
        return highest_quiet + _MARGIN * highest_quiet * (1 - highest_quiet)

    def require(self, false_alarm_rate: float) -> None:
        """Refuse a rate that these rows cannot promise."""
        n_rows, need = len(self.benign_scores), benign_rows_needed(false_alarm_rate)
        if n_rows < need:
            raise InputError(
                f"a false-alarm rate of {false_alarm_rate:g} takes {need:,} held-out benign rows "
                f"to promise, and this model has {n_rows:,}; fit it again with that rate"
            )

    def credibility(self, scores: np.ndarray, alert: np.ndarray) -> np.ndarray:
        """The conformal p-value of each verdict: the share of its side's rows that fit it worse."""
        benign, attack = self.benign_scores, self.attack_scores
        credibility = np.empty(len(scores))
        n_worse = np.searchsorted(attack, scores[alert], side="right")
        credibility[alert] = (n_worse + 1) / (len(attack) + 1)
        n_worse = len(benign) - np.searchsorted(benign, scores[~alert] * (1 - _TIED), side="left")
        credibility[~alert] = (n_worse + 1) / (len(benign) + 1)
        return credibility

    def check(self) -> None:
        for scores in (self.benign_scores, self.attack_scores):
            expect_array(scores, np.float64, (None,), "calibration scores")
            expect(np.diff(scores) >= 0, "calibration scores")


def benign_rows_needed(false_alarm_rate: float) -> int:
    """The fewest rows whose highest score keeps the promise."""
    if not (isinstance(false_alarm_rate, Real) and 0 < false_alarm_rate <= 0.5):
        raise InputError(
            f"the false-alarm rate is a share above 0 and up to 0.5 (0.01 is 1%), "
            f"not {false_alarm_rate!r}"
        )
    return math.ceil(math.log(1 - _CONFIDENCE) / math.log1p(-SLACK * false_alarm_rate))


def _alarms_allowed(n_rows: int, rate: float) -> int:
    """How many of the benign rows may lie above the threshold.

    With k above it, the rate on new rows averages (k + 1) / (n + 1), and passes a limit p with the
    chance that Binomial(n, p) is at most k. Both are bounded.
    """
    limit = SLACK * rate
    counts = np.arange(1, max(1, int(rate * (n_rows + 1) + 1e-9)))
    log_ratios = np.log((n_rows - counts + 1) / counts * limit / (1 - limit))
    chances = np.exp(n_rows * math.log1p(-limit) + np.r_[0, np.cumsum(log_ratios)])
    return max(0, int(np.searchsorted(np.cumsum(chances), 1 - _CONFIDENCE, side="right")) - 1)
