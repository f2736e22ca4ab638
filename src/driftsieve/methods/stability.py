"""Stability selection (doi:10.1111/j.1467-9868.2010.00740.x)."""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.methods.info_gain import screen
from driftsieve.methods.l1 import Lasso
from driftsieve.parallel import serial_blas, thread_map
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector, best_scoring, half_of
from driftsieve.selection.method import parameters, require_at_least, require_probabilities


@parameters
class StabilitySelector(Selector):
    """Stability selection: the features that the lasso keeps most often on random halves of the
    rows.

    It keeps `max_features`, or else those that at least `threshold` of the halves keep. After
    `fit`, `scores_` holds each feature's share of the halves.

    n_resamples : int
        How many random halves are drawn.
    threshold : float
        The share of the halves that must keep a feature.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> float(ds.StabilitySelector().fit(X, y).scores_.max())
    1.0
    """

    n_resamples: int = 50
    threshold: float = 0.75
    max_candidates: int = 2000

    @serial_blas
    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "n_resamples", "max_candidates")
        require_probabilities(self, "threshold")
        space, rng = self.space(data), run.rng()
        most = max(self.max_candidates, self.max_features or 0)
        candidates = screen(data, space, most, run.n_jobs).without_duplicates()
        lasso = Lasso.of(candidates.data, rng)
        size = 1.5 * self.max_features if self.max_features else half_of(data)
        penalty, start = lasso.follow_path(size, 0, run.n_jobs)
        classes = lasso.targets.argmax(axis=0) + lasso.targets.any(axis=0)

        def fit_half(place: int) -> np.ndarray:
            """Two halves in turn share no row, and each has half of every class."""
            order = np.random.default_rng([run.seed, place // 2]).permutation(len(classes))
            rows = np.sort(order[np.argsort(classes[order], kind="stable")][place % 2 :: 2])
            return lasso.sizes(lasso.take_rows(rows).fit(penalty / 2, start, 1))

        sizes = np.array(thread_map(fit_half, range(self.n_resamples), run.n_jobs))
        self.scores_ = candidates.widen((sizes > 0).mean(axis=0))
        weights = candidates.widen(sizes.mean(axis=0))
        merits = self.scores_ + weights / (1 + weights) / self.n_resamples  # weight breaks ties
        if self.max_features is None:
            merits *= (self.scores_ >= self.threshold) | (merits == merits.max())
        return best_scoring(merits, space, self.max_features is not None)
