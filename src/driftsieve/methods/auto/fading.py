"""Features whose link with the label is dying away."""

import numpy as np
from scipy.special import ndtri

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import time_cuts
from driftsieve.models.binning import Binning

_PERIODS, _BINS = 6, 8
_LEFT = 0.35  # a feature fades if less than this share of its early strength will be left
_SURE = 4.0  # standard errors
_SUDDEN = 0.8  # the share of the whole fall that makes one stretch a change of site, not decay
_STEADY = 0.25  # if more of the benign rows have moved, it is the site that has changed


def fading_features(data: Dataset, n_jobs: int | None) -> np.ndarray:
    """Bool [features]: the strength falls little by little, and its trend leaves little."""
    cuts = [] if data.time is None else time_cuts(data, np.arange(1, _PERIODS) / _PERIODS)
    if data.time is None or len(cuts) < 2:
        return np.zeros(data.n_features, bool)
    periods = np.searchsorted(cuts, data.time, side="right")
    weights = _weights_of_one_mix(data, periods)
    if not weights[data.is_attack].any():
        return np.zeros(data.n_features, bool)
    auc, errors, benign_change = _auc_per_period(data, periods, weights, n_jobs)
    strength = ndtri(np.clip(auc, 0.01, 0.99))  # in proportion to a shift, where AUC saturates
    places = np.arange(len(cuts) + 1) - len(cuts) / 2
    slope = strength @ places / (places @ places)
    coming = np.minimum(strength.mean(axis=1) + slope * (places[-1] + 1), strength[:, -1])
    flattery = 2 * errors[0]  # the first period taught how to read the feature
    has_fallen = flattery * places[0] - auc @ places > _SURE * np.linalg.norm(errors * places)
    never_rose = (np.diff(auc) < 2.5 * np.hypot(errors[1:], errors[:-1])).all(axis=1)
    stretch = 1 if len(cuts) < 4 else 2  # a change within a period shows in two steps
    steepest = (strength[:, :-stretch] - strength[:, stretch:]).max(axis=1)
    is_gradual = steepest < _SUDDEN * (strength[:, 0] - strength[:, -1])
    is_decay = has_fallen & never_rose & is_gradual & (benign_change < _STEADY)
    return is_decay & (coming < _LEFT * strength[:, 0])


def _weights_of_one_mix(data: Dataset, periods: np.ndarray) -> np.ndarray:
    """Weights that give each class the same mass in every period: its fewest rows in any.

    A mark of a class that is becoming rare still marks it, and so does not fade.
    """
    counts = np.zeros((data.n_classes, periods.max() + 1))
    np.add.at(counts, (data.y, periods), 1)
    return counts.min(axis=1)[data.y] / counts[data.y, periods]


def _auc_per_period(
    data: Dataset, periods: np.ndarray, weights: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[features, periods], reading each feature as the first period taught; standard errors; and
    for each feature, the share of benign rows that moved between the first period and the last."""
    sides = data.is_attack.astype(np.int32)
    _, codes = Binning.fit(data.matrix, sides, 2, n_jobs)
    cells, n_periods = 2 * periods + sides, periods.max() + 1
    auc, benign_change = np.empty((data.n_features, n_periods)), np.empty(data.n_features)
    for feature, column in enumerate(codes):
        counts = np.bincount(cells * 256 + column, weights, n_periods * 512).reshape(-1, 2, 256)
        shares = counts / counts.sum(axis=2, keepdims=True)
        mass = shares.mean(axis=(0, 1))
        bins = ((np.cumsum(mass) - mass / 2) * _BINS).astype(int)
        shares = np.add.reduceat(shares, np.flatnonzero(np.diff(bins, prepend=-1)), axis=2)
        order = np.argsort((shares[0, 1] + 1e-3) / (shares[0, 0] + 1e-3), kind="stable")
        benign, attack = shares[:, 0, order], shares[:, 1, order]
        auc[feature] = (attack * (np.cumsum(benign, axis=1) - benign / 2)).sum(axis=1)
        benign_change[feature] = np.abs(benign[0] - benign[-1]).sum() / 2
    effective_sizes = np.bincount(cells, weights) ** 2 / np.bincount(cells, weights**2)
    return auc, np.sqrt((1 / effective_sizes).reshape(-1, 2).sum(axis=1) / 12), benign_change
