"""A dated table, period by period: score, pick rows, label them and update."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.active_learning import pick_rows, require_count, uncertainty
from driftsieve.analysis.evaluation import EvaluationOptions, evaluate
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.periods import Periods, spell_time
from driftsieve.data.labels import LabelRule
from driftsieve.data.roles import Roles, time_numbers
from driftsieve.data.sampling import RowSampler, to_seed
from driftsieve.detector.detector import Detector
from driftsieve.display import Displayed
from driftsieve.errors import InputError, muted_notes, notes
from driftsieve.io.times import TIME, find_date_order, parse_times
from driftsieve.workflows.fit import fit
from driftsieve.workflows.prepare import Options, read_sample
from driftsieve.workflows.update import update

OURS = "drift"

# Which rows to label, from the detector, a period's rows without labels, and how many to pick.
Strategy = Callable[[Detector, pl.DataFrame, int, np.random.Generator, int | None], Any]


@dataclass(frozen=True)
class Period:
    evaluation: Evaluation  # before any of its rows was labelled
    n_features: int  # of the detector that judged it
    n_labels: int  # that it had been given by then


@dataclass(frozen=True)
class Replay(Displayed):
    unit: str
    n_labels: int  # per period
    n_first_rows: int  # before the start
    seed: int
    runs: dict[str, dict[str, Period]]  # by the way of picking, ours first; then in order of time

    @property
    def periods(self) -> dict[str, Evaluation]:
        """With the rows that `drift` picks."""
        return {name: each.evaluation for name, each in self.runs[OURS].items()}

    def figures(self, strategy: str = OURS) -> list[dict[str, Any]]:
        """Those of `evaluate`, for each period."""
        return [
            {"period": name}
            | each.evaluation.figures()
            | {"features": each.n_features, "labels_so_far": each.n_labels}
            for name, each in self.runs[strategy].items()
        ]

    def mean(self, strategy: str = OURS) -> dict[str, float]:
        """Each figure's average over the periods in which it is defined."""
        periods = [each.evaluation.figures() for each in self.runs[strategy].values()]
        columns = {key: np.array([each[key] for each in periods], float) for key in periods[0]}
        known = {key: values[~np.isnan(values)] for key, values in columns.items()}
        return {key: float(each.mean()) if len(each) else nan for key, each in known.items()}

    def to_dict(self) -> dict[str, Any]:
        """What `replay --json` prints."""
        runs = {
            name: {"periods": self.figures(name), "mean": self.mean(name)} for name in self.runs
        }
        settings = {"period": self.unit, "labels": self.n_labels, "first_rows": self.n_first_rows}
        return runs.pop(OURS) | settings | {"baselines": runs}


def replay(
    table: Any,
    *,
    time: str,
    start: Any,
    period: str,
    labels: int,
    baselines: bool = True,
    false_alarm_rate: float | None = None,
    **keywords: Any,
) -> Replay:
    """Measure what `labels` labels a `period` would have kept of a detector's quality.

    A detector is fitted on the rows before `start`. Each later period is scored; then the rows
    that `drift` picks from it are labelled, and `update` runs. With `baselines`, the same is done
    with no labels, random rows and uncertainty sampling. Other keywords are those of `fit`.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(3000).head(2900)
    >>> found = ds.replay(table, time="seen", start="2022-01", period="year", labels=50)
    >>> list(found.periods)
    ['2022', '2023']
    >>> [each["labels_so_far"] for each in found.figures()]
    [0, 50]
    """
    require_count(labels)
    options, calendar = Options(time=time, **keywords), Periods(period)
    if options.checkpoint is not None:
        raise InputError("a checkpoint holds one search, and replay runs many; leave it out")
    rule = LabelRule().given(options.benign, options.unlabelled)
    table, decimal = read_sample(table, RowSampler(options.label, rule, sys.maxsize, 0), options)
    roles = Roles.find(table, options.label, time, options.group)
    dates = table[roles.time or time]
    order = options.date_order or find_date_order(dates)
    times = time_numbers(dates, order)
    is_past = _is_before(times, start, dates.name, order)
    past, later = table.filter(is_past), table.filter(~is_past)
    names = calendar.name(calendar.place(pl.Series(times[~is_past]).cast(TIME)))
    periods = {name: (names == name).arg_true() for name in names.unique().sort()}

    given: dict[str, Any] = dict(keywords, label=roles.label, date_order=order, decimal=decimal)
    classes = rule.read(past[roles.label])
    if _spans_periods(times[is_past], classes.codes != classes.presumed_benign()):
        given["time"] = dates.name
    else:
        notes.info("the rows before the start span no periods, so they are fitted without times")
        given["ignore"] = [*options.ignore, dates.name]
    try:
        first = fit(past, false_alarm_rate=false_alarm_rate, **given)
    except InputError as error:
        raise InputError(f"{error} (in the {past.height:,} rows before the start)") from error
    strategies = STRATEGIES if baselines else [OURS]
    loop = _Loop(past, later, periods, labels, roles.label, options)
    # Every update would repeat the notes of the first fit.
    with muted_notes(), _progress(options.verbose, len(strategies) * len(periods)) as advance:
        runs = {name: loop.run(first, name, advance) for name in strategies}
    return Replay(period, int(labels), past.height, first.training["seed"], runs)


