"""Recursive feature elimination with the default model, and the size that is enough."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.methods.auto.logistic_path import LogisticPath
from driftsieve.methods.auto.validation import Validated, Validation, standard_error
from driftsieve.parallel import thread_map
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import descending

_LEAST_VOICE = 0.1  # of a member in the ranking, since smaller subsets may weigh it more
_PRESENT_BONUS = 1.5
_SHARE_OF_MISSES, _LEAST_MARGIN = 0.12, 0.005  # a loss within the larger of these is no loss
_LEAST_IMPORTANCE = 0.9  # of all features', that a subset has to keep


class Elimination:
    """Each fold eliminates on its own training rows, so its test rows judge a size fairly."""

    def __init__(
        self,
        validation: Validation,
        start: Validated,
        space: Space,
        is_present: np.ndarray,
        is_informative: np.ndarray,
    ) -> None:
        self._validation, self._space, self._steps = validation, space, [start]
        self._is_present = is_present
        self._voices = start.weights + _LEAST_VOICE * (np.arange(len(start.weights)) < 4)
        self._importance = self._voices @ start.importances[-1]
        # Only what tells the classes apart by itself could stand in for another feature.
        self._insurance = self._importance * is_informative

    def improvements(self, run: Run) -> Iterator[tuple[np.ndarray, Validated]]:
        """Allowed masks, each better than the last, with the step that they come from."""
        step = self._steps[0]
        while not self._space.allows(step.masks).all():
            yield self._space.fill(self._rankings(step)[-1]), step
            if not self._may_go_on(run):
                return
            step = self._validation.validate(self._fewer(step), run)
            self._steps.append(step)
        yield step.mask, step
        if len(self._steps) > 1 and self._may_go_on(run):
            # So near a tight limit, what a feature adds to the others counts for more.
            stepwise = self._validation.validate(self._stepwise(step, run), run)
            if stepwise.quality.mean() > step.quality.mean():
                step = self._steps[-1] = stepwise
                yield step.mask, step
        n_failures = 0
        while n_failures < 2 and self._may_go_on(run):  # one failure may be the folds' noise
            masks = self._fewer(step)
            if (masks[-1] == step.mask).all() or not self._keeps_insurance(masks[-1]):
                return
            step = self._validation.validate(masks, run)
            self._steps.append(step)
            n_failures = 0 if self._loses_nothing(step) else n_failures + 1
            if not n_failures:
                yield step.mask, step

    def curve(self, chosen: Validated) -> list[dict[str, Any]]:
        """A point for each size that was tried, from the smallest up."""
        steps, names = self._steps[::-1], self._validation.data.names
        smaller = [np.zeros(len(names), bool), *(step.mask for step in steps)]
        order = descending(self._importance)
        return [
            {
                "size": int(step.mask.sum()),
                "added": ", ".join(map(str, names[order[(step.mask & ~before)[order]]])),
                "cost": float(self._space.costs[step.mask].sum()),
                "quality": float(step.quality.mean()),
                "spread": float(step.quality.std()),
                "detection_at_1_percent": float(step.detection.mean()),
                "chosen": step is chosen,
            }
            for step, before in zip(steps, smaller, strict=False)
        ]

    def _may_go_on(self, run: Run) -> bool:
        return len(self._steps) < (run.max_evaluations or np.inf) and bool(run.clock.remaining)

    def _loses_nothing(self, step: Validated) -> bool:
        """It has to be shown: noisy folds, or too few attacks to tell, keep more features."""
        whole = self._steps[0].quality
        losses = whole - step.quality
        doubt = standard_error(losses) + 1 / self._validation.n_tested_attacks
        return losses.mean() + doubt <= max(_LEAST_MARGIN, _SHARE_OF_MISSES * (1 - whole.mean()))

    def _keeps_insurance(self, mask: np.ndarray) -> bool:
        """Folds that one feature gets right say nothing of the day when that feature fails."""
        return self._insurance[mask].sum() >= _LEAST_IMPORTANCE * self._insurance.sum()

    def _rankings(self, step: Validated) -> list[np.ndarray]:
        """Each fold's features, most needed first; by need per cost while they cost too much."""
        merits = np.einsum("m,fmc->fc", self._voices, step.importances)
        merits *= np.where(self._is_present, _PRESENT_BONUS, 1)
        is_dear = self._space.funds(step.masks) < 0
        orders = map(descending, np.where(is_dear[:, None], merits / self._space.prices, merits))
        return [order[mask[order]] for order, mask in zip(orders, step.masks, strict=True)]

    def _fewer(self, step: Validated) -> np.ndarray:
        """The next masks. The step that would pass the user's limits stops at them."""
        space, masks = self._space, []
        is_allowed = space.allows(step.masks).all()
        for ranking in self._rankings(step):
            share = 1 / 2 if len(ranking) > 512 else 2 / 3 if len(ranking) > 64 else 3 / 4
            size = max(1, int(share * len(ranking)))
            mask = replace(space, max_size=size, max_cost=np.inf).fill(ranking)
            if not is_allowed and (space.allows(mask) or mask.sum() >= len(ranking)):
                mask = space.fill(ranking)
            masks.append(mask)
        return np.array(masks)

    def _stepwise(self, step: Validated, run: Run) -> np.ndarray:
        """Each fold's choice by stepwise logistic regression."""
        validation, pool = self._validation, np.flatnonzero(self._steps[0].mask)
        space = self._space.within(pool)

        def search(fold: int) -> np.ndarray:
            path = LogisticPath(
                validation.data.take_rows(validation.folds[fold].train).take_columns(pool)
            )
            found = path.search(space, self._is_present[pool], run.clock)
            mask = self._space.fill(pool[found])
            return mask if mask.any() else step.masks[fold]

        return np.array(thread_map(search, range(len(validation.folds)), run.n_jobs))
