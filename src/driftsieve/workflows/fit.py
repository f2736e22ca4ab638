"""The main job: from a labelled table to a detector, with figures from rows that chose nothing."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from driftsieve import __version__
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.periods import Periods
from driftsieve.analysis.worth import sample_for_worth
from driftsieve.data.audit import Finding
from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import require_rows
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.detector.reasons import typical_benign
from driftsieve.detector.reference import Reference
from driftsieve.errors import notes
from driftsieve.io.times import TIME
from driftsieve.learners.registry import learner_name
from driftsieve.models.base import attack_score
from driftsieve.selection.base import falling
from driftsieve.selection.info_gain import information_gain
from driftsieve.selection.method import Method, Trained
from driftsieve.selection.run import Run
from driftsieve.workflows.held_out import Trial, calibration_rows, plan_trial
from driftsieve.workflows.methods import make_method, method_name, train
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import Prepared, prepare
from driftsieve.workflows.recipe import write_recipe
from driftsieve.workflows.select import MIN_ROWS

_FEWEST_RIVALS, _MOST_RIVAL_CELLS = 500, 100_000_000


@dataclass(frozen=True)
class FitResult:
    """What fitting found, beyond the detector."""

    held_out: Evaluation  # the method's features
    all_features: Evaluation  # the same kind of model on every feature, on the same rows
    held_out_rows: str  # which rows those are, in words
    evaluations: int
    cut_short: bool
    history: list[tuple[int, float]]  # of the last search: subsets proposed, best merit
    curve: list[dict[str, Any]]
    findings: list[Finding]
    left_out: list[Finding]
    tested: np.ndarray  # the held-out rows' places among the labelled rows
    outcomes: Verdicts  # of the method's features on each of them
    credibility: dict[str, float]  # its mean in each period of `held_out`
    trial_features: list[str]  # those that `held_out` is of; with a time column, chosen earlier
    fading: list[str]  # features that the method set aside because they fade with time
    spared: Dataset | None  # rows that the final model did not learn from, for `measure_worth`


def fit(table: Any, *, false_alarm_rate: float | None = None, **keywords: Any) -> Detector:
    """Choose features and train a detector on a polars or pandas table, or on files.

    Keywords are the command's options, as listed in `workflows.options.Options`. With
    `false_alarm_rate`, the threshold is set so that this share of benign rows alerts. The
    detector's `fit_result` holds the figures from held-out rows.
    """
    options = Options(**keywords)
    prepared = prepare(table, options)
    return fit_prepared(prepared, make_method(options, prepared), options, false_alarm_rate)


def fit_prepared(
    prepared: Prepared,
    method: Method,
    options: Options,
    false_alarm_rate: float | None,
    plan: Callable[[Dataset, np.ndarray], Trial] = plan_trial,
    repeats: np.ndarray | None = None,
) -> Detector:
    """Without a time column, one set of held-out rows gives the threshold and the figures.

    With one, the figures have to come from the latest rows, but those are the rows that a detector
    most needs. So the method runs twice: on the past, to be judged, and then on all periods.
    `repeats` says how many times each row counts in training.
    """
    data = prepared.data
    require_rows(data, MIN_ROWS, "folds and held-out rows")
    run = method.start(data, job="fit", model=options.model, false_alarm_rate=false_alarm_rate)
    is_calibration = calibration_rows(data, false_alarm_rate, run.seed)

    def detector_of(trained: Trained, rows: np.ndarray) -> Detector:
        matrix = data.matrix.take_columns(trained.columns).take_rows(rows)
        scores = attack_score(trained.model.probabilities(matrix, run.n_jobs), data.benign)
        return Detector(
            prepared.encoder.take(trained.columns),
            trained.model,
            data.classes.tolist(),
            data.benign,
            Calibration.of(scores, data.is_attack[rows]),
            false_alarm_rate,
            prepared.roles,
            training={},
        )

    def verdicts_of(trained: Trained) -> Verdicts:
        features = data.matrix.take_columns(trained.columns)
        verdicts = [
            detector_of(trained, calibration).judge(features.take_rows(test), jobs=run.n_jobs)
            for calibration, test in trial.tests
        ]
        return Verdicts(*map(np.concatenate, zip(*verdicts, strict=True)))

    def judged(verdicts: Verdicts, rows: np.ndarray | slice = slice(None)) -> Evaluation:
        outcomes = data.y[tested][rows], verdicts.predicted[rows], verdicts.score[rows]
        return Evaluation.of(data.classes.tolist(), data.benign, *outcomes)

    def repeated(rows: Dataset, is_left_out: np.ndarray) -> Dataset:
        if repeats is None:
            return rows
        return rows.take_rows(np.repeat(np.arange(rows.n_rows), repeats[~is_left_out]))

    trial = plan(data, is_calibration)
    tested = np.concatenate([test for _, test in trial.tests])
    is_tested = np.bincount(tested, minlength=data.n_rows) > 0
    trial = replace(trial, training=repeated(trial.training, is_calibration | is_tested))
    deadline = run.clock.deadline
    if data.time is not None:
        run.clock.deadline = time.monotonic() + 0.4 * run.clock.remaining
    tried = final = train(method, options.model, trial.training, run)
    run.clock.deadline = deadline
    if data.time is not None and not run.clock.interrupted:
        rows = data.take_rows(np.flatnonzero(~is_calibration))
        final = train(method, options.model, repeated(rows, is_calibration), run)
    cut_short = run.cut_short
    if cut_short:
        notes.warning("the search was cut short; the features are the best found by then")

    outcomes = verdicts_of(tried)
    held_out = all_features = judged(outcomes)
    rivals = _all_features(trial.training, run)
    if len(tried.columns) < len(rivals):
        model = tried.learner.fit(trial.training.take_columns(rivals), run.seed, run.n_jobs)
        all_features = judged(verdicts_of(Trained(rivals, model, tried.learner)))
    is_unseen = _is_unseen(data, tested)
    unit, periods = _periods(data, tested)
    by_period = {name: judged(outcomes, rows) for name, rows in periods.items()}
    selected = data.take_columns(final.columns)
    result = FitResult(
        replace(held_out, period_unit=unit, periods=by_period),
        all_features,
        trial.description,
        run.evaluations,
        cut_short,
        run.searches[-1].history if run.searches else [],
        getattr(method, "curve_", []),
        prepared.findings,
        prepared.left_out,
        tested,
        outcomes,
        {name: float(outcomes.credibility[rows].mean()) for name, rows in periods.items()},
        data.names[tried.columns].tolist(),
        data.names[np.flatnonzero(getattr(method, "fading_", []))].tolist(),
        sample_for_worth(selected, np.flatnonzero(is_calibration), run.seed),
    )
    training = {
        "driftsieve": __version__,
        "method": method_name(options.method),
        "model": learner_name(final.learner),
        "seed": run.seed,
        "rows": data.n_rows,
        "labelled_rows": prepared.n_labelled,
        "searched_rows": run.searched_rows,
        "unlabelled_rows": prepared.n_unlabelled,
        "candidates": data.n_features,
        "held_out_rows": trial.description,
        "held_out": held_out.figures(),
        "held_out_unseen": judged(outcomes, is_unseen).figures() if is_unseen.any() else None,
        "all_features_count": max(len(rivals), len(tried.columns)),
        "all_features": all_features.figures(),
        "curve": result.curve,
        "recipe": write_recipe(options, method, prepared),
    }
    detector = detector_of(final, np.flatnonzero(is_calibration))
    return replace(
        detector,
        training=training,
        reference=Reference.of(
            selected, prepared.plain_rows, partial(detector.judge, jobs=run.n_jobs), run.seed
        ),
        typical_benign=typical_benign(selected, final.model),
        fit_result=result,
    )


def _all_features(data: Dataset, run: Run) -> np.ndarray:
    """Every feature, or the most informative of a table too wide to make dense for a baseline."""
    most = max(_FEWEST_RIVALS, _MOST_RIVAL_CELLS // data.n_rows)
    if data.n_features <= most:
        return np.arange(data.n_features)
    return np.sort(falling(information_gain(data, run.n_jobs))[:most])


def _periods(data: Dataset, tested: np.ndarray) -> tuple[str | None, dict[str, np.ndarray]]:
    """A unit of time, and each period's places in `tested`, in order of time."""
    if data.time is None:
        return None, {}
    periods = Periods(None)
    starts = periods.place(pl.Series(data.time[tested]).cast(TIME))
    periods.settle()
    names = periods.name(starts)
    return periods.unit, {
        name: (names == name).arg_true().to_numpy() for name in names.unique().sort()
    }


def _is_unseen(data: Dataset, tested: np.ndarray) -> np.ndarray:
    """Bool [tested rows]: no row outside them has the same features."""
    n_others = np.bincount(np.delete(data.copies, tested), minlength=data.n_rows)
    return n_others[data.copies[tested]] == 0
