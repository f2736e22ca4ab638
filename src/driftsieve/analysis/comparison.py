"""What a comparison of methods finds: a result per method and fold, and a summary per method."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from math import nan, sqrt
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.intervals import Interval, Measured, Resampling, as_share
from driftsieve.analysis.periods import area_under_time
from driftsieve.data.audit import Finding
from driftsieve.display import Displayed
from driftsieve.search.metrics import METRICS, Alerts, macro_f1

TRIVIAL = "trivial"
_OF_ALERTS = ("detection_rate", "false_alarm_rate", "precision", "f1")
FIGURES = (*_OF_ALERTS, "accuracy", "auc", "macro_f1")


@dataclass(frozen=True)
class FoldResult:
    """One method, trained and tested once. After an `error`, nothing was measured."""

    method: str
    repeat: int
    fold: int
    seed: int
    n_train: int
    n_test: int
    error: str | None = None
    model: str | None = None
    features: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)  # by metric; NaN where undefined
    evaluations: int = 0  # subsets scored
    cut_short: bool = False  # by the budget
    seconds: dict[str, float] = field(default_factory=dict)  # to select, train and predict
    n_attacks: int = 0  # among the test rows
    threshold: float | None = None  # if a false-alarm rate was asked
    # By metric: its value without each block of the test rows in turn.
    jackknife: dict[str, list[float]] = field(default_factory=dict)
    # By period: `figures`, `alerts`, and `confusion` as [true class, predicted class, rows].
    periods: dict[str, dict[str, Any]] = field(default_factory=dict)

    def measured(self, metric: str) -> Measured:
        jackknife = np.array(self.jackknife.get(metric, []))
        return Measured(self.repeat, self.fold, self.figures[metric], jackknife)


@dataclass(frozen=True)
class FoldDates:
    """The first and last time of a fold's rows."""

    fold: int
    train_from: str
    train_to: str
    test_from: str
    test_to: str


@dataclass(frozen=True)
class Summary:
    """One method's results over the folds on which it worked. If none did, its dicts are empty."""

    method: str
    n_runs: int
    n_failed: int
    error: str | None  # the first
    n_features: float
    mean: dict[str, float]  # by metric
    spread: dict[str, float]  # the standard deviation over folds and repeats
    difference: Interval  # its metric less the baseline's, on the same rows
    stability: float  # 1 if every run chose the same features, about 0 for choices at random
    chosen: dict[str, float]  # the share of runs that chose each feature, most first
    evaluations: float
    seconds: dict[str, float]  # medians, which leave out the time to load kernels
    interval: dict[str, Interval]  # by metric
    periods: list[dict[str, Any]]  # each `period` with its `rows`, `attacks` and figures
    aut: dict[str, float]  # by metric, over the periods that hold benign and attack rows


@dataclass(frozen=True)
class Comparison(Displayed):
    summaries: list[Summary]
    runs: list[FoldResult]
    metric: str  # what the differences are in
    baseline: str  # the method that they are from
    protocol: str  # the folds, in words
    benign: str
    n_candidates: int
    seen_share: float  # of test rows, those with the very features of a training row
    interrupted: bool  # by Ctrl-C, so that some runs are missing
    left_out: list[Finding]
    false_alarm_rate: float | None  # that the thresholds were set for
    period: str | None  # the unit
    folds: list[FoldDates]  # if the rows have times

    @property
    def sign(self) -> int:
        """-1 where a lower figure is the better one."""
        return METRICS[self.metric].sign if self.metric in METRICS else 1

    def __getitem__(self, method: str) -> Summary:
        return {summary.method: summary for summary in self.summaries}[method]

    def table(self) -> pl.DataFrame:
        """A row per method, repeat and fold."""
        rows, dates = [], {each.fold: asdict(each) for each in self.folds}
        for run in self.runs:
            row = asdict(run)
            del row["jackknife"], row["periods"]
            added = {name: row.pop(name) for name in ("n_attacks", "threshold")}
            row |= row.pop("figures")
            row |= {f"{step}_seconds": value for step, value in row.pop("seconds").items()}
            row["n_features"] = None if run.error else len(run.features)
            rows.append(row | added | dates.get(run.fold, {}))
        texts = {"error": pl.String(), "features": pl.List(pl.String)}
        table = pl.DataFrame(rows, schema_overrides=texts, infer_schema_length=None)
        return table.select(pl.exclude(*texts), "features", "error").fill_nan(None)


