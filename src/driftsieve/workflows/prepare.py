"""The options of `fit`, and how a user's table becomes rows that can be learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.audit import Finding, audit_columns, find_machine
from driftsieve.data.audit.sensors import find_by_layout
from driftsieve.data.dataset import Dataset
from driftsieve.data.encoding import Encoder, sandbox_counts
from driftsieve.data.frames import Tables, is_path, to_table
from driftsieve.data.labels import UNLABELLED, LabelRule, Labels, require_benign
from driftsieve.data.matrix import Matrix
from driftsieve.data.metadata import RARITY, SHORT_PAST, is_metadata, settings_of
from driftsieve.data.raisable import raisable_features
from driftsieve.data.roles import (
    Roles,
    group_numbers,
    time_numbers,
    verdict_columns,
    without_verdicts,
)
from driftsieve.data.runs import Runs
from driftsieve.data.sampling import RowSampler
from driftsieve.data.tokens import is_sparse, token_matrix
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.folders import as_list, can_reread
from driftsieve.io.names import expand_columns
from driftsieve.io.reading import Request
from driftsieve.io.sandbox.columns import RUN_COLUMNS, start_column
from driftsieve.io.source import open_bytes
from driftsieve.io.svmlight import is_svmlight, read_sparse
from driftsieve.io.table import read_whole
from driftsieve.io.times import find_date_order
from driftsieve.workflows.options import Options, TableOptions

MIN_ROWS = 5  # of benign rows, and of attack rows
_MOST_NOTES = 5
_MOST_COLUMNS_KNOWN = 2000  # the names of more would slow the loading of every model
_MOST_DENSE_CELLS = 50_000_000


@dataclass(frozen=True)
class Prepared:
    data: Dataset  # the labelled rows, or a sample of them
    table: pl.DataFrame  # the same rows as they were read; of a sparse file, the label alone
    encoder: Encoder
    roles: Roles
    labels: LabelRule
    columns: list[str]  # all that the table has
    findings: list[Finding]
    left_out: list[Finding]  # those that cost a column its place
    n_labelled: int
    n_unlabelled: int
    plain_rows: np.ndarray  # all rows, or the part of a sample that favours no class
    is_presumed: bool = False  # rows without a label count as benign
    runs: Runs | None = None  # if the rows are starts of sandbox runs
    weights: np.ndarray | None = None  # of a sample that favours rare classes


def prepare(source: Any, options: Options, needs_benign: bool = True) -> Prepared:
    """`source` is a polars or pandas table, or what `read_table` takes."""
    rule = LabelRule().given(options.benign, options.unlabelled)
    if sparse := read_wide_sparse(source):
        return prepare_sparse(*sparse, rule, options, needs_benign)
    sampler = RowSampler(options.label, rule, options.max_rows, options.seed)
    table, decimal = read_sample(source, sampler, options)
    return prepare_sample(table, sampler, replace(options, decimal=decimal), needs_benign)


def prepare_sample(
    table: pl.DataFrame,
    sampler: RowSampler,
    options: TableOptions,
    needs_benign: bool = True,
    keeps_constants: bool = False,
) -> Prepared:
    roles = Roles.find(table, options.label, options.time, options.group)
    labels, benign = _classes(table[roles.label], sampler.rule, options, needs_benign)
    runs, columns = Runs.find(table), table.columns
    if is_sparse(table):
        matrix, encoder, columns, findings = token_features(table, roles, options)
        left_out = findings
    else:
        matrix, encoder, findings, left_out = _column_features(
            table, roles, labels.codes != benign, options, keeps_constants
        )
    data = Dataset(
        matrix,
        labels.codes,
        np.array(labels.classes, dtype=object),
        benign,
        np.array(encoder.names, dtype=object),
        None if roles.time is None else time_numbers(table[roles.time], options.date_order),
        None if roles.group is None else group_numbers(table[roles.group]),
        raisable=_raisable(options, encoder, columns),
    )
    if runs:
        data, encoder = runs.kept_together(data), replace(encoder, starts=runs.starts)
    counts = sampler.n_labelled, sampler.n_unlabelled, sampler.plain_rows
    found = columns, findings, left_out, *counts
    return Prepared(
        data, table, encoder, roles, sampler.rule, *found, runs=runs, weights=sampler.weights
    )


def _raisable(options: TableOptions, encoder: Encoder, columns: list[str]) -> np.ndarray | None:
    patterns = getattr(options, "attacker_adds", ())
    return raisable_features(patterns, encoder, columns) if patterns else None


def _column_features(
    table: pl.DataFrame,
    roles: Roles,
    is_attack: np.ndarray,
    options: TableOptions,
    keeps_constants: bool,
) -> tuple[Matrix, Encoder, list[Finding], list[Finding]]:
    features, findings, left_out = choose_features(
        table, roles, is_attack, options, keeps_constants
    )
    if not features.width:
        reasons = "; ".join(f"{each.column!r} {each.message}" for each in left_out[:5])
        hint = f": {reasons}. --use COLUMN brings one back" if reasons else ""
        raise InputError(f"no column is left as a feature{hint}")
    _note_doubts([each for each in findings if not each.leaves_out])
    encoder = _learn_schema(features, table, roles, options)
    if encoder.other_columns is not None:
        constants = [str(each.column) for each in left_out if each.kind == "constant"]
        encoder = replace(encoder, constants=constants)
    return encoder.encode(features), encoder, findings, left_out


def token_features(
    table: pl.DataFrame, roles: Roles, options: TableOptions
) -> tuple[Matrix, Encoder, list[str], list[Finding]]:
    """Of a sparse table: its tokens alone, all its columns, and the tokens that name a machine."""
    matrix, tokens = token_matrix(table)
    columns = list(dict.fromkeys([*table.columns, *tokens]))
    insisted = set(expand_columns([*options.use, *getattr(options, "require", ())], columns))
    allowed = set(roles.candidates(columns, options.ignore, options.only)) | insisted
    findings = [*filter(None, map(find_machine, sorted(allowed.intersection(tokens) - insisted)))]
    allowed.difference_update(each.column for each in findings)
    if not (places := [place for place, name in enumerate(tokens) if name in allowed]):
        raise InputError("no token is left as a feature")
    names = [tokens[place] for place in places]
    order = options.date_order or (roles.time and find_date_order(table[roles.time]))
    encoder = Encoder(names, {}, counts=names, date_order=order)
    return matrix.take_columns(np.array(places)), encoder, columns, findings


def _learn_schema(
    features: pl.DataFrame, table: pl.DataFrame, roles: Roles, options: TableOptions
) -> Encoder:
    chosen = set(features.columns)
    others = [name for name in table.columns if name not in chosen]
    return replace(
        Encoder.fit(features),
        counts=[name for name in sandbox_counts(table.columns) if name in chosen],
        decimal=options.decimal,
        date_order=options.date_order or (roles.time and find_date_order(table[roles.time])),
        other_columns=others if table.width <= _MOST_COLUMNS_KNOWN else None,
        settings=settings_of(table, {}, "its first rows"),
        has_history=SHORT_PAST in table.columns,
    )


def read_sample(
    source: Any, sampler: RowSampler, options: Options, text_columns: Sequence[str] = ()
) -> tuple[pl.DataFrame, str | None]:
    """The rows to learn from, and the decimal mark that they were read with, if one was needed."""
    spared = [options.label, *options.use, *options.require]
    verdicts: dict[str, None] = {}

    def filter_batch(batch: pl.DataFrame, first_row: int = 0) -> pl.DataFrame:
        verdicts.update(dict.fromkeys(verdict_columns(batch.columns)))
        return sampler.filter_batch(without_verdicts(batch, spared), first_row)

    if is_path(source):
        groups = [options.group] if options.group else []
        request = Request(text_columns=text_columns, verbatim=groups, **options.reading)
        table, decimal = read_whole(source, request, filter_batch)
    elif isinstance(source, Tables):
        parts, first_row = [], 0
        for batch in source:
            parts.append(filter_batch(batch, first_row))
            first_row += batch.height
        table, decimal = pl.concat(parts, how="diagonal_relaxed"), options.decimal
    else:
        table, decimal = filter_batch(to_table(source)), options.decimal
    table = sampler.finish(table)
    if ours := [name for name in verdicts if name not in spared]:
        notes.warning("the columns that `score` wrote are no features: %s", listing(ours))
    if sampler.n_unlabelled and table.height:
        notes.warning("%s unlabelled rows are not learned from", f"{sampler.n_unlabelled:,}")
    if table.height < sampler.n_labelled:
        notes.warning(
            "learning from a sample of %s of the %s rows, with rare classes whole; --max-rows "
            "raises it",
            *(f"{count:,}" for count in (table.height, sampler.n_labelled)),
        )
    return table, decimal


def prepare_sparse(
    matrix: Matrix,
    label: pl.Series,
    names: list[str],
    rule: LabelRule,
    options: TableOptions,
    needs_benign: bool,
) -> Prepared:
    """Such a file has no ids, times or groups to audit or to split by."""
    rows = np.flatnonzero(rule.read(label).codes != UNLABELLED)
    table = label.gather(rows).to_frame()
    roles = Roles.find(table, options.label, options.time, options.group)
    labels, benign = _classes(table[roles.label], rule, options, needs_benign)
    candidates = roles.candidates(names, options.ignore, options.only)
    all_names = np.array(names, dtype=object)
    data = Dataset(
        matrix.take_rows(rows), labels.codes, np.array(labels.classes, object), benign, all_names
    ).take_columns(np.flatnonzero(pl.Series(names).is_in(candidates)))
    counts = len(rows), len(label) - len(rows), np.arange(len(rows))
    encoder = Encoder(candidates, {})
    data = replace(data, raisable=_raisable(options, encoder, names))
    return Prepared(data, table, encoder, roles, rule, names, [], [], *counts)


def _classes(
    column: pl.Series, rule: LabelRule, options: TableOptions, needs_benign: bool
) -> tuple[Labels, int]:
    """The labels, and the benign class's place."""
    labels = rule.read(column)
    if labels.classes:
        require_benign(labels, options.benign)
    if doubt := rule.doubt(labels.classes):
        raise InputError(f"the label column {column.name!r} {doubt}")
    if len(labels.classes) < 2:
        found = f"only one class, {labels.classes[0]!r}" if labels.classes else "no labelled row"
        raise InputError(f"the label column {column.name!r} has {found}; two classes are needed")
    if needs_benign and labels.benign is None:
        raise InputError(
            f"cannot tell which class of {column.name!r} is benign; name it with --benign. "
            f"Candidates: {listing(labels.classes, 20)}"
        )
    return labels, labels.presumed_benign()


