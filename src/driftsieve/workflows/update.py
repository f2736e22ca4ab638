"""A detector's successor, from labelled rows old and new."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.evaluation import EvaluationOptions
from driftsieve.analysis.figures import Evaluation
from driftsieve.data.dataset import Dataset
from driftsieve.data.labels import UNLABELLED
from driftsieve.data.matrix import Matrix
from driftsieve.data.metadata import settings_of
from driftsieve.data.roles import LABEL_NAMES, Roles
from driftsieve.data.sampling import RowSampler, to_seed
from driftsieve.data.splits import require_rows
from driftsieve.data.tokens import is_sparse
from driftsieve.detector.calibration import benign_rows_needed
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.errors import InputError, held_notes, listing, notes
from driftsieve.io.names import find_column, match_names, nameless
from driftsieve.io.times import find_date_order, parse_times
from driftsieve.methods.auto.refit import Refit, emphasis, learner_of, thinned
from driftsieve.methods.auto.selector import DriftSelector
from driftsieve.selection.method import Method
from driftsieve.workflows.adapt.successor import adapted_like
from driftsieve.workflows.fit import FitResult, fit_prepared, with_steps
from driftsieve.workflows.methods import is_auto, make_method
from driftsieve.workflows.new_rows import NewRows
from driftsieve.workflows.novelty import is_novelty, prepare_novelty
from driftsieve.workflows.prepare import MIN_ROWS, Options, Prepared, prepare_sample, read_sample
from driftsieve.workflows.trial import is_clearly_worse

# Rows added since the last search, as a share of all, at which it is run again. At a limit on size
# or cost, only a search can bring a feature in.
_SEARCH_AT, _SEARCH_AT_LIMIT = 0.2, 0.02
# If the user changes one of these, the old detector is never kept.
_ESSENTIAL = ("method", "model", "settings", "attacker_adds")
# With one of these, the audit may judge a column otherwise than in fitting.
_FOR_AUDIT = ("label", "benign", "unlabelled", "use", "require", "ignore", "only")
_IS_LATER = "__later__"
_REFERENCE_ROWS = 10_000  # the fewest that a refit on a sample describes for `drift`
_FAR_FEWER = 0.1  # of the old detector's rows; then the new one has to prove itself


@dataclass(frozen=True)
class ChampionChallenger:
    """The old detector against the new, on rows that neither has learned from."""

    rows: str  # which rows those are, in words
    old: Evaluation
    new: Evaluation
    is_lost: bool  # the new one is clearly worse
    is_won: bool  # the old one is


@dataclass(frozen=True)
class UpdateResult(FitResult):
    added: list[str]
    removed: list[str]
    contest: ChampionChallenger | None  # None if no rows allow a fair one
    kept_old: bool = False  # then the rest describes the successor that was turned down

    def changes(self) -> dict[str, Any]:
        """What `update --json` adds to the description of the new detector."""
        contest = self.contest
        return {
            "added": self.added,
            "removed": self.removed,
            "kept_old": self.kept_old,
            "compared_on": contest and contest.rows,
            "old": contest and contest.old.figures(),
            "new": contest and contest.new.figures(),
        }


def update(detector: Detector, table: Any, **keywords: Any) -> Detector:
    """Retrain a detector on newer labelled rows, keeping its features where they still work.

    It learns from `table` alone, so give the old rows too. If few rows are new, the default method
    only refits the model; `method="auto"` makes it search for features again. The keywords are
    those of `fit`, and any not given stay as the detector was fitted.

    An adapted detector stays adapted. For that it takes no new features, unless `method`, `only`,
    `use` or `require` asks for them.

    If held-out rows show that the new detector is clearly worse, the old one is returned, unless
    the keywords rule it out. The result's `fit_result` lists the features `added` and `removed`,
    and its `contest` compares the old detector with the new.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(3000).select("seen", "stable_3", "fading_1", "label")
    >>> past = table.head(800)
    >>> old = ds.fit(past, method="info-gain", max_features=1, model="linear", time="seen")
    >>> old.features, ds.update(old, table).features
    (['fading_1'], ['stable_3'])
    """
    false_alarm_rate = keywords.pop("false_alarm_rate", detector.false_alarm_rate)
    job = _plan_job(detector, table, keywords)
    prepared, method, options, rows = job.prepared, job.method, job.options, job.rows
    matrix, present, is_present = job.matrix, job.present, job.is_present
    if 2 * prepared.data.n_rows < detector.training.get("rows", 0):
        notes.warning(
            "the old detector learned from %s rows and the new one has only %s; give the old "
            "rows too, unless they should be forgotten",
            *(f"{count:,}" for count in (detector.training["rows"], prepared.data.n_rows)),
        )
    if not rows.is_new.any():
        notes.warning("no labelled row is new to the old detector; are the new labels filled in?")
    new = _successor(detector, job, false_alarm_rate)
    new = with_steps(new, detector.steps, prepared, options)
    old, n_scores = detector, len(detector.calibration.benign_scores)
    if false_alarm_rate is None or benign_rows_needed(false_alarm_rate) <= n_scores:
        old = replace(old, false_alarm_rate=false_alarm_rate)
    contest = _compare_on_holdout(old, matrix, prepared.data, rows.is_new, new.fit_result)
    found = vars(new.fit_result) | {"contest": contest}
    is_starved = prepared.data.n_rows < _FAR_FEWER * old.training.get("rows", 0)
    is_unfit = (contest and contest.is_lost) or (is_starved and not (contest and contest.is_won))
    # An old feature that a few rows merely leave constant is no reason to give up the detector.
    allowed = prepared.roles.candidates(prepared.table.columns, options.ignore, options.only)
    is_still_wanted = (
        old.false_alarm_rate == false_alarm_rate
        and all(getattr(old.recipe, each) == getattr(new.recipe, each) for each in _ESSENTIAL)
        and len(match_names(old.features, allowed)) == len(old.features)
        and (not is_present.any() or method.space(prepared.data).allows(is_present))
    )
    if is_unfit and is_still_wanted:
        result = UpdateResult(**found | {"spared": None}, added=[], removed=[], kept_old=True)
        return replace(old, fit_result=result)
    added = [name for name in new.features if name not in present.values()]
    if detector.site and added:
        notes.warning(
            "the new detector is not adapted, since the site's rows in the old one lack %s; run "
            "`adapt` on it with your site's rows and verdicts",
            listing(added),
        )
    elif detector.site:
        new = adapted_like(detector, new, to_seed(options.seed), options.jobs)
    removed = [name for name in old.features if present.get(name) not in new.features]
    is_proven = contest is not None and contest.is_won
    if removed and _is_limited(old, options) and rows.are_few and not is_proven:
        notes.warning(
            "%s made room for other features, and the new rows are too few to show that this "
            "helps. Compare both detectors with `evaluate` on a random sample before you switch",
            listing(removed),
        )
    return replace(new, fit_result=UpdateResult(**found, added=added, removed=removed))


@dataclass(frozen=True)
class _Job:
    """What an update has to work with."""

    prepared: Prepared
    method: Method
    options: Options
    present: dict[str, str]  # the old features that are candidates, and their spellings now
    is_present: np.ndarray  # bool [candidates]
    matrix: Matrix | None  # the rows as the old detector sees them, if it can read them
    rows: NewRows


def _plan_job(detector: Detector, table: Any, keywords: dict[str, Any]) -> _Job:
    """A refit meets much the same rows as before, so it does not audit the same columns again."""
    prepare = _read(detector, table, keywords)

    def plan(audited: dict[str, bool]) -> _Job:
        prepared, method, options = prepare(audited)
        present = match_names(detector.features, prepared.encoder.names)
        if "start_from" in method.get_params(deep=False):
            method = method.with_params(start_from=list(present.values()))
        matrix = _as_old_sees(detector, prepared.table)
        rows = NewRows.of(detector, prepared.data, matrix)
        is_present = np.isin(prepared.data.names, list(present.values()))
        if "method" not in keywords and matrix is not None:
            method = _refit(detector, options, method, rows, is_present) or method
        return _Job(prepared, method, options, present, is_present, matrix, rows)

    if not (detector.recipe.method or keywords.keys() & {*_ESSENTIAL, *_FOR_AUDIT}):
        with held_notes() as held:
            job = plan(detector.encoder.audit_results)
        if isinstance(job.method, Refit):
            for level, message in held:
                notes.log(level, "%s", message)
            return job
    return plan({})


def _read(
    detector: Detector, table: Any, keywords: dict[str, Any]
) -> Callable[[dict[str, bool]], tuple[Prepared, Method, Options]]:
    """What prepares the rows as `fit` would, given what is known of the audit. The detector's
    options stand in for those that are not given."""
    given, schema = Options(**detector.recipe.with_keywords(keywords)), detector.encoder
    marks = ("label", "benign", "unlabelled", "date_order", "decimal")
    table = detector.extracted(
        table, EvaluationOptions(**{k: keywords[k] for k in marks if k in keywords})
    )

    def adaptable(prepared: Prepared) -> Prepared:
        """The site's rows in an adapted detector have only its features."""
        if not detector.site or keywords.keys() & {"method", "only", "use", "require"}:
            return prepared
        present = match_names(detector.features, prepared.encoder.names).values()
        if not len(columns := np.flatnonzero(np.isin(prepared.data.names, [*present]))):
            return prepared
        data, encoder = prepared.data.take_columns(columns), prepared.encoder.take(columns)
        return replace(prepared, data=data, encoder=encoder)

    if is_novelty(given.method):
        options = Options(**_novelty_roles(detector) | detector.recipe.with_keywords(keywords))
        prepared, method = prepare_novelty(table, options)
        settings_of(prepared.table, schema.settings, "the model was fitted with")
        return lambda audited: (adaptable(prepared), method, options)
    sampler = _Sampler(detector, given)
    reading = replace(
        given, decimal=given.decimal or schema.decimal, group=given.group or detector.roles.group
    )
    table, decimal = read_sample(table, sampler, reading, list(schema.vocabularies))
    settings_of(table, schema.settings, "the model was fitted with")
    recipe = detector.recipe.for_columns(table.columns)
    options = Options(**_roles(detector, table, keywords) | recipe.with_keywords(keywords))
    time = find_column(options.time or "", table.columns)
    date_order = options.date_order or (time and find_date_order(table[time])) or schema.date_order
    reading = replace(options, decimal=decimal, date_order=date_order)

    def prepare(audited: dict[str, bool]) -> tuple[Prepared, Method, Options]:
        own = reading
        if audited and not is_sparse(table):
            roles = Roles.find(table, options.label, options.time, options.group)
            candidates = roles.candidates(table.columns, own.ignore, own.only)
            others = [name for name in candidates if name not in audited]
            use = [*own.use, *filter(audited.get, candidates)]
            own = replace(own, only=[roles.label, *others], use=use)
        prepared = adaptable(prepare_sample(table, sampler, own))
        return prepared, make_method(options, prepared), options

    return prepare


