"""Recursive feature elimination with the default model, and the size that is enough."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.methods.auto.pruning import MOST_FEATURES, prune
from driftsieve.methods.auto.validation import Validated, Validation, standard_error
from driftsieve.search.run import Run
from driftsieve.search.space import Space
from driftsieve.selection.base import descending

_KEPT_SHARES = (64, 2 / 3), (16, 3 / 4), (0, 4 / 5)  # by a step from above each size
_LEAST_VOICE = 0.1  # of a member in the ranking, since smaller subsets may weigh it more
_PRESENT_BONUS = 1.5
# A loss counts as none while it is within both these shares, or within the least margin.
_OF_MISSES, _OF_LEAD_OVER_CHANCE, _LEAST_MARGIN = 0.15, 0.05, 0.005
_CHANCE_QUALITY = 0.145
# The share of the informative features' importance that has to stay. Novelty needs more, since it
# catches new attacks by features that the known ones can do without.
_INSURED, _INSURED_FOR_NOVELTY = 0.85, 0.93
_INSURED_IF_RAISABLE = 0.98  # with no signs of innocence to go by, each sign of attack counts


class Elimination:
    """Each fold eliminates on its own training rows, so its test rows judge a size fairly."""

    def __init__(
        self,
        validation: Validation,
        start: Validated,
        space: Space,
        is_present: np.ndarray,
        gains: np.ndarray,
    ) -> None:
        self._validation, self._space, self._steps = validation, space, [start]
        self._favour = np.where(is_present, _PRESENT_BONUS, 1)
        self._by_gain = descending(gains)
        self._voices = start.weights.copy()
        self._voices[:-1] += _LEAST_VOICE  # all but novelty
        self._importance = self._voices @ start.importances[-1]
        # Only what tells the classes apart by itself could stand in for another feature.
        self._insurance = self._importance * (gains > 0)
        self._least_insured = _INSURED_FOR_NOVELTY if start.weights[-1] else _INSURED
        if validation.data.raisable is not None:
            self._least_insured = _INSURED_IF_RAISABLE

    def improvements(self, run: Run) -> Iterator[tuple[np.ndarray, Validated]]:
        """Allowed masks, each no worse than the last, with the step that they come from."""
        step = self._steps[0]
        while not self._space.allows(step.masks).all():
            yield self._space.fill(self._rankings(step)[-1]), step
            if not self._may_go_on(run):
                return
            masks = self._fewer(step)
            if masks[-1].sum() > MOST_FEATURES and not self._space.allows(masks).all():
                masks = self._fewer(replace(step, masks=masks))
            step = self._validation.validate(masks, run)
            self._steps.append(step)
        yield step.mask, step
        is_enough = self._loses_nothing(step) and self._insured(step.mask) >= self._least_insured
        if len(self._steps) > 1 and not is_enough:
            if self._may_go_on(run) and (pruned := self._pruned(run)) is not None:
                self._steps[-1] = replace(step, masks=np.vstack([step.masks[:-1], pruned]))
                yield pruned, self._steps[-1]
            return
        chosen, goes_on = step, True
        while goes_on and (sizes := self._insured_sizes(step)):
            # Most steps lose nothing, so two are taken at once, and the first only if that fails.
            for masks in sizes[1::-1]:
                if not self._may_go_on(run):
                    return
                goes_on = len(sizes) > 2 and masks is sizes[1]
                step = self._validation.validate(masks, run, ranks=goes_on)
                self._steps.append(step)
                if self._loses_nothing(step):
                    chosen = step
                yield chosen.mask, chosen
                if chosen is step or (goes_on and self._drops_only_noise(step.mask)):
                    break
            else:
                return

    def curve(self, chosen: Validated) -> list[dict[str, Any]]:
        """A point for each size that was tried, from the smallest up; none short of the limits."""
        if not self._space.allows(chosen.mask):
            return []
        steps = sorted(self._steps, key=lambda step: step.mask.sum())
        names = self._validation.data.names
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

    def survival_order(self) -> np.ndarray:
        """The features, from those that the most steps kept, and among equals by importance."""
        n_steps = np.sum([step.mask for step in self._steps], axis=0)
        return np.lexsort((-self._importance, -n_steps))

    def _may_go_on(self, run: Run, n_more: int = 1) -> bool:
        is_within = len(self._steps) + n_more <= (run.max_evaluations or np.inf)
        return is_within and bool(run.clock.remaining)

    def _loses_nothing(self, step: Validated) -> bool:
        """It has to be shown: noisy folds, or too few attacks to tell, keep more features."""
        whole = self._steps[0].quality
        losses = whole - step.quality
        n_attacks = self._validation.n_tested_attacks
        doubt = 1 / n_attacks
        if not self._drops_only_noise(step.mask):
            # A few folds can agree by chance, but not beyond the noise of counting the misses.
            doubt += max(standard_error(losses), np.sqrt((1 - whole.mean()) / n_attacks) / 4)
        quality = whole.mean()
        margin = min(_OF_MISSES * (1 - quality), _OF_LEAD_OVER_CHANCE * (quality - _CHANCE_QUALITY))
        return losses.mean() + doubt <= max(margin, _LEAST_MARGIN)

    def _drops_only_noise(self, mask: np.ndarray) -> bool:
        """The informative features do most of the work, and all stay. That needs less proof."""
        return self._insurance.sum() > self._importance.sum() / 2 and self._insured(mask) == 1

    def _insured(self, mask: np.ndarray) -> float:
        """Folds that one feature gets right say nothing of the day when that feature fails."""
        return float(1 - self._insurance[~mask].sum() / max(self._insurance.sum(), 1e-30))

    def _insured_sizes(self, step: Validated) -> list[np.ndarray]:
        """The masks of up to three further steps, by this step's ranking."""
        sizes: list[np.ndarray] = []
        masks = step.masks
        while len(sizes) < 3:
            masks, before = self._fewer(replace(step, masks=masks)), masks
            if (masks[-1] == before[-1]).all() or self._insured(masks[-1]) < self._least_insured:
                break
            sizes.append(masks)
        return sizes

    def _rankings(self, step: Validated) -> list[np.ndarray]:
        """Each fold's features, most needed first; by need per cost while they cost too much."""
        merits = np.einsum("m,fmc->fc", self._voices, step.importances) * self._favour
        is_dear = self._space.remaining_budget(step.masks) < 0
        orders = map(descending, np.where(is_dear[:, None], merits / self._space.prices, merits))
        return [order[mask[order]] for order, mask in zip(orders, step.masks, strict=True)]

    def _fewer(self, step: Validated) -> np.ndarray:
        """The next masks. The step that would pass the user's limits stops at them."""
        space, masks = self._space, []
        is_allowed = space.allows(step.masks).all()
        for ranking in self._rankings(step):
            size = self._next_size(len(ranking))
            mask = replace(space, max_size=size, max_cost=np.inf).fill(ranking)
            if not is_allowed and (space.allows(mask) or mask.sum() >= len(ranking)):
                mask = space.fill(ranking)
            masks.append(mask)
        return np.array(masks)

    def _next_size(self, size: int) -> int:
        """A step also stops where only the informative features would be left."""
        smaller = int(size * next(share for above, share in _KEPT_SHARES if size > above))
        n_informative = np.count_nonzero(self._insurance)
        return max(1, smaller, int(n_informative) if n_informative <= 0.9 * size else 0)

    def _pruned(self, run: Run) -> np.ndarray | None:
        """A better choice within limits that cost something, from a few steps back."""
        space, validation, size = self._space, self._validation, self._steps[-1].mask.sum()
        starts = [step.mask for step in self._steps[:-1] if step.mask.sum() <= MOST_FEATURES]
        if not starts:
            return None
        start = next((mask for mask in starts if mask.sum() <= max(3 * size, 32)), starts[-1])
        # Under a limit on cost, neither merit per cost nor plain merit is always the better guide.
        tries_both = space.max_cost < np.inf and self._may_go_on(run, 2)
        favours = [self._favour, self._favour / space.prices][: 1 + tries_both]
        masks = [prune(validation.data, start, space, favour, run) for favour in favours]
        # A broad feature looks needless while all the narrow ones are there, and so goes early.
        # The strongest by themselves therefore get a second chance against those that are left.
        leaders = space.fill(self._by_gain[self._steps[0].mask[self._by_gain]])
        pairs = zip(masks, favours, strict=True)
        masks = [prune(validation.data, mask | leaders, space, by, run) for mask, by in pairs]
        if len(masks) == 1:
            return masks[0]
        return max(masks, key=lambda mask: validation.validate(mask, run, False).quality.mean())
