"""Columns that say which row this is: ids, hashes, saved row indexes and record counters."""

import numpy as np
import polars as pl

from driftsieve.data.audit import names
from driftsieve.data.audit.profile import ENOUGH, Finding, Profile
from driftsieve.io.machines import GUID

_HASH = rf"(?i)^(\w+:)?[0-9a-f]{{32,}}$|^\{{?{GUID}\}}?$"
_SHORT_HASH = r"(?i)^([a-z]+[-_:])?[0-9a-f]{8,}$"
_MANY = 100  # the fewest values of a counter, so that hours of the day are not one
_CALENDAR_CYCLES = (168, 288, 365, 366, 1440)  # hours of a week, ..., minutes of a day


def find_identifier(column: Profile) -> Finding | None:
    if column.is_text and _holds_hashes(column):
        return column.finding("id", "holds hashes, which identify rows")
    if _is_saved_index(column):
        return column.finding("id", "is a row index that was saved with the table")
    if _is_named_id(column) or _is_row_id(column):
        return column.finding("id", "identifies rows")
    if _follows_row_order(column):
        return column.finding("id", "follows the order of the rows, like a counter or a clock")
    if _is_counter(column):
        return column.finding("id", "numbers the records, starting again in each file or capture")
    return None


def _holds_hashes(column: Profile) -> bool:
    if column.mostly_matches(_HASH):
        return True
    # Flags and status codes are hexadecimal too, but few, or mostly zeros.
    return (
        len(column.distinct) >= ENOUGH
        and column.mostly_matches(_SHORT_HASH)
        and column.mostly_matches("(?i)[a-f][0-9a-f]*$")
        and column.texts.str.contains("000").sum() < 0.2 * len(column.texts)
    )


def _is_saved_index(column: Profile) -> bool:
    """Whether this is a data frame's saved index, perhaps sampled and shuffled since."""
    if not column.is_whole or column.distinct[0] < 0 or len(column.distinct) < 3:
        return False
    is_named_so = column.is_unnamed or column.is_named(names.ROW_INDEX)
    return is_named_so and (column.distinct_share > 0.5 or _is_spread(column))


def _is_named_id(column: Profile) -> bool:
    """Whether the column is named like an id, and is one.

    Ids of kinds, such as Windows' event ids, are categories and stay. A few of them fill most rows.
    """
    if not column.is_named(names.IDENTIFIER) or not (column.is_text or column.is_whole):
        return False
    if column.name.lower() in ("id", "uid") or column.distinct_share > 0.5:
        return True
    if column.is_derived:
        return False
    if column.is_named(names.ID_OF_RECORD):
        return len(column.distinct) > 2
    is_named_so = column.is_named(names.ID) and not column.is_named(names.ID_OF_KIND)
    return is_named_so and len(column.distinct) >= _MANY and _is_spread(column)


def _is_spread(column: Profile) -> bool:
    """Whether there are many values, about equally common. The commonest may be a placeholder."""
    counts = np.sort(column.counts.sum(axis=1))[:-1]
    return len(counts) >= ENOUGH and bool(counts[-len(counts) // 10 :].sum() < counts.sum() / 3)


def _is_row_id(column: Profile) -> bool:
    """Whether the values are serial numbers. Measurements may all differ too, but are less
    dense.
    """
    if len(column.distinct) < ENOUGH:
        return False
    if column.is_text:
        return column.distinct_share > 0.9
    if column.is_measurement or not column.is_whole or not column.sample.dtype.is_numeric():
        return False
    first_steps = np.diff(column.whole.head(1000).cast(pl.Float64).to_numpy())
    if (first_steps == 1).mean() > 0.99:  # also where it starts again in each file
        return True
    if column.distinct_share < 0.99:
        return False
    if np.median(np.abs(column.distinct)) > 1e13:
        return True
    gap = np.median(np.diff(column.distinct)) * len(column.sample) / len(column.whole)
    return bool(gap <= 5) and column.whole.n_unique() >= 0.999 * column.whole.count()


def _follows_row_order(column: Profile) -> bool:
    if column.is_text or column.is_measurement or len(column.distinct) < ENOUGH:
        return False
    steps = np.sign(np.diff(column.present))
    if abs(steps.sum()) < 0.5 * np.count_nonzero(steps):
        return False
    ranks = np.searchsorted(column.distinct, column.present)
    return bool(abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.95)


def _is_counter(column: Profile) -> bool:
    if not column.is_whole or column.distinct[0] < 0 or not column.sample.dtype.is_numeric():
        return False
    if column.is_named(names.COUNTER) and not column.is_derived:
        return _is_spread(column)
    if column.is_measurement or len(column.distinct) < _MANY:
        return False
    if column.distinct[-1] - column.distinct[0] + 1 in _CALENDAR_CYCLES:
        return False
    steps = np.diff(column.present)
    if (steps > 0).mean() > 0.8 and (steps < 0).mean() < 0.02:  # long climbs, as after sampling
        return True
    return column.distinct[-1] <= len(column.whole) and _counts_like_counter(column.whole)


def _counts_like_counter(whole: pl.Series) -> bool:
    """Whether nearly every n + 1 occurs exactly as often as n, which chance would not give."""
    counts = whole.drop_nulls().value_counts(name="n").sort("")
    gaps, changes = (np.diff(each.cast(pl.Float64).to_numpy()) for each in counts)
    return bool(((gaps == 1) & (changes == 0)).mean() > 0.9)
