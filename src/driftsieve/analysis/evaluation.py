"""How well a detector does on labelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsieve.data.frames import to_table
from driftsieve.data.labels import UNLABELLED, class_key, read_labels
from driftsieve.detector.detector import Detector
from driftsieve.errors import InputError
from driftsieve.io.names import require_column
from driftsieve.kernels.counts import confusion_matrix
from driftsieve.scoring.metrics import Alerts, Curve, f1_per_class, macro_f1, ratio


@dataclass(frozen=True)
class Evaluation:
    classes: list[Any]  # the detector's, then any that it has never seen
    benign: int
    confusion: np.ndarray  # [true class, predicted class]
    curve: Curve

    @classmethod
    def of(
        cls,
        classes: list[Any],
        benign: int,
        y: np.ndarray,
        predicted: np.ndarray,
        scores: np.ndarray,
    ) -> "Evaluation":
        """From int32 places in `classes`. A row alerts if its predicted class is not benign."""
        confusion = confusion_matrix(y, predicted, len(classes))
        return cls(classes, benign, confusion, Curve.trace(y != benign, scores))

    @property
    def alerts(self) -> Alerts:
        return Alerts.of_confusion(self.confusion, self.benign)

    def figures(self) -> dict[str, Any]:
        """The headline figures: attack against benign, but for `macro_f1`."""
        alerts = self.alerts
        return {
            "rows": alerts.n_rows,
            "accuracy": alerts.accuracy,
            "detection_rate": alerts.detection_rate,
            "false_alarm_rate": alerts.false_alarm_rate,
            "precision": alerts.precision,
            "f1": alerts.f1,
            "auc": self.curve.auc,
            "average_precision": self.curve.average_precision,
            "macro_f1": macro_f1(self.confusion),
        }

    def per_class(self) -> dict[str, dict[str, float]]:
        return {
            str(name): {
                "rows": int(row.sum()),
                "alerted": ratio(row.sum() - row[self.benign], row.sum()),
                "recall": ratio(row[place], row.sum()),
                "precision": ratio(row[place], self.confusion[:, place].sum()),
                "f1": float(f1),
            }
            for place, (name, row, f1) in enumerate(
                zip(self.classes, self.confusion, f1_per_class(self.confusion), strict=True)
            )
            if not np.isnan(f1)
        }


def evaluate(detector: Detector, table: Any, *, label: str | None = None) -> Evaluation:
    table = to_table(table, text_columns=list(detector.encoder.vocabularies))
    labels = read_labels(table[require_column(label or detector.roles.label, table.columns)])
    if not labels.classes:
        raise InputError("no row is labelled")
    classes = {class_key(name): name for name in detector.classes}
    for name in labels.classes:
        classes.setdefault(class_key(name), name)
    places = np.array([list(classes).index(class_key(name)) for name in labels.classes], np.int32)
    rows = labels.codes != UNLABELLED
    verdicts = detector.judge(detector.encoder.encode(table.filter(rows)))
    y = places[labels.codes[rows]]
    return Evaluation.of(
        list(classes.values()), detector.benign, y, verdicts.predicted, verdicts.score
    )
