"""What the searches of one job share: seed, threads, clock, checkpoint and progress."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.scoring.checkpoint import Checkpoint
from driftsieve.scoring.scorer import SubsetScorer
from driftsieve.search.loop import Clock, SearchResult, run_search
from driftsieve.search.strategy import Steps, Stepwise, Strategy
from driftsieve.selection.progress import progress_bar


@dataclass
class Run:
    seed: int = 0
    n_jobs: int | None = None
    clock: Clock = field(default_factory=Clock)
    checkpoint: Checkpoint | None = None
    max_evaluations: int | None = None  # for each search
    verbose: bool = False
    evaluations: int = 0  # subsets scored so far, those from the checkpoint not counted
    searched_rows: int | None = None  # set by a method that searches on a sample
    searches: list[SearchResult] = field(default_factory=list)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def scorer(self, data: Dataset, **settings: Any) -> SubsetScorer:
        """A scorer that draws on the checkpoint. `settings` are `SubsetScorer`'s keywords."""
        scorer = SubsetScorer(data, random_state=self.seed, n_jobs=self.n_jobs, **settings)
        if self.checkpoint:
            bench = scorer.bench
            problem = (data.fingerprint(), bench.learner, [each.name for each in bench.metrics])
            digest = hashlib.sha256(repr((problem, self.seed)).encode())
            for fold in bench.folds:
                digest.update(fold.train.tobytes() + b"|" + fold.test.tobytes())
            scorer.cache = self.checkpoint.cache(digest.hexdigest()[:16])
        return scorer

    def measure(self, scorer: SubsetScorer, masks: np.ndarray) -> np.ndarray:
        """The scorer's `fold_scores`, counted and saved."""
        before = scorer.evaluations
        figures = scorer.fold_scores(masks)
        self.evaluations += scorer.evaluations - before
        if self.checkpoint and scorer.evaluations > before:
            self.checkpoint.save()
        return figures

    def search(
        self,
        strategy: Strategy | Steps,
        judge: SubsetScorer | Callable[[np.ndarray], np.ndarray],
        expected: int | None = None,
    ) -> np.ndarray:
        """The best mask by a scorer or a merit function. `expected` proposals fill the bar."""

        def merit(masks: np.ndarray) -> np.ndarray:
            if not isinstance(judge, SubsetScorer):
                self.evaluations += len(masks)
                return judge(masks)
            self.measure(judge, masks)
            return judge.merit(masks)

        asker = strategy if hasattr(strategy, "ask") else Stepwise(strategy)
        with progress_bar(self.verbose, expected) as show:
            result = run_search(asker, merit, self.clock, self.max_evaluations, show)  # type: ignore[arg-type]
        self.searches.append(result)
        if result.best is None or result.merit == -np.inf:
            error = getattr(judge, "last_error", None)
            cause = f"the model or metric failed: {error!r}" if error else "the metric is undefined"
            raise InputError(f"no subset could be scored; {cause}") from error
        return result.best
