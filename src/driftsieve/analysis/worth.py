"""What each of a model's features adds, on rows that it has not learned from."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.methods.auto.trial import low_alarm_detection
from driftsieve.models.base import Model

MOST_FEATURES = 200  # the work grows with the square of their number
_N_PARTS, _MOST_ROWS_PER_SIDE = 4, 2000


@dataclass(frozen=True)
class Worth:
    """The quality, from 0 to 1, that is lost when one feature's values are shuffled."""

    feature: str
    loss: float  # the mean of `by_part`
    by_part: list[float]  # on each quarter of the attack rows: in order of time, or else at random


def sample_for_worth(data: Dataset, rows: np.ndarray, seed: int) -> Dataset | None:
    """Some of `rows`, in the order of their parts. None if worth cannot be measured on them."""
    rows = np.random.default_rng(seed).permutation(rows)
    sides = [rows[data.is_attack[rows] == side][:_MOST_ROWS_PER_SIDE] for side in (False, True)]
    if data.n_features > MOST_FEATURES or min(map(len, sides)) < _N_PARTS:
        return None
    rows = np.concatenate(sides)
    if data.time is not None:
        rows = rows[np.argsort(data.time[rows], kind="stable")]
    return data.take_rows(rows)


def measure_worth(model: Model, sample: Dataset, seed: int) -> list[Worth]:
    """For every feature of a `sample_for_worth`, the greatest loss first."""
    benign, attacks = np.flatnonzero(~sample.is_attack), np.flatnonzero(sample.is_attack)
    parts = [np.r_[benign, some] for some in np.array_split(attacks, _N_PARTS)]
    values = sample.matrix.by_column().T
    order = np.random.default_rng(seed).permutation(sample.n_rows)

    def qualities(matrix: Matrix) -> np.ndarray:
        scores = model.scores(matrix, sample.benign, None)
        return np.array(
            [low_alarm_detection(sample.y[rows], sample.benign, scores[rows]) for rows in parts]
        )

    intact, worths = qualities(sample.matrix), []
    for place, name in enumerate(sample.names):
        shuffled = values.copy(order="F")
        shuffled[:, place] = values[order, place]
        losses = intact - qualities(Matrix(shuffled, sample.matrix.n_categories))
        worths.append(Worth(name, float(losses.mean()), losses.tolist()))
    return sorted(worths, key=lambda worth: -worth.loss)
