"""One method on one outer fold, the unit of work of a comparison, and its checkpoint."""

import time
from dataclasses import asdict, astuple, dataclass, replace
from math import nan
from typing import Any

import numpy as np

from driftsieve.analysis.comparison import FIGURES, FoldResult
from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.detector.calibration import Calibration
from driftsieve.errors import InputError
from driftsieve.learners.base import Learner, Prediction
from driftsieve.models.base import attack_score, likeliest_attack
from driftsieve.search.checkpoint import Checkpoint, digest
from driftsieve.search.metrics import METRICS, Alerts, GroundTruth, Outcome, make_metric
from driftsieve.selection.method import Method
from driftsieve.workflows.compare.partition import FoldPartition
from driftsieve.workflows.methods import learner_for
from driftsieve.workflows.options import Options

# Rename this when a method changes, so that old results are not reused. "runs" and "runs 2" have
# been used.
_SECTION = "runs 3"
_SHARED = ("seed", "model", "max_features", "require", "costs", "max_cost", "settings")


@dataclass(frozen=True)
class FoldJob:
    """Everything but the data that decides one result. It can be sent to another process."""

    name: str
    method: Method
    model: Any
    metric: Any
    repeat: int
    number: int  # the fold's
    seed: int
    fold: Fold
    parts: FoldPartition
    false_alarm_rate: float | None


class _AtThreshold(Outcome):
    """An outcome whose alerts follow the predicted class, which the threshold has set."""

    @property
    def alerts(self) -> Alerts:
        return Alerts.of_confusion(self.confusion, self.truth.benign)


def run_fold(data: Dataset, job: FoldJob) -> FoldResult:
    """Select, train and test. A failure is a result too, so that other methods keep theirs."""
    train, test = job.fold
    result = FoldResult(job.name, job.repeat, job.number, job.seed, len(train), len(test))
    try:
        return replace(result, **_measure(data, job))
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return replace(result, error=f"{kind}{error}")


def _measure(data: Dataset, job: FoldJob) -> dict[str, Any]:
    held = job.parts.threshold_rows
    taught = job.fold.train[~np.isin(job.fold.train, held)]
    training, known = _without_absent_classes(data.take_rows(taught))
    method = job.method.with_params(random_state=job.seed)
    run = method.start(training)
    started, selected, evaluations = time.perf_counter(), nan, None

    def choose(subset: Dataset, found: Learner | None) -> Learner:
        # A method asks for its learner once it has its features. One that brings its own never
        # asks, and all its time counts as training.
        nonlocal selected, evaluations
        selected, evaluations = time.perf_counter(), run.evaluations
        return learner_for(job.model, run, subset, found)

    trained = method.train(training, run, choose)
    finished = time.perf_counter()
    if run.clock.interrupted:
        raise KeyboardInterrupt
    test = data.take(job.fold.test, trained.columns)
    probabilities = np.zeros((test.n_rows, test.n_classes))
    probabilities[:, known] = trained.model.probabilities(test.matrix, run.n_jobs)
    seconds = {
        "select": selected - started,
        "train": finished - float(np.fmax(selected, started)),
        "predict": time.perf_counter() - finished,
    }

    threshold, predicted = None, probabilities.argmax(axis=1).astype(np.int32)
    if job.false_alarm_rate is not None:
        matrix = data.matrix.take(held, trained.columns)
        scores = trained.model.scores(matrix, training.benign, run.n_jobs)
        calibration = Calibration.of(scores, data.is_attack[held], trained.out_of_fold)
        threshold = calibration.threshold(job.false_alarm_rate)
        predicted = likeliest_attack(np.delete(probabilities, test.benign, 1), test.benign)
        predicted[attack_score(probabilities, test.benign) <= threshold] = test.benign
    metric, benign_share = make_metric(job.metric), 1 - training.is_attack.mean()
    metrics = {name: METRICS[name] for name in FIGURES} | {metric.name: metric}

    def outcome(rows: np.ndarray) -> Outcome:
        truth = GroundTruth(test.y[rows], test.classes, test.benign, benign_share)
        prediction = Prediction(lambda: probabilities[rows], predicted[rows])
        kind = Outcome if threshold is None else _AtThreshold
        return kind(truth, prediction, lambda: test.matrix.take_rows(rows).values)

    def figures(of: Outcome) -> dict[str, float]:
        return {name: float(each.measure(of)) for name, each in metrics.items()}

    def of_part(rows: np.ndarray) -> dict[str, float]:
        """A user's metric may refuse a few rows, such as those of one class."""
        try:
            return figures(outcome(rows))
        except (ValueError, InputError):
            return dict.fromkeys(metrics, nan)

    def of_period(rows: np.ndarray) -> dict[str, Any]:
        own = outcome(rows)
        cells = np.c_[np.argwhere(own.confusion), own.confusion[own.confusion > 0]].tolist()
        return {"figures": of_part(rows), "alerts": [*astuple(own.alerts)], "confusion": cells}

    rests = list(map(of_part, job.parts.without_each_block()))
    return {
        "model": trained.model_name if len(trained.columns) else None,
        "features": test.names.tolist(),
        "figures": figures(outcome(np.arange(test.n_rows))),
        "evaluations": run.evaluations if evaluations is None else evaluations,
        "cut_short": run.cut_short,
        "seconds": seconds,
        "n_attacks": int(test.is_attack.sum()),
        "threshold": threshold,
        "jackknife": {name: [each[name] for each in rests] for name in metrics},
        "periods": {name: of_period(rows) for name, rows in job.parts.periods.items()},
    }


def _without_absent_classes(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """Hide the classes that only test rows have. Also returns the indices of the kept classes."""
    known = np.union1d(np.flatnonzero(data.class_counts), [data.benign])
    y, benign = np.searchsorted(known, data.y), int(np.searchsorted(known, data.benign))
    return replace(data, y=y.astype(np.int32), classes=data.classes[known], benign=benign), known


class FoldCheckpoint:
    """Saves each result under a hash of its job, so that methods and repeats can be added later."""

    def __init__(self, data: Dataset, options: Options, **protocol: Any) -> None:
        shared = {name: getattr(options, name) for name in _SHARED}
        settings = {"data": data, "job": "compare", **shared, **protocol}
        self._checkpoint = Checkpoint(options.checkpoint, settings)

    def find(self, job: FoldJob) -> FoldResult | None:
        saved = self._checkpoint.section(_SECTION).get(digest(job))
        return saved and FoldResult(**saved)

    def add(self, job: FoldJob, result: FoldResult) -> None:
        """Save a result, unless it failed or was cut short and so should be tried again."""
        if not result.error and not result.cut_short:
            self._checkpoint.add(_SECTION, {digest(job): asdict(result)})
