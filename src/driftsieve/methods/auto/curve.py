"""Quality against size, and the size that is enough."""

from typing import Any

import numpy as np

from driftsieve.search.run import Run
from driftsieve.search.scorer import SubsetScorer
from driftsieve.search.space import Space

_TOLERANCE = 0.02  # of the largest subset's misses: a smaller loss is no loss
_LATER_STEP = 4  # between the sizes shown beyond the chosen one


def trace_curve(
    judges: list[SubsetScorer], ranking: np.ndarray, space: Space, run: Run
) -> tuple[int, list[dict[str, Any]]]:
    """The smallest start of `ranking` that every judge shows to be as good as the whole of it,
    and the first judge's figures by size. The judges measure `CURVE_METRICS`.

    A size must be shown to be enough. One that noisy folds merely cannot fault is not.
    """

    def start(size: int) -> np.ndarray:
        return np.isin(np.arange(space.n_features), ranking[:size])

    def figures(judge: SubsetScorer, *sizes: int) -> np.ndarray:
        return np.nan_to_num(run.measure(judge, np.array(list(map(start, sizes)))))

    least, whole = max(1, int(space.required.sum())), len(ranking)
    for chosen in range(least, whole + 1):
        if not run.clock.remaining:
            return whole, []
        # Sizes are measured in pairs, whose folds share out evenly between two threads.
        figures(judges[0], chosen, min(whole, chosen + (chosen - least + 1) % 2))
        if all(_is_enough(*figures(judge, chosen, whole)[..., 0]) for judge in judges):
            break
    sizes = [*range(least, chosen + 1), *range(whole, chosen, -_LATER_STEP)[::-1]]
    names = judges[0].problem.data.names[ranking]
    return chosen, [
        {
            "size": size,
            "added": ", ".join(map(str, names[before:size])),
            "cost": float(space.costs[start(size)].sum()),
            "quality": float(figure[:, 0].mean()),
            "spread": float(figure[:, 0].std()),
            "detection_at_1_percent": float(figure[:, 1].mean()),
            "chosen": size == chosen,
        }
        for before, size, figure in zip(
            [least - 1, *sizes], sizes, figures(judges[0], *sizes), strict=False
        )
    ]


def _is_enough(quality: np.ndarray, of_whole: np.ndarray) -> bool:
    """From the quality on each fold."""
    losses = of_whole - quality
    noise = losses.std() / np.sqrt(max(1, len(losses) - 1))
    return losses.mean() + noise <= _TOLERANCE * (1 - of_whole.mean()) + 1e-4
