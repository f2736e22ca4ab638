"""Encoder, model and threshold: all that scoring needs."""

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftsieve.data.encoding import Encoder
from driftsieve.data.frames import to_table
from driftsieve.data.matrix import Matrix
from driftsieve.data.roles import Roles
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.reference import Reference
from driftsieve.detector.storage import read_object, write_object
from driftsieve.models.base import Model, attack_score, expect

FORMAT_VERSION = 1


class Verdicts(NamedTuple):
    score: np.ndarray  # float64 in [0, 1]; higher is more malicious
    alert: np.ndarray
    predicted: np.ndarray  # a place in `classes`: the likeliest attack if alerted, else benign
    credibility: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """What `fit` makes and `load` reads."""

    encoder: Encoder
    model: Model
    classes: list[Any]
    benign: int  # a place in `classes`
    calibration: Calibration
    false_alarm_rate: float | None
    roles: Roles
    training: dict[str, Any]  # how it was fitted and how it did, for people to read
    reference: Reference | None = None  # what `drift` compares new rows with
    fit_result: Any = field(default=None, metadata={"stored": False})

    @property
    def features(self) -> list[str]:
        return list(self.encoder.names)

    @property
    def threshold(self) -> float:
        """A row alerts if its score is above this."""
        return self.calibration.threshold(self.false_alarm_rate)

    def score(
        self, table: Any, *, false_alarm_rate: float | None = None, jobs: int | None = None
    ) -> pl.DataFrame:
        """`score`, `alert`, `predicted` and `credibility` for each row of a table or file.

        Only the detector's features are needed. `false_alarm_rate` replaces the fitted one.
        """
        table = to_table(table, text_columns=list(self.encoder.vocabularies))
        verdicts = self.judge(self.encoder.encode(table), false_alarm_rate, jobs)
        predicted = pl.Series(self.classes).gather(verdicts.predicted)
        return pl.DataFrame(verdicts._asdict() | {"predicted": predicted})

    def judge(
        self, matrix: Matrix, false_alarm_rate: float | None = None, jobs: int | None = None
    ) -> Verdicts:
        if false_alarm_rate is not None:
            self.calibration.require(false_alarm_rate)
        threshold = self.calibration.threshold(false_alarm_rate or self.false_alarm_rate)
        probabilities = self.model.probabilities(matrix, jobs)
        score = attack_score(probabilities, self.benign)
        alert = score > threshold
        probabilities[:, self.benign] = -1
        predicted = np.where(alert, probabilities.argmax(axis=1), self.benign).astype(np.int32)
        return Verdicts(score, alert, predicted, self.calibration.credibility(score, alert))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of plain arrays, whole or not at all."""
        write_object(path, self, FORMAT_VERSION)

    def check(self) -> None:
        names, vocabularies = self.encoder.names, self.encoder.vocabularies.values()
        expect(names and len(set(names)) == len(names), "features")
        expect([0 < len(set(values)) == len(values) for values in vocabularies], "categories")
        expect(len(self.classes) > 1 and 0 <= self.benign < len(self.classes), "classes")
        expect({type(name) for name in self.classes} in ({str}, {int}, {bool}, {float}), "classes")
        self.model.check(self.encoder.n_categories, len(self.classes))
        self.calibration.check()
        if self.reference:
            self.reference.check(self.encoder.n_categories)
        expect(
            self.false_alarm_rate is None or 0 < self.false_alarm_rate <= 0.5, "false-alarm rate"
        )

    def __repr__(self) -> str:
        return f"Detector(features={self.features}, threshold={self.threshold:.4g})"


def load(path: str | os.PathLike[str]) -> Detector:
    """Read a saved detector. No code in the file is ever run, and every array is checked."""
    return read_object(path, Detector, FORMAT_VERSION)