def _novelty_roles(detector: Detector) -> dict[str, Any]:
    """A label column of a usual name is found if it is there, and need not be."""
    roles, recipe = vars(detector.roles), detector.training.get("recipe", {})
    values = {name: recipe.get(name) for name in ("benign", "unlabelled")}
    is_usual = any(find_column(name, [detector.roles.label]) for name in LABEL_NAMES)
    return roles | values | ({"label": None} if is_usual else {})


def _successor(old: Detector, job: _Job, false_alarm_rate: float | None) -> Detector:
    prepared, method, options, rows = job.prepared, job.method, job.options, job.rows
    if not method.needs_attacks:
        return fit_prepared(prepared, method, options, false_alarm_rate)
    data = prepared.data
    require_rows(data, MIN_ROWS, "folds and held-out rows")
    plan = rows.plan(prepared.runs, false_alarm_rate, to_seed(method.random_state))
    if not isinstance(method, Refit):
        # With few features, a model fits repeated hard rows only at the cost of the usual ones.
        repeats = None if _is_limited(old, options) else rows.repeats()
        return fit_prepared(prepared, method, options, false_alarm_rate, plan, repeats)
    assert job.matrix is not None
    weighted = replace(data, weights=emphasis(data, rows.is_added))
    vars(weighted)["copies"] = data.copies
    old_rows, seed = plan.final[~rows.is_added[plan.final]], to_seed(method.random_state)
    weighted, spared = thinned(weighted, old_rows, old.model, job.matrix, seed)
    final, trial = (each[~np.isin(each, spared)] for each in (plan.final, plan.trial))
    # Only new rows can show a feature that the last update has not seen the use of.
    stand_in = method.for_trial().with_params(may_add=bool(rows.is_new[trial].any()))
    prepared, plan = replace(prepared, data=weighted), replace(plan, final=final, trial=trial)
    size = max(_REFERENCE_ROWS, len(final))
    if len(spared) and len(prepared.plain_rows) > size:
        drawn = np.random.default_rng(seed).choice(prepared.plain_rows, size, replace=False)
        prepared = replace(prepared, plain_rows=drawn)
    new = fit_prepared(prepared, method, options, false_alarm_rate, plan, None, stand_in)
    times = data.time if rows.are_later else None
    since_search = {
        "added_rows": old.training.get("added_rows", 0) + int(rows.is_new.sum()),
        "added_since": None if times is None else int(times[rows.is_added].min()),
        "all_features_count": len(new.features),  # no other model was fitted
    }
    return replace(new, training=new.training | since_search)


