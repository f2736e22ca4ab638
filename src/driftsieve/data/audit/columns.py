"""The audit of a table's columns: a quick pass over all, and a close look at the suspects."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from driftsieve.data.audit import names
from driftsieve.data.audit.bookkeeping import find_bookkeeping
from driftsieve.data.audit.label_leaks import find_second_label
from driftsieve.data.audit.profile import (
    Finding,
    Profile,
    accuracy_alone,
    as_numbers,
    balanced_rows,
    sample_rows,
)
from driftsieve.data.audit.sensors import find_by_layout, find_rarity
from driftsieve.data.audit.shortcuts import find_shortcut, may_be_shortcuts
from driftsieve.io.machines import machine_identifier
from driftsieve.io.names import nameless

_SAMPLE_CELLS, _FEWEST_PER_SIDE, _MOST_PER_SIDE = 30_000_000, 1000, 10_000
_BLOCK_CELLS = 1 << 17
_MOST_INSPECTED = 300  # for each cause of suspicion; in a narrower table, all get one
_GLANCE_PER_SIDE, _SUSPECT_ACCURACY = 48, 0.8
_FEWEST_TO_JUDGE = 10  # rows per side, for an accuracy


class _ColumnStats(NamedTuple):
    """The quick pass's statistics of each column, on the sample."""

    is_constant: np.ndarray
    digests: np.ndarray  # equal for equal columns
    may_be_bookkeeping: np.ndarray
    may_be_shortcut: np.ndarray
    accuracy: np.ndarray  # rough


