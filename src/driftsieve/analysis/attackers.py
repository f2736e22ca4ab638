"""Attackers who can only add: they switch flags on and raise counts, one feature at a time.

Rows are float32 [features, rows] here. A missing value is below every other.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix, pick_rows
from driftsieve.detector.pipeline import ScoringPipeline
from driftsieve.detector.reasons import scores_and_log_odds

_LEVELS = 16  # quantiles that a count may be raised to, of benign rows and of all
_MOST_MOVES, _SHORTLIST = 192, 24
# These steps try every move. The others try each row's best moves from the last full search.
_FULL_SEARCHES = (1, 2, 3, 4, 5, 10, 20, 35)
_SCREENED_ROWS, _SCREENED_CELLS = (4, 32), 20_000_000
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True)
class Moves:
    """Move `i` raises feature `features[i]` to `levels[i]`."""

    features: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, benign: np.ndarray, attacks: np.ndarray) -> "Moves":
        """A flag goes to 1. A count goes to values that these rows have, or beyond them all."""
        levels = []
        for feature in features:
            seen = np.r_[benign[feature], attacks[feature]]
            if np.isin(seen, (0, 1)).all():
                levels.append(np.ones(1))
                continue
            own = np.r_[_spread(benign[feature]), _spread(seen), _spread(np.unique(seen))]
            highest = own.max(initial=0)
            levels.append(np.unique(np.r_[own, 1 if highest <= 1 else 2 * highest]))
        owners = np.repeat(features, [len(each) for each in levels])
        return cls(owners, np.concatenate([[], *levels]).astype(np.float32))


def _spread(values: np.ndarray) -> np.ndarray:
    known = np.sort(values[~np.isnan(values)])
    return known[np.linspace(0, len(known) - 1, min(_LEVELS, len(known))).astype(int)]


@dataclass(frozen=True)
class QueryingAttacker:
    """Sees the score, and for each row keeps making the move that lowers it most."""

    pipeline: ScoringPipeline
    moves: Moves
    n_jobs: int | None

    def steps(self, rows: np.ndarray, n_steps: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After each step, which rows still alert, and the features that were raised in it."""
        rows, threshold = rows.copy(), self.pipeline.threshold
        scores, log_odds = self._outputs(rows)
        active = np.flatnonzero(scores > threshold)
        useful = self._screened(rows[:, active], log_odds[active])
        shortlists = np.zeros((len(scores), min(_SHORTLIST, len(useful))), np.intp)
        for step in range(1, n_steps + 1):
            if not (len(active) and len(useful)):
                yield scores > threshold, np.zeros(0, np.intp)
                continue
            is_full = step in _FULL_SEARCHES
            tried = np.tile(useful, (len(active), 1)) if is_full else shortlists[active]
            new_scores, new_odds = self._after(rows[:, active], tried)
            order = np.argsort(new_odds, axis=1, kind="stable")
            best = np.arange(len(active)), order[:, 0]
            helps = new_odds[best] < log_odds[active]
            moved, moves = active[helps], tried[best][helps]
            rows[self.moves.features[moves], moved] = self.moves.levels[moves]
            scores[moved], log_odds[moved] = new_scores[best][helps], new_odds[best][helps]
            if is_full:
                shortlists[active] = useful[order[:, :_SHORTLIST]]
                active = moved
            active = active[scores[active] > threshold]
            yield scores > threshold, self.moves.features[moves]

    def _screened(self, rows: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """If there are too many moves, keep those that best lower the scores of a few sample
        rows.
        """
        moves = np.arange(len(self.moves.features))
        if len(moves) <= _MOST_MOVES or not len(log_odds):
            return moves
        n_rows = np.clip(_SCREENED_CELLS // (len(moves) * len(rows)), *_SCREENED_ROWS)
        some = slice(None, None, -(-len(log_odds) // n_rows))
        after = self._after(rows[:, some], np.tile(moves, (len(log_odds[some]), 1)))[1]
        changes = (after - log_odds[some, None]).min(axis=0)
        changes[np.isinf(changes)] = -np.inf  # no sampled row can make this move, so keep it
        return np.sort(np.argsort(changes, kind="stable")[:_MOST_MOVES])

    def _after(self, rows: np.ndarray, tried: np.ndarray) -> np.ndarray:
        """Score and log-odds after each of `tried` [rows, moves]; infinite if it raises nothing."""
        features, levels = self.moves.features[tried], self.moves.levels[tried]
        owners, places = np.nonzero(~(rows[features, np.arange(len(tried))[:, None]] >= levels))
        outputs, size = np.full((2, *tried.shape), np.inf), 1 + _BLOCK_CELLS // len(rows)
        for first in range(0, len(owners), size):
            block = owners[first : first + size], places[first : first + size]
            changed = pick_rows(rows, block[0])
            changed[features[block], np.arange(len(block[0]))] = levels[block]
            outputs[:, *block] = self._outputs(changed)
        return outputs

    def _outputs(self, rows: np.ndarray) -> np.ndarray:
        matrix = as_matrix(rows, self.pipeline)
        return scores_and_log_odds(self.pipeline.model, self.pipeline.benign, matrix, self.n_jobs)


def mimicry_steps(
    rows: np.ndarray, features: np.ndarray, benign: np.ndarray, n_steps: int
) -> Iterator[np.ndarray]:
    """Yield the rows after each step of an attacker who knows benign rows but not the model.

    Each step takes the feature in which the most benign rows are higher than the row, and raises it
    to the median of those rows.
    """
    rows, each_row = rows.copy(), np.arange(rows.shape[1])
    usual = np.sort(np.nan_to_num(benign[features], nan=-np.inf), axis=1)
    own = np.nan_to_num(rows[features], nan=-np.inf)
    n_above = np.array(
        [
            len(side) - np.searchsorted(side, at, "right")
            for side, at in zip(usual, own, strict=True)
        ]
    )
    order = np.argsort(-n_above, axis=0, kind="stable")
    for step in range(n_steps):
        if step < len(features):
            moved = np.flatnonzero(n_above[order[step], each_row])
            places = order[step, moved]
            rows[features[places], moved] = usual[places, -1 - n_above[places, moved] // 2]
        yield rows


def as_matrix(rows: np.ndarray, pipeline: ScoringPipeline) -> Matrix:
    return Matrix(np.ascontiguousarray(rows).T, pipeline.encoder.n_categories)
