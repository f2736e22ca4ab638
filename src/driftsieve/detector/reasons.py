"""Why a row scores as it does: how much each feature raises it above a typical benign row.

The contributions are sampled Shapley values. The baseline is turned into the row one feature at a
time, in a few fixed orders and their reverses, and each feature gets its mean change in score. This
works for any model, and the contributions add up to the whole difference. For a row that did not
alert, the baseline is the nearest known attack.
"""

from typing import NamedTuple

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix, number_copies, pick_rows
from driftsieve.models.base import Model, attack_score
from driftsieve.models.composite import TwoStageModel

_MOST_ORDERS, _STEPS_PER_ROW = 8, 256  # models of many features get fewer orders
_BLOCK_CELLS = 1 << 22
_BASELINE_ROWS = 500
_MOST_ATTACKS = 64
_NEGLIGIBLE = 1e-6


class Contributions(NamedTuple):
    """Float64 [rows, features]."""

    score: np.ndarray
    log_odds: np.ndarray  # these still differ where the score is pinned at 0 or 1

    def strongest(self, count: int) -> np.ndarray:
        """[rows, count]: the features that raised the score most, then -1 if too few did."""
        score = np.where(np.abs(self.score) < _NEGLIGIBLE, 0, self.score)
        order = np.lexsort((-self.log_odds, -score))[:, :count]
        raises = (score > 0) | (score == 0) & (self.log_odds > _NEGLIGIBLE)
        order = np.where(np.take_along_axis(raises, order, axis=1), order, -1)
        return np.pad(order, ((0, 0), (0, count - order.shape[1])), constant_values=-1)


def typical_benign(data: Dataset, model: Model) -> np.ndarray:
    """The baseline for reasons, float32 [features]: benign rows' medians and commonest categories.

    If benign rows are of several kinds, that mix may itself score high. It is then replaced by the
    nearest real benign row that has an ordinary score.
    """
    rows = np.flatnonzero(~data.is_attack)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _BASELINE_ROWS), replace=False)
    values = data.matrix.take_rows(np.sort(rows)).by_column()
    middle = np.sort(values, axis=1)[:, len(rows) // 2]
    for feature in np.flatnonzero(data.matrix.is_category):
        categories, counts = np.unique(values[feature], return_counts=True)
        middle[feature] = categories[counts.argmax()]
    values = np.ascontiguousarray(np.column_stack([middle, values]))
    matrix = Matrix(values.T, data.matrix.n_categories)
    scores = model.scores(matrix, data.benign)
    distances = _differs(values, middle).sum(axis=0)
    is_ordinary = scores <= np.quantile(scores, 0.75)
    return values[:, np.where(is_ordinary, distances, np.inf).argmin()].copy()


def contributions(
    model: Model, benign: int, baseline: np.ndarray, matrix: Matrix, n_jobs: int | None
) -> Contributions:
    """Each feature's contribution to each row's score. Rows do not affect one another."""

    def outputs(values: np.ndarray) -> np.ndarray:
        return scores_and_log_odds(model, benign, Matrix(values.T, matrix.n_categories), n_jobs)

    copies = number_copies(matrix)
    values = matrix.take_rows(np.unique(copies, return_index=True)[1]).by_column()
    differs, start = _differs(values, baseline), outputs(baseline[:, None].copy())
    orders, size = _orders(matrix.n_features), max(1, _BLOCK_CELLS // matrix.n_features)
    sums = np.zeros((2, *values.T.shape))
    for order in orders:
        rows, steps = np.nonzero(differs[order].T)  # row by row, each in walking order
        turns = np.argsort(order)[:, None]
        after = np.empty((2, len(rows)))
        for first in range(0, len(rows), size):
            block = slice(first, first + size)
            walked = pick_rows(values, rows[block])
            after[:, block] = outputs(np.where(turns <= steps[block], walked, baseline[:, None]))
        before = np.where(np.diff(rows, prepend=-1) > 0, start, np.roll(after, 1, axis=1))
        sums[:, rows, order[steps]] += after - before
    return Contributions(*sums[:, copies] / len(orders))


def scores_and_log_odds(
    model: Model, benign: int, matrix: Matrix, n_jobs: int | None
) -> np.ndarray:
    """Float64 [2, rows]."""
    if isinstance(model, TwoStageModel):  # naming the attack is most of the work
        model, benign = model.detect, 0
    probabilities = model.probabilities(matrix, n_jobs)
    score, tiny = attack_score(probabilities, benign), np.finfo(float).tiny
    return np.stack([score, np.log(score + tiny) - np.log(probabilities[:, benign] + tiny)])


def shortfalls(
    model: Model, benign: int, attacks: np.ndarray, matrix: Matrix, n_jobs: int | None
) -> Contributions:
    """How far each feature holds a row's score below that of the nearest of `attacks`, which is
    float32 [features, rows]."""
    attacks = attacks[:, :: -(-attacks.shape[1] // _MOST_ATTACKS)]
    nearest = _nearest(matrix, attacks)
    found = np.empty((2, matrix.n_rows, matrix.n_features))
    for attack in np.unique(nearest):
        rows = np.flatnonzero(nearest == attack)
        found[:, rows] = contributions(
            model, benign, attacks[:, attack], matrix.take_rows(rows), n_jobs
        )
    return Contributions(*-found)


def _nearest(matrix: Matrix, others: np.ndarray) -> np.ndarray:
    """For each row, the index of the nearest of `others`.

    A feature adds at most 1 to the distance: 1 for another category or a missing value, and the
    relative difference for a number.
    """
    values, distances = matrix.by_column(), []
    for other in others.T:
        with np.errstate(invalid="ignore"):
            shares = np.abs(values - other[:, None]) / (np.abs(values) + np.abs(other[:, None]))
        shares[matrix.is_category[:, None] | np.isnan(shares)] = 1
        distances.append((shares * _differs(values, other)).cumsum(axis=0)[-1])
    return np.argmin(distances, axis=0)


def _orders(n_features: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    n_orders = np.clip(_STEPS_PER_ROW // (2 * n_features), 1, _MOST_ORDERS)
    forward = [rng.permutation(n_features) for _ in range(n_orders)]
    return forward + [order[::-1] for order in forward]


def _differs(values: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Bool [features, rows]. Missing equals missing."""
    return (values != row[:, None]) & ~(np.isnan(values) & np.isnan(row)[:, None])
