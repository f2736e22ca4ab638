"""The one search loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from driftsieve.search.strategy import Strategy

_CHUNK_SECONDS = 0.5  # how long the budget and the progress bar may go unattended


@dataclass
class Clock:
    """When searching has to stop: at the deadline, or after Ctrl-C."""

    deadline: float = np.inf  # on `time.monotonic`
    interrupted: bool = False

    @classmethod
    def within(cls, seconds: float | None) -> "Clock":
        return cls(np.inf if seconds is None else time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self.deadline - time.monotonic())


@dataclass
class SearchResult:
    best: np.ndarray | None = None  # bool [features]; None if nothing scored
    merit: float = -np.inf  # with several metrics, their mean
    proposals: int = 0  # subsets asked for, repeats included
    history: list[tuple[int, float]] = field(default_factory=list)  # (proposals, best merit)
    cut_short: bool = False

    def consider(self, masks: np.ndarray, merits: np.ndarray) -> None:
        """Ties go to the smaller subset, then to the earlier one."""
        merits = merits.reshape(len(masks), -1).mean(axis=1)
        sizes = masks.sum(axis=1)
        top = np.lexsort((sizes, -merits))[0]
        best_size = 0 if self.best is None else self.best.sum()
        if (merits[top], -sizes[top]) > (self.merit, -best_size):
            self.best, self.merit = masks[top].copy(), float(merits[top])
        self.proposals += len(masks)


def run_search(
    strategy: Strategy,
    merit: Callable[[np.ndarray], np.ndarray],
    clock: Clock | None = None,
    max_proposals: int | None = None,
    on_progress: Callable[[SearchResult], None] | None = None,
) -> SearchResult:
    """Run `strategy` on `merit` until it finishes, time is up, or Ctrl-C; keep the best so far."""
    clock, result = clock or Clock(), SearchResult()
    chunk_size = 2 if clock.deadline < np.inf else 8
    try:
        while (asked := strategy.ask()) is not None and len(asked):
            masks = np.atleast_2d(np.asarray(asked, bool))
            merits: list[np.ndarray] = []
            done = 0
            while done < len(masks):
                allowance = np.inf if max_proposals is None else max_proposals - result.proposals
                if allowance <= 0 or (result.best is not None and not clock.remaining):
                    result.cut_short = allowance > 0
                    return result
                chunk, started = (
                    masks[done : done + int(min(chunk_size, allowance))],
                    time.monotonic(),
                )
                merits.append(merit(chunk))
                result.consider(chunk, merits[-1])
                done += len(chunk)
                pace = (time.monotonic() - started + 1e-6) / len(chunk)
                affordable = min(_CHUNK_SECONDS, clock.remaining) / pace
                chunk_size = 2 * int(np.clip(affordable / 2, 1, min(2 * chunk_size, 512)))
                if on_progress:
                    on_progress(result)
            result.history.append((result.proposals, result.merit))
            strategy.tell(masks, np.concatenate(merits))
    except KeyboardInterrupt:
        if result.best is None:
            raise
        clock.interrupted = result.cut_short = True
        return result
    if (choice := getattr(strategy, "choice", None)) is not None:
        result.best = np.asarray(choice, bool)
    return result
