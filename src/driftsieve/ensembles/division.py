"""One run divided among independent searches."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np

from driftsieve.selection.run import Run

Found = TypeVar("Found")


def divide(
    run: Run,
    searches: Sequence[Callable[[Run], Found]],
    max_evaluations: int | None,
    share: float = 1.0,
) -> list[Found]:
    """Run independent searches within this `share` of the time that is left.

    They take turns on local threads. A cluster needs several at once to keep it busy.
    """
    clock, parts = run.clock.part(share), {}
    at_once = min(len(searches), 1 + run.cluster.n_threads // 2) if run.cluster else 1

    def start(place: int) -> Found:
        n_turns = -(-(len(searches) - place) // at_once)
        parts[place] = replace(
            run,
            clock=clock.part(1 / n_turns),
            max_evaluations=max_evaluations,
            verbose=run.verbose and at_once == 1,
            evaluations=0,
            searches=[],
        )
        return searches[place](parts[place])

    with run.clock.stopping_on_ctrl_c(), ThreadPoolExecutor(at_once) as pool:
        try:
            found = list((pool.map if at_once > 1 else map)(start, range(len(searches))))
        finally:
            clock.deadline = -np.inf  # after a failure, the others are not waited for
    for _, part in sorted(parts.items()):
        run.evaluations += part.evaluations
        run.searches += part.searches
        run.clock.interrupted |= part.clock.interrupted
    return found
