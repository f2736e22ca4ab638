"""One method on one outer fold, the unit of work of a comparison, and its checkpoint."""

import time
from dataclasses import asdict, dataclass, replace
from math import nan
from typing import Any

import numpy as np

from driftsieve.analysis.comparison import FoldResult
from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.errors import InputError
from driftsieve.learners.base import Learner, Prediction
from driftsieve.search.checkpoint import Checkpoint, digest
from driftsieve.search.metrics import METRICS, Outcome, Truth, make_metric
from driftsieve.selection.method import Method
from driftsieve.workflows.methods import learner_for
from driftsieve.workflows.prepare import Options

FIGURES = ("detection_rate", "false_alarm_rate", "precision", "f1", "accuracy", "auc", "macro_f1")
_JACKKNIFE_BLOCKS = 20
# Renamed when a method changes, whose saved results would pass for its own. "runs" is taken.
_SECTION = "runs 2"
_SHARED = ("seed", "model", "max_features", "require", "costs", "max_cost", "settings")


@dataclass(frozen=True)
class FoldJob:
    """With the rows, all that decides a result. It can be sent to another process."""

    name: str
    method: Method
    model: Any
    metric: Any
    repeat: int
    number: int  # the fold's
    seed: int
    fold: Fold
    is_only_fold: bool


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
    training, known = _without_absent_classes(data.take_rows(job.fold.train))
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
    test = data.take_columns(trained.columns).take_rows(job.fold.test)
    probabilities = np.zeros((test.n_rows, test.n_classes))
    probabilities[:, known] = trained.model.probabilities(test.matrix, run.n_jobs)
    seconds = {
        "select": selected - started,
        "train": finished - float(np.fmax(selected, started)),
        "predict": time.perf_counter() - finished,
    }

    def outcome(rows: np.ndarray) -> Outcome:
        truth = Truth(test.y[rows], test.classes, test.benign, 1 - training.is_attack.mean())
        prediction = Prediction(lambda: probabilities[rows])
        return Outcome(truth, prediction, lambda: test.matrix.take_rows(rows).values)

    metric, whole = make_metric(job.metric), outcome(np.arange(test.n_rows))
    metrics = {name: METRICS[name] for name in FIGURES} | {metric.name: metric}
    rests = _jackknife_rows(data, job.fold.test) if job.is_only_fold else []
    return {
        "model": trained.model_name if len(trained.columns) else None,
        "features": test.names.tolist(),
        "figures": {name: float(each.measure(whole)) for name, each in metrics.items()},
        "evaluations": run.evaluations if evaluations is None else evaluations,
        "cut_short": run.cut_short,
        "seconds": seconds,
        "jackknife": [float(metric.measure(outcome(rows))) for rows in rests],
    }


def _without_absent_classes(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """No method is to know of a class that only test rows have. Also gives the kept places."""
    known = np.union1d(np.flatnonzero(data.class_counts), [data.benign])
    y, benign = np.searchsorted(known, data.y), int(np.searchsorted(known, data.benign))
    return replace(data, y=y.astype(np.int32), classes=data.classes[known], benign=benign), known


def _jackknife_rows(data: Dataset, test: np.ndarray) -> list[np.ndarray]:
    """Places in `test`, less each block in turn. A group or a row's copies form part of one."""
    units = (data.copies if data.groups is None else data.groups)[test]
    distinct, places = np.unique(units, return_inverse=True)
    n_blocks = min(_JACKKNIFE_BLOCKS, len(distinct))
    blocks = np.random.default_rng(0).permutation(len(distinct))[places] % n_blocks
    return [np.flatnonzero(blocks != block) for block in range(n_blocks) if n_blocks > 1]


class FoldLog:
    """A result is filed under all that decides it, so methods and repeats can be added later."""

    def __init__(self, data: Dataset, options: Options, **protocol: Any) -> None:
        shared = {name: getattr(options, name) for name in _SHARED}
        settings = {"data": data, "job": "compare", **shared, **protocol}
        self._checkpoint = Checkpoint(options.checkpoint, settings)

    def find(self, job: FoldJob) -> FoldResult | None:
        saved = self._checkpoint.section(_SECTION).get(digest(job))
        return saved and FoldResult(**saved)

    def add(self, job: FoldJob, result: FoldResult) -> None:
        """A run that failed or was cut short gets another try."""
        if not result.error and not result.cut_short:
            self._checkpoint.add(_SECTION, {digest(job): asdict(result)})
