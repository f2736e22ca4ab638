"""Backward elimination, which keeps features that only work together."""

import numpy as np

from driftsieve.search.loop import Steps
from driftsieve.search.space import Space

_FEWEST_TRIED = 10
_MANY = 20  # among more features, one is seldom missed by more than noise, so they go faster
_MOST_MISSES, _NOISE = 1.3, 0.01  # as a multiple of the fewest, and beyond that


def eliminate(space: Space, ranking: list[int], favour: np.ndarray) -> Steps:
    """Reorder `ranking` in place, most needed first, by dropping the least missed features in turn.

    `favour` [features] is added to what dropping a feature loses, to settle near ties. At any
    moment `ranking` is the best order known, so the search may be stopped. It ends once an
    allowed subset is clearly too small, by a merit that is at most 1.
    """
    n_held, n_tried = len(ranking), len(ranking)
    fewest_misses = np.inf
    ranking.sort(key=lambda feature: not space.required[feature])
    while n_held > max(1, n_required := int(space.required.sum())):
        first = max(n_required, n_held - n_tried)
        doubtful, held = np.array(ranking[first:n_held]), np.zeros(space.n_features, bool)
        held[ranking[:n_held]] = True
        masks = np.tile(held, (len(doubtful) + 1, 1))
        masks[np.arange(len(doubtful)), doubtful] = False
        merits = yield masks
        losses = np.maximum(merits[-1] - merits[:-1], -1) + favour[doubtful]
        if space.costs[held].sum() > space.max_cost:
            losses = np.maximum(losses, favour[doubtful]) / space.prices[doubtful]
        ranking[first:n_held] = doubtful[np.argsort(-losses, kind="stable")].tolist()
        fewest_misses = min(fewest_misses, 1 - merits[-1])
        if space.allows(held) and 1 - merits[-1] > _MOST_MISSES * fewest_misses + _NOISE:
            break
        n_held -= min(len(doubtful), max(1, n_held // (7 if n_held <= _MANY else 4)))
        n_tried = max(_FEWEST_TRIED, n_held // 2)  # the stronger half is in no danger yet
    return None
