"""The main job: from a labelled table to a detector, with figures from held-out rows."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from driftsieve import __version__
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.importance import importance_sample
from driftsieve.data.audit import Finding
from driftsieve.data.dataset import Dataset
from driftsieve.data.labels import as_keys
from driftsieve.data.metadata import PAST_STEPS
from driftsieve.data.roles import time_numbers
from driftsieve.data.sampling import to_seed
from driftsieve.data.splits import require_rows, time_cuts
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.detector.examples import Examples
from driftsieve.detector.pipeline import ScoringPipeline
from driftsieve.detector.reasons import typical_benign
from driftsieve.detector.recipe import Recipe
from driftsieve.detector.reference import Reference
from driftsieve.errors import InputError, muted_notes, notes
from driftsieve.extract.chain import STEP_OPTIONS, Extraction, plan_steps
from driftsieve.extract.history import History
from driftsieve.extract.step import Step
from driftsieve.methods.auto.blends import FEW_BENIGN
from driftsieve.methods.novelty import USUAL_RATE
from driftsieve.models.base import Model
from driftsieve.selection.base import Selector
from driftsieve.selection.method import Method, name_of
from driftsieve.workflows.cold_start import cold_start_rows, has_new_attackers, newcomer_steps
from driftsieve.workflows.held_out import Plan, plan_table
from driftsieve.workflows.methods import is_auto, make_method, train
from driftsieve.workflows.novelty import is_novelty, plan_normal_rows, prepare_novelty
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import MIN_ROWS, Prepared, prepare
from driftsieve.workflows.trial import Trial, is_clearly_worse

_TRIAL_TIME = 0.3  # its share of the budget, when a final search follows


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
    trial_features: list[str]  # those that `held_out` is of; with a time column, chosen earlier
    fading: list[str]  # features that the method set aside because they fade with time
    spared: Dataset | None  # held-out rows, for `permutation_importance`
    calibrated: Model  # the model that set the threshold, and has not learned from them


def fit(
    table: Any,
    *,
    false_alarm_rate: float | None = None,
    extract: str | Sequence[str] = (),
    **keywords: Any,
) -> Detector:
    """Choose features and train a detector on a polars or pandas table, or on files.

    The keywords are the options of `driftsieve fit`, with underscores. The usual ones are:

    label, benign
        The label column and its benign value, if they cannot be told by their names.
    time, group : str
        The column with each row's time, or with its user or host. Features are then tested on later
        rows, or on other groups. Give `time` whenever there is one.
    false_alarm_rate : float
        The threshold is set so that this share of benign rows alerts.
    extract : str or list
        Steps that make the table from raw logs, as in `["flows", "windows"]`. The detector stores
        them, and then takes raw logs too.
    method, model, max_features
        How features are chosen, what is trained on them, and how many may be kept.

    The detector's `fit_result` holds its figures on held-out rows.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(3000)
    >>> detector = ds.fit(table, time="seen", max_features=6, false_alarm_rate=0.01)
    >>> [name for name in detector.features if name.startswith("fading")]
    []
    >>> detector.fit_result.held_out.figures()["detection_rate"] > 0.8
    True
    """
    if steps := plan_steps(extract or (), _step_options(keywords)):
        return _fit_on_logs(steps, table, false_alarm_rate, keywords)
    options = Options(**{k: value for k, value in keywords.items() if k not in STEP_OPTIONS})
    return fit_prepared(*_prepare(table, options), options, false_alarm_rate)


def _prepare(source: Any, options: Options) -> tuple[Prepared, Method]:
    if is_novelty(options.method):
        return prepare_novelty(source, options)
    prepared = prepare(source, options)
    return prepared, make_method(options, prepared)


def _step_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """In the types that a step stores."""
    given = Options(**{k: value for k, value in keywords.items() if k not in STEP_OPTIONS})
    names = {name: list(map(str, getattr(given, name))) for name in ("ignore", "use")}
    labels = {name: as_keys(getattr(given, name)) for name in ("benign", "unlabelled")}
    return keywords | names | labels


def _fit_on_logs(
    steps: list[Step], source: Any, false_alarm_rate: float | None, keywords: dict[str, Any]
) -> Detector:
    keywords = {k: value for k, value in keywords.items() if k not in STEP_OPTIONS}
    for step in steps:
        keywords = step.fitting(keywords)
    rows = Extraction(steps, source)
    if not rows.is_needed:
        raise InputError(
            "the table is extracted already: give the raw logs, or leave out --extract"
        )
    options = Options(**keywords)
    prepared, method = _prepare(rows, options)
    if not options.time and (clock := steps[-1].clock):
        prepared = _split_by(clock, prepared, method, options, false_alarm_rate)
    detector = fit_prepared(prepared, method, options, false_alarm_rate)
    return with_steps(detector, rows.steps, prepared, options)


def _split_by(
    clock: str, prepared: Prepared, method: Method, options: Options, false_alarm_rate: float | None
) -> Prepared:
    """As with `--time`, unless the user ignores or uses that column, or it allows no split."""
    if not any(each.column == clock and each.kind == "time" for each in prepared.left_out):
        return prepared
    try:
        data = replace(prepared.data, time=time_numbers(prepared.table[clock]))
        if method.needs_attacks:
            plan = plan_table(data, prepared.runs, false_alarm_rate, to_seed(options.seed))
            require_rows(data.take_rows(plan.trial), MIN_ROWS, "folds")
    except InputError:
        return prepared
    return replace(
        prepared,
        data=data,
        roles=replace(prepared.roles, time=clock),
        findings=[each for each in prepared.findings if each.column != clock],
        left_out=[each for each in prepared.left_out if each.column != clock],
    )


def with_steps(
    detector: Detector, steps: list[Step], prepared: Prepared, options: Options
) -> Detector:
    """Store the steps in the detector.

    After `history`, also fit a second model for new users and hosts, since few training attacks
    have a short past.
    """
    detector = replace(detector, steps=steps)
    if not steps or not isinstance(steps[-1], History) or PAST_STEPS not in prepared.table:
        return detector
    n_steps = newcomer_steps(prepared.table)
    shared = ("benign", "unlabelled", "date_order", "seed", "jobs")
    keywords = vars(prepared.roles) | {name: getattr(options, name) for name in shared}
    with muted_notes(), suppress(InputError):  # too few rows; the first model then scores all
        rows, features = cold_start_rows(steps[-1], detector.features, prepared, n_steps)
        keywords |= {"only": features, "use": features, "method": "all", "model": "boosted"}
        if is_novelty(options.method):
            keywords |= {"method": "novelty", "model": "auto"}
        second = fit(rows, false_alarm_rate=detector.false_alarm_rate, **keywords)
        if second.classes == detector.classes:
            judge = ScoringPipeline(
                **{each.name: getattr(second, each.name) for each in fields(ScoringPipeline)}
            )
            detector = replace(detector, had_new_attackers=has_new_attackers(prepared, n_steps))
            return replace(detector, newcomers=judge, newcomer_steps=n_steps)
    return detector


def fit_prepared(
    prepared: Prepared,
    method: Method,
    options: Options,
    false_alarm_rate: float | None,
    plan: Plan | None = None,
    repeats: np.ndarray | None = None,
    stand_in: Method | None = None,
) -> Detector:
    """Without a time column, one set of held-out rows gives the threshold and the figures.

    With one, the figures have to come from the latest rows, but those are the rows that a detector
    most needs. So the method runs twice: on the past, to be judged, and then on all periods.
    `repeats` says how many times each row counts in training. A method that runs no search has a
    lighter `stand_in` for the trial, and is not compared with all features.
    """
    data, searches = prepared.data, stand_in is None
    run = method.start(data, job="fit", model=options.model, false_alarm_rate=false_alarm_rate)
    # The rows of a given plan may have been picked for being hard, and then foretell nothing.
    is_forecast = plan is None and method.needs_attacks and data.time is not None
    if method.needs_attacks:
        require_rows(data, MIN_ROWS, "folds and held-out rows")
        plan = plan or plan_table(data, prepared.runs, false_alarm_rate, run.seed)
        teaching = partial(_teaching, searches=searches)
    else:  # a distance has no threshold of its own
        false_alarm_rate = USUAL_RATE if false_alarm_rate is None else false_alarm_rate
        plan = plan or plan_normal_rows(prepared, false_alarm_rate, run.seed)
        teaching = partial(_repeated)
    trial_rows, deadline = teaching(data, plan.trial, repeats), run.clock.deadline
    if runs_twice := len(plan.trial) < len(plan.final):
        run.clock.deadline = time.monotonic() + _TRIAL_TIME * run.clock.remaining
        stand_in = stand_in or method.for_trial()
    tried = final = train(stand_in or method, options.model, trial_rows, run)
    run.clock.deadline = deadline

    trial = Trial(prepared, plan, false_alarm_rate, run)
    space, rival = method.space(data), trial.widened(tried, trial_rows) if searches else tried
    outcomes = trial.verdicts(tried)
    of_rival = outcomes if rival is tried else trial.verdicts(rival)
    learner = tried.choice.learner if is_auto(options.model) else None
    is_attack, keeps_all = data.is_attack[plan.tested], False
    if method.may_widen and is_clearly_worse(is_attack, outcomes, of_rival):
        is_allowed = space.allows(np.isin(np.arange(data.n_features), rival.columns))
        widest = rival if is_allowed else trial.widened(tried, trial_rows, space)
        of_widest = of_rival if is_allowed else trial.verdicts(widest)
        if keeps_all := is_clearly_worse(is_attack, outcomes, of_widest):
            tried, final, outcomes = widest, widest, of_widest
    if not searches or (runs_twice and not run.clock.interrupted):
        rows = teaching(data, plan.final, repeats)
        if keeps_all:
            final = trial.refit(replace(tried, learner=learner or tried.learner), rows)
        else:
            final = train(method, options.model, rows, run)
    if run.cut_short:
        notes.warning("the search was cut short; the features are the best found by then")

    held_out = trial.by_period(outcomes)
    unseen, selected = trial.on_unseen_rows(outcomes), data.take_columns(final.columns)
    result = FitResult(
        held_out=held_out,
        all_features=trial.evaluation(of_rival),
        held_out_rows=plan.description,
        evaluations=run.evaluations,
        cut_short=run.cut_short,
        history=run.searches[-1].history if run.searches else [],
        curve=final.choice.curve,
        findings=prepared.findings,
        left_out=prepared.left_out,
        tested=plan.tested,
        outcomes=outcomes,
        trial_features=data.names[tried.columns].tolist(),
        fading=data.names[np.flatnonzero(final.choice.fading)].tolist(),
        spared=importance_sample(selected, plan.calibration, run.seed),
        calibrated=final.model,
    )
    recipe = _recipe(options, method, prepared)
    labels = {"benign": options.benign, "unlabelled": options.unlabelled}
    is_tried = np.isin(np.arange(data.n_features), tried.columns)
    training = {
        "driftsieve": __version__,
        "method": name_of(options.method),
        "model": final.model_name,
        "seed": run.seed,
        "rows": data.n_rows,
        "labelled_rows": prepared.n_labelled,
        "searched_rows": final.choice.searched_rows,
        "unlabelled_rows": prepared.n_unlabelled,
        "candidates": data.n_features,
        "held_out_rows": plan.description,
        "held_out": held_out.figures(),
        "held_out_unseen": unseen and unseen.figures(),
        "held_out_starts": held_out.earliness and held_out.earliness.points,
        "all_features_count": len(rival.columns),
        "all_features": result.all_features.figures(),
        "kept_all": keeps_all,
        "limited": not (is_tried.all() or space.additions(is_tried).any()),
        "curve": result.curve,
        "padding": trial.padding(tried, outcomes),
        "recipe": recipe.keywords() | {k: as_keys(v) for k, v in labels.items() if v is not None},
    }
    detector = trial.detector(final, plan.calibration)
    n_apart = len(plan.calibration) - len(detector.calibration.benign_scores)
    if prepared.is_presumed and not prepared.runs and n_apart:
        notes.warning("%s rows came in a burst, far from all others, and count as attacks", n_apart)
    is_small = np.count_nonzero(~data.is_attack) < FEW_BENIGN
    if (
        is_auto(options.model)
        and isinstance(method, Selector)
        and is_small
        and method.needs_attacks
    ):
        detector = trial.completed(
            detector, final, _repeated(data, np.arange(data.n_rows), repeats)
        )
    if is_forecast:
        calibration = replace(detector.calibration, spent=trial.reserve(outcomes))
        detector = replace(detector, calibration=calibration)
    judge = partial(detector.classify, jobs=run.n_jobs)
    return replace(
        detector,
        encoder=detector.encoder.with_gaps_of(selected.matrix),
        labels=prepared.labels,
        recipe=recipe,
        training=training,
        reference=Reference.of(selected, prepared.plain_rows, judge, run.seed),
        typical_benign=typical_benign(selected, detector.model),
        examples=Examples.of(selected, run.seed),
        fit_result=result,
        monotone_features=[] if selected.raisable is None else [*selected.names[selected.raisable]],
    )


def _recipe(options: Options, method: Method, prepared: Prepared) -> Recipe:
    costs = None
    if options.costs is not None:
        prices = zip(prepared.encoder.names, method.costs, strict=True)
        costs = {name: price for name, price in prices if price != 1}
    return Recipe.of(vars(options) | {"costs": costs}, vars(Options()))


def _repeated(data: Dataset, rows: np.ndarray, repeats: np.ndarray | None) -> Dataset:
    return data.take_rows(rows if repeats is None else rows.repeat(repeats[rows]))


def _teaching(
    data: Dataset, rows: np.ndarray, repeats: np.ndarray | None, searches: bool
) -> Dataset:
    taught = _repeated(data, rows, repeats)
    require_rows(taught, 2, "folds, once rows are held out,")
    if searches and taught.time is not None and not time_cuts(taught, np.array([0.5])):
        notes.warning("too few periods to judge subsets on later rows in the trial run")
        return replace(taught, time=None)
    return taught
