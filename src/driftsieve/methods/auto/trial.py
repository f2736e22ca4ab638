"""The rows, folds and measure on which `auto` judges subsets and models."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold, make_folds
from driftsieve.learners.linear import distinct_rows
from driftsieve.search.metrics import Metric, detection_at
from driftsieve.search.run import Run
from driftsieve.search.scorer import SubsetScorer
from driftsieve.selection.base import default_folds

MOST_BENIGN, MOST_ATTACKS = 20_000, 6_000
_THIN = 0.25
_LOWEST_RATE = 0.001
_MOST_DEDUPLICATED = 500_000


@dataclass(frozen=True)
class Sample:
    """Distinct rows: at most MOST_BENIGN and MOST_ATTACKS, with the rare classes whole."""

    data: Dataset
    copies: np.ndarray  # how many rows each stands for
    is_thinned: bool

    @classmethod
    def of(cls, data: Dataset, rng: np.random.Generator) -> "Sample":
        is_thinned = data.n_rows > _MOST_DEDUPLICATED
        if is_thinned:
            data = data.take_rows(_thin(data, np.arange(data.n_rows), 10, rng))
        rows, copies = _distinct_per_period(data)
        kept = _thin(data, rows, 1, rng)
        kept = kept[np.argsort(rows[kept])]
        return cls(data.take_rows(rows[kept]), copies[kept], is_thinned or len(kept) < len(rows))


def _distinct_per_period(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Copies merge within a group, or within an eighth of the time span."""
    apart = data.groups
    if data.time is not None:
        eighths = np.quantile(data.time, np.arange(1, 8) / 8, method="lower")
        apart = np.searchsorted(eighths, data.time)
    rows, copies = distinct_rows(data, apart)
    n_attacks = data.is_attack[rows].sum()
    if min(n_attacks, len(rows) - n_attacks) < 100:  # repeats are the data's nature
        return np.arange(data.n_rows), np.ones(data.n_rows)
    return rows, copies


def _thin(data: Dataset, rows: np.ndarray, scale: int, rng: np.random.Generator) -> np.ndarray:
    """Places in `rows`. The attack classes share their allowance equally, as far as they can."""
    y = data.y[rows]
    counts = np.bincount(y, minlength=data.n_classes)
    attacks = np.sort(np.delete(counts, data.benign))
    spent = np.cumsum(attacks) - attacks
    allowance = ((scale * MOST_ATTACKS - spent) // np.arange(len(attacks), 0, -1)).max()
    caps = np.where(np.arange(data.n_classes) == data.benign, scale * MOST_BENIGN, allowance)
    return np.flatnonzero(rng.random(len(y), np.float32) < (caps / np.maximum(counts, 1))[y])


def usual_folds(data: Dataset, seed: int) -> list[Fold]:
    """Later periods, or other groups, or other rows.

    Later periods that hold only a few of the attacks are too thin to judge on alone.
    """
    folds = make_folds(data, default_folds(None, 3, data), seed)
    n_tested = sum(data.is_attack[test].sum() for _, test in folds)
    if data.time is not None and n_tested < _THIN * data.is_attack.sum():
        return folds + usual_folds(replace(data, time=None, groups=None), seed)
    return folds


def novelty_folds(data: Dataset, folds: list[Fold], rng: np.random.Generator) -> list[Fold]:
    """The folds again, each with some attack classes moved whole to its test rows.

    None where time or groups already bring new attacks, or there are too few classes. The classes
    are dealt twice, since much depends on which are hidden together.
    """
    attacks = np.unique(data.y[data.is_attack])
    if data.time is not None or data.groups is not None or len(attacks) < len(folds):
        return []
    hidden = []
    for dealt in (rng.permutation(attacks), rng.permutation(attacks)):
        for place, (train, test) in enumerate(folds):
            is_hidden = np.isin(data.y[train], dealt[place :: len(folds)])
            if data.is_attack[train[~is_hidden]].any():
                hidden.append(Fold(train[~is_hidden], np.concatenate([test, train[is_hidden]])))
    return hidden


def misses(scorer: SubsetScorer, mask: np.ndarray, run: Run) -> float:
    """What the subset leaves undetected, by a scorer of `CURVE_METRICS`."""
    return float(1 - np.nan_to_num(run.measure(scorer, mask)[0, :, 0]).mean())


def low_alarm_detection(y: np.ndarray, benign_class: int, scores: np.ndarray) -> float:
    """Detection averaged over false-alarm rates from 0.1% to 100%, on a log scale.

    An attack class counts by the root of its size, so that floods do not drown rare attacks.
    """
    is_attack = y != benign_class
    benign, attacks = np.sort(scores[~is_attack]), scores[is_attack]
    if not len(benign) or not len(attacks):
        return np.nan
    n_below = (np.searchsorted(benign, attacks) + np.searchsorted(benign, attacks, "right")) / 2
    rates = np.maximum((len(benign) - n_below + 0.5) / (len(benign) + 1), _LOWEST_RATE)
    floor = max(_LOWEST_RATE, 0.5 / (len(benign) + 1))
    weights = 1 / np.sqrt(np.bincount(y[is_attack])[y[is_attack]])
    return float((weights * np.log(rates)).sum() / np.log(floor) / weights.sum())


LOW_ALARM_DETECTION = Metric(
    "low_alarm_detection",
    lambda outcome: low_alarm_detection(outcome.truth.y, outcome.truth.benign, outcome.scores),
)
CURVE_METRICS = [LOW_ALARM_DETECTION, detection_at(0.01)]
