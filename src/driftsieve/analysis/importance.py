"""Permutation importance: what each of a model's features adds, on rows it has not learned from."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.models.base import Model
from driftsieve.search.metrics import low_alarm_detection

MOST_FEATURES = 200  # the work grows with the square of their number
_N_PARTS, _MOST_ROWS_PER_SIDE = 4, 2000


@dataclass(frozen=True)
class Importance:
    """The quality, from 0 to 1, that is lost when one feature's values are shuffled."""

    feature: str
    loss: float  # the mean of `by_part`
    by_part: list[float]  # on each quarter of the attack rows: in order of time, or else at random


def importance_sample(data: Dataset, rows: np.ndarray, seed: int) -> Dataset | None:
    """Some of `rows`, in the order of their parts. None if too few, or with too many features."""
    rows = np.random.default_rng(seed).permutation(rows)
    sides = [rows[data.is_attack[rows] == side][:_MOST_ROWS_PER_SIDE] for side in (False, True)]
    if data.n_features > MOST_FEATURES or min(map(len, sides)) < _N_PARTS:
        return None
    rows = np.concatenate(sides)
    if data.time is not None:
        rows = rows[np.argsort(data.time[rows], kind="stable")]
    return data.take_rows(rows)


def permutation_importance(model: Model, sample: Dataset, seed: int) -> list[Importance]:
    """For every feature of an `importance_sample`, the greatest loss first."""
    benign, attacks = np.flatnonzero(~sample.is_attack), np.flatnonzero(sample.is_attack)
    parts = [np.r_[benign, some] for some in np.array_split(attacks, _N_PARTS)]
    values = sample.matrix.by_column().T
    order = np.random.default_rng(seed).permutation(sample.n_rows)

    def qualities(matrix: Matrix) -> np.ndarray:
        scores = model.scores(matrix, sample.benign, None)
        return np.array(
            [low_alarm_detection(sample.y[rows], sample.benign, scores[rows]) for rows in parts]
        )

    intact, importances = qualities(sample.matrix), []
    for place, name in enumerate(sample.names):
        shuffled = values.copy(order="F")
        shuffled[:, place] = values[order, place]
        losses = intact - qualities(Matrix(shuffled, sample.matrix.n_categories))
        importances.append(Importance(name, float(losses.mean()), losses.tolist()))
    return sorted(importances, key=lambda each: -each.loss)
