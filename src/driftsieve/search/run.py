"""What the searches of one job share: seed, threads or cluster, clock, checkpoint and progress."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from driftsieve.cluster import Cluster, Shared
from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.parallel import thread_map
from driftsieve.search.checkpoint import Checkpoint, digest
from driftsieve.search.loop import (
    GeneratorStrategy,
    SearchResult,
    Steps,
    TimeBudget,
    progress_bar,
    run_search,
)
from driftsieve.search.scorer import SubsetScorer, mask_keys

Merit = Callable[[np.ndarray], np.ndarray]


@dataclass
class SavedMerit:
    """A merit function whose values are saved in the checkpoint.

    A function cannot be hashed reliably, so it is identified by its `place` among the searches and
    by its first result.
    """

    objective: Merit
    checkpoint: Checkpoint | None
    place: int
    evaluations: int = 0
    _section: str = ""

    def merit(self, masks: np.ndarray) -> np.ndarray:
        if not self.checkpoint:
            self.evaluations += len(masks)
            return self.objective(masks)
        self._section = self._section or digest((self.place, masks[0], self.objective(masks[:1])))
        keys, known = mask_keys(masks), self.checkpoint.section(self._section)
        if new := {key: place for place, key in enumerate(keys) if key not in known}:
            merits = self.objective(masks[list(new.values())]).tolist()
            self.checkpoint.add(self._section, dict(zip(new, merits, strict=True)))
            self.evaluations += len(new)
        return np.array([known[key] for key in keys])


@dataclass
class Run:
    seed: int = 0
    n_jobs: int | None = None
    clock: TimeBudget = field(default_factory=TimeBudget)
    checkpoint: Checkpoint | None = None
    max_evaluations: int | None = None  # for each search
    verbose: bool = False
    cluster: Cluster | None = None
    evaluations: int = 0  # subsets scored so far, those from the checkpoint not counted
    searches: list[SearchResult] = field(default_factory=list)

    @property
    def cut_short(self) -> bool:
        """Whether the budget or Ctrl-C stopped any search."""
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
        self, steps: Steps, objective: SubsetScorer | Merit, expected: int | None = None
    ) -> np.ndarray:
        """Run a strategy on a scorer or merit function, and return the best mask.

        `expected` is the number of proposals that fills the progress bar.
        """
        search = partial(run_search, GeneratorStrategy(steps))
        scorer: SubsetScorer | SavedMerit
        if isinstance(objective, SubsetScorer):
            scorer, search = (
                objective,
                partial(search, width=objective.width, is_new=objective.is_new),
            )
        else:
            scorer = SavedMerit(objective, self.checkpoint, len(self.searches))
        merit = partial(self._counted, scorer, scorer.merit)
        with progress_bar(self.verbose, expected) as show, self.clock.stopping_on_ctrl_c():
            result = search(merit, self.clock, self.max_evaluations, show)
        self.searches.append(result)
        if result.best is None or result.merit == -np.inf:
            error = getattr(objective, "last_error", None)
            cause = f"the model or metric failed: {error!r}" if error else "the metric is undefined"
            raise InputError(f"no subset could be scored; {cause}") from error
        return result.best

    def recall(self, problem: Any, measure: Callable[[], float]) -> float:
        """Measure one figure, or take it from the checkpoint. `problem` is all that it depends
        on.
        """
        key = digest(problem) if self.checkpoint else ""
        if self.checkpoint and key in (saved := self.checkpoint.section("figures")):
            return float(saved[key])
        figure = float(measure())
        self.evaluations += 1
        if self.checkpoint:
            self.checkpoint.add("figures", {key: figure})
        return figure

    def evaluate(
        self, work: Callable[[Any, Any], Any], problem: Any, tasks: list[Any]
    ) -> list[Any]:
        """`work(problem, task)` for the tasks of one subset, counted and saved, on threads or the
        cluster. Its results are of JSON's types."""
        key = digest((problem, tasks)) if self.checkpoint else ""
        if self.checkpoint and key in (saved := self.checkpoint.section("evaluations")):
            return saved[key]
        if self.cluster:
            done = dict(self.cluster.each(work, Shared(problem), tasks))
            results = [done[place] for place in range(len(tasks))]
        else:
            results = thread_map(partial(work, problem), tasks, self.n_jobs)
        self.evaluations += 1
        if self.checkpoint:
            self.checkpoint.add("evaluations", {key: results})
        return results

    def _counted(
        self, scorer: SubsetScorer | SavedMerit, score: Merit, masks: np.ndarray
    ) -> np.ndarray:
        before = scorer.evaluations
        figures = score(masks)
        self.evaluations += scorer.evaluations - before
        return figures
