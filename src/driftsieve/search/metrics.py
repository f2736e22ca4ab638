"""Quality figures. Attack is the positive class; a figure that is undefined is NaN."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import exp, nan
from operator import attrgetter
from typing import Any

import numpy as np

from driftsieve.errors import InputError
from driftsieve.kernels.counts import confusion_matrix
from driftsieve.learners.base import Prediction
from driftsieve.parallel import lazy_property

_LOWEST_RATE = 0.001


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else nan


@dataclass(frozen=True)
class Alerts:
    """Attack against benign."""

    caught: int
    missed: int
    false_alarms: int
    quiet: int

    @classmethod
    def count(cls, is_attack: np.ndarray, alert: np.ndarray) -> "Alerts":
        n_attacks, n_alerts = int(np.count_nonzero(is_attack)), int(np.count_nonzero(alert))
        caught = int(np.count_nonzero(is_attack & alert))
        quiet = len(alert) - n_attacks - n_alerts + caught
        return cls(caught, n_attacks - caught, n_alerts - caught, quiet)

    @classmethod
    def of_confusion(cls, confusion: np.ndarray, benign: int) -> "Alerts":
        quiet = int(confusion[benign, benign])
        missed, false_alarms = (
            int(confusion[:, benign].sum()) - quiet,
            int(confusion[benign].sum()) - quiet,
        )
        return cls(
            int(confusion.sum()) - quiet - missed - false_alarms, missed, false_alarms, quiet
        )

    @property
    def n_rows(self) -> int:
        return self.caught + self.missed + self.false_alarms + self.quiet

    @property
    def accuracy(self) -> float:
        return ratio(self.caught + self.quiet, self.n_rows)

    @property
    def detection_rate(self) -> float:
        return ratio(self.caught, self.caught + self.missed)

    @property
    def false_alarm_rate(self) -> float:
        return ratio(self.false_alarms, self.false_alarms + self.quiet)

    @property
    def precision(self) -> float:
        """Zero when nothing alerts, as in scikit-learn. Also known as post agreement (PAG)."""
        return self.caught / max(1, self.caught + self.false_alarms)

    @property
    def f1(self) -> float:
        return ratio(2 * self.caught, 2 * self.caught + self.missed + self.false_alarms)

    @property
    def csi(self) -> float:
        """Critical success index."""
        return ratio(self.caught, self.caught + self.missed + self.false_alarms)

    @property
    def ets(self) -> float:
        """Equitable threat score: the CSI, less the hits that chance would give."""
        lucky = ratio((self.caught + self.false_alarms) * (self.caught + self.missed), self.n_rows)
        return ratio(self.caught - lucky, self.caught + self.missed + self.false_alarms - lucky)

    def imbalance_fitness(self, benign_share: float) -> float:
        """In (0, 1]; the rarer attacks are, the more a miss weighs. This formula is ours."""
        misses, alarms = 1 - self.detection_rate, self.false_alarm_rate
        error = benign_share * misses + (1 - benign_share) * alarms
        return exp(-(misses + alarms) / 2 - error)


@dataclass(frozen=True)
class Curve:
    """Alerts at every threshold: the counts of rows that score at least `thresholds[i]`."""

    thresholds: np.ndarray  # descending, from infinity
    caught: np.ndarray
    false_alarms: np.ndarray

    @classmethod
    def trace(cls, is_attack: np.ndarray, scores: np.ndarray) -> "Curve":
        thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
        sides = (np.sort(scores[is_attack]), np.sort(scores[~is_attack]))
        counts = np.array([len(side) - np.searchsorted(side, thresholds) for side in sides])
        return cls(thresholds, *counts)

    @property
    def is_defined(self) -> bool:
        return bool(self.caught[-1] and self.false_alarms[-1])

    @property
    def auc(self) -> float:
        area = float(np.trapezoid(self.caught, self.false_alarms))
        return ratio(area, int(self.caught[-1]) * int(self.false_alarms[-1]))

    @property
    def average_precision(self) -> float:
        precisions = self.caught[1:] / (self.caught[1:] + self.false_alarms[1:])
        return ratio(float((np.diff(self.caught) * precisions).sum()), int(self.caught[-1]))

    def detection_at(self, false_alarm_rate: float) -> float:
        """The best detection rate of any threshold within that false-alarm rate."""
        allowed = false_alarm_rate * self.false_alarms[-1] + 1e-9
        best = np.searchsorted(self.false_alarms, allowed, side="right") - 1
        return float(self.caught[best] / self.caught[-1]) if self.is_defined else nan


def low_alarm_detection(y: np.ndarray, benign_class: int, scores: np.ndarray) -> float:
    """The detection rate averaged over false-alarm rates from 0.1% to 100%, on a log scale.

    Each attack class is weighted by the square root of its size, so that rare attacks count too.
    """
    is_attack = y != benign_class
    if is_attack.all() or not is_attack.any():
        return nan
    return quality_of(alarm_rates(is_attack, scores), y[is_attack], int((~is_attack).sum()))


def quality_of(rates: np.ndarray, classes: np.ndarray, n_benign: int) -> float:
    """`low_alarm_detection`, from the attacks' `alarm_rates` and classes."""
    weights = 1 / np.sqrt(np.bincount(classes)[classes])
    return float(np.average(_caught_shares(rates, n_benign), weights=weights))