def _is_limited(old: Detector, options: Options) -> bool:
    """Whether a limit on size or cost left no room for another feature, and still holds."""
    limits = options.max_features, options.max_cost
    return bool(old.training.get("limited")) and limits != (None, None)


def _refit(
    old: Detector, options: Options, method: Method, rows: NewRows, is_present: np.ndarray
) -> Refit | None:
    """`auto` without its search, if that would meet much the same rows and options as before."""
    n_new, n_old = int(rows.is_new.sum()), old.training.get("rows", 0)
    n_added = old.training.get("added_rows", 0) + n_new
    share = _SEARCH_AT_LIMIT if old.training.get("limited") else _SEARCH_AT
    is_as_before = (
        type(method) is DriftSelector
        and is_auto(options.model)
        and not (old.recipe.method or old.recipe.model or options.settings or options.checkpoint)
        and options.max_features == old.recipe.max_features
        and options.max_cost == old.recipe.max_cost
        and list(options.attacker_adds) == (old.recipe.attacker_adds or [])
        and 0 < n_new <= n_added <= share * n_old
        and abs(rows.data.n_rows - n_new - n_old) <= _SEARCH_AT * n_old
        and is_present.sum() == len(old.features)
        and method.space(rows.data).allows(is_present)
    )
    learner = learner_of(old.model) if is_as_before else None
    return None if learner is None else Refit(**method.get_params(), learner=learner)


