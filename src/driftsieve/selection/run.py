"""What the searches of one job share: seed, threads or cluster, clock, checkpoint and progress."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.scoring.checkpoint import Checkpoint, digest
from driftsieve.scoring.cluster import Cluster
from driftsieve.scoring.scorer import SubsetScorer, mask_keys
from driftsieve.search.clock import Clock
from driftsieve.search.loop import SearchResult, run_search
from driftsieve.search.strategy import Steps, Stepwise, Strategy
from driftsieve.selection.progress import progress_bar

Found = TypeVar("Found")
Merit = Callable[[np.ndarray], np.ndarray]


@dataclass
class Run:
    seed: int = 0
    n_jobs: int | None = None
    clock: Clock = field(default_factory=Clock)
    checkpoint: Checkpoint | None = None
    max_evaluations: int | None = None  # for each search
    verbose: bool = False
    cluster: Cluster | None = None
    evaluations: int = 0  # subsets scored so far, those from the checkpoint not counted
    searched_rows: int | None = None  # set by a method that searches on a sample
    searches: list[SearchResult] = field(default_factory=list)

    @property
    def cut_short(self) -> bool:
        """By the budget or Ctrl-C."""
        clock = self.clock
        return (
            clock.ran_out or clock.interrupted or any(search.cut_short for search in self.searches)
        )

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def scorer(self, data: Dataset, **settings: Any) -> SubsetScorer:
        """A scorer that draws on the checkpoint. `settings` are `SubsetScorer`'s keywords."""
        scorer = SubsetScorer(
            data, random_state=self.seed, n_jobs=self.n_jobs, client=self.cluster, **settings
        )
        if self.checkpoint:
            scorer.resume_from(self.checkpoint)
        return scorer

    def measure(self, scorer: SubsetScorer, masks: np.ndarray) -> np.ndarray:
        """The scorer's `fold_scores`, counted."""
        return self._counted(scorer, scorer.fold_scores, masks)

    def search(
        self, strategy: Strategy | Steps, judge: SubsetScorer | Merit, expected: int | None = None
    ) -> np.ndarray:
        """The best mask by a scorer or a merit function. `expected` proposals fill the bar."""
        asker: Any = strategy if hasattr(strategy, "ask") else Stepwise(strategy)
        if isinstance(judge, SubsetScorer):
            merit = partial(self._counted, judge, judge.merit)
            search = partial(run_search, asker, merit, width=judge.width, is_new=judge.is_new)
        else:
            search = partial(run_search, asker, self._saved(judge))
        with progress_bar(self.verbose, expected) as show, self.clock.stopping_on_ctrl_c():
            result = search(self.clock, self.max_evaluations, show)
        self.searches.append(result)
        if result.best is None or result.merit == -np.inf:
            error = getattr(judge, "last_error", None)
            cause = f"the model or metric failed: {error!r}" if error else "the metric is undefined"
            raise InputError(f"no subset could be scored; {cause}") from error
        return result.best

    def divide(
        self,
        searches: Sequence[Callable[["Run"], Found]],
        max_evaluations: int | None,
        share: float = 1.0,
    ) -> list[Found]:
        """Run independent searches within this `share` of the time that is left.

        They take turns on local threads. A cluster needs several at once to keep it busy.
        """
        clock, parts = self.clock.part(share), {}
        at_once = min(len(searches), 1 + self.cluster.n_threads // 2) if self.cluster else 1

        def start(place: int) -> Found:
            n_turns = -(-(len(searches) - place) // at_once)
            parts[place] = replace(
                self,
                clock=clock.part(1 / n_turns),
                max_evaluations=max_evaluations,
                verbose=self.verbose and at_once == 1,
                evaluations=0,
                searches=[],
            )
            return searches[place](parts[place])

        with self.clock.stopping_on_ctrl_c(), ThreadPoolExecutor(at_once) as pool:
            try:
                found = list((pool.map if at_once > 1 else map)(start, range(len(searches))))
            finally:
                clock.deadline = -np.inf  # after a failure, the others are not waited for
        for _, part in sorted(parts.items()):
            self.evaluations += part.evaluations
            self.searches += part.searches
            self.clock.interrupted |= part.clock.interrupted
        return found

    def recall(self, problem: Any, measure: Callable[[], float]) -> float:
        """One figure, counted and saved. `problem` is all that decides it."""
        key = digest(problem) if self.checkpoint else ""
        if self.checkpoint and key in (saved := self.checkpoint.section("figures")):
            return float(saved[key])
        figure = float(measure())
        self.evaluations += 1
        if self.checkpoint:
            self.checkpoint.add("figures", {key: figure})
        return figure

    def _counted(self, scorer: SubsetScorer, score: Merit, masks: np.ndarray) -> np.ndarray:
        before = scorer.evaluations
        figures = score(masks)
        self.evaluations += scorer.evaluations - before
        return figures

    def _saved(self, judge: Merit) -> Merit:
        """A plain function is known by its place among the searches and by its first answer."""
        section, known = "", {}

        def merit(masks: np.ndarray) -> np.ndarray:
            nonlocal section, known
            if not self.checkpoint:
                self.evaluations += len(masks)
                return judge(masks)
            if not section:
                section = digest((len(self.searches), masks[0], judge(masks[:1])))
                known = self.checkpoint.section(section)
            keys = mask_keys(masks)
            if new := {key: place for place, key in enumerate(keys) if key not in known}:
                merits = judge(masks[list(new.values())]).tolist()
                self.checkpoint.add(section, dict(zip(new, merits, strict=True)))
                self.evaluations += len(new)
            return np.array([known[key] for key in keys])

        return merit
