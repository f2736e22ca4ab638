"""The one search loop, the ask/tell protocol that it drives, its clock and its progress bar."""

import math
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from driftsieve.errors import notes

# Yields a batch of masks, is sent their merits, and returns its choice (None: the best it saw).
Steps = Generator[np.ndarray, np.ndarray, np.ndarray | None]
_CHUNK_SECONDS = 1.0  # how often to check the time, and update the checkpoint and progress bar
_PROBE = 30  # a batch may be this much slower than the last, so its first chunk is small


@dataclass
class TimeBudget:
    deadline: float = math.inf  # on `time.monotonic`
    interrupted: bool = False
    whole: "TimeBudget | None" = None  # this one stops no later than that
    ran_out: bool = False  # `remaining` has returned zero

    @classmethod
    def within(cls, seconds: float | None) -> "TimeBudget":
        return cls(math.inf if seconds is None else time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        seconds = 0.0 if self.interrupted else max(0.0, self.deadline - time.monotonic())
        seconds = min(seconds, self.whole.remaining) if self.whole else seconds
        self.ran_out |= not seconds
        return seconds

    def part(self, share: float) -> "TimeBudget":
        return TimeBudget(time.monotonic() + share * self.remaining, whole=self)

    @contextmanager
    def stopping_on_ctrl_c(self) -> Iterator[None]:
        """Make the first Ctrl-C use up the budget, so that the search ends cleanly after its step.

        The second interrupts as usual. A program's own handler is left alone.
        """
        usual = signal.default_int_handler
        is_main = threading.current_thread() is threading.main_thread()
        if (
            self.interrupted
            or self.whole
            or not is_main
            or signal.getsignal(signal.SIGINT) is not usual
        ):
            yield
            return

        def stop(*_: object) -> None:
            signal.signal(signal.SIGINT, usual)
            self.interrupted = True
            notes.warning("finishing with the best features so far; Ctrl-C again cuts that short")

        signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)


class Strategy(Protocol):
    """The interface of a search of your own: `ask` proposes subsets, and `tell` gives their merits.

    A strategy never sees the data. Run it with `StrategySelector` or `run_search`. They return the
    best subset that was scored, unless the strategy ends with a mask in an attribute `choice`. It
    can be resumed from a checkpoint if its proposals depend only on its seed and the merits.

    >>> import numpy as np
    >>> import driftsieve as ds
    >>> class EachAlone(ds.Strategy):
    ...     merits = None
    ...
    ...     def ask(self):
    ...         return np.eye(3, dtype=bool) if self.merits is None else None
    ...
    ...     def tell(self, masks, merits):
    ...         self.merits = merits
    >>> ds.run_search(EachAlone(), lambda masks: masks @ [0.2, 0.9, 0.5]).best.tolist()
    [False, True, False]
    """

    def ask(self) -> np.ndarray | None:
        """The next batch, bool [subsets, features], or None when finished."""

    def tell(self, masks: np.ndarray, merits: np.ndarray) -> None:
        """The batch's merits: [subsets], or [subsets, metrics]. Higher is better; -inf failed."""


class GeneratorStrategy:
    """A strategy written as one generator, which keeps its state in local variables."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._merits: np.ndarray | None = None
        self.choice: np.ndarray | None = None

    def ask(self) -> np.ndarray | None:
        try:
            return next(self._steps) if self._merits is None else self._steps.send(self._merits)
        except StopIteration as finished:
            self.choice = finished.value
            return None

    def tell(self, masks: np.ndarray, merits: np.ndarray) -> None:
        self._merits = merits


@dataclass
class SearchResult:
    best: np.ndarray | None = None  # bool [features]; None if nothing scored
    merit: float = -np.inf  # with several metrics, their mean
    proposals: int = 0  # subsets asked for, repeats included
    history: list[tuple[int, float]] = field(default_factory=list)  # (proposals, best merit)
    cut_short: bool = False

    def consider(self, masks: np.ndarray, merits: np.ndarray) -> None:
        """Keep the best subset so far. Ties go to the smaller subset, then to the earlier one."""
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
    clock: TimeBudget | None = None,
    max_proposals: int | None = None,
    on_progress: Callable[[SearchResult], None] | None = None,
    *,
    width: int = 1,
    is_new: Callable[[np.ndarray], np.ndarray] = lambda masks: np.ones(len(masks), bool),
) -> SearchResult:
    """Run a `Strategy` until it finishes, time is up or Ctrl-C is pressed.

    merit : callable
        Takes bool [subsets, features] and returns a number for each; higher is better.
        `SubsetScorer.merit` is one.
    max_proposals : int
        Stop after this many subsets.
    on_progress : callable
        Is called with the result so far.
    width, is_new
        A batch is scored in chunks, so that the search can stop on time. To keep all threads busy,
        a chunk holds a multiple of `width` subsets that `is_new` marks as not yet scored.

    The result has the `best` mask, its `merit` and the number of `proposals`.

    >>> import numpy as np
    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> scorer = ds.SubsetScorer(table.drop("seen", "label"), table["label"], n_trees=10)
    >>> rng = np.random.default_rng(0)
    >>> class RandomSubsets(ds.Strategy):
    ...     def ask(self):
    ...         return rng.random((10, scorer.n_features)) < 0.25
    >>> found = ds.run_search(RandomSubsets(), scorer.merit, max_proposals=20)
    >>> found.proposals, found.merit > 0.85
    (20, True)
    """
    clock, result = clock or TimeBudget(), SearchResult()
    most_new, pace = width, np.inf  # for the next chunk; seconds per new subset
    try:
        while (asked := strategy.ask()) is not None and len(asked):
            masks = np.atleast_2d(np.asarray(asked, bool))
            n_new_before = np.r_[0, np.cumsum(is_new(masks))]
            merits: list[np.ndarray] = []
            start = 0
            while start < len(masks):
                allowance = (
                    len(masks) if max_proposals is None else max_proposals - result.proposals
                )
                seconds = min(_CHUNK_SECONDS, clock.remaining)
                if allowance <= 0 or (result.best is not None and not seconds):
                    result.cut_short = allowance > 0
                    return result
                if not start and clock.deadline < np.inf:
                    seconds /= _PROBE
                n_wanted = width * max(1, int(min(most_new, seconds / pace)) // width)
                end = int(np.searchsorted(n_new_before, n_new_before[start] + n_wanted, "right"))
                end, started = min(end - 1, start + allowance), time.monotonic()
                merits.append(merit(masks[start:end]))
                result.consider(masks[start:end], merits[-1])
                if n_new := n_new_before[end] - n_new_before[start]:
                    pace = (time.monotonic() - started + 1e-6) / n_new
                    most_new = max(most_new, 8 * n_new)  # a few subsets say little of the next
                start = end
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


@contextmanager
def progress_bar(
    shown: bool, expected: int | None
) -> Iterator[Callable[[SearchResult], None] | None]:
    """What to call with the search's state, to draw it on standard error."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("searching", BarColumn(), "{task.description}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=expected)

        def show(result: SearchResult) -> None:
            state = f"{result.proposals:,} subsets, best {result.merit:.4f} (Ctrl-C keeps it)"
            bar.update(task, completed=result.proposals, description=state)

        yield show
