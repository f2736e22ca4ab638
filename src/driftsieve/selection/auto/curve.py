"""Quality against size, and the size that is enough."""

from typing import Any

import numpy as np

from driftsieve.scoring.scorer import SubsetScorer
from driftsieve.search.space import Space
from driftsieve.selection.run import Run

_TOLERANCE = 0.02  # of the largest subset's misses: a smaller loss is no loss


def trace_curve(
    judges: list[SubsetScorer], ranking: np.ndarray, space: Space, run: Run
) -> tuple[int, list[dict[str, Any]]]:
    """The smallest start of `ranking` that every judge shows to be as good as the whole of it,
    and the first judge's figures for each start. The judges measure `CURVE_METRICS`.

    A size must be shown to be enough. One that noisy folds merely cannot fault is not.
    """
    sizes = np.arange(max(1, space.required.sum()), len(ranking) + 1)
    masks = np.array([np.isin(np.arange(space.n_features), ranking[:size]) for size in sizes])
    for some in np.array_split(masks, -(-len(masks) // 4)):
        for judge in judges:
            if not run.clock.remaining:
                return len(ranking), []
            run.measure(judge, some)
    figures = [np.nan_to_num(judge.fold_scores(masks)) for judge in judges]
    chosen = int(sizes[np.all([_is_enough(each[..., 0]) for each in figures], axis=0).argmax()])
    return chosen, [
        {
            "size": int(size),
            "added": str(judges[0].bench.data.names[ranking[size - 1]]),
            "cost": float(space.costs[mask].sum()),
            "quality": float(figure[:, 0].mean()),
            "spread": float(figure[:, 0].std()),
            "detection_at_1_percent": float(figure[:, 1].mean()),
            "chosen": bool(size == chosen),
        }
        for size, mask, figure in zip(sizes, masks, figures[0], strict=True)
    ]


def _is_enough(quality: np.ndarray) -> np.ndarray:
    """From [sizes, folds]."""
    losses = quality[-1] - quality
    noise = losses.std(axis=1) / np.sqrt(max(1, losses.shape[1] - 1))
    return losses.mean(axis=1) + noise <= _TOLERANCE * (1 - quality[-1].mean()) + 1e-4