def choose_features(
    table: pl.DataFrame,
    roles: Roles,
    is_attack: np.ndarray,
    options: TableOptions,
    keeps_constants: bool = False,
) -> tuple[pl.DataFrame, list[Finding], list[Finding]]:
    """Audit the columns. Returns the candidate features, all findings, and the findings that left a
    column out. Columns that the user insists on are kept.
    """
    columns = [name for name in table.columns if not is_metadata(name)]
    insisted = set(expand_columns([*options.use, *getattr(options, "require", ())], columns))
    candidates = roles.candidates(columns, options.ignore, options.only)
    if start_column(columns):
        candidates = [name for name in candidates if name not in RUN_COLUMNS]
    findings = audit_columns(table, candidates, is_attack, roles.label)
    if keeps_constants:
        findings = _but_constant_numbers(findings, table)
    left_out = [each for each in findings if each.leaves_out and each.column not in insisted]
    kept = set(candidates).difference(each.column for each in left_out)
    kept |= insisted - {roles.label, *expand_columns(options.ignore, columns)}
    features = pl.DataFrame([column for column in table.get_columns() if column.name in kept])
    return features, findings, left_out


def _but_constant_numbers(findings: list[Finding], table: pl.DataFrame) -> list[Finding]:
    """Do not leave out constant numbers: a count that normal rows never raise shows novelty
    best.
    """
    numbers = {each.name for each in table if each.dtype.is_numeric() and each.count()}
    kept = numbers.difference(find_by_layout(table.columns))
    # Without attacks to learn from, a destination's rarity is no shortcut either.
    kept &= {RARITY, *(each.column for each in findings if each.kind == "constant")}
    return [each for each in findings if each.column not in kept]


def _note_doubts(doubts: list[Finding]) -> None:
    for finding in doubts[:_MOST_NOTES]:
        notes.warning("kept, but check it: %r %s", finding.column, finding.message)
    if rest := [each.column for each in doubts[_MOST_NOTES:]]:
        notes.warning("kept, but check them with `driftsieve audit`: %s", listing(rest))


def read_wide_sparse(source: Any) -> tuple[Matrix, pl.Series, list[str]] | None:
    """Features, labels and names, if `source` is one svmlight file too large to be a table."""
    paths = as_list(source) if is_path(source) else []
    if len(paths) != 1 or not can_reread(paths[0]):
        return None
    with open_bytes(paths[0]) as stream:
        if not is_svmlight(stream.read(1 << 20)):
            return None
    values, labels, names = read_sparse(paths[0])
    if values.shape[0] * values.shape[1] <= _MOST_DENSE_CELLS:
        return None
    return Matrix.of_numbers(values), labels, names