@dataclass(frozen=True)
class _Loop:
    past: pl.DataFrame
    later: pl.DataFrame
    periods: Mapping[str, pl.Series]  # places in `later`
    n_labels: int
    label: str
    options: Options

    def run(
        self, detector: Detector, strategy: str, advance: Callable[[str], None]
    ) -> dict[str, Period]:
        options, pick, labelled, found = self.options, STRATEGIES[strategy], self.past, {}
        rng = np.random.default_rng(to_seed(options.seed))
        # A model file cannot hold a Python object, so `update` has to be given it again.
        again = {k: v for k in ("method", "model") if not isinstance(v := getattr(options, k), str)}
        again |= {"settings": options.settings} if options.settings else {}
        again |= {"time": options.time, "jobs": options.jobs, "scheduler": options.scheduler}
        for name, places in self.periods.items():
            advance(f"{strategy}, {name}")
            if detector.fit_result.cut_short and options.budget is None:
                raise KeyboardInterrupt  # a search took it, and kept its best so far
            rows = self.later[places]
            try:
                evaluation = evaluate(detector, rows, jobs=options.jobs)
                found[name] = Period(
                    evaluation, len(detector.features), labelled.height - self.past.height
                )
                if pick and len(found) < len(self.periods):
                    count = min(self.n_labels, rows.height)
                    picks = pick(detector, rows.drop(self.label), count, rng, options.jobs)
                    labelled = pl.concat([labelled, rows[picks]])
                    detector = update(detector, labelled, **again)
            except InputError as error:
                raise InputError(f"in the period {name}: {error}") from error
        return found


def _by_drift(
    detector: Detector, rows: pl.DataFrame, count: int, _: np.random.Generator, jobs: int | None
) -> list[int]:
    return pick_rows(detector, rows, EvaluationOptions(jobs=jobs), count)


def _by_uncertainty(
    detector: Detector, rows: pl.DataFrame, count: int, _: np.random.Generator, jobs: int | None
) -> np.ndarray:
    scores = detector.score(rows, jobs=jobs)["score"].to_numpy()  # NaN without a verdict: last
    return np.argsort(-uncertainty(scores, detector.threshold), kind="stable")[:count]


STRATEGIES: dict[str, Strategy | None] = {
    OURS: _by_drift,
    "uncertainty": _by_uncertainty,
    "random": lambda _, rows, count, rng, jobs: rng.choice(rows.height, count, replace=False),
    "none": None,
}


def _is_before(times: np.ndarray, start: Any, column: str, date_order: str | None) -> np.ndarray:
    """`start` is read as a cell of the time column would be."""
    if not len(times):
        raise InputError("the table has no labelled row")
    cell = pl.Series(column, [str(start)])
    first = parse_times(cell, date_order=date_order, strict=False).dt.epoch("us")[0]
    if first is None:
        raise InputError(f"start must be a date or time like 2024-01-31, not {str(start)!r}")
    if not times.min() < first <= times.max():
        raise InputError(
            f"start must be after the first row ({spell_time(int(times.min()))}) and no later "
            f"than the last ({spell_time(int(times.max()))}), not {spell_time(first)}"
        )
    return times < first


def _spans_periods(times: np.ndarray, is_attack: np.ndarray) -> bool:
    """Whether some moment has benign and attack rows both before and after it, as `fit` needs."""
    sides = times[is_attack], times[~is_attack]
    return all(map(len, sides)) and max(map(np.min, sides)) < min(map(np.max, sides))


@contextmanager
def _progress(shown: bool, total: int) -> Iterator[Callable[[str], None]]:
    """What to call as each step begins, to draw it on standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    columns = ("replaying", BarColumn(), "{task.description}", TimeRemainingColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task("", total=total, completed=-1)
        yield lambda step: bar.update(task, advance=1, description=step)
