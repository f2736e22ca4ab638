"""`auto` without its search, for an update with few new rows. The rules are ours."""

from dataclasses import fields
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.base import Learner
from driftsieve.methods.auto import blends
from driftsieve.methods.auto.fading import fading_features
from driftsieve.methods.auto.selector import DriftSelector
from driftsieve.methods.info_gain import information_gain
from driftsieve.models.base import Model
from driftsieve.models.composite import BlendModel, OnColumns, TwoStageModel
from driftsieve.models.linear import LinearModel
from driftsieve.models.novelty import NoveltyModel
from driftsieve.models.trees import TreeModel
from driftsieve.search.run import Run
from driftsieve.selection.base import descending
from driftsieve.selection.method import Choice, parameters

_SCREEN = blends.MEMBERS[1]  # the trees that spread their trust, and so try every feature
_ENOUGH = 0.9  # of the importance of all features
_MOST_GROWTH = 0.1
_ADDED_WEIGHT, _MOST_ATTACK_WEIGHT, _LEAST_WEIGHT = 3, 3, 0.1
_HALF_LIFE, _LEAST_HALF_LIFE = 0.05, 1000  # in rows added, as a share of the others and as a count
_SAMPLED, _FEWEST_SAMPLED, _FEWEST_OF_CLASS = 0.25, 4000, 300  # of the distinct old rows


@parameters
class Refit(DriftSelector):
    """Keeps `start_from` and `learner`, and adds a few features that have come to matter."""

    learner: Any = None
    may_add: bool = True
    may_widen = False

    def select(self, data: Dataset, run: Run) -> Choice:
        space, mask = self.space(data), np.isin(data.names, self.start_from)
        if not self.may_add or not space.additions(mask).any():
            return Choice(mask, self.learner)
        sides = data.with_sample_weights().as_binary()
        importance = _SCREEN.fit_with_importances(sides, run.seed, run.n_jobs)[1]
        ranking = descending(importance * ~mask)[: np.count_nonzero(~mask)]
        lacking = _ENOUGH * importance.sum() - importance[mask].sum()
        wanted = ranking[np.cumsum(importance[ranking]) - importance[ranking] < lacking]
        if len(wanted):  # trees also make use of noise, and of features that are on their way out
            columns = data.take_columns(wanted)
            is_informative = information_gain(columns.as_binary(), run.n_jobs) > 0
            wanted = wanted[is_informative & ~fading_features(columns, run.n_jobs)]
        size = mask.sum() + max(1, int(_MOST_GROWTH * mask.sum()))
        return Choice(space.fill(np.r_[np.flatnonzero(mask), wanted], size), self.learner)


def _blend_of(model: Model) -> Any:
    return model.detect if isinstance(model, TwoStageModel) else model


def learner_of(model: Model) -> Learner | None:
    """What fits the default model again with the same weights, if `model` is one."""
    blend = _blend_of(model)
    if not isinstance(blend, BlendModel):
        return None
    places: dict[Any, list[int]] = {LinearModel: [0], True: [1, 2], False: [3], NoveltyModel: [4]}
    weights = np.zeros(len(blends.MEMBERS))
    for member, weight in zip(blend.models, blend.weights, strict=True):
        member = member.model if isinstance(member, OnColumns) else member
        free = places.get(member.is_boosted if isinstance(member, TreeModel) else type(member))
        if not free:
            return None
        weights[free.pop(0)] = weight
    return None if places[True] else blends.blend_learner(weights)


class WeightedRows(Dataset):
    """Rows whose weights are final, since a sample of them would show other copies and ages."""

    def with_sample_weights(self) -> Dataset:
        return self


def thinned(
    data: Dataset, rows: np.ndarray, model: Model, matrix: Matrix, seed: int
) -> tuple[Dataset, np.ndarray]:
    """New weights, and the part of the old `rows` that need not be learned from again.

    Most old rows are easy, and a sample of them with higher weights teaches the same. Rows that
    the old `model` finds hard, in its own `matrix` of all rows, are the likelier to be drawn. This
    is importance sampling, as in LightGBM's GOSS (Ke et al., NeurIPS 2017).
    """
    rng = np.random.default_rng([seed, data.n_rows])
    rows = rng.permutation(rows)
    keys = data.copies[rows] * np.int64(data.n_classes) + data.y[rows]
    _, firsts, sets = np.unique(keys, return_index=True, return_inverse=True)
    size = max(_FEWEST_SAMPLED, _SAMPLED * len(firsts))
    if len(firsts) < 1.5 * size or np.count_nonzero(~data.is_attack) < blends.FEW_BENIGN:
        return data, rows[:0]
    weights, firsts = data.with_sample_weights().weights, rows[firsts]  # one stands for its copies
    assert weights is not None
    totals, classes = np.bincount(sets, weights[rows]), data.y[firsts]
    trees = [each for each in _blend_of(model).models if getattr(each, "is_boosted", False)][-1]
    benign = data.benign if data.n_classes == 2 else 0
    errors = np.abs(data.is_attack[firsts] - trees.scores(matrix.take_rows(firsts), benign, 1))
    hardness = totals * np.sqrt(errors + 1e-12)
    shares = (totals / totals.sum() + hardness / hardness.sum()) / 2
    scale = size
    for _ in range(20):  # chances stop at 1, so the others have to make up the size
        scale *= size / np.minimum(scale * shares, 1).sum()
    chances = np.maximum(scale * shares, _FEWEST_OF_CLASS / np.bincount(classes)[classes]).clip(
        max=1
    )
    is_drawn = rng.random(len(firsts)) < chances
    weights[firsts[is_drawn]] = (totals / chances)[is_drawn]
    own: dict[str, Any] = {each.name: getattr(data, each.name) for each in fields(data)}
    own["weights"] = weights
    sample = WeightedRows(**own)
    vars(sample)["copies"] = data.copies
    return sample, np.setdiff1d(rows, firsts[is_drawn], assume_unique=True)


def emphasis(data: Dataset, is_added: np.ndarray) -> np.ndarray:
    """Weights of mean 1. Rows added since the search count more, and all fade as others follow.

    Attacks count more too where they are rare. They change faster than benign rows, so that a
    detector's mistakes on later rows are mostly misses.
    """
    n_added, n_attacks = is_added.sum(), data.is_attack.sum()
    times = np.zeros(n_added) if data.time is None else data.time[is_added]
    n_later = np.full(data.n_rows, n_added)
    n_later[is_added] = n_added - np.searchsorted(np.sort(times), times, side="right")
    half_life = max(_LEAST_HALF_LIFE, _HALF_LIFE * (data.n_rows - n_added))
    weights = np.maximum(0.5 ** (n_later / half_life), _LEAST_WEIGHT)
    weights[is_added] *= _ADDED_WEIGHT
    rarity = np.sqrt((data.n_rows - n_attacks) / n_attacks)
    weights[data.is_attack] *= np.clip(rarity, 1, _MOST_ATTACK_WEIGHT)
    return weights / weights.mean()
