"""Where `fit --method novelty` differs: which rows it reads, and which it holds out."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.periods import spell_time
from driftsieve.data.labels import UNLABELLED, LabelRule, Labels
from driftsieve.data.roles import LABEL_NAMES
from driftsieve.data.sampling import RowSampler
from driftsieve.detector.calibration import benign_rows_needed, site_rows_needed
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import find_column
from driftsieve.learners.prototypes import block_numbers
from driftsieve.methods.novelty import CLASSES, USUAL_TRIM, NoveltyMethod
from driftsieve.selection.method import Method
from driftsieve.workflows.held_out import HELD_OUT_SHARE, Plan
from driftsieve.workflows.methods import is_auto, make_method
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import (
    Prepared,
    prepare_sample,
    prepare_sparse,
    read_sample,
    read_wide_sparse,
)

_UNSUITED = ("max_features", "max_cost", "attacker_adds")


def is_novelty(method: Any) -> bool:
    return isinstance(method, NoveltyMethod) or str(method).lower() == "novelty"


def prepare_novelty(source: Any, options: Options) -> tuple[Prepared, Method]:
    """Benign and unlabelled rows become one class, and all attacks the other."""
    _refuse_unsuited(options)
    rule = LabelRule().given(options.benign, options.unlabelled)
    if sparse := read_wide_sparse(source):
        prepared = prepare_sparse(*sparse, _TwoSides(**vars(rule)), options, True)
    else:
        sampler = _Sampler(options, _TwoSides(**vars(rule)))
        table, decimal = read_sample(source, sampler, options)
        reading = replace(options, decimal=decimal, label=sampler.label)
        prepared = prepare_sample(table, sampler, reading, keeps_constants=True)
    data, labels = prepared.data, rule.read(prepared.table[prepared.roles.label])
    if data.is_attack.all():
        raise InputError(
            f"no row is benign or unlabelled: the column {prepared.roles.label!r} has "
            f"{listing(labels.classes)}. Name the benign class with --benign, or --ignore the "
            "column if it is no label"
        )
    is_presumed = bool((labels.codes == UNLABELLED).any())
    prepared = replace(
        prepared,
        # Many new categories in a row should alert, and not be refused as a recoded column.
        encoder=replace(prepared.encoder, closed=[]),
        labels=rule,
        plain_rows=prepared.plain_rows[~data.is_attack[prepared.plain_rows]],
        is_presumed=is_presumed,
    )
    method = make_method(options, prepared)
    if is_presumed and method.get_params()["trim"] is None:
        method = method.with_params(trim=USUAL_TRIM)
    return prepared, method


def _refuse_unsuited(options: Options) -> None:
    given = [name for name in _UNSUITED if getattr(options, name)]
    if given := given + ["model"] * (not is_auto(options.model)):
        raise InputError(
            f"--{given[0].replace('_', '-')} does not go with the method novelty, which measures "
            "distances in every column; --only and --ignore choose the columns"
        )


class _TwoSides(LabelRule):
    def read(self, column: pl.Series) -> Labels:
        labels = super().read(column)
        is_attack = (labels.codes != UNLABELLED) & (labels.codes != labels.benign)
        return Labels(list(CLASSES), is_attack.astype(np.int32), 0, labels.benign_values)


class _Sampler(RowSampler):
    """A sampler that adds an empty label column if there is none, or if it is ignored."""

    def __init__(self, options: Options, rule: LabelRule) -> None:
        super().__init__(options.label, rule, options.max_rows, options.seed)
        self._is_named, self._ignored = options.label is not None, list(map(str, options.ignore))

    @property
    def label(self) -> str | None:
        return self._label

    def filter_batch(self, batch: pl.DataFrame, first_row: int = 0) -> pl.DataFrame:
        if not self._is_named:
            usual = [name for name in LABEL_NAMES if not find_column(name, self._ignored)]
            found = (find_column(name, batch.columns) for name in usual)
            self._label = next(filter(None, found), None)
            if self._label is None:
                self._label = find_column(LABEL_NAMES[0], batch.columns) or LABEL_NAMES[0]
                batch = batch.with_columns(pl.lit(None, pl.String).alias(self._label))
        return super().filter_batch(batch, first_row)


def plan_normal_rows(prepared: Prepared, false_alarm_rate: float, seed: int) -> Plan:
    """Split the rows for `novelty`. Attacks are used only for testing.

    The training rows also set the threshold, by `left_out_scores`, which needs them in order.
    """
    data = prepared.data
    need = (site_rows_needed if prepared.is_presumed else benign_rows_needed)(false_alarm_rate)
    normal, attacks = np.flatnonzero(~data.is_attack), np.flatnonzero(data.is_attack)
    if len(normal) < need:
        raise InputError(
            f"a false-alarm rate of {false_alarm_rate:g} takes {need:,} benign or unlabelled "
            f"rows, and there are {len(normal):,}. Add rows or allow a higher --false-alarm-rate"
        )
    if (order := data.groups if data.time is None else data.time) is not None:
        normal = normal[np.argsort(order[normal], kind="stable")]
    if data.time is not None:
        cut = int(data.time[normal[int((1 - HELD_OUT_SHARE) * len(normal))]])
        if len(past := normal[data.time[normal] < cut]) >= len(normal) / 2:
            later = np.flatnonzero(data.time >= cut)
            when = f"from {spell_time(cut)} on, in a trial run on the earlier rows"
            return Plan(normal, normal, past, [(past, later)], f"the {len(later):,} rows {when}")
        notes.warning("too few distinct times to judge the detector on later rows")
    n_parts = round(1 / HELD_OUT_SHARE)
    is_held = block_numbers(len(normal)) % n_parts == seed % min(n_parts, len(normal))
    taught, held = normal[~is_held], normal[is_held]
    also = f" and all {len(attacks):,} attacks" if len(attacks) else ""
    judged = f"{len(held):,} rows{also}, in a trial run on the others"
    return Plan(normal, normal, taught, [(taught, np.r_[held, attacks])], judged)
