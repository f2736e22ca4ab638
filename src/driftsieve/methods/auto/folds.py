"""The rows and folds on which `auto` judges: tested rows are unlike the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold, make_folds
from driftsieve.learners.linear import distinct_rows
from driftsieve.learners.novelty import k_means
from driftsieve.models.design import Design
from driftsieve.selection.base import default_folds

_MOST_BENIGN, _MOST_ATTACKS = 20_000, 6_000
_FULL_WIDTH, _LEAST_SCALE = 400, 0.35  # a quick search takes fewer rows of a wider table
_THIN = 0.25
_FOLDS, _ATTACK_CLUSTERS = 3, 12
_MOST_DEDUPLICATED = 500_000


@dataclass(frozen=True)
class Sample:
    """Distinct rows, thinned where they are many, with the rare classes whole."""

    data: Dataset  # with the weights of `Dataset.with_sample_weights`
    is_thinned: bool

    @classmethod
    def of(cls, data: Dataset, rng: np.random.Generator, is_quick: bool = False) -> "Sample":
        is_thinned = data.n_rows > _MOST_DEDUPLICATED
        if is_thinned:
            data = data.take_rows(_thin(data, np.arange(data.n_rows), 10, rng))
        rows, copies = _distinct_per_period(data)
        scale = np.clip(_FULL_WIDTH / data.n_features, _LEAST_SCALE, 1) if is_quick else 1
        kept = _thin(data, rows, scale, rng)
        kept = kept[np.argsort(rows[kept])]
        sample = data.take_rows(rows[kept])
        sample = replace(sample, weights=sample.recency_weights() * np.sqrt(copies[kept]))
        return cls(sample, is_thinned or len(kept) < len(rows))


def _distinct_per_period(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Copies merge within a group, or within an eighth of the time span."""
    apart = data.groups
    if data.time is not None:
        eighths = np.quantile(data.time, np.arange(1, 8) / 8, method="lower")
        apart = np.searchsorted(eighths, data.time)
    rows, copies = distinct_rows(replace(data, weights=None), apart)
    n_attacks = data.is_attack[rows].sum()
    if min(n_attacks, len(rows) - n_attacks) < 100:  # repeats are the data's nature
        return np.arange(data.n_rows), np.ones(data.n_rows)
    return rows, copies


def _thin(data: Dataset, rows: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
    """Places in `rows`. The attack classes share their allowance equally, as far as they can."""
    y = data.y[rows]
    counts = np.bincount(y, minlength=data.n_classes)
    attacks = np.sort(np.delete(counts, data.benign))
    spent = np.cumsum(attacks) - attacks
    allowance = ((scale * _MOST_ATTACKS - spent) // np.arange(len(attacks), 0, -1)).max()
    n_benign = scale * _MOST_BENIGN
    if attacks.sum() < _MOST_ATTACKS:  # rare attacks have to stay rare, or the wrong models win
        n_benign = np.clip(counts[data.benign] // 3, n_benign, 3 * n_benign)
    caps = np.where(np.arange(data.n_classes) == data.benign, n_benign, allowance)
    return np.flatnonzero(rng.random(len(y), np.float32) < (caps / np.maximum(counts, 1))[y])


def shifted_folds(data: Dataset, seed: int) -> list[Fold]:
    """Later periods, or other groups, or else other rows with kinds of attack new to training.

    Later periods that hold only a few of the attacks are too thin to judge on alone.
    """
    folds = make_folds(data, default_folds(None, _FOLDS, data), seed)
    if data.time is None:
        return folds if data.groups is not None else _with_new_attacks(data, folds, seed)
    if sum(data.is_attack[test].sum() for _, test in folds) < _THIN * data.is_attack.sum():
        return shifted_folds(replace(data, time=None, groups=None), seed) + folds
    return folds


def _with_new_attacks(data: Dataset, folds: list[Fold], seed: int) -> list[Fold]:
    """The classes are shared out twice, since much depends on which are hidden together.

    Clusters stand in where classes are few. They may be mere slices of one kind of attack, whose
    absence misleads a model, so the plain folds count as well.
    """
    rng = np.random.default_rng(seed)
    if len(np.unique(data.y[data.is_attack])) >= _FOLDS:
        return [*_hiding(data, folds, data.y, rng), *_hiding(data, folds, data.y, rng)] or folds
    attacks, clusters = data.matrix.take_rows(np.flatnonzero(data.is_attack)), np.zeros_like(data.y)
    points = Design.fit(data.matrix).terms(attacks).T
    clusters[data.is_attack] = k_means(points, min(_ATTACK_CLUSTERS, len(points)), rng)
    return [*folds, *_hiding(data, folds, clusters, rng)]


def _hiding(
    data: Dataset, folds: list[Fold], kinds: np.ndarray, rng: np.random.Generator
) -> Iterator[Fold]:
    """Each fold, with some kinds of attack moved whole to its test rows."""
    order = rng.permutation(np.unique(kinds[data.is_attack]))
    for place, (train, test) in enumerate(folds):
        is_hidden = data.is_attack[train] & np.isin(kinds[train], order[place :: len(folds)])
        if data.is_attack[train[~is_hidden]].any():
            yield Fold(train[~is_hidden], np.concatenate([test, train[is_hidden]]))
