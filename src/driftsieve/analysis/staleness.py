"""Whether a detector is likely to be hurt, judged by its scores on rows without labels.

The test is ours. `docs/drift.md` explains it, and says how often it is right.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from driftsieve.analysis.error_rates import ErrorRateEstimator
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.detector import Detector

# Times the usual rate. Misses tend to be underestimated, so 1.6 stands for doubling.
MORE_MISSES, MORE_FALSE_ALARMS = 1.6, 3
LEAST_MISS_RATE, LEAST_FALSE_ALARM_RATE = 0.02, 0.005  # a lower usual rate counts as this
_DEVIATIONS = 1.5  # standard deviations by which the extra mistakes must exceed chance
_MORE_ALERTS = 2  # times the usual rate
_MOST_UNSCORED, _FEWEST_ROWS = 0.1, 20
_MOVED_ODDS, _MOVED_DEVIATIONS = 1.5, 2.5
_FEWEST_ORDINARY = 0.1  # with a smaller share of quiet rows, the traffic itself has changed


@dataclass(frozen=True)
class Staleness:
    stale: bool
    reason: str  # in plain words


class StaleTest:
    """Tests a histogram of scores. Histograms of batches add up, so it works on a stream too.

    >>> import driftsieve as ds
    >>> rows = ds.make_drifting(2000, drift=False)
    >>> detector = ds.fit(rows[:1000], method="all", model="linear", ignore="seen")
    >>> test = StaleTest(detector)
    >>> test.judge(test.count(detector.score(rows[1000:])["score"].to_numpy())).stale
    False
    """

    def __init__(self, detector: Detector, false_alarm_rate: float | None = None) -> None:
        """`false_alarm_rate` sets another threshold than the detector's own."""
        calibration, training = detector.calibration, detector.training
        threshold = calibration.threshold(false_alarm_rate or detector.false_alarm_rate)
        # The held-out figures do not apply after `adapt`, as they are from another site, nor after
        # a refit, as they are from hard rows.
        is_typical = not (detector.adaptation or training.get("added_rows"))
        applies = is_typical and threshold == detector.threshold
        held_out = training.get("held_out", {}) if applies else {}
        rate = held_out.get("detection_rate")
        self._miss_rate: float = 0 if rate is None else 1 - rate
        self._false_alarm_rate = max(LEAST_FALSE_ALARM_RATE, held_out.get("false_alarm_rate") or 0)
        share = detector.reference.attack_share if detector.reference else 0
        has_sides = len(calibration.attack_scores) and len(calibration.benign_scores)
        self._estimator, self._threshold = None, threshold
        if has_sides and 0 < share < 1 and training.get("method") != "novelty":
            self._estimator = ErrorRateEstimator(calibration, threshold, share)
            self._edges = self._estimator.edges
            usual = self._estimator.estimate(self._estimator.usual_counts)
            self._miss_rate = max(LEAST_MISS_RATE, usual.miss_rate, self._miss_rate)
            self._false_alarm_rate = max(self._false_alarm_rate, usual.false_alarm_rate)
        else:
            self._edges = _ordinary_edges(calibration, threshold)
            self._usual = self.count(calibration.benign_scores)[:-1]
            alert_rate = self._usual[-1] / max(1, self._usual.sum())
            self._false_alarm_rate = max(self._false_alarm_rate, alert_rate)

    def count(self, scores: np.ndarray) -> np.ndarray:
        """Int64 counts of some rows' scores. NaN is a row without a verdict."""
        edges = np.r_[self._edges, np.inf]
        return np.bincount(edges.searchsorted(scores), minlength=len(edges) + 1)

    def judge(self, counts: np.ndarray) -> Staleness:
        n_rows = counts.sum()
        if n_rows < _FEWEST_ROWS:
            return Staleness(False, "There are too few rows to tell.")
        if (share := counts[-1] / n_rows) > _MOST_UNSCORED:
            return Staleness(True, f"{share:.0%} of the rows get no verdict; `score` says why.")
        return self._by_mistakes(counts[:-1]) if self._estimator else self._by_alerts(counts[:-1])

    def _by_mistakes(self, counts: np.ndarray) -> Staleness:
        """Test the estimated error rates. They follow the true ones, but are too rough to show."""
        assert self._estimator
        misses, false_alarms, share = self._estimator.estimate(counts)
        n_attacks, n_benign = counts.sum() * share, counts.sum() * (1 - share)
        more_misses = _has_risen(misses, self._miss_rate, MORE_MISSES, n_attacks)
        more_alarms = _has_risen(false_alarms, self._false_alarm_rate, MORE_FALSE_ALARMS, n_benign)
        if not (more_misses or more_alarms):
            return Staleness(False, self._why_not_stale(counts, self._estimator.usual_counts))
        return Staleness(
            True,
            "Scores have moved into the gap between benign rows and attacks, by enough to suggest "
            "twice the misses or three times the false alarms. Labels will tell which.",
        )

    def _why_not_stale(self, counts: np.ndarray, usual_counts: np.ndarray) -> str:
        """Benign rows that score just like attacks are estimated to be attacks, so a jump in
        alerts must not pass as all clear."""
        first_alert = self._edges.searchsorted(self._threshold) + 1
        rate, usual = (each[first_alert:].sum() / each.sum() for each in (counts, usual_counts))
        if not _has_risen(rate, usual, _MORE_ALERTS, counts.sum()):
            return "The scores suggest no large rise in misses or false alarms."
        return (
            f"{rate:.1%} of the rows alert (usually {usual:.1%}), and score as attacks do. "
            "Check whether they are attacks, or new benign activity that looks like them."
        )

    def _by_alerts(self, counts: np.ndarray) -> Staleness:
        """Test a detector that has no held-out attacks.

        More alerts could be attacks or false alarms. Attacks leave the other rows' scores
        unchanged, so the detector is stale only if those have risen too.
        """
        rate, usual = counts[-1] / counts.sum(), float(self._false_alarm_rate)
        stale, reason = False, "The alert rate has not risen much."
        if _has_risen(rate, usual, MORE_FALSE_ALARMS, counts.sum()):
            stale = counts[:2].sum() < _FEWEST_ORDINARY * counts.sum() or self._has_moved(counts)
            reason = f"{rate:.1%} of the rows alert (usually {usual:.1%}), " + (
                "and ordinary rows score higher too, so many alerts are likely to be false."
                if stale
                else "but ordinary rows score as before. Check whether the alerts are attacks."
            )
        return Staleness(bool(stale), reason)

    def _has_moved(self, counts: np.ndarray) -> bool:
        """Whether clearly more of the quiet rows now score above their usual median."""
        cells = np.r_[counts[:2], self._usual[:2]] + 0.5
        growth = np.log(cells) @ (-1, 1, 1, -1)
        return bool(growth > max(np.log(_MOVED_ODDS), _MOVED_DEVIATIONS * sqrt((1 / cells).sum())))


def _ordinary_edges(calibration: Calibration, threshold: float) -> np.ndarray:
    """Three bin edges: the median and about the 80th percentile of quiet scores, and the
    threshold.
    """
    quiet = calibration.benign_scores[calibration.benign_scores <= threshold]
    middle = np.median(quiet) if len(quiet) else threshold
    higher = quiet[quiet > middle]
    return np.array([middle, np.quantile(higher, 0.6) if len(higher) else threshold, threshold])


def _has_risen(rate: float, usual: float, factor: float, n_rows: float) -> bool:
    is_beyond_noise = (rate - usual) * n_rows > _DEVIATIONS * sqrt(usual * n_rows + 0.5)
    return bool(rate > factor * usual and is_beyond_noise)
