"""Training and test rows. With a time column every test row is later than every training row.

Without one, splits are stratified by class, and a group (or else the copies of one row) stays on
one side.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.kernels.rows import assign_groups

# With fewer distinct rows than this per part, equal rows are natural and need not stay together.
_DISTINCT_PER_PART = 10


class Fold(NamedTuple):
    train: np.ndarray  # row numbers
    test: np.ndarray


def make_folds(data: Dataset, cv: Any, seed: int) -> list[Fold]:
    """Folds from a count, a scikit-learn splitter, or (train, test) pairs, which are read once."""
    if isinstance(cv, int | np.integer):
        return random_folds(data, int(cv), seed) if data.time is None else time_folds(data, int(cv))
    if hasattr(cv, "split") and not isinstance(cv, str):
        cv = cv.split(data.matrix.values, data.y, data.groups)
    rows = np.arange(data.n_rows)
    try:
        folds = [Fold(rows[train], rows[test]) for train, test in cv]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"folds are a count, a splitter, or (train, test) pairs of row numbers: {error}"
        ) from error
    if not folds or not all(len(side) for fold in folds for side in fold):
        raise InputError("cv gave no folds, or an empty one; a generator can be read only once")
    return folds


def random_folds(data: Dataset, n_folds: int, seed: int) -> list[Fold]:
    if n_folds < 2:
        raise InputError(f"{n_folds} is too few folds; at least 2 are needed")
    require_rows(data, n_folds, f"{n_folds} folds")
    parts = partition(data, [1 / n_folds] * n_folds, seed)
    return [_fold(parts == part) for part in range(n_folds)]


def time_folds(data: Dataset, n_folds: int) -> list[Fold]:
    """Each of the later periods, tested after training on all that came before it.

    A period that lacks benign or attack rows is joined to the next, so there may be fewer folds.
    """
    assert data.time is not None
    if n_folds < 1:
        raise InputError(f"{n_folds} is too few folds; at least 1 is needed")
    require_rows(data, n_folds + 1, f"{n_folds} past-to-future folds")
    cuts = require_time_cuts(data, np.arange(1, n_folds + 1) / (n_folds + 1))
    periods = np.searchsorted(cuts, data.time, side="right")
    return [
        Fold(np.flatnonzero(periods < period), np.flatnonzero(periods == period))
        for period in range(1, len(cuts) + 1)
    ]


def time_cuts(data: Dataset, levels: np.ndarray) -> list[int]:
    """Times that start a period, near the given quantiles of the rarer of benign and attack rows.

    Every period, the one before the first cut included, holds both kinds of row. Where the
    times do not allow that, there are fewer cuts, or none.
    """
    assert data.time is not None
    sides = [np.sort(data.time[side]) for side in (~data.is_attack, data.is_attack)]
    rarer, times = min(sides, key=len), np.unique(data.time)
    latest = min(side[-1] for side in sides)
    cuts: list[int] = []
    for level in levels:
        firsts = [side[np.searchsorted(side, cuts[-1]) if cuts else 0] for side in sides]
        if max(firsts) < latest:
            earliest = times[np.searchsorted(times, max(firsts), side="right")]
            cuts.append(int(np.clip(rarer[int(level * len(rarer))], earliest, latest)))
    return cuts


def require_time_cuts(data: Dataset, levels: np.ndarray) -> list[int]:
    if cuts := time_cuts(data, levels):
        return cuts
    raise InputError(
        "no moment in the time column has both benign and attack rows before and after it, so "
        "nothing can be judged on later rows; add rows from other periods, or leave out --time"
    )


def partition(data: Dataset, shares: Sequence[float], seed: int) -> np.ndarray:
    """A part number per row, with each class divided by `shares` as nearly as whole units allow."""
    units = data.copies if data.groups is None else data.groups
    parts = _assign_groups(data, units, shares, seed)
    if data.groups is None and not _is_varied(data, units, len(shares)):
        parts = _assign_groups(data, np.arange(data.n_rows), shares, seed)
    if _has_both_sides(data, parts, len(shares)):
        return parts
    # Too few units per class: dividing benign and attack rows as two wholes spreads them best.
    if data.n_classes > 2:
        return partition(data.one_vs_rest(data.is_attack), shares, seed)
    if data.groups is None:
        return _assign_groups(data, np.arange(data.n_rows), shares, seed, fill_first=True)
    parts = _assign_groups(data, units, shares, seed, fill_first=True)
    if not _has_both_sides(data, parts, len(shares)):
        n_benign, n_attack = (len(np.unique(units[data.is_attack == side])) for side in (0, 1))
        raise InputError(
            f"among the rows not yet held out, benign rows come from {n_benign} groups and attack "
            f"rows from {n_attack}, too few to put both kinds in each of {len(shares)} parts "
            "without splitting a group; add groups, or leave out --group"
        )
    return parts


def require_rows(data: Dataset, need: int, purpose: str) -> None:
    """Refuse too few benign or attack rows. One rare attack class among others is no obstacle."""
    benign = f"the benign class {str(data.classes[data.benign])!r}"
    attacks = [repr(str(name)) for name in np.delete(data.classes, data.benign)]
    attack = (
        f"the attack class {attacks[0]}" if len(attacks) == 1 else "all attack classes together"
    )
    n_attacks = int(data.is_attack.sum())
    for name, count in ((benign, data.n_rows - n_attacks), (attack, n_attacks)):
        if count < need:
            raise InputError(
                f"too few rows: {count} of {name} to learn from, and {purpose} need at least {need}"
            )


def _fold(is_test: np.ndarray) -> Fold:
    return Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def _has_both_sides(data: Dataset, parts: np.ndarray, n_parts: int) -> bool:
    return bool(np.bincount(2 * parts + data.is_attack, minlength=2 * n_parts).all())


def _is_varied(data: Dataset, copies: np.ndarray, n_parts: int) -> bool:
    sides = (copies[~data.is_attack], copies[data.is_attack])
    return all(
        np.count_nonzero(np.bincount(side)) >= _DISTINCT_PER_PART * n_parts for side in sides
    )


def _assign_groups(
    data: Dataset, units: np.ndarray, shares: Sequence[float], seed: int, fill_first: bool = False
) -> np.ndarray:
    """Assign whole units to parts, largest first. A unit with several classes counts as the
    rarest.
    """
    sizes = np.bincount(units)
    rarity = np.argsort(np.argsort(-data.class_counts, kind="stable")).astype(np.int32)
    strata = np.zeros(len(sizes), np.int32)
    np.maximum.at(strata, units, rarity[data.y])
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[sizes[order] > 0]
    if sizes.max() > 1:
        order = order[np.argsort(-sizes[order], kind="stable")]
    room = np.outer(np.bincount(strata, sizes), shares)
    parts = np.zeros(len(sizes), np.int64)
    assign_groups(order, sizes, strata, room, parts)
    if fill_first:  # the smallest units of each stratum make sure that no part goes without
        for stratum in range(len(room)):
            smallest = order[strata[order] == stratum][-len(shares) :]
            parts[smallest] = np.arange(len(smallest))
    return parts[units]
