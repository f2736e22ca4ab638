"""What a comparison of methods finds: a result per method and fold, and a summary per method."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from math import nan, sqrt

import numpy as np
import polars as pl
from scipy.special import stdtrit

from driftsieve.data.audit import Finding
from driftsieve.display import Displayed

CONFIDENCE = 0.95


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
    # Where there is one test set only: the compared metric without each block of it in turn.
    jackknife: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Difference:
    """A method's metric less the baseline's, on the same folds, with a 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Summary:
    """One method over the folds on which it worked. With none, its dicts are empty."""

    method: str
    n_runs: int
    n_failed: int
    error: str | None  # the first
    n_features: float
    mean: dict[str, float]  # by metric
    spread: dict[str, float]  # the standard deviation over folds and repeats
    difference: Difference
    stability: float  # 1 if every run chose the same features, about 0 for choices at random
    chosen: dict[str, float]  # the share of runs that chose each feature, most first
    evaluations: float
    seconds: dict[str, float]  # medians, which leave out the time to load kernels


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

    def __getitem__(self, method: str) -> Summary:
        return {summary.method: summary for summary in self.summaries}[method]

    def table(self) -> pl.DataFrame:
        """A row per method, repeat and fold."""
        rows = []
        for run in self.runs:
            row = asdict(run)
            del row["jackknife"]
            row |= row.pop("figures")
            row |= {f"{step}_seconds": value for step, value in row.pop("seconds").items()}
            rows.append(row | {"n_features": None if run.error else len(run.features)})
        texts = {"error": pl.String(), "features": pl.List(pl.String)}
        table = pl.DataFrame(rows, schema_overrides=texts, infer_schema_length=None)
        return table.select(pl.exclude(*texts), "features", "error").fill_nan(None)


def summarise(
    runs: list[FoldResult],
    baseline: list[FoldResult],
    metric: str,
    n_candidates: int,
    redealt: bool,
) -> Summary:
    """`runs` are one method's. `redealt` says whether each repeat has folds of its own."""
    errors = [run.error for run in runs if run.error]
    done = [run for run in runs if not run.error]
    figures = _by_name([run.figures for run in done])
    seconds = _by_name([run.seconds for run in done])
    counts = Counter(feature for run in done for feature in run.features)
    return Summary(
        runs[0].method,
        len(done),
        len(errors),
        errors[0] if errors else None,
        _mean([len(run.features) for run in done]),
        {name: _mean(values) for name, values in figures.items()},
        {name: sqrt(_variance(values)) for name, values in figures.items()},
        paired_difference(done, baseline, metric, redealt),
        stability(list(counts.values()), len(done), n_candidates),
        {feature: count / len(done) for feature, count in counts.most_common()},
        _mean([run.evaluations for run in done]),
        {step: float(np.median(values or nan)) for step, values in seconds.items()},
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
    runs: list[FoldResult], baseline: list[FoldResult], metric: str, redealt: bool
) -> Difference:
    """Nadeau and Bengio's corrected t interval over folds, or a jackknife over one test set."""
    others = {(run.repeat, run.fold): run for run in baseline if not run.error}
    pairs = [
        (run, other)
        for run in runs
        if (other := others.get((run.repeat, run.fold)))
        and not np.isnan(run.figures[metric] - other.figures[metric])
    ]
    if not pairs:
        return Difference(nan, nan, nan)
    gains = [run.figures[metric] - other.figures[metric] for run, other in pairs]
    if n := len(pairs[0][0].jackknife):
        blocks = np.mean([np.subtract(a.jackknife, b.jackknife) for a, b in pairs], axis=0)
        over_seeds = _variance(gains) / len(gains) if len(gains) > 1 else 0
        variance = (n - 1) * float(blocks.var()) + over_seeds
    else:
        if not redealt:  # another seed on the same rows is no new sample of rows
            folds = np.array([run.fold for run, _ in pairs])
            gains = [float(np.mean(gains, where=folds == fold)) for fold in np.unique(folds)]
        n = len(gains)
        overlap = sum(run.n_test for run, _ in pairs) / sum(run.n_train for run, _ in pairs)
        variance = (1 / n + overlap) * _variance(gains)
    mean, margin = _mean(gains), float(stdtrit(n - 1, (1 + CONFIDENCE) / 2)) * sqrt(variance)
    return Difference(mean, mean - margin, mean + margin)


def _by_name(records: list[dict[str, float]]) -> dict[str, list[float]]:
    """The defined values under each name."""
    names = records[0] if records else ()
    return {name: [each[name] for each in records if not np.isnan(each[name])] for name in names}


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else nan


def _variance(values: list[float]) -> float:
    return float(np.var(values, ddof=1)) if len(values) > 1 else nan
