"""A detector's successor, from labelled rows old and new."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.figures import Evaluation
from driftsieve.data.dataset import Dataset
from driftsieve.data.frames import to_table
from driftsieve.data.labels import UNLABELLED, class_key, read_labels
from driftsieve.data.splits import require_time_cuts
from driftsieve.detector.detector import Detector
from driftsieve.detector.reference import NEW
from driftsieve.errors import InputError, notes
from driftsieve.io.names import find_column, match_names
from driftsieve.workflows.fit import FitResult, fit_prepared
from driftsieve.workflows.held_out import HELD_OUT_SHARE, Trial, plan_trial, trial_from
from driftsieve.workflows.methods import make_method
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import Prepared, prepare
from driftsieve.workflows.recipe import for_columns, read_recipe


@dataclass(frozen=True)
class Contest:
    """Old against new, attack against benign, on rows that neither has learned from."""

    rows: str  # which rows those are, in words
    old: Evaluation
    new: Evaluation


@dataclass(frozen=True)
class UpdateResult(FitResult):
    added: list[str]
    removed: list[str]
    contest: Contest | None  # None if no rows allow a fair one

    def changes(self) -> dict[str, Any]:
        """What `update --json` adds to the description of the new detector."""
        contest = self.contest
        return {
            "added": self.added,
            "removed": self.removed,
            "compared_on": contest and contest.rows,
            "old": contest and contest.old.figures(),
            "new": contest and contest.new.figures(),
        }


def update(detector: Detector, table: Any, **keywords: Any) -> Detector:
    """A new detector, whose search sets out from the features of this one.

    It learns from the rows of `table` alone, so give the old ones too. Keywords are those of
    `fit`; what is not given stays as the detector was fitted. The result's `fit_result` is an
    `UpdateResult`.
    """
    false_alarm_rate = keywords.pop("false_alarm_rate", detector.false_alarm_rate)
    recipe = read_recipe(detector, keywords)
    reading = {name: (recipe | keywords).get(name) for name in ("date_order", "decimal")}
    table = to_table(table, text_columns=list(detector.encoder.vocabularies), **reading)
    roles = _roles(detector, table, keywords)
    options = Options(**for_columns(recipe, table.columns) | roles | keywords)
    prepared = prepare(table, options)
    if 2 * prepared.data.n_rows < detector.training.get("rows", 0):
        notes.warning(
            "the old detector learned from %s rows and the new one has only %s; give the old "
            "rows too, unless they should be forgotten",
            *(f"{count:,}" for count in (detector.training["rows"], prepared.data.n_rows)),
        )

    present = match_names(detector.features, prepared.encoder.names)
    method = make_method(options, prepared)
    if "start_from" in method.get_params(deep=False):
        method.set_params(start_from=list(present.values()))
    end = _end_of_training(detector, prepared.data)
    plan = plan_trial if end is None else partial(_plan_after, end)
    new = fit_prepared(prepared, method, options, false_alarm_rate, plan)
    result = UpdateResult(
        **vars(new.fit_result),
        added=[name for name in new.features if name not in present.values()],
        removed=[name for name in detector.features if present.get(name) not in new.features],
        contest=_contest(detector, table, prepared, new.fit_result, are_later=end is not None),
    )
    return replace(new, fit_result=result)


def _roles(detector: Detector, table: pl.DataFrame, given: dict[str, Any]) -> dict[str, Any]:
    """The detector's label, time, group and benign class, as far as the table has them."""
    roles = {}
    for role, name in vars(detector.roles).items():
        if name and role not in given:
            roles[role] = find_column(name, table.columns)
            if roles[role] is None:
                notes.warning("the data lacks the detector's %s column %r", role, name)
    label = find_column(given.get("label") or roles.get("label") or "", table.columns)
    benign = detector.classes[detector.benign]
    if label and class_key(benign) in map(class_key, read_labels(table[label]).classes):
        roles["benign"] = benign
    return roles


def _end_of_training(detector: Detector, data: Dataset) -> int | None:
    """The time of the detector's last training row, if `data` has later rows."""
    span = detector.reference and detector.reference.span
    if span and data.time is not None and data.time.max() > span[1]:
        return span[1]
    return None


def _plan_after(end: int, data: Dataset, is_calibration: np.ndarray) -> Trial:
    """The usual trial, but on no more than the later half of the rows that follow `end`."""
    assert data.time is not None
    later = np.sort(data.time[data.time > end])
    usual = require_time_cuts(data, np.array([1 - HELD_OUT_SHARE]))
    return trial_from(data, is_calibration, max(int(later[len(later) // 2]), *usual))


def _contest(
    old: Detector, table: pl.DataFrame, prepared: Prepared, result: FitResult, are_later: bool
) -> Contest | None:
    """On the new detector's held-out rows, less any that the old one may have been fitted on."""
    data, label = prepared.data, prepared.roles.label
    labelled = np.flatnonzero(read_labels(table[label]).codes != UNLABELLED)
    rows, words = table[labelled[result.tested]], result.held_out_rows
    try:
        matrix = old.encoder.encode(rows)
    except InputError as error:
        notes.warning("the old detector cannot be compared: %s", error)
        return None
    is_fair = np.ones(rows.height, bool)
    if not are_later and old.reference:
        is_fair = old.reference.rows.look_up(matrix) == NEW
        words = f"the {is_fair.sum():,} rows that are new to the old detector, among {words}"
    if not is_fair.any():
        notes.warning("the old detector cannot be compared: it was fitted on all the held-out rows")
        return None
    y = data.y[result.tested][is_fair] != data.benign
    verdicts = old.judge(matrix), result.outcomes
    return Contest(
        words,
        *(Evaluation.of_alerts(y, each.alert[is_fair], each.score[is_fair]) for each in verdicts),
    )
