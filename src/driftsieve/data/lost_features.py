"""Rows whose features were emptied or recoded upstream, found batch by batch."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from driftsieve.data.encoding import Cells, Encoder, Parsed
from driftsieve.errors import listing
from driftsieve.io.reading import Reading

_FEWEST_LOST = 3  # one or two empty cells are ordinary
# This many unseen values in a row mean a recoded column, not a rare category. Fewer are enough at
# the start of a file.
_FIRST_RUN, _FIRST_CHANGES = 8, 2
_LATER_RUN, _LATER_CHANGE_RATE = 200, 0.2
_NUMBER, _WORD = r"^[-+]?\d+(\.\d+)?$", r"[g-wyzG-WYZ]"  # hexadecimal digits make no word


class LostFeatures:
    """Finds rows whose features were emptied or recoded upstream, and would be scored as
    ordinary.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        closed = set(encoder.closed)
        texts = np.flatnonzero(encoder.n_categories).tolist()
        self._runs = {at: _UnseenRun() for at in texts if encoder.names[at] in closed}
        self._file: Reading | None = None

    def find(
        self, parsed: Parsed, is_read: np.ndarray, file: Reading | None
    ) -> Iterator[tuple[np.ndarray, str]]:
        """Yield such rows, with the cause."""
        if file is not self._file:
            self._file, self._runs = file, {feature: _UnseenRun() for feature in self._runs}
        if is_read.any():
            found = (*self._emptied(parsed), *self._recoded(parsed, is_read))
            yield from ((rows, cause) for rows, cause in found if len(rows))

    def _emptied(self, parsed: Parsed) -> Iterator[tuple[np.ndarray, str]]:
        encoder, values = self._encoder, parsed.matrix.values
        has_nan = np.isnan(values.min(axis=0))
        if not encoder.has_empty_rows and (has_nan | ~np.isnan(encoder.blanks)).all():
            is_empty = np.isnan(values) | (values == encoder.blanks)
            for feature, cells in parsed.unseen.items():
                is_empty[cells.rows, feature] = False
            yield np.flatnonzero(is_empty.all(axis=1)), "every feature is empty"
        least = max(_FEWEST_LOST, int(encoder.is_filled.sum()) // 2 + 1)
        if len(features := np.flatnonzero(has_nan & encoder.is_filled)) >= least:
            n_lost = np.isnan(values[:, features]).sum(axis=1)
            cause = "most of the features that every training row had are empty or unseen"
            yield np.flatnonzero(n_lost >= least), cause

    def _recoded(self, parsed: Parsed, is_read: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
        for feature, run in self._runs.items():
            name, cells = self._encoder.names[feature], parsed.unseen.get(feature)
            # A missing cell stays missing in any coding, so it does not end a stretch.
            values = parsed.matrix.values[:, feature]
            has_value = ~np.isnan(values) & (values != self._encoder.blanks[feature])
            if cells is None:
                if (has_value & is_read).any():
                    run.end()
                continue
            has_value[cells.rows] = True
            known = pl.Series([*filter(None, self._encoder.vocabularies[name])], dtype=pl.String)
            are_numbers, column = known.str.contains(_NUMBER), f"column {name!r}"
            if len(known) > 1 and are_numbers.all():
                rows = cells.rows[cells.text.str.contains(_WORD).to_numpy()]
                yield rows, f"{column} has a word where training had codes like {known[0]!r}"
            elif len(known) and not known.str.contains(r"^[-+]?\d").any():
                rows = cells.rows[cells.text.str.contains(_NUMBER).to_numpy()]
                yield rows, f"{column} has a number where training had words like {known[0]!r}"
            cause = f"{column} has none of its values from training, such as {listing(known[:1])}"
            yield run.follow(cells, is_read & has_value), cause
        if len(parsed.unseen) == len(self._encoder.vocabularies) and len(self._runs) > 1:
            n_unseen = np.bincount(np.concatenate([cells.rows for cells in parsed.unseen.values()]))
            yield (
                np.flatnonzero(n_unseen == len(parsed.unseen)),
                "training had none of its categories",
            )


class _UnseenRun:
    """The latest unbroken run of rows in which a column has had only unseen values.

    A scan repeats one new value, while a recoded column keeps changing among several.
    """

    def __init__(self) -> None:
        self._length, self._changes, self._last, self._is_first = 0, 0, 0, True

    def end(self) -> None:
        self._length, self._changes, self._is_first = 0, 0, False

    def follow(self, cells: Cells, is_counted: np.ndarray) -> np.ndarray:
        """Extend the run, and return the rows in runs long and varied enough to mean recoding."""
        if not is_counted.any():
            return cells.rows[:0]
        is_kept = is_counted[cells.rows]
        rows, words = cells.rows[is_kept], cells.text.hash().to_numpy()[is_kept]
        places = (np.cumsum(is_counted) - 1)[rows]
        starts = np.diff(places, prepend=-1) > 1
        stretch = np.cumsum(starts)  # 0 is the one that the last batch left open
        changes = (words != np.r_[np.uint64(self._last), words][:-1]) & ~starts
        changes[:1] &= self._length > 0
        lengths, n_changes = np.bincount(stretch, minlength=1), np.bincount(stretch, changes, 1)
        lengths[0] += self._length
        n_changes[0] += self._changes
        is_recoded = (lengths >= _LATER_RUN) & (n_changes >= _LATER_CHANGE_RATE * lengths)
        if len(rows) and places[-1] == is_counted.sum() - 1:
            self._length, self._changes, self._last = lengths[-1], n_changes[-1], words[-1]
            self._is_first &= len(lengths) == 1
        else:
            self.end()
        if self._is_first and self._length >= _FIRST_RUN and self._changes >= _FIRST_CHANGES:
            return rows
        return rows[is_recoded[stretch]]
