"""From the user's table to rows that can be learned from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.arrays import group_numbers, time_numbers
from driftsieve.data.audit import Finding, audit_columns
from driftsieve.data.dataset import Dataset
from driftsieve.data.encoding import Encoder
from driftsieve.data.frames import to_table
from driftsieve.data.labels import UNLABELLED, find_benign, presume_benign, read_labels
from driftsieve.data.roles import Roles
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import expand_columns
from driftsieve.workflows.options import TableOptions

_MOST_NOTES = 5


@dataclass(frozen=True)
class Prepared:
    data: Dataset  # the labelled rows
    encoder: Encoder
    roles: Roles
    columns: list[str]  # all that the table has
    findings: list[Finding]
    left_out: list[Finding]  # those that cost a column its place
    n_unlabelled: int


def prepare(source: Any, options: TableOptions, needs_benign: bool = True) -> Prepared:
    """`source` is a polars or pandas table, or what `read_table` takes."""
    table = to_table(source, date_order=options.date_order, decimal=options.decimal)
    roles = Roles.find(table, options.label, options.time, options.group)
    labels = read_labels(table[roles.label])
    if len(labels.classes) < 2:
        found = f"only one class, {labels.classes[0]!r}" if labels.classes else "no labelled row"
        raise InputError(f"the label column {roles.label!r} has {found}; two classes are needed")
    if needs_benign and find_benign(labels.classes, options.benign) is None:
        raise InputError(
            f"cannot tell which class of {roles.label!r} is benign; name it with --benign. "
            f"Candidates: {listing(labels.classes, 20)}"
        )
    is_labelled = labels.codes != UNLABELLED
    y = labels.codes[is_labelled]
    benign = presume_benign(labels.classes, y, options.benign)
    if n_unlabelled := table.height - len(y):
        notes.warning("%s unlabelled rows are not learned from", f"{n_unlabelled:,}")
        table = table.filter(is_labelled)

    features, findings, left_out = choose_features(table, roles, y != benign, options)
    if not features.width:
        reasons = "; ".join(f"{each.column!r} {each.message}" for each in left_out[:5])
        hint = f": {reasons}. --use COLUMN brings one back" if reasons else ""
        raise InputError(f"no column is left as a feature{hint}")
    _note_doubts([each for each in findings if not each.leaves_out])
    encoder = Encoder.fit(features)
    data = Dataset(
        encoder.encode(features),
        y,
        np.array(labels.classes, dtype=object),
        benign,
        np.array(encoder.names, dtype=object),
        None if roles.time is None else time_numbers(table[roles.time], options.date_order),
        None if roles.group is None else group_numbers(table[roles.group]),
    )
    return Prepared(data, encoder, roles, table.columns, findings, left_out, n_unlabelled)


def choose_features(
    table: pl.DataFrame, roles: Roles, is_attack: np.ndarray, options: TableOptions
) -> tuple[pl.DataFrame, list[Finding], list[Finding]]:
    """The columns that pass the audit or that the user insists on, its findings, and those of
    the findings that cost a column its place.
    """
    columns = table.columns
    insisted = set(expand_columns([*options.use, *getattr(options, "require", ())], columns))
    candidates = roles.candidates(columns, options.ignore, options.only)
    findings = audit_columns(table, candidates, is_attack)
    left_out = [each for each in findings if each.leaves_out and each.column not in insisted]
    kept = set(candidates).difference(each.column for each in left_out)
    kept |= insisted - {roles.label, *expand_columns(options.ignore, columns)}
    features = pl.DataFrame([column for column in table.get_columns() if column.name in kept])
    return features, findings, left_out


def _note_doubts(doubts: list[Finding]) -> None:
    for finding in doubts[:_MOST_NOTES]:
        notes.warning("kept, but check it: %r %s", finding.column, finding.message)
    if rest := [each.column for each in doubts[_MOST_NOTES:]]:
        notes.warning("kept, but check them with `driftsieve audit`: %s", listing(rest))