class _Sampler(RowSampler):
    """Spares rows later than the detector's, which a sample of a long past would thin out.

    Without times, those are the rows that come after as many as the detector was given.
    """

    def __init__(self, detector: Detector, given: Options) -> None:
        rule = detector.label_rule(given.benign, given.unlabelled)
        super().__init__(given.label, rule, given.max_rows, given.seed)
        self._detector, self._given = detector, given

    def filter_batch(self, batch: pl.DataFrame, first_row: int = 0) -> pl.DataFrame:
        self._label = self._label or find_column(self._detector.roles.label, batch.columns)
        if not (self._detector.reference and self._detector.reference.span):
            is_labelled = super().strata(batch)[1] != UNLABELLED
            places = (self.n_labelled if first_row else 0) + is_labelled.cumsum()
            n_old = self._detector.training.get("labelled_rows", np.inf)
            batch = batch.hstack([pl.Series(_IS_LATER, places > n_old)])
        return super().filter_batch(batch, first_row)

    def finish(self, sifted: pl.DataFrame) -> pl.DataFrame:
        return super().finish(sifted).drop(_IS_LATER, strict=False)

    def strata(self, rows: pl.DataFrame) -> tuple[list[Hashable], np.ndarray]:
        keys, codes = super().strata(rows)
        span = self._detector.reference and self._detector.reference.span
        time = find_column(self._given.time or self._detector.roles.time or "", rows.columns)
        is_later = rows.get_column(_IS_LATER, default=pl.Series([False])).to_numpy()
        if span and time:
            order = self._given.date_order or self._detector.encoder.date_order
            with suppress(InputError):  # `prepare_sample` judges the times, on all batches together
                times = nameless(parse_times(rows[time], date_order=order))
                is_later = (times.dt.epoch("us") > span[1]).fill_null(False).to_numpy()
        codes = np.where(is_later & (codes != UNLABELLED), codes + len(keys), codes)
        return [*keys, *((key, "later") for key in keys)], codes


def _roles(detector: Detector, table: pl.DataFrame, given: dict[str, Any]) -> dict[str, Any]:
    """The detector's label, time and group, as far as the table has them."""
    roles = {}
    for role, name in vars(detector.roles).items():
        if name and role not in given:
            roles[role] = find_column(name, table.columns)
            if roles[role] is None:
                notes.warning("the data lacks the detector's %s column %r", role, name)
    return roles


def _as_old_sees(detector: Detector, table: pl.DataFrame) -> Matrix | None:
    """The rows in the old detector's features, or None if those are gone or have changed type."""
    try:
        return detector.encoder.encode(table)
    except InputError as error:
        notes.warning("the old detector cannot be compared: %s", error)
        return None


def _compare_on_holdout(
    old: Detector, matrix: Matrix | None, data: Dataset, is_new: np.ndarray, result: FitResult
) -> ChampionChallenger | None:
    """On the new detector's held-out rows, less any that the old one may have been fitted on."""
    if matrix is None or not is_new.any():
        return None
    is_fair, words = is_new[result.tested], result.held_out_rows
    rows, new = result.tested[is_fair], Verdicts(*(each[is_fair] for each in result.outcomes))
    if not len(rows):
        notes.warning("the old detector cannot be compared: it was fitted on all the held-out rows")
        return None
    if not is_fair.all():
        words = f"the {len(rows):,} rows that are new to the old detector, among {words}"
    verdicts, is_attack = old.classify(matrix.take_rows(rows)), data.is_attack[rows]
    return ChampionChallenger(
        words,
        Evaluation.of_alerts(is_attack, verdicts.alert, verdicts.score),
        Evaluation.of_alerts(is_attack, new.alert, new.score),
        is_clearly_worse(is_attack, new, verdicts),
        is_clearly_worse(is_attack, verdicts, new),
    )
