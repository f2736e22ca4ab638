"""A detector's misses and false alarms, estimated from a histogram of its scores."""

from typing import NamedTuple

import numpy as np

from driftsieve.detector.calibration import Calibration

_STEP, _REACH = 0.25, 112  # a bin's width in log-odds, and the bins on each side of the threshold
_CENTRES = (np.arange(2 * _REACH) - _REACH + 0.5) * _STEP
_IS_ALERT = _CENTRES > 0
_SURE = 1e-6  # scores this close to 0 or 1 are alike
_ITERATIONS = 60
_PLATT_PRIOR, _PLATT_SPREADS = np.array([1, 0]), np.array([0.25, 0.7])  # slope and intercept

_BLUR = 0.4  # in log-odds: the kernel width that smooths the held-out scores
# The fit ignores detail among the lowest 80% of benign scores and above log-odds of 5, which says
# nothing about mistakes.
_BULK, _TOP = 0.8, 5
_COARSE = 4  # in between, this many bins are fitted as one
_SHIFTS = np.arange(-6, 12), np.arange(-24, 5)  # in bins, of benign rows and of attacks
_SHIFT_SPREADS = 0.7, 1.5  # in log-odds: how far each side is expected to move
_MOST_EVIDENCE = 1000  # the most rows that the fit counts, so that small misfits do not dominate


class ErrorRates(NamedTuple):
    miss_rate: float
    false_alarm_rate: float
    attack_share: float


class ErrorRateEstimator:
    """Estimates the error rates without labels, in two ways.

    Both also fit the share of attacks, so a change in that share is not taken for more errors.
    """

    def __init__(self, calibration: Calibration, threshold: float, attack_share: float) -> None:
        odds = _CENTRES + _log_odds(threshold)
        self.edges = (1 + 2 * _SURE) / (1 + np.exp(-odds[:-1] - _STEP / 2)) - _SURE
        self.edges[_REACH - 1] = threshold  # exactly, for the scores that tie with it
        sides = np.array(
            [
                np.bincount(self.edges.searchsorted(scores), minlength=len(odds))
                for scores in (calibration.benign_scores, calibration.attack_scores)
            ]
        )
        shares = sides / sides.sum(axis=1, keepdims=True)
        self.usual_counts = _MOST_EVIDENCE * ([1 - attack_share, attack_share] @ shares)
        self._share = attack_share
        self._ratios = _likelihood_ratios(odds, sides, attack_share)

        blur = np.exp(-0.5 * ((_CENTRES[:, None] - _CENTRES) / _BLUR) ** 2)
        blurred = shares @ (blur / blur.sum(axis=1, keepdims=True))
        below = np.pad(blurred.cumsum(axis=1), ((0, 0), (1, 0)))  # each side's share below a bin
        cuts = np.arange(
            shares[0].cumsum().searchsorted(_BULK) + 1, odds.searchsorted(_TOP), _COARSE
        )
        self._starts = np.r_[0, cuts]
        self._shifted = [  # of each side: [shifts, coarse bins]
            np.diff(own.take(cuts - shifts[:, None], mode="clip"), prepend=0, append=1) + 1e-4
            for own, shifts in zip(below, _SHIFTS, strict=True)
        ]
        self._alerted, self._missed = (
            1 - below[0, _REACH - _SHIFTS[0]],
            below[1, _REACH - _SHIFTS[1]],
        )

    def estimate(self, counts: np.ndarray) -> ErrorRates:
        """Estimate from `counts`: the scores up to each of `edges`, and then those above all.

        When attacks come to score like benign rows, `_by_probabilities` takes them for false alarms
        and finds too few misses. `_by_shifts` finds too many, so we take their geometric mean. For
        false alarms we take the higher: the first sees only a growing tail of benign scores, and
        the second only a shift of them all.
        """
        both = np.clip(
            [self._by_probabilities(counts / counts.sum()), self._by_shifts(counts)], 0, 1
        )
        miss_rate, _, attack_share = np.sqrt(both.prod(axis=0)).tolist()
        return ErrorRates(miss_rate, float(both[:, 1].max()), attack_share)

    def _by_probabilities(self, shares: np.ndarray) -> ErrorRates:
        """Adds up each verdict's chance of being wrong, at the share of attacks that fits best."""
        share = self._share
        for _ in range(_ITERATIONS):
            attacks = shares * share * self._ratios / (share * self._ratios + 1 - share)
            share = float(np.clip(attacks.sum(), 1e-12, 1 - 1e-12))
        false_alarms = (shares - attacks)[_IS_ALERT].sum() / (1 - share)
        return ErrorRates(attacks[~_IS_ALERT].sum() / share, false_alarms, share)

    def _by_shifts(self, counts: np.ndarray) -> ErrorRates:
        """Fit a mixture of the held-out benign and attack scores, each shifted up or down.

        The results are averaged over all shifts, weighted by how well each fits.
        """
        shares = np.add.reduceat(counts, self._starts) / counts.sum()
        benign, attack = self._shifted[0][None], self._shifted[1][:, None]
        share = np.full((len(attack), benign.shape[1], 1), 0.3)  # [attack shifts, benign shifts]
        for _ in range(_ITERATIONS // 2):
            mix = share * attack + (1 - share) * benign
            share = (shares * share * attack / mix).sum(axis=2, keepdims=True)
        of_benign, of_attack = (
            (_STEP * shifts / spread) ** 2 / 2
            for shifts, spread in zip(_SHIFTS, _SHIFT_SPREADS, strict=True)
        )
        fits = np.log(mix) @ shares * min(counts.sum(), _MOST_EVIDENCE)
        fits -= of_attack[:, None] + of_benign
        weights = np.exp(fits - fits.max())
        weights /= weights.sum()
        misses, false_alarms = (
            weights.sum(axis=1) @ self._missed,
            weights.sum(axis=0) @ self._alerted,
        )
        return ErrorRates(misses, false_alarms, (weights * share[..., 0]).sum())


def _likelihood_ratios(odds: np.ndarray, sides: np.ndarray, attack_share: float) -> np.ndarray:
    """Each bin's likelihood ratio of attack to benign, by Platt scaling of the held-out scores.

    With few held-out scores, a prior pulls the fit towards taking the scores as true probabilities.
    """
    prior = _log_odds(attack_share)
    terms, totals = np.column_stack([odds, np.ones(len(odds))]), sides.sum(axis=0)
    offset, penalty = np.log(sides[1].sum() / sides[0].sum()) - prior, np.diag(_PLATT_SPREADS**-2)
    weights = np.array([0, -offset])
    for _ in range(_ITERATIONS // 3):  # Newton's method
        probabilities = 0.5 + 0.5 * np.tanh((terms @ weights + offset) / 2)
        gradient = terms.T @ (sides[1] - totals * probabilities) - penalty @ (
            weights - _PLATT_PRIOR
        )
        curvature = terms.T * (totals * probabilities * (1 - probabilities)) @ terms + penalty
        weights = weights + np.linalg.solve(curvature, gradient)
    return np.exp(np.clip(terms @ weights - prior, -50, 50))


def _log_odds(chance: float) -> float:
    return float(np.log((chance + _SURE) / (1 - chance + _SURE)))