def summarise(
    runs: list[FoldResult],
    baseline: list[FoldResult],
    metric: str,
    n_candidates: int,
    resampling: Resampling,
) -> Summary:
    """`runs` are one method's."""
    errors = [run.error for run in runs if run.error]
    done = [run for run in runs if not run.error]
    figures = _by_name([run.figures for run in done])
    seconds = _by_name([run.seconds for run in done])
    counts = Counter(feature for run in done for feature in run.features)
    periods = _by_period(done)
    whole = [each for each in periods if 0 < each["attacks"] < each["rows"]]
    return Summary(
        runs[0].method,
        len(done),
        len(errors),
        errors[0] if errors else None,
        _mean([len(run.features) for run in done]),
        {name: _mean(values) for name, values in figures.items()},
        {name: sqrt(_variance(values)) for name, values in figures.items()},
        paired_difference(done, baseline, metric, resampling),
        stability(list(counts.values()), len(done), n_candidates),
        {feature: count / len(done) for feature, count in counts.most_common()},
        _mean([run.evaluations for run in done]),
        {step: float(np.median(values or nan)) for step, values in seconds.items()},
        {name: _interval(done, name, resampling) for name in figures},
        periods,
        {name: area_under_time([each[name] for each in whole]) for name in figures},
    )


def stability(counts: list[int], n_runs: int, n_candidates: int) -> float:
    """Nogueira, Sechidis and Brown's measure, from how many runs chose each feature."""
    if n_runs < 2:
        return nan
    shares = np.array(counts) / n_runs
    variance = n_runs / (n_runs - 1) * float((shares * (1 - shares)).sum())
    size = float(shares.sum())
    return 1 - variance / (size * (1 - size / n_candidates)) if variance else 1.0


def paired_difference(
    runs: list[FoldResult], baseline: list[FoldResult], metric: str, resampling: Resampling
) -> Interval:
    """A method's gain over the baseline, paired by fold and block so that shared noise cancels."""
    others = {(run.repeat, run.fold): run.measured(metric) for run in baseline if not run.error}
    gains = [
        own._replace(value=own.value - other.value, jackknife=own.jackknife - other.jackknife)
        for own in (run.measured(metric) for run in runs)
        if (other := others.get((own.repeat, own.fold)))
    ]
    return resampling.interval(gains)


def _interval(runs: list[FoldResult], metric: str, resampling: Resampling) -> Interval:
    interval = resampling.interval([run.measured(metric) for run in runs])
    if metric not in FIGURES:
        return interval
    n_tests = len({run.repeat for run in runs}) * resampling.reuse  # of each row
    n_rows, n_attacks = np.sum([(run.n_test, run.n_attacks) for run in runs], axis=0) / n_tests
    counts = {
        "accuracy": n_rows,
        "detection_rate": n_attacks,
        "false_alarm_rate": n_rows - n_attacks,
    }
    return as_share(interval, counts.get(metric, 0))


def _by_period(runs: list[FoldResult]) -> list[dict[str, Any]]:
    """In order of time, and averaged over repeats."""
    parts: dict[str, dict[int, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for name, part in run.periods.items():
            parts[name][run.repeat].append(part)
    periods = []
    for name, repeats in sorted(parts.items()):
        joined = _by_name(list(map(_joined, repeats.values())))
        means = {key: _mean(values) for key, values in joined.items()}
        counts = {key: round(means[key]) for key in ("rows", "attacks")}
        periods.append({"period": name} | means | counts)
    return periods


def _joined(parts: list[dict[str, Any]]) -> dict[str, float]:
    """Combine one period's results from all folds that test it. Counts are added, and other figures
    are averaged by rows.
    """
    counts = np.array([part["alerts"] for part in parts])
    alerts, sizes = Alerts(*counts.sum(axis=0).tolist()), counts.sum(axis=1)
    cells = np.concatenate([part["confusion"] for part in parts])
    confusion = np.zeros((cells[:, :2].max() + 1,) * 2)
    np.add.at(confusion, (cells[:, 0], cells[:, 1]), cells[:, 2])
    figures: dict[str, float] = {"rows": alerts.n_rows, "attacks": alerts.caught + alerts.missed}
    for name in parts[0]["figures"]:
        values = np.array([part["figures"][name] for part in parts])
        known = ~np.isnan(values)
        figures[name] = np.average(values[known], weights=sizes[known]) if known.any() else nan
    figures |= {"accuracy": confusion.trace() / alerts.n_rows, "macro_f1": macro_f1(confusion)}
    return figures | {name: getattr(alerts, name) for name in _OF_ALERTS}


def _by_name(records: list[dict[str, float]]) -> dict[str, list[float]]:
    """The defined values under each name."""
    names = records[0] if records else ()
    return {name: [each[name] for each in records if not np.isnan(each[name])] for name in names}


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else nan


def _variance(values: list[float]) -> float:
    return float(np.var(values, ddof=1)) if len(values) > 1 else nan
