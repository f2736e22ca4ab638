"""Boruta (doi:10.18637/jss.v036.i11)."""

from functools import partial

import numpy as np
from scipy.special import bdtr

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import pick_rows
from driftsieve.errors import notes
from driftsieve.kernels.forest.growth import grow_trees
from driftsieve.kernels.forest.workspace import Rows, Workspace
from driftsieve.kernels.rows import merge_rows
from driftsieve.learners.svm import even_sample
from driftsieve.methods.info_gain import screen
from driftsieve.models.binning import Binning
from driftsieve.parallel import thread_map
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector
from driftsieve.selection.method import parameters, require_at_least, require_probabilities

_MOST_ROWS, _ROWS_PER_ROUND = 65_536, 8192
_FEWEST_SHADOWS = 5
_TREES_PER_TASK = 16
_TRIALS_PER_FEATURE = 100  # how often a feature is expected to be tried along a path, per round


@parameters
class BorutaSelector(Selector):
    """Boruta: keeps every feature that a forest finds more useful than random noise.

    Each round adds shuffled copies of the features and grows a forest. A feature is confirmed if it
    beats the best copy significantly often. If more than `max_features` are confirmed, the most
    important are kept.

    min_features : int
        If fewer are confirmed, the next best make up this number.
    n_rounds : int
        The most forests to grow.
    depth : int
        The depth of their trees.
    alpha : float
        The significance level, before it is divided by the number of rounds so far.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.

    After `fit`, `confirmed_` marks the features that passed the test and `tentative_` those left
    undecided. `scores_` holds each feature's mean share of the importance.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> "stable_1" in ds.BorutaSelector().fit(X, y).get_feature_names_out()
    True
    """

    min_features: int = 1
    n_rounds: int = 100
    depth: int = 5
    alpha: float = 0.05
    max_candidates: int = 2000

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "min_features", "n_rounds", "depth", "max_candidates")
        require_probabilities(self, "alpha")
        space = self.space(data)
        most = max(self.max_candidates, self.max_features or 0)
        candidates = screen(data, space, most, run.n_jobs)
        verdicts, scores = self._test(candidates.data, run)
        verdicts, self.scores_ = candidates.widen(verdicts, -1), candidates.widen(scores)
        self.confirmed_, self.tentative_ = verdicts > 0, verdicts == 0
        if not self.confirmed_.any():
            notes.warning("no feature tells the classes apart; keeping as few as allowed")
        ranking = np.lexsort((-self.scores_, -verdicts))
        mask = space.fill(ranking[: self.confirmed_.sum()])
        return mask if mask.sum() >= self.min_features else space.fill(ranking, self.min_features)

    def _test(self, data: Dataset, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """Per feature: 1 if confirmed, -1 if rejected and else 0; and its mean importance."""
        rng = run.rng()
        if data.n_rows > _MOST_ROWS:
            data = data.take_rows(even_sample(data.y, _MOST_ROWS, rng)[0])
        _, codes = Binning.fit(data.matrix, data.y, data.n_classes, run.n_jobs)
        verdicts, hits, n_played = np.zeros((3, data.n_features), np.int64)
        importances = np.zeros(data.n_features)
        for n_rounds in range(1, self.n_rounds + 1):
            playing = np.flatnonzero(verdicts >= 0)
            own, of_shadows = self._round(codes[playing], data, rng, run.n_jobs)
            hits[playing] += own > of_shadows.max()
            importances[playing] += own / ((own.sum() + of_shadows.sum()) or 1)
            n_played[playing] += 1
            is_open, level = verdicts == 0, self.alpha / n_rounds
            verdicts[is_open & (bdtr(n_rounds - hits, n_rounds, 0.5) < level)] = 1
            verdicts[is_open & (bdtr(hits, n_rounds, 0.5) < level)] = -1
            if verdicts.all():
                break
            if not run.clock.remaining:  # the best guess: those that have won most of the rounds
                verdicts[(verdicts == 0) & (2 * hits > n_rounds)] = 1
                break
        return verdicts, importances / n_played

    def _round(
        self, codes: np.ndarray, data: Dataset, rng: np.random.Generator, n_jobs: int | None
    ) -> list[np.ndarray]:
        """One forest's importances for these features (uint8 [features, rows]) and their shuffled
        copies.
        """
        y, n_features = data.y, len(codes)
        if data.n_rows > _ROWS_PER_ROUND:
            rows, _ = even_sample(y, _ROWS_PER_ROUND, rng)
            codes, y = pick_rows(codes, rows), y[rows]
        copies = range(-(-_FEWEST_SHADOWS // n_features))
        codes = np.vstack([codes, *(pick_rows(codes, rng.permutation(len(y))) for _ in copies)])
        table = Rows.of(merge_rows(codes, np.arange(len(codes)), 0, len(y), y), len(codes))
        n_tries = int(np.sqrt(len(codes)))
        n_trees = _TRIALS_PER_FEATURE * len(codes) / (n_tries * self.depth)
        seeds = rng.integers(1 << 62, size=(1 + int(n_trees / _TREES_PER_TASK), _TREES_PER_TASK))
        grow = partial(_importances, table, data.n_classes, n_tries, self.depth)
        return np.split(np.sum(thread_map(grow, seeds, n_jobs), axis=0), [n_features])


def _importances(
    rows: Rows, n_classes: int, n_tries: int, depth: int, seeds: np.ndarray
) -> np.ndarray:
    work = Workspace.sized(rows, None, n_classes, depth)
    grow_trees(rows, rows, seeds, n_tries, True, np.empty((0, n_classes), np.float32), work)
    return work.importances
