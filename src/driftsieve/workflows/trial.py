"""A trained model as a detector, and its figures on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from driftsieve.analysis.earliness import Earliness
from driftsieve.analysis.evasion import quick_evasion
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.periods import Periods
from driftsieve.data.dataset import Dataset
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.io.times import TIME
from driftsieve.learners.prototypes import Prototypes, left_out_scores, without_outbreak
from driftsieve.methods.info_gain import information_gain
from driftsieve.models.prototypes import PrototypeModel
from driftsieve.search.metrics import alarm_rates, low_alarm_shares
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import descending
from driftsieve.selection.method import Trained
from driftsieve.workflows.held_out import Plan
from driftsieve.workflows.prepare import Prepared

_FEWEST_RIVALS, _MOST_RIVAL_CELLS = 500, 100_000_000
_MATERIAL, _SURE = 0.04, 2.5  # a clear loss is beyond this share of attacks, and standard errors
_MOST_RESERVED = 0.75  # a greater excess is a sudden change, which the final model has learned


@dataclass(frozen=True)
class Trial:
    prepared: Prepared
    plan: Plan
    false_alarm_rate: float | None
    run: Run

    def detector(self, trained: Trained, calibration: np.ndarray) -> Detector:
        """With its threshold from the `calibration` rows."""
        data = self.prepared.data
        matrix = data.matrix.take(calibration, trained.columns)
        model, learner = trained.model, trained.learner
        if isinstance(learner, Prototypes) and isinstance(model, PrototypeModel):
            scores = left_out_scores(model, matrix, self.run.n_jobs)
        else:
            scores = model.scores(matrix, data.benign, self.run.n_jobs)
        if runs := self.prepared.runs:  # an alert at any of its starts is a run's alert
            peaks = runs.peaks(calibration, scores)
            calibration, scores = calibration[peaks], scores[peaks]
        held_out = Calibration.of(scores, data.is_attack[calibration], trained.out_of_fold)
        if isinstance(learner, Prototypes) and self.prepared.is_presumed:
            usual = np.sort(without_outbreak(scores, learner.trim))
            held_out = Calibration(usual, usual[:0], is_presumed=True)
        return Detector(
            self.prepared.encoder.take(trained.columns),
            trained.model,
            data.classes.tolist(),
            data.benign,
            held_out,
            self.false_alarm_rate,
            self.prepared.roles,
            training={},
        )

    def verdicts(self, trained: Trained) -> Verdicts:
        """On `plan.tested`."""
        matrix, parts = self.prepared.data.matrix, []
        for calibration, test in self.plan.tests:
            detector = self.detector(trained, calibration)
            parts.append(
                detector.classify(matrix.take(test, trained.columns), jobs=self.run.n_jobs)
            )
        return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def evaluation(self, verdicts: Verdicts, rows: np.ndarray | slice = slice(None)) -> Evaluation:
        data = self.prepared.data
        outcomes = data.y[self.plan.tested[rows]], verdicts.predicted[rows], verdicts.score[rows]
        if (weights := self.prepared.weights) is not None:
            weights = weights[self.plan.tested[rows]]
        return Evaluation.of(data.classes.tolist(), data.benign, *outcomes, weights)

    def by_period(self, verdicts: Verdicts) -> Evaluation:
        """The evaluation with its periods, if there are times, and each one's mean credibility."""
        whole, times = self.evaluation(verdicts), self.prepared.data.time
        if runs := self.prepared.runs:
            tested, is_attack = self.plan.tested, self.prepared.data.is_attack
            outcomes = is_attack[tested], verdicts.alert, verdicts.score
            whole = replace(whole, earliness=Earliness.of(runs.take_rows(tested), *outcomes))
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

    def reserve(self, verdicts: Verdicts) -> float:
        """The share of the false-alarm budget to set aside, if the later rows clearly broke it.

        Benign rows that changed within the table will go on changing, by about as much.
        """
        rate, is_attack = self.false_alarm_rate, self.prepared.data.is_attack
        alarms = verdicts.alert[~is_attack[self.plan.tested]]
        if rate is None or not len(alarms) or self.prepared.runs:
            return 0.0
        n_calibrating = max(1, int((~is_attack[self.plan.tests[0][0]]).sum()))
        noise = np.sqrt(rate * (1 / len(alarms) + 1 / n_calibrating))
        if alarms.mean() <= rate + _SURE * noise:
            return 0.0
        return min(float(1 - rate / alarms.mean()), _MOST_RESERVED)

    def padding(self, trained: Trained, verdicts: Verdicts) -> dict[str, float] | None:
        """How easily a model of flags is evaded, unless the user has said what can be added."""
        data, tested = self.prepared.data, self.plan.tested
        matrix = data.matrix.take_columns(trained.columns)
        caught, flags = tested[data.is_attack[tested] & verdicts.alert], matrix.is_flag
        if data.raisable is not None or not len(caught) or flags.mean() < 0.5:
            return None
        detector = self.detector(trained, self.plan.tests[0][0])
        return quick_evasion(
            detector, matrix.take_rows(caught), np.flatnonzero(flags), self.run.n_jobs
        )

    def widened(self, tried: Trained, rows: Dataset, space: Space | None = None) -> Trained:
        """The same learner on every feature. Within `space`, or of a table too wide, on those
        tried and the most informative others."""
        most = max(_FEWEST_RIVALS, _MOST_RIVAL_CELLS // rows.n_rows)
        is_tried = np.isin(np.arange(rows.n_features), tried.columns)
        space = space or Space(rows.n_features, is_tried, np.ones(rows.n_features))
        space = replace(space, max_size=min(most, space.max_size), required=is_tried)
        if not space.additions(is_tried).any():
            return tried
        if not space.allows(mask := np.ones(rows.n_features, bool)):
            mask = space.fill(descending(information_gain(rows, self.run.n_jobs)))
        return self.refit(Trained(np.flatnonzero(mask), tried.model, tried.learner), rows)

    def completed(self, detector: Detector, trained: Trained, rows: Dataset) -> Detector:
        """The detector with a model of all `rows`, the held-out ones too.

        Their scores from the first model still set the threshold. But copies of one row share a
        score, and would all alert if it rose a little, so the higher of the two scores counts.
        """
        whole = self.detector(self.refit(trained, rows), self.plan.calibration)
        first, second = detector.calibration, whole.calibration
        benign_scores = np.maximum(first.benign_scores, second.benign_scores)
        return replace(whole, calibration=replace(first, benign_scores=benign_scores))

    def refit(self, trained: Trained, rows: Dataset) -> Trained:
        rows = rows.with_sample_weights().take_columns(trained.columns)
        return replace(trained, model=trained.learner.fit(rows, self.run.seed, self.run.n_jobs))


def is_clearly_worse(is_attack: np.ndarray, own: Verdicts, other: Verdicts) -> bool:
    """In detection less false alarms at each one's own threshold, in quality, or in AUC."""
    alerts = other.alert.astype(float) - own.alert
    tests = [[side for side in (alerts[is_attack], -alerts[~is_attack]) if len(side)]]
    if len(tests[0]) == 2:
        tests += [
            [low_alarm_shares(is_attack, other.score) - low_alarm_shares(is_attack, own.score)],
            [alarm_rates(is_attack, own.score) - alarm_rates(is_attack, other.score)],
        ]
    return any(map(_is_clear, tests))


def _is_clear(losses: list[np.ndarray]) -> bool:
    """For the sum of these means. A few rows that happen to agree do not rule out noise."""
    noise = np.sqrt(sum((each.var() + 1 / len(each)) / len(each) for each in losses))
    return bool(sum(each.mean() for each in losses) > max(_MATERIAL, _SURE * noise))