def audit_columns(
    table: pl.DataFrame, candidates: Sequence[str], is_attack: np.ndarray, label: str = ""
) -> list[Finding]:
    """At most one finding for each of `candidates`, in the table's order."""
    wanted = set(candidates)
    wholes = [each for each in table.get_columns() if each.name in wanted and _is_flat(each)]
    if not wholes:
        return []
    per_side = int(np.clip(_SAMPLE_CELLS // (2 * len(wholes)), _FEWEST_PER_SIDE, _MOST_PER_SIDE))
    rows = sample_rows(is_attack, per_side)
    samples = wholes if len(rows) == table.height else pl.DataFrame(wholes)[rows].get_columns()
    is_attack = is_attack[rows]
    stats = _column_stats(samples, is_attack)
    if samples is not wholes:
        _confirm(stats, wholes)

    balanced = balanced_rows(is_attack, per_side)
    findings = []
    originals: dict[int, str] = {}
    leaks = {label: "label"}  # with the kind of each
    suspects = _suspects(stats)
    unnamed, known = names.unnamed_at_start(table.columns), find_by_layout(table.columns)
    known |= find_rarity(table.columns)
    for place, (whole, sample) in enumerate(zip(wholes, samples, strict=True)):
        name, finding = whole.name, None
        if machine := find_machine(name):  # never the original of its neutral form
            findings.append(machine)
            continue
        original = originals.setdefault(stats.digests[place], name)
        if (history := names.HISTORY.fullmatch(name)) and history[1] in leaks:
            finding = Finding(leaks[history[1]], name, f"is the history of {history[1]!r}", True)
        elif place in suspects or name in unnamed or _has_telling_name(name):
            profile = Profile(name, nameless(whole), nameless(sample), is_attack, name in unnamed)
            finding = _inspect_column(profile, balanced)
        if name in known and not (finding and finding.leaves_out) and not stats.is_constant[place]:
            finding = known[name]
        if finding and finding.leaves_out:
            leaks[name] = finding.kind
        elif stats.is_constant[place]:
            finding = Finding("constant", name, "has one value", True)
        elif original != name:
            finding = Finding("duplicate", name, f"repeats {original!r}", True)
        if finding:
            findings.append(finding)
    return findings


def find_machine(name: str) -> Finding | None:
    """A finding if the column's name holds one machine's id. It works on sparse tables too."""
    if identifier := machine_identifier(name):
        message = f"names one machine by its {identifier}, which no other machine has"
        return Finding("machine", name, message, True)
    return None


def _is_flat(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or isinstance(column.dtype, pl.Object | pl.Binary))


def _suspects(stats: _ColumnStats) -> set[int]:
    if len(stats.accuracy) <= _MOST_INSPECTED:
        return set(range(len(stats.accuracy)))
    best = np.argsort(-stats.accuracy, kind="stable")[:_MOST_INSPECTED]
    # If thousands of columns look like ids or times, the real ones are among the first or last.
    odd, half = np.flatnonzero(stats.may_be_bookkeeping), _MOST_INSPECTED // 2
    one_sided = np.flatnonzero(stats.may_be_shortcut)[:_MOST_INSPECTED]
    strong = best[stats.accuracy[best] >= _SUSPECT_ACCURACY]
    return {*strong, *odd[:half], *odd[-half:], *one_sided}


def _has_telling_name(name: str) -> bool:
    return not names.EXTRACTED.search(name) and bool(names.TELLING.search(names.words_of(name)))


def _inspect_column(column: Profile, balanced: np.ndarray) -> Finding | None:
    if not len(column.present):
        return None
    accuracy = 0.5
    if len(balanced) >= 2 * _FEWEST_TO_JUDGE:
        accuracy = accuracy_alone(column.ranks[None, balanced], column.is_attack[balanced])[0]
    bookkeeping = find_bookkeeping(column)
    if bookkeeping and bookkeeping.leaves_out:
        return bookkeeping
    if bookkeeping and bookkeeping.kind == "port":  # never a label, however well it does
        return find_shortcut(column, accuracy) or bookkeeping
    return find_second_label(column, accuracy) or find_shortcut(column, accuracy) or bookkeeping


def _column_stats(samples: list[pl.Series], is_attack: np.ndarray) -> _ColumnStats:
    dtypes = (bool, np.int64, bool, bool, float)
    stats = _ColumnStats(*(np.zeros(len(samples), dtype) for dtype in dtypes))
    few = balanced_rows(is_attack, _GLANCE_PER_SIDE)
    spread = np.linspace(0, len(is_attack) - 1, 2 * _GLANCE_PER_SIDE).astype(int)
    step = max(1, _BLOCK_CELLS // len(is_attack))
    for start in range(0, len(samples), step):
        block = slice(start, start + step)
        values = np.array([as_numbers(column) for column in samples[block]], np.float64)
        stats.is_constant[block], stats.digests[block] = _summarise(values)
        stats.may_be_bookkeeping[block] = _may_be_bookkeeping(values[:, spread])
        if len(few):
            stats.may_be_shortcut[block] = may_be_shortcuts(values, is_attack)
            stats.accuracy[block] = accuracy_alone(values[:, few], is_attack[few])
    return stats


def _summarise(values: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Which of `values` [columns, rows] are constant, and a digest of each."""
    is_constant = (values == values[:, :1]).all(axis=1) | np.isnan(values).all(axis=1)
    return is_constant, [hash(column.tobytes()) for column in values]


def _may_be_bookkeeping(values: np.ndarray) -> np.ndarray:
    """Which columns may be ids, times, ports or hashed text: they are large, or keep rising."""
    is_whole = ~(values != values.round()).any(axis=1, where=~np.isnan(values))
    is_large = (np.abs(values) >= np.where(is_whole, 20, 1e8)[:, None]).mean(axis=1) > 0.4
    rises = (values[:, 1:] > values[:, :-1]).sum(axis=1)
    falls = (values[:, 1:] < values[:, :-1]).sum(axis=1)
    return is_large | (np.abs(rises - falls) > np.maximum(10, (rises + falls) / 2))


def _confirm(stats: _ColumnStats, wholes: list[pl.Series]) -> None:
    """Check on the whole table the columns that are constant, or equal to another, in the
    sample.
    """
    alike = defaultdict(list)
    for place, digest in enumerate(stats.digests.tolist()):
        alike[digest].append(place)
    for places in alike.values():
        if len(places) > 1 or stats.is_constant[places[0]]:
            for place in places:
                values = np.asarray(as_numbers(wholes[place]), np.float64)[None]
                (stats.is_constant[place],), (stats.digests[place],) = _summarise(values)
