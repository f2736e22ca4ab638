"""Searches that add one feature at a time, after WEKA's BestFirst and GreedyStepwise."""

import numpy as np

from driftsieve.search.loop import Steps
from driftsieve.search.space import Space

_MARGIN = 1e-5  # by which best-first's best subset has to be beaten


def best_first(space: Space, patience: int = 5) -> Steps:
    """Expand the best open subset, until `patience` expansions in a row bring no new best.

    At most `patience` subsets stay open, and a newcomer queues behind its equals.
    """
    choice, best = space.required, -np.inf
    if choice.any():
        (best,) = yield choice[None]
    queue, n_stale = [(best, choice)], 0
    while queue and n_stale < patience:
        masks = _additions(space, queue.pop(0)[1])
        merits = (yield masks) if len(masks) else np.empty(0)
        n_stale += 1
        newcomers = list(zip(merits.tolist(), masks, strict=True))
        for merit, mask in newcomers:
            if merit > best + _MARGIN:
                choice, best, n_stale = mask, merit, 0
        queue = sorted(queue + newcomers, key=lambda entry: -entry[0])[:patience]
    return choice


def greedy(space: Space) -> Steps:
    """Add the best feature, the earliest of equals, while merit rises."""
    choice, best = space.required, -np.inf
    if choice.any():
        (best,) = yield choice[None]
    while len(masks := _additions(space, choice)):
        merits = yield masks
        if merits.max() <= best:
            break
        choice, best = masks[merits.argmax()], merits.max()
    return choice


def _additions(space: Space, mask: np.ndarray) -> np.ndarray:
    """The allowed subsets with one more feature, in the order of that feature."""
    return mask | np.eye(len(mask), dtype=bool)[space.additions(mask)]
