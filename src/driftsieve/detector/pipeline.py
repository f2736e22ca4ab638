"""The part of a detector that turns rows into verdicts, and the options for scoring."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftsieve.data.batches import Batch
from driftsieve.data.encoding import Encoder
from driftsieve.data.frames import cluster_for
from driftsieve.data.labels import LabelRule, as_keys
from driftsieve.data.matrix import Matrix
from driftsieve.data.metadata import PAST_STEPS
from driftsieve.data.roles import Roles
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.examples import Examples, Site
from driftsieve.extract.chain import extracted, with_options
from driftsieve.extract.common import BENIGN
from driftsieve.extract.step import Step, Wanted
from driftsieve.io.names import match_names
from driftsieve.models.base import Model

_OPEN = (1e-15, 1 - 1e-15)


class Verdicts(NamedTuple):
    score: np.ndarray  # float64 in [0, 1]; higher is more malicious
    alert: np.ndarray
    predicted: np.ndarray  # a place in `classes`: the likeliest attack if alerted, else benign
    credibility: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class ScoringPipeline:
    """Steps, schema, model and threshold: the part of a detector that verdicts depend on."""

    encoder: Encoder
    model: Model
    classes: list[Any]
    benign: int  # a place in `classes`
    calibration: Calibration
    false_alarm_rate: float | None
    roles: Roles
    typical_benign: np.ndarray | None = field(default=None, kw_only=True)  # float32 [features]
    labels: LabelRule = field(default_factory=LabelRule, kw_only=True)
    steps: list[Step] = field(default_factory=list, kw_only=True)  # from raw logs to its rows
    examples: Examples | None = field(default=None, kw_only=True)  # training rows, for `adapt`
    site: Site | None = field(default=None, kw_only=True)
    # With history: a second model, for rows that have fewer earlier steps than this.
    newcomers: "ScoringPipeline | None" = field(default=None, kw_only=True)
    newcomer_steps: int = field(default=0, kw_only=True)

    @property
    def features(self) -> list[str]:
        return list(self.encoder.names)

    @property
    def threshold(self) -> float:
        """A row alerts if its score is above this."""
        return self.calibration.threshold(self.false_alarm_rate)

    @property
    def baseline(self) -> np.ndarray:
        """The encoded row from which reasons are measured.

        Without a typical benign row it is all missing values, which models treat as ordinary.
        """
        unknown = np.full(len(self.encoder.names), np.nan, np.float32)
        return unknown if self.typical_benign is None else self.typical_benign

    @property
    def known_attacks(self) -> np.ndarray:
        """Encoded rows that alert, [features, rows]; without any, the typical benign row."""
        return self.baseline[:, None]

    @property
    def keys(self) -> list[str]:
        """The entity and time columns of the rows that the steps make."""
        return [*filter(None, (self.steps[-1].entity, self.steps[-1].clock))] if self.steps else []

    def column_of(self, role: str) -> str | None:
        """The label, time or group column used in fitting, or else the one that the last step
        makes.
        """
        of_step = (
            {"time": self.steps[-1].clock, "group": self.steps[-1].entity} if self.steps else {}
        )
        return getattr(self.roles, role) or of_step.get(role)

    def steps_for(self, options: "ScoringOptions") -> list[Step]:
        labels = {k: as_keys(getattr(options, k, None)) for k in ("benign", "unlabelled")}
        reading = {"date_order": options.date_order, "decimal": options.decimal}
        return with_options(self.steps, label=options.label, **labels, **reading)

    def extracted(
        self, source: Any, options: "ScoringOptions | None" = None, wanted: Wanted = None
    ) -> Any:
        """`source` as rows that the model takes: passed through the steps, if it is raw logs."""
        options = options or ScoringOptions()
        cluster = cluster_for(options.scheduler, source)
        return extracted(with_options(self.steps_for(options), cluster=cluster), source, wanted)

    def of_newcomers(self, rows: pl.DataFrame) -> tuple[np.ndarray, Matrix] | None:
        """The positions and features of the rows with a short past, for the second model, if
        any.
        """
        if self.newcomers is None or PAST_STEPS not in rows:
            return None
        needed = self.newcomers.features
        places = (rows[PAST_STEPS].cast(pl.Float64, strict=False) < self.newcomer_steps).arg_true()
        if places.is_empty() or len(match_names(needed, rows.columns)) < len(needed):
            return None
        return places.to_numpy(), self.newcomers.encoder.parse(rows[places]).matrix

    def newcomer_odds(self, false_alarm_rate: float | None) -> float:
        """The factor on the second model's odds that makes one threshold hold for all rows."""
        both = (each.calibration for each in (self, self.newcomers or self))
        ours, theirs = np.clip([each.threshold(false_alarm_rate) for each in both], *_OPEN)
        return float(ours * (1 - theirs) / ((1 - ours) * theirs))

    def classify_batch(
        self, batch: Batch, false_alarm_rate: float | None, jobs: int | None
    ) -> Verdicts:
        """The verdicts on a batch. Rows with a short past go to the second model."""
        verdicts = self.classify(batch.matrix, false_alarm_rate, jobs)
        if self.newcomers and (found := self.of_newcomers(batch.rows)):
            rate = false_alarm_rate or self.false_alarm_rate
            own = replace(self.newcomers, false_alarm_rate=rate).classify(found[1], jobs=jobs)
            attack = own.score * self.newcomer_odds(rate)
            own = own._replace(score=attack / (attack + (1 - own.score)))
            for whole, part in zip(verdicts, own, strict=True):
                whole[found[0]] = part
        return verdicts

    def label_rule(self, benign: Any = None, unlabelled: Any = None) -> LabelRule:
        """How to read the labels of later rows: as in fitting, except for the values given."""
        if self.steps and as_keys(benign):
            benign = [*as_keys(benign), BENIGN]  # as a step writes it
        return self.labels.with_classes(self.classes, self.benign).given(benign, unlabelled)

    def classify(
        self, matrix: Matrix, false_alarm_rate: float | None = None, jobs: int | None = None
    ) -> Verdicts:
        if false_alarm_rate is not None:
            self.calibration.require(false_alarm_rate)
        threshold = self.calibration.threshold(false_alarm_rate or self.false_alarm_rate)
        score, attacks = self.model.assess(matrix, self.benign, threshold, jobs)
        alert, predicted = score > threshold, np.full(len(score), self.benign, np.int32)
        predicted[alert] = attacks
        return Verdicts(score, alert, predicted, self.calibration.credibility(score, alert))


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """The keywords shared by everything that scores rows. Those not given are as in fitting."""

    label: str | None = None
    time: str | None = None
    group: str | None = None
    false_alarm_rate: float | None = None
    date_order: str | None = None
    decimal: str | None = None
    jobs: int | None = None
    scheduler: Any = None  # a Dask scheduler's address or a client, whose workers take the files
    as_text: bool = False  # carried columns of numbers too, for output that is text anyway
