"""Backward elimination, which keeps features that only work together."""

import numpy as np

from driftsieve.search.space import Space
from driftsieve.search.strategy import Steps


def eliminate(space: Space, ranking: list[int], favour: np.ndarray) -> Steps:
    """Reorder `ranking` in place, most needed first, by dropping the least missed features in turn.

    `favour` [features] is added to what dropping a feature loses, to settle near ties. At any
    moment `ranking` is the best order known, so the search may be stopped.
    """
    n_held = len(ranking)
    while n_held > max(1, space.required.sum()):
        held = np.zeros(space.n_features, bool)
        held[ranking[:n_held]] = True
        optional = np.flatnonzero(held & ~space.required)
        masks = np.tile(held, (len(optional) + 1, 1))
        masks[np.arange(len(optional)), optional] = False
        merits = yield masks
        losses = np.maximum(merits[-1] - merits[:-1], -1) + favour[optional]
        if space.costs[held].sum() > space.max_cost:
            losses = np.maximum(losses, favour[optional]) / space.prices[optional]
        ranking[:n_held] = [
            *np.flatnonzero(space.required).tolist(),
            *optional[np.argsort(-losses, kind="stable")].tolist(),
        ]
        n_held -= min(len(optional), max(1, n_held // 7))
    return None