def low_alarm_shares(is_attack: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each attack, the share of those false-alarm rates at which it is caught."""
    return _caught_shares(alarm_rates(is_attack, scores), int((~is_attack).sum()))


def _caught_shares(rates: np.ndarray, n_benign: int) -> np.ndarray:
    lowest = max(_LOWEST_RATE, 0.5 / (n_benign + 1))
    return np.log(np.maximum(rates, lowest)) / np.log(lowest)


def alarm_rates(is_attack: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each attack, the lowest false-alarm rate at which it is caught. Ties count half."""
    benign, attacks = np.sort(scores[~is_attack]), scores[is_attack]
    order, n_below = np.argsort(attacks), np.empty(len(attacks))
    attacks = attacks[order]  # searching for rising values is several times as fast
    n_below[order] = (benign.searchsorted(attacks) + benign.searchsorted(attacks, "right")) / 2
    return (len(benign) - n_below + 0.5) / (len(benign) + 1)


def f1_per_class(confusion: np.ndarray) -> np.ndarray:
    """NaN for a class that is neither present nor predicted."""
    sizes = confusion.sum(axis=0) + confusion.sum(axis=1)
    return np.where(sizes > 0, 2 * confusion.diagonal() / np.maximum(sizes, 1), nan)


def macro_f1(confusion: np.ndarray) -> float:
    f1 = f1_per_class(confusion)
    return float(f1[~np.isnan(f1)].mean())


@dataclass(frozen=True)
class GroundTruth:
    """What is known of a fold's test rows."""

    y: np.ndarray
    classes: np.ndarray
    benign: int
    training_benign_share: float


@dataclass(frozen=True)
class Outcome:
    """A prediction beside the truth: what a metric is given."""

    truth: GroundTruth
    prediction: Prediction
    inputs: Callable[[], Any]  # the test rows' features, for a scorer that wants them

    @lazy_property
    def confusion(self) -> np.ndarray:
        return confusion_matrix(self.truth.y, self.prediction.predicted, len(self.truth.classes))

    @lazy_property
    def scores(self) -> np.ndarray:
        return self.prediction.scores(self.truth.benign)

    @lazy_property
    def alerts(self) -> Alerts:
        benign = self.truth.benign
        if len(self.truth.classes) > 2:
            return Alerts.count(self.truth.y != benign, self.scores > 0.5)
        return Alerts.of_confusion(self.confusion, benign)

    @lazy_property
    def curve(self) -> Curve:
        return Curve.trace(self.truth.y != self.truth.benign, self.scores)


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Callable[[Outcome], float]
    sign: int = 1  # -1 where lower is better


def detection_at(false_alarm_rate: float) -> Metric:
    name = f"detection@{false_alarm_rate:g}"
    return Metric(name, lambda outcome: outcome.curve.detection_at(false_alarm_rate))


def _fitness(outcome: Outcome) -> float:
    return outcome.alerts.imbalance_fitness(outcome.truth.training_benign_share)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", lambda outcome: outcome.confusion.trace() / len(outcome.truth.y)),
        Metric("macro_f1", lambda outcome: macro_f1(outcome.confusion)),
        Metric("detection_rate", attrgetter("alerts.detection_rate")),
        Metric("false_alarm_rate", attrgetter("alerts.false_alarm_rate"), sign=-1),
        Metric("precision", attrgetter("alerts.precision")),
        Metric("f1", attrgetter("alerts.f1")),
        Metric("ets", attrgetter("alerts.ets")),
        Metric("csi", attrgetter("alerts.csi")),
        Metric("pag", attrgetter("alerts.precision")),
        Metric("auc", attrgetter("curve.auc")),
        Metric("average_precision", attrgetter("curve.average_precision")),
        Metric("fitness", _fitness),
    )
}


def make_metric(metric: Any) -> Metric:
    if isinstance(metric, Metric):
        return metric
    name = str(metric).lower()
    if asked := re.fullmatch(r"detection@(\d*\.?\d+(?:e-\d+)?)(%?)", name):
        rate = float(asked[1]) / (100 if asked[2] else 1)
        if rate >= 1:
            raise InputError(f"the rate in {metric!r} must be below 1, as in detection@0.01")
        return detection_at(rate)
    if known := METRICS.get(name.replace("-", "_")):
        return known
    from driftsieve.search.scikit_metrics import custom_metric

    return custom_metric(metric)
