"""Encoder, model and threshold: all that scoring needs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftsieve.data.encoding import Encoder
from driftsieve.data.frames import to_table
from driftsieve.data.labels import LabelRule
from driftsieve.data.matrix import Matrix
from driftsieve.data.roles import Roles
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.ranking import rank_entities
from driftsieve.detector.reasons import contributions
from driftsieve.detector.recipe import Recipe
from driftsieve.detector.reference import Reference
from driftsieve.detector.scoring import Scoring, score_batches, without_quiet_rows
from driftsieve.detector.storage import read_object, write_object
from driftsieve.display import Displayed
from driftsieve.io.sandbox import is_report_feature
from driftsieve.models.base import Model, expect, expect_array

FORMAT_VERSION = 2


class Verdicts(NamedTuple):
    score: np.ndarray  # float64 in [0, 1]; higher is more malicious
    alert: np.ndarray
    predicted: np.ndarray  # a place in `classes`: the likeliest attack if alerted, else benign
    credibility: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Detector(Displayed):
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
    typical_benign: np.ndarray | None = None  # float32 [features]
    labels: LabelRule = field(default_factory=LabelRule)
    recipe: Recipe = field(default_factory=Recipe)
    fit_result: Any = field(default=None, metadata={"stored": False})

    @property
    def features(self) -> list[str]:
        return list(self.encoder.names)

    def label_rule(self, benign: Any = None, unlabelled: Any = None) -> LabelRule:
        """How the labels of later rows are read: as in fitting, but for what is given."""
        return self.labels.knowing(self.classes, self.benign).given(benign, unlabelled)

    @property
    def threshold(self) -> float:
        """A row alerts if its score is above this."""
        return self.calibration.threshold(self.false_alarm_rate)

    @property
    def baseline(self) -> np.ndarray:
        """The encoded row that reasons start from. Models take a missing value for a usual one."""
        unknown = np.full(len(self.encoder.names), np.nan, np.float32)
        return unknown if self.typical_benign is None else self.typical_benign

    @property
    def baseline_score(self) -> float:
        row = Matrix(self.baseline[None].copy(order="F"), self.encoder.n_categories)
        return float(self.judge(row).score[0])

    def score(
        self,
        table: Any,
        *,
        keep: str | Sequence[str] = (),
        alerts_only: bool = False,
        **keywords: Any,
    ) -> pl.DataFrame:
        """`score`, `alert`, `predicted` and `credibility` for each row of a table or of files.

        Only the detector's features are needed. A row that cannot be read has nulls there, and the
        cause in `error`. `keep` carries columns through. `explain=True` adds each alert's three
        strongest reasons, and `false_alarm_rate` replaces the fitted one; `scoring.Scoring` lists
        these keywords.
        """
        keep = [keep] if isinstance(keep, str) else keep
        batches = score_batches(self, table, Scoring(**keywords), keep)
        shown = map(without_quiet_rows, batches) if alerts_only else batches
        return pl.concat(list(shown), how="vertical_relaxed")

    def rank(
        self, table: Any, *, group: str | None = None, time: str | None = None, **keywords: Any
    ) -> pl.DataFrame:
        """A row per user or host, highest `peak_score` first. The columns default to the fitted
        ones, and the other keywords are those of `score`.
        """
        return rank_entities(self, table, Scoring(**keywords), group, time)

    def contributions(self, table: Any, *, jobs: int | None = None) -> pl.DataFrame:
        """A column per feature. Each row adds up to its score less `baseline_score`."""
        table = to_table(table, text_columns=list(self.encoder.vocabularies))
        matrix = self.encoder.encode(table)
        found = contributions(self.model, self.benign, self.baseline, matrix, jobs)
        return pl.DataFrame(found.score, self.features, orient="row")

    def judge(
        self, matrix: Matrix, false_alarm_rate: float | None = None, jobs: int | None = None
    ) -> Verdicts:
        if false_alarm_rate is not None:
            self.calibration.require(false_alarm_rate)
        threshold = self.calibration.threshold(false_alarm_rate or self.false_alarm_rate)
        score, attacks = self.model.assess(matrix, self.benign, threshold, jobs)
        alert, predicted = score > threshold, np.full(len(score), self.benign, np.int32)
        predicted[alert] = attacks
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
        expect(np.isfinite([*self.encoder.offsets.values()]), "offsets")
        self.model.check(self.encoder.n_categories, len(self.classes))
        self.calibration.check()
        baseline, sizes = np.nan_to_num(self.baseline, posinf=np.inf), self.encoder.n_categories
        expect_array(baseline, np.float32, sizes.shape, "typical row")
        expect((sizes == 0) | (baseline >= 0) & (baseline < sizes), "typical row")
        if self.reference:
            self.reference.check(self.encoder.n_categories)
        expect(
            self.false_alarm_rate is None or 0 < self.false_alarm_rate <= 0.5, "false-alarm rate"
        )

    def __repr__(self) -> str:
        return f"Detector(features={self.features}, threshold={self.threshold:.4g})"


def load(path: str | os.PathLike[str]) -> Detector:
    """Read a saved detector. No code in the file is ever run, and every array is checked."""
    return read_object(path, Detector, FORMAT_VERSION, _from_format_1)


def _from_format_1(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """It kept the recipe among its notes, and knew of gaps only by the sample for `drift`."""
    if "recipe" in content:
        return
    recipe = content["recipe"] = dict(content["training"].get("recipe", {}))
    for name in ("ignore", "use", "only", "require"):
        recipe[name] = list(map(str, recipe[name])) if name in recipe else None
    encoder, reference = content["encoder"], content["reference"]
    names, vocabularies = encoder["names"], encoder["vocabularies"]
    # The first bin counts missing numbers, and categories that are rare or unseen.
    n_odd = dict(zip(names, arrays[reference["counts"]][:, 0], strict=True))
    with_gaps = [name for name in names if n_odd[name] or "" in vocabularies.get(name, ())]
    encoder.update(
        counts=list(filter(is_report_feature, names)),
        closed=[name for name in vocabularies if not n_odd[name]],
        decimal=recipe.get("decimal"),
        date_order=recipe.get("date_order"),
        with_gaps=with_gaps,
        has_empty_rows=with_gaps == names,
    )
