"""Methods side by side on the same outer folds, with selection redone inside each."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from driftsieve.analysis.comparison import TRIVIAL, Comparison, FoldDates, FoldResult, summarise
from driftsieve.cluster import Cluster, Shared
from driftsieve.data.audit import Finding
from driftsieve.data.dataset import Dataset
from driftsieve.data.sampling import to_seed
from driftsieve.data.splits import require_rows
from driftsieve.errors import InputError, no_such, notes
from driftsieve.methods.baselines import AllSelector, Trivial
from driftsieve.methods.outside import ResizedSelector, as_selector
from driftsieve.search.metrics import make_metric
from driftsieve.selection.base import Selector
from driftsieve.selection.method import Method, name_of
from driftsieve.workflows.compare.folds import (
    OuterFolds,
    against_test,
    at_true_shares,
    cross_validation,
)
from driftsieve.workflows.compare.jobs import FoldCheckpoint, FoldJob, run_fold
from driftsieve.workflows.compare.partition import (
    fold_dates,
    name_periods,
    partition_fold,
    with_enough_benign,
)
from driftsieve.workflows.methods import METHODS, make_method
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import MIN_ROWS, Prepared, prepare

_USUAL_FOLDS = 5
USUAL = ("auto", "genetic", "hibfs", "info-gain", "cfs")


@dataclass(kw_only=True)
class CompareOptions(Options):
    """The keywords of `compare`."""

    method: Any = None
    test: Any = None
    folds: Any = None
    repeats: int = 1
    metric: Any = "macro_f1"
    baseline: str = "all"
    equal_size: bool = False
    max_evaluations: int | None = None
    false_alarm_rate: float | None = None
    period: str | None = None


def compare(table: Any, methods: Any = None, **keywords: Any) -> Comparison:
    """Compare selection methods on the same folds, beside all features and a trivial model.

    Keywords other than these are those of `fit`.

    methods : list, or dict from a row's name to its method
        Names, our estimators, or any scikit-learn selectors.
    test : table or files
        Train on all of `table` and test on these rows, in place of folds.
    folds : int, scikit-learn splitter, or (train, test) pairs of labelled rows
        Five by default; past to future with `time`.
    repeats : int
        Each has the next seed, and new folds where those are drawn at random.
    metric, baseline
        The metric of the paired differences, and the method that the others are compared with.
    equal_size : bool
        Cut or fill every subset to exactly `max_features`, by information gain.
    max_evaluations : int
        The most subsets that a method may propose on a fold.
    false_alarm_rate : float
        Give each detector its own threshold for this rate, from training rows that it never sees.
    period : str
        With `time`, the unit of the figures per period: "day", "month" and so on.
    settings : dict
        `ROW.NAME` is a parameter of one method, and `NAME` of all that have it.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> found = ds.compare(table, ["info-gain", "mrmr"], time="seen", model="naive-bayes")
    >>> [summary.method for summary in found.summaries]
    ['info-gain', 'mrmr', 'all', 'trivial']
    """
    return plan_comparison(table, methods, CompareOptions(**keywords)).run()


@dataclass(frozen=True)
class PlannedComparison:
    """A comparison whose table and options have passed every check."""

    protocol: CompareOptions
    outer: OuterFolds
    jobs: list[FoldJob]
    log: FoldCheckpoint | None
    period: str | None
    dates: list[FoldDates]
    left_out: list[Finding]

    def run(self) -> Comparison:
        protocol, outer, data = self.protocol, self.outer, self.outer.data
        runs = _run_jobs(data, self.jobs, protocol, self.log)
        if not runs:
            raise KeyboardInterrupt
        if all(run.error for run in runs if run.method != TRIVIAL):
            raise InputError(f"every method failed; {runs[0].method}: {runs[0].error}")
        by_method: dict[str, list[FoldResult]] = {}
        for run in runs:
            by_method.setdefault(run.method, []).append(run)
        metric, baseline = make_metric(protocol.metric).name, by_method.get(protocol.baseline, [])
        shared = baseline, metric, data.n_features, outer.resampling
        return Comparison(
            [summarise(own, *shared) for own in by_method.values()],
            runs,
            metric,
            protocol.baseline,
            outer.description + f", {protocol.repeats} repeats" * (protocol.repeats > 1),
            str(data.classes[data.benign]),
            data.n_features,
            outer.seen_share,
            len(runs) < len(self.jobs),
            self.left_out,
            protocol.false_alarm_rate,
            self.period,
            self.dates,
        )


def plan_comparison(table: Any, methods: Any, protocol: CompareOptions) -> PlannedComparison:
    repeats, folds, rate = protocol.repeats, protocol.folds, protocol.false_alarm_rate
    if not isinstance(repeats, Integral) or repeats < 1:
        raise InputError(f"repeats must be at least 1, and whole, not {repeats!r}")
    if protocol.test is not None and folds is not None:
        raise InputError("--test takes the place of --folds; give only one of them")
    if methods is not None and protocol.method is not None:
        raise InputError("give --methods or --method, not both")
    make_metric(protocol.metric)  # an unknown one is refused before any work
    prepared = prepare(table, protocol, needs_benign=rate is not None)
    require_rows(prepared.data, MIN_ROWS, "folds")
    if isinstance(folds, Iterable) and prepared.data.n_rows < prepared.n_labelled:
        raise InputError("the folds name rows, but the table was sampled; raise max_rows")
    wanted = next(each for each in (methods, protocol.method, USUAL) if each is not None)
    local = replace(protocol, scheduler=None)  # a cluster runs whole folds
    contenders = methods_with_baselines(
        wanted, local, prepared, protocol.equal_size, protocol.max_evaluations
    )
    if protocol.baseline not in contenders:
        raise no_such("compared method", protocol.baseline, contenders)

    seeds = [to_seed((protocol.seed or 0) + repeat) for repeat in range(repeats)]
    if protocol.test is None:
        outer = cross_validation(prepared.data, _USUAL_FOLDS if folds is None else folds, seeds)
        outer = at_true_shares(outer, prepared.plain_rows)
    else:
        outer = against_test(prepared, protocol.test, protocol, repeats)
    log = None
    if protocol.checkpoint is not None:
        shared = ("metric", "equal_size", "max_evaluations")
        limits = {name: getattr(protocol, name) for name in shared}
        log = FoldCheckpoint(outer.data, protocol, folds=outer.repeats[0], **limits)
    outer = with_enough_benign(outer, rate)
    unit, periods = name_periods(outer, protocol.period)
    jobs = []
    for repeat, (seed, folds) in enumerate(zip(seeds, outer.repeats, strict=True), 1):
        for number, fold in enumerate(folds, 1):
            parts = partition_fold(outer, fold, periods, rate, seed)
            common = protocol.model, protocol.metric, repeat, number, seed, fold, parts, rate
            jobs += [FoldJob(name, method, *common) for name, method in contenders.items()]
    return PlannedComparison(protocol, outer, jobs, log, unit, fold_dates(outer), prepared.left_out)


def _run_jobs(
    data: Dataset, jobs: list[FoldJob], options: Options, log: FoldCheckpoint | None
) -> list[FoldResult]:
    """Run the jobs, locally one at a time so that their times compare. Ctrl-C keeps finished
    ones.
    """
    runs = [log.find(job) if log else None for job in jobs]
    places = [place for place, run in enumerate(runs) if run is None]
    left = [jobs[place] for place in places]
    finished: Iterator[tuple[int, FoldResult]] = enumerate(run_fold(data, job) for job in left)
    if options.scheduler is not None:
        finished = Cluster(options.scheduler).each(run_fold, Shared(data), left)
    with suppress(KeyboardInterrupt), _each_note_once():
        for number, result in finished:
            job, runs[places[number]] = left[number], result
            if log:
                log.add(job, result)
            if result.error:
                notes.warning("%s failed: %s", job.name, result.error)
            elif options.verbose:
                notes.info("%d of %d done: %s", len(jobs) - runs.count(None), len(jobs), job.name)
    return [run for run in runs if run]


@contextmanager
def _each_note_once() -> Iterator[None]:
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        n_said = len(said)
        said.add(record.getMessage())
        return len(said) > n_said

    notes.addFilter(is_new)
    try:
        yield
    finally:
        notes.removeFilter(is_new)


def methods_with_baselines(
    methods: Any,
    options: Options,
    prepared: Prepared,
    equal_size: bool,
    max_evaluations: int | None,
) -> dict[str, Method]:
    """The methods asked for, then all features and the trivial model."""
    if equal_size and options.max_features is None:
        raise InputError("--equal-size needs --max-features, which gives the size")
    wanted = _named(methods)
    if wanted.pop(TRIVIAL, TRIVIAL) != TRIVIAL or wanted.setdefault("all", "all") != "all":
        raise InputError(f"the rows 'all' and {TRIVIAL!r} are taken; choose another name")
    plain = replace(options, settings=None, checkpoint=None)
    settings = _settings_by_method(
        options.settings or {},
        {name: make_method(replace(plain, method=each), prepared) for name, each in wanted.items()},
    )
    contenders = {}
    for name, each in wanted.items():
        own = {"max_evaluations": max_evaluations} if max_evaluations is not None else {}
        method = make_method(replace(plain, method=each, settings=own | settings[name]), prepared)
        if equal_size and isinstance(method, Selector) and not isinstance(method, AllSelector):
            shared = {key: getattr(method, key) for key in Method().get_params()}
            method = ResizedSelector(selector=method, **shared)
        contenders[name] = method
    return contenders | {TRIVIAL: Trivial()}


def _named(methods: Any) -> dict[str, Any]:
    """The methods by name. In a list or text, `ROW=METHOD` gives a name, and `*` is every
    method.
    """
    if isinstance(methods, Mapping):
        return {str(name): _as_method(method) for name, method in methods.items()}
    if isinstance(methods, str):
        methods = [name for name in methods.split(",") if name.strip()]
    named: dict[str, Any] = {}
    for method in methods if isinstance(methods, list | tuple) else [methods]:
        if isinstance(method, str):
            row, _, name = (part.strip() for part in method.rpartition("="))
            entries = {row or name_of(name): name_of(name)}
            if name == "*":
                entries = {each: each for each in METHODS}
            for row, name in entries.items():
                if named.setdefault(row, name) != name:
                    raise InputError(f"two methods are named {row!r}")
        else:
            row = name_of(method)
            n_alike = sum(name.partition(" ")[0] == row for name in named)
            named[f"{row} {n_alike + 1}" if n_alike else row] = _as_method(method)
    return named


def _as_method(method: Any) -> Any:
    return method if isinstance(method, str | Method) else as_selector(method)


def _settings_by_method(
    settings: Mapping[str, Any], methods: dict[str, Method]
) -> dict[str, dict[str, Any]]:
    """Each method's settings. `ROW.NAME` is for one, and overrides a bare `NAME`, which is for
    all.
    """
    known = {row: method.get_params(deep=False) for row, method in methods.items()}
    shares: dict[str, dict[str, Any]] = {row: {} for row in methods}
    for key in sorted(settings, key=lambda key: "." in key):
        row, _, name = key.rpartition(".")
        name = name.replace("-", "_")
        if row and row not in methods:
            raise no_such("compared method", row, methods)
        takers = [row] if row else [row for row in methods if name in known[row]]
        if not takers:
            raise no_such("parameter", name, sorted(set().union(*known.values())))
        for row in takers:
            shares[row][name] = settings[key]
    return shares
