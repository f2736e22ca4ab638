"""How well a detector did on labelled rows, and the counts that it is worked out from."""

from dataclasses import asdict, dataclass, field
from math import nan
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.earliness import Earliness
from driftsieve.analysis.entities import Entities
from driftsieve.analysis.evasion import Evasion
from driftsieve.analysis.periods import Violation, area_under_time
from driftsieve.analysis.rejection import RejectionLevel
from driftsieve.display import Displayed
from driftsieve.kernels.counts import confusion_matrix
from driftsieve.search.metrics import Alerts, Curve, f1_per_class, macro_f1, ratio

SIDES = ("benign", "attack")
USUAL_ATTACK_SHARES = (0.1, 0.01, 0.001)
MAX_LINES = 500_000
_MANTISSA_BITS, _FIRST_ROUNDING = 52, 16


@dataclass(frozen=True)
class Overlap:
    """Rows that equal a training row in every feature that the detector uses."""

    n_checked: int  # all, or a random sample of them if the training rows were very many
    n_seen: int
    unseen: "Evaluation | None"  # the checked rows less the seen ones, if any are left


@dataclass(frozen=True)
class Evaluation(Displayed):
    """What `evaluate` found. `figures()` gives the headline figures, and `to_dict()` all of it."""

    classes: list[Any]  # the detector's, then any that it has never seen
    benign: int
    confusion: np.ndarray  # [true class, predicted class]
    curve: Curve
    new_classes: list[Any] = field(default_factory=list)
    by_name: bool = True  # False if the rows and the detector have no attack class in common
    # Of a sample that favours rare classes: the same at the table's own shares, for the rates.
    weighted: "Evaluation | None" = None
    # The rest is filled in by `evaluate`.
    n_unlabelled: int = 0
    n_unscored: int = 0  # rows with an error, which are in no figure
    attack_share: float | None = None  # in deployment, as the user stated it
    asked_rate: float | None = None  # the false-alarm rate that the threshold was set for
    period_unit: str | None = None
    periods: dict[str, "Evaluation"] = field(default_factory=dict)  # in order of time
    credibility: dict[str, float] = field(default_factory=dict)  # its mean in each period
    breaches: list[Violation] = field(default_factory=list)
    overlap: Overlap | None = None
    entities: Entities | None = None
    earliness: Earliness | None = None  # if the rows are starts of sandbox runs
    parts: dict[str, "Evaluation"] = field(default_factory=dict)  # a stack's base learners
    evasion: Evasion | None = None  # with `attacker_adds`
    set_aside: list[RejectionLevel] = field(default_factory=list)  # by rising credibility

    @classmethod
    def of(
        cls,
        classes: list[Any],
        benign: int,
        y: np.ndarray,
        predicted: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> "Evaluation":
        """From int32 places in `classes`. A row alerts if its predicted class is not benign."""
        confusion, whole = confusion_matrix(y, predicted, len(classes)), None
        if weights is not None:
            lines = pl.DataFrame({"truth": y, "predicted": predicted, "score": scores})
            # In thousandths, since counts are whole numbers.
            lines = lines.with_columns(count=(1000 * weights).astype(np.int64))
            curve = curve_of(lines.sort("score", descending=True), benign)
            whole = cls(classes, benign, confusion_of(lines, len(classes)), curve)
        return cls(classes, benign, confusion, Curve.trace(y != benign, scores), weighted=whole)

    @classmethod
    def of_alerts(
        cls, is_attack: np.ndarray, alert: np.ndarray, scores: np.ndarray
    ) -> "Evaluation":
        return cls.of(list(SIDES), 0, is_attack.astype(np.int32), alert.astype(np.int32), scores)

    @property
    def alerts(self) -> Alerts:
        return Alerts.of_confusion(self.confusion, self.benign)

    def figures(self) -> dict[str, Any]:
        """The headline figures. All but `macro_f1` count attack against benign."""
        alerts = self.alerts
        counts = {"rows": alerts.n_rows, "attacks": alerts.caught + alerts.missed}
        if self.weighted:
            return self.weighted.figures() | counts
        return counts | {
            "accuracy": alerts.accuracy,
            "detection_rate": alerts.detection_rate,
            "false_alarm_rate": alerts.false_alarm_rate,
            "precision": alerts.precision,
            "f1": alerts.f1,
            "auc": self.curve.auc,
            "average_precision": self.curve.average_precision,
            "macro_f1": macro_f1(self.confusion if self.by_name else self._two_sided()),
        }

    def per_class(self) -> dict[str, dict[str, float]]:
        """Each class's figures. Without `by_name`, an attack class is compared with benign rows
        only.
        """
        rows = self.confusion.sum(axis=1)
        if self.weighted:
            counts = dict(zip(map(str, self.classes), rows.tolist(), strict=True))
            return {k: each | {"rows": counts[k]} for k, each in self.weighted.per_class().items()}
        alerted = rows - self.confusion[:, self.benign]
        right, claimed = self.confusion.diagonal(), self.confusion.sum(axis=0)
        is_listed = ~np.isnan(f1_per_class(self.confusion))
        if not self.by_name:
            is_attack, is_listed = np.arange(len(rows)) != self.benign, rows > 0
            right = np.where(is_attack, alerted, right)
            claimed = np.where(is_attack, alerted + alerted[self.benign], claimed)
        return {
            str(self.classes[place]): {
                "rows": int(rows[place]),
                "alerted": ratio(int(alerted[place]), int(rows[place])),
                "recall": ratio(int(right[place]), int(rows[place])),
                "precision": ratio(int(right[place]), int(claimed[place])),
                "f1": ratio(2 * int(right[place]), int(rows[place] + claimed[place])),
            }
            for place in np.flatnonzero(is_listed)
        }

    def precision_at(self, attack_share: float) -> float:
        """The precision that these detection and false-alarm rates give at that attack share."""
        alerts = (self.weighted or self).alerts
        true = attack_share * alerts.detection_rate
        return ratio(true, true + (1 - attack_share) * alerts.false_alarm_rate)

    def precisions(self) -> dict[float, float]:
        """Precision by attack share: the stated one, or else a few usual ones."""
        shares = USUAL_ATTACK_SHARES if self.attack_share is None else [self.attack_share]
        return {share: self.precision_at(share) for share in shares}

    def aut(self) -> dict[str, float]:
        """Each figure's area under time (AUT), over the periods with both benign and attack
        rows.
        """
        whole = [each.figures() for each in self.periods.values() if each.curve.is_defined]
        names = [name for name in self.figures() if name not in ("rows", "attacks")]
        return {name: area_under_time([each[name] for each in whole]) for name in names}

    def learners(self) -> dict[str, dict[str, float]]:
        """A stack's base learners, then the stack itself. Empty for any other model."""
        return {
            name: {
                "accuracy": each.alerts.accuracy,
                "sensitivity": each.alerts.detection_rate,
                "specificity": 1 - each.alerts.false_alarm_rate,
                "auc": each.curve.auc,
                "average_precision": each.curve.average_precision,
            }
            for name, each in ((self.parts | {"stack": self}) if self.parts else {}).items()
        }

    def to_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        overlap, stated, evasion = self.overlap, self.attack_share, self.evasion
        return self.figures() | {
            "per_class": self.per_class(),
            "new_classes": self.new_classes,
            "classes_matched_by_name": self.by_name,
            "unlabelled_rows": self.n_unlabelled,
            "unscored": self.n_unscored,
            "attack_share": stated,
            "precision_at_attack_share": nan if stated is None else self.precision_at(stated),
            "precision_by_attack_share": self.precisions(),
            "period": self.period_unit,
            "periods": [{"period": name} | each.figures() for name, each in self.periods.items()],
            "aut": self.aut(),
            "breaches": [asdict(each) for each in self.breaches],
            "seen_in_training": overlap and {"rows": overlap.n_seen, "of": overlap.n_checked},
            "unseen_rows": overlap and overlap.unseen and overlap.unseen.figures(),
            "entities": self.entities and asdict(self.entities),
            "starts": self.earliness and self.earliness.points,
            "set_aside": [asdict(each) for each in self.set_aside],
            "learners": self.learners(),
            "evasion": evasion and [asdict(each) for each in evasion.curve],
            "most_added": evasion and evasion.most_added,
        }

    def _two_sided(self) -> np.ndarray:
        alerts = self.alerts
        return np.array([[alerts.quiet, alerts.false_alarms], [alerts.missed, alerts.caught]])


class ScoreCounts:
    """Counts the rows with each combination of values, of which one is `score`.

    It is exact up to MAX_LINES combinations. Beyond that, scores are rounded to save memory. This
    affects only the curves, since whether a row alerted is kept separately.
    """

    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []
        self._bits = _MANTISSA_BITS

    def add(self, rows: pl.DataFrame) -> None:
        part = self._rounded(rows).with_columns(count=pl.lit(1, pl.Int64))
        self._parts.append(part)
        if sum(map(len, self._parts)) > MAX_LINES and self._merge() > MAX_LINES // 2:
            while self._bits and self._merge() > MAX_LINES // 4:
                self._bits = min(self._bits - 2, _FIRST_ROUNDING)
                self._parts = [self._rounded(self._parts[0])]

    def lines(self) -> pl.DataFrame:
        """Combinations with their `count`, the highest score first. One may recur."""
        return pl.concat(self._parts).sort("score", descending=True)

    def _merge(self) -> int:
        """Add up equal combinations, and return how many remain."""
        merged = pl.concat(self._parts).group_by(pl.exclude("count")).agg(pl.sum("count"))
        self._parts = [merged]
        return len(merged)

    def _rounded(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Round each score's distance from the nearer of 0 and 1, to keep precision at both
        ends.
        """
        if self._bits == _MANTISSA_BITS:
            return rows
        scores = rows["score"].to_numpy()
        margins = np.minimum(scores, 1 - scores).view(np.int64)
        margins = (margins & (-1 << _MANTISSA_BITS - self._bits)).view(np.float64)
        return rows.with_columns(score=np.where(scores > 0.5, 1 - margins, margins))


def confusion_of(lines: pl.DataFrame, n_classes: int) -> np.ndarray:
    """From lines with `truth`, `predicted` and `count`."""
    truth, predicted, count = (lines[name].to_numpy() for name in ("truth", "predicted", "count"))
    cells = np.bincount(truth * n_classes + predicted, count, n_classes**2)
    return cells.astype(np.int64).reshape(n_classes, n_classes)


def curve_of(lines: pl.DataFrame, benign: int) -> Curve:
    """From some of `ScoreCounts.lines`, in their order."""
    truth, scores, count = (lines[name].to_numpy() for name in ("truth", "score", "count"))
    is_last = np.r_[scores[1:] != scores[:-1], True]
    sides = (np.cumsum(count * side)[is_last] for side in (truth != benign, truth == benign))
    return Curve(np.r_[np.inf, scores[is_last]], *(np.r_[0, side] for side in sides))
