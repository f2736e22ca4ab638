"""What is wrong with a table, before anything is learned from it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.audit import Finding
from driftsieve.data.audit.rows import (
    find_confined_classes,
    find_copies,
    find_overlap,
    find_sorted_labels,
)
from driftsieve.data.encoding import Encoder, sandbox_counts
from driftsieve.data.frames import to_table
from driftsieve.data.labels import UNLABELLED, LabelRule, Labels, require_benign
from driftsieve.data.matrix import Matrix, hash_rows
from driftsieve.data.roles import LABEL_NAMES, Roles, verdict_columns, without_verdicts
from driftsieve.data.tokens import is_sparse
from driftsieve.display import Displayed
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import match_names, nameless, require_column
from driftsieve.io.times import parse_times
from driftsieve.kernels.rows import number_keys
from driftsieve.workflows.options import TableOptions
from driftsieve.workflows.prepare import choose_features, token_features


@dataclass(frozen=True)
class Audit(Displayed):
    findings: list[Finding]  # on columns, in the table's order, and then on rows
    features: list[str]  # what `fit` would choose among
    left_out: list[str]
    label: str | None
    rows: int
    classes: dict[Any, int]  # rows of each; the rest are unlabelled


def audit(table: Any, *, test: Any = None, **keywords: Any) -> Audit:
    """Find columns that give the label away, and other faults that would flatter a detector.

    `table` is a polars or pandas table, or files. It needs no label. The keywords say how to read
    it, as in `fit`: `label`, `benign`, `time`, `group`, `ignore` and so on. With `test`, it also
    counts the rows of that table that are in this one too.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500).with_row_index("id")
    >>> [finding.column for finding in ds.audit(table, time="seen").findings]
    ['id']
    """
    options = TableOptions(**keywords)
    table = to_table(table, **options.reading)
    if not (n_rows := table.height):
        raise InputError("the table has no rows")
    spared, rule = (
        [options.label, *options.use],
        LabelRule().given(options.benign, options.unlabelled),
    )
    ours = [name for name in verdict_columns(table.columns) if name not in spared]
    table = without_verdicts(table, spared)
    roles, labels = _find_labels(table, rule, options)
    y, is_attack = np.zeros(n_rows, np.int32), np.zeros(n_rows, bool)
    if labels.classes:
        is_labelled = labels.codes != UNLABELLED
        table = table if is_labelled.all() else table.filter(is_labelled)
        y = labels.codes[is_labelled]
        require_benign(labels, options.benign)
        is_attack = y != replace(labels, codes=y).presumed_benign()
    matrix: Matrix | None
    if is_sparse(table):
        matrix, encoder, _, findings = token_features(table, roles, options)
        left_out = findings
    else:
        features, findings, left_out = choose_features(table, roles, is_attack, options)
        encoder = replace(Encoder.fit(features), counts=sandbox_counts(features.columns))
        matrix = encoder.encode(features) if features.width else None
    message = "is a verdict that `score` wrote"
    verdicts = [Finding("label", name, message, True) for name in ours if name not in table.columns]
    findings, left_out = findings + verdicts, left_out + verdicts
    if doubt := rule.doubt(labels.classes):
        findings.append(Finding("unlabelled", None, f"the label column {roles.label!r} {doubt}"))

    if matrix is not None:
        hashes = hash_rows(matrix)
        findings += find_copies(number_keys(hashes), y)
        if test is not None:
            test = to_table(test, text_columns=list(encoder.vocabularies), **options.reading)
            findings += find_overlap(hashes, hash_rows(encoder.encode(test)))
    findings += find_sorted_labels(is_attack)
    if len(labels.classes) > 1 and (time := _times(table, roles, findings, options)) is not None:
        time = nameless(time)
        is_dated = time.is_not_null().to_numpy()
        microseconds = time.drop_nulls().dt.epoch("us").to_numpy()
        findings += find_confined_classes(microseconds, y[is_dated], labels.classes)
    return Audit(
        findings,
        encoder.names,
        [str(each.column) for each in left_out],
        roles.label or None,
        n_rows,
        dict(zip(labels.classes, np.bincount(y).tolist(), strict=False)),
    )


def _find_labels(
    table: pl.DataFrame, rule: LabelRule, options: TableOptions
) -> tuple[Roles, Labels]:
    if options.label is not None or match_names(LABEL_NAMES, table.columns):
        roles = Roles.find(table, options.label, options.time, options.group)
        return roles, rule.read(table[roles.label])
    notes.warning(
        "no column is called %s, so nothing is held against a label; name it with --label",
        listing(LABEL_NAMES),
    )
    time, group = (n and require_column(n, table.columns) for n in (options.time, options.group))
    return Roles("", time, group), Labels([], np.empty(0, np.int32))


def _times(
    table: pl.DataFrame, roles: Roles, findings: list[Finding], options: TableOptions
) -> pl.Series | None:
    """The time column, or else the first that the audit took for one and that can be read."""
    if roles.time is not None:
        times = parse_times(table[roles.time], date_order=options.date_order)
        return times if times.count() else None
    for name in [each.column for each in findings if each.kind == "time" and each.column]:
        with suppress(InputError):
            return parse_times(table[name], date_order=options.date_order)
    return None
