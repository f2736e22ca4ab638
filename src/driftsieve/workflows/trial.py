"""A trained model as a detector, and its figures on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.periods import Periods
from driftsieve.data.dataset import Dataset
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.io.times import TIME
from driftsieve.methods.info_gain import information_gain
from driftsieve.search.run import Run
from driftsieve.selection.base import descending
from driftsieve.selection.method import Trained
from driftsieve.workflows.held_out import Plan
from driftsieve.workflows.prepare import Prepared

_FEWEST_RIVALS, _MOST_RIVAL_CELLS = 500, 100_000_000


@dataclass(frozen=True)
class Trial:
    prepared: Prepared
    plan: Plan
    false_alarm_rate: float | None
    run: Run

    def detector(self, trained: Trained, calibration: np.ndarray) -> Detector:
        """With its threshold from the `calibration` rows."""
        data = self.prepared.data
        matrix = data.matrix.take_columns(trained.columns).take_rows(calibration)
        scores = trained.model.scores(matrix, data.benign, self.run.n_jobs)
        return Detector(
            self.prepared.encoder.take(trained.columns),
            trained.model,
            data.classes.tolist(),
            data.benign,
            Calibration.of(scores, data.is_attack[calibration]),
            self.false_alarm_rate,
            self.prepared.roles,
            training={},
        )

    def verdicts(self, trained: Trained) -> Verdicts:
        """On `plan.tested`."""
        matrix, parts = self.prepared.data.matrix.take_columns(trained.columns), []
        for calibration, test in self.plan.tests:
            detector = self.detector(trained, calibration)
            parts.append(detector.judge(matrix.take_rows(test), jobs=self.run.n_jobs))
        return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def evaluation(self, verdicts: Verdicts, rows: np.ndarray | slice = slice(None)) -> Evaluation:
        data = self.prepared.data
        outcomes = data.y[self.plan.tested[rows]], verdicts.predicted[rows], verdicts.score[rows]
        return Evaluation.of(data.classes.tolist(), data.benign, *outcomes)

    def by_period(self, verdicts: Verdicts) -> Evaluation:
        """The evaluation with its periods, if there are times, and each one's mean credibility."""
        whole, times = self.evaluation(verdicts), self.prepared.data.time
        if times is None:
            return whole
        periods = Periods(None)
        starts = periods.place(pl.Series(times[self.plan.tested]).cast(TIME))
        periods.settle()
        names = periods.name(starts)
        places = {name: (names == name).arg_true().to_numpy() for name in names.unique().sort()}
        parts = {name: self.evaluation(verdicts, rows) for name, rows in places.items()}
        credibility = {name: float(verdicts.credibility[at].mean()) for name, at in places.items()}
        return replace(whole, period_unit=periods.unit, periods=parts, credibility=credibility)

    def on_unseen_rows(self, verdicts: Verdicts) -> Evaluation | None:
        """On the tested rows whose features no other row has."""
        copies, tested = self.prepared.data.copies, self.plan.tested
        n_others = np.bincount(np.delete(copies, tested), minlength=len(copies))
        is_unseen = n_others[copies[tested]] == 0
        return self.evaluation(verdicts, is_unseen) if is_unseen.any() else None

    def rival(self, tried: Trained, rows: Dataset) -> Trained:
        """The same learner on every feature, or on the most informative of a table too wide."""
        most = max(_FEWEST_RIVALS, _MOST_RIVAL_CELLS // rows.n_rows)
        if len(tried.columns) >= min(most, rows.n_features):
            return tried
        columns = np.arange(rows.n_features)
        if rows.n_features > most:
            columns = np.sort(descending(information_gain(rows, self.run.n_jobs))[:most])
        rows = rows.weighed().take_columns(columns)
        model = tried.learner.fit(rows, self.run.seed, self.run.n_jobs)
        return Trained(columns, model, tried.learner)
