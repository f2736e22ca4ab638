"""A detector's successor, from labelled rows old and new."""

from collections.abc import Hashable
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
from driftsieve.data.roles import LABEL_NAMES
from driftsieve.data.sampling import RowSampler, to_seed
from driftsieve.data.splits import require_rows
from driftsieve.detector.calibration import benign_rows_needed
from driftsieve.detector.detector import Detector, Verdicts
from driftsieve.errors import InputError, notes
from driftsieve.io.names import find_column, match_names, nameless
from driftsieve.io.times import find_date_order, parse_times
from driftsieve.methods.auto.refit import Refit, emphasis, learner_of
from driftsieve.methods.auto.selector import DriftSelector
from driftsieve.selection.method import Method
from driftsieve.workflows.fit import FitResult, fit_prepared, with_steps
from driftsieve.workflows.methods import is_auto, make_method
from driftsieve.workflows.new_rows import NewRows
from driftsieve.workflows.novelty import is_novelty, prepare_novelty
from driftsieve.workflows.prepare import MIN_ROWS, Options, Prepared, prepare_sample, read_sample
from driftsieve.workflows.trial import is_clearly_worse

# Rows added since the last search, as a share of all, at which it is run again. At a limit on size
# or cost, only a search can bring a feature in.
_SEARCH_AT, _SEARCH_AT_LIMIT = 0.2, 0.02
# Whoever changes one of these asks for another detector.
_ESSENTIAL = ("method", "model", "settings", "attacker_adds")
_FAR_FEWER = 0.1  # of the old detector's rows; then the new one has to prove itself


@dataclass(frozen=True)
class ChampionChallenger:
    """Old against new, attack against benign, on rows that neither has learned from."""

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
    """A new detector, which sets out from the features of this one.

    It learns from the rows of `table` alone, so give the old ones too. While few rows are new,
    the default method only refits; `method="auto"` makes it search. Keywords are those of
    `fit`; what is not given stays as the detector was fitted. The result's `fit_result` is an
    `UpdateResult`. If held-out rows show the new detector to be clearly worse, the old one is
    returned, unless the keywords rule it out.
    """
    false_alarm_rate = keywords.pop("false_alarm_rate", detector.false_alarm_rate)
    prepared, method, options = _prepare(detector, table, keywords)
    if 2 * prepared.data.n_rows < detector.training.get("rows", 0):
        notes.warning(
            "the old detector learned from %s rows and the new one has only %s; give the old "
            "rows too, unless they should be forgotten",
            *(f"{count:,}" for count in (detector.training["rows"], prepared.data.n_rows)),
        )

    present = match_names(detector.features, prepared.encoder.names)
    if "start_from" in method.get_params(deep=False):
        method = method.with_params(start_from=list(present.values()))
    matrix = _as_old_sees(detector, prepared.table)
    rows = NewRows.of(detector, prepared.data, matrix)
    if not rows.is_new.any():
        notes.warning("no labelled row is new to the old detector; are the new labels filled in?")
    is_present = np.isin(prepared.data.names, list(present.values()))
    refit = None
    if "method" not in keywords and matrix is not None:
        refit = _refit(detector, options, method, rows, is_present)
    new = _successor(detector, prepared, refit or method, options, false_alarm_rate, rows)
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
    if detector.site:
        notes.warning(
            "the new detector is not adapted; run `adapt` on it with your site's rows and verdicts"
        )
    added = [name for name in new.features if name not in present.values()]
    removed = [name for name in old.features if present.get(name) not in new.features]
    return replace(new, fit_result=UpdateResult(**found, added=added, removed=removed))


def _prepare(
    detector: Detector, table: Any, keywords: dict[str, Any]
) -> tuple[Prepared, Method, Options]:
    """As `fit` would, with the detector's options in place of those that are not given."""
    given, schema = Options(**detector.recipe.with_keywords(keywords)), detector.encoder
    marks = ("label", "benign", "unlabelled", "date_order", "decimal")
    table = detector.extracted(
        table, EvaluationOptions(**{k: keywords[k] for k in marks if k in keywords})
    )
    if is_novelty(given.method):
        options = Options(**_novelty_roles(detector) | detector.recipe.with_keywords(keywords))
        prepared, method = prepare_novelty(table, options)
        settings_of(prepared.table, schema.settings, "the model was fitted with")
        return prepared, method, options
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
    prepared = prepare_sample(table, sampler, reading)
    return prepared, make_method(options, prepared), options


def _novelty_roles(detector: Detector) -> dict[str, Any]:
    """A label column of a usual name is found if it is there, and need not be."""
    roles, recipe = vars(detector.roles), detector.training.get("recipe", {})
    values = {name: recipe.get(name) for name in ("benign", "unlabelled")}
    is_usual = any(find_column(name, [detector.roles.label]) for name in LABEL_NAMES)
    return roles | values | ({"label": None} if is_usual else {})


def _successor(
    old: Detector,
    prepared: Prepared,
    method: Method,
    options: Options,
    false_alarm_rate: float | None,
    rows: NewRows,
) -> Detector:
    if not method.needs_attacks:
        return fit_prepared(prepared, method, options, false_alarm_rate)
    data = prepared.data
    require_rows(data, MIN_ROWS, "folds and held-out rows")
    plan = rows.plan(prepared.runs, false_alarm_rate, to_seed(method.random_state))
    if not isinstance(method, Refit):
        return fit_prepared(prepared, method, options, false_alarm_rate, plan, rows.repeats())
    prepared = replace(prepared, data=replace(data, weights=emphasis(data, rows.is_added)))
    new = fit_prepared(prepared, method, options, false_alarm_rate, plan, None, method.lighter())
    times = data.time if rows.are_later else None
    since_search = {
        "added_rows": old.training.get("added_rows", 0) + int(rows.is_new.sum()),
        "added_since": None if times is None else int(times[rows.is_added].min()),
        "all_features_count": len(new.features),  # no other model was fitted
    }
    return replace(new, training=new.training | since_search)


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
    """Spares rows later than the detector's, which a sample of a long past would thin out."""

    def __init__(self, detector: Detector, given: Options) -> None:
        rule = detector.label_rule(given.benign, given.unlabelled)
        super().__init__(given.label, rule, given.max_rows, given.seed)
        self._detector, self._given = detector, given

    def filter_batch(self, batch: pl.DataFrame, first_row: int = 0) -> pl.DataFrame:
        self._label = self._label or find_column(self._detector.roles.label, batch.columns)
        return super().filter_batch(batch, first_row)

    def strata(self, rows: pl.DataFrame) -> tuple[list[Hashable], np.ndarray]:
        keys, codes = super().strata(rows)
        span = self._detector.reference and self._detector.reference.span
        time = find_column(self._given.time or self._detector.roles.time or "", rows.columns)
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
    """The rows in the detector's features, unless those are gone or have changed type."""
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
