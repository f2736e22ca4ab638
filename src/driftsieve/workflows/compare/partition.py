"""A fold's rows by their use: to set a threshold, to resample in blocks, to report by period."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import polars as pl

from driftsieve.analysis.comparison import FoldDates
from driftsieve.analysis.periods import Periods, spell_time
from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold, time_cuts
from driftsieve.detector.calibration import benign_rows_needed
from driftsieve.errors import InputError, notes
from driftsieve.workflows.compare.folds import OuterFolds
from driftsieve.workflows.held_out import plan_rows

_BLOCKS, _FEWEST_PER_FOLD = 20, 4


@dataclass(frozen=True)
class FoldPartition:
    threshold_rows: np.ndarray  # training rows that are kept from the method
    blocks: np.ndarray  # a number for each test row
    periods: dict[str, np.ndarray]  # places among the test rows

    def without_each_block(self) -> Iterator[np.ndarray]:
        if len(blocks := np.unique(self.blocks)) > 1:
            yield from (np.flatnonzero(self.blocks != block) for block in blocks)


def partition_fold(
    outer: OuterFolds, fold: Fold, periods: pl.Series | None, rate: float | None, seed: int
) -> FoldPartition:
    held = fold.train[:0] if rate is None else _threshold_rows(outer.data, fold, rate, seed)
    places = {}
    if periods is not None:
        rows = periods.gather(fold.test).to_frame("name").with_row_index().drop_nulls()
        by_name = rows.sort("name", "index").partition_by("name", as_dict=True)
        places = {name: own["index"].to_numpy() for (name,), own in by_name.items()}
    return FoldPartition(held, _blocks(outer, fold.test), places)


def with_enough_benign(outer: OuterFolds, rate: float | None) -> OuterFolds:
    """Without the first past-to-future folds, if their past is too short to set a threshold."""
    if rate is None or outer.times is None:
        return outer
    folds, need = outer.repeats[0], 2 * benign_rows_needed(rate)
    kept = [fold for fold in folds if np.count_nonzero(~outer.data.is_attack[fold.train]) >= need]
    if len(kept) in (0, len(folds)):
        return outer
    notes.warning(
        "left out %d of the folds, whose past lacks the %s benign rows that this false-alarm rate "
        "takes",
        len(folds) - len(kept),
        f"{need:,}",
    )
    description = f"{len(kept)} of {outer.description}"
    return replace(outer, repeats=[kept] * len(outer.repeats), description=description)


def name_periods(outer: OuterFolds, unit: str | None) -> tuple[str | None, pl.Series | None]:
    """The unit, and the period of each row that is tested."""
    periods = Periods(unit)
    if outer.times is not None:
        is_tested = np.zeros(len(outer.times), bool)
        is_tested[np.concatenate([fold.test for fold in outer.repeats[0]])] = True
        starts = periods.place(outer.times.set(pl.Series(~is_tested), None))
        periods.settle()
        if periods.unit:
            return periods.unit, periods.name(starts)
    if unit:
        raise InputError("--period needs a time column in the test rows; name it with --time")
    return None, None


def fold_dates(outer: OuterFolds) -> list[FoldDates]:
    if outer.times is None:
        return []
    times, dates = outer.times.dt.epoch("us"), []
    for number, fold in enumerate(outer.repeats[0], 1):
        sides = [times.gather(rows).drop_nulls().to_numpy() for rows in fold]
        if all(map(len, sides)):
            ends = [int(end) for side in sides for end in (side.min(), side.max())]
            dates.append(FoldDates(number, *map(spell_time, ends)))
    return dates


def _threshold_rows(data: Dataset, fold: Fold, rate: float, seed: int) -> np.ndarray:
    """The training rows that `fit` would hold out to set the threshold."""
    benign_rows_needed(rate)  # refuses what is no rate
    training = data.take_rows(fold.train)
    if training.time is not None and not time_cuts(training, np.array([0.5])):
        training = replace(training, time=None)
    try:
        return fold.train[plan_rows(training, rate, seed).calibration]
    except InputError as error:
        raise InputError(f"in a fold's training rows: {error}") from error


def _blocks(outer: OuterFolds, test: np.ndarray) -> np.ndarray:
    """Number the test rows by jackknife block: spans of time, or else random sets of groups or of
    copies.

    Rows with equal times are ordered by those sets. A single test set uses its groups, if it has
    any.
    """
    data, n_folds = outer.data, len(outer.repeats[0])
    n_blocks = max(ceil(_BLOCKS / n_folds), _FEWEST_PER_FOLD)
    _, units = np.unique((data.copies if data.groups is None else data.groups)[test], False, True)
    order = np.random.default_rng(0).permutation(units.max() + 1)[units]
    if outer.times is None or (n_folds == 1 and data.groups is not None):
        return order % n_blocks
    moments = outer.times.gather(test).rank("dense").fill_null(0).to_numpy().astype(np.int64)
    order += moments * len(test)
    # Cut where the rarer side divides evenly, so that no block holds all of it.
    sides = [order[data.is_attack[test] == side] for side in (False, True)]
    rarer = np.sort(min(filter(len, sides), key=len))
    return np.searchsorted(rarer[len(rarer) * np.arange(1, n_blocks) // n_blocks], order, "right")
