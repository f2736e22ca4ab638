"""Selection by the gain of boosted trees."""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.boosted import Boosted
from driftsieve.methods.info_gain import screen
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector, best_scoring, half_of
from driftsieve.selection.method import parameters, require_at_least


@parameters
class ImportanceSelector(Selector):
    """The features whose splits gain most in gradient-boosted trees.

    It keeps `max_features`; by default half the features, at most 32, and none that no tree uses.
    After `fit`, `scores_` holds each feature's share of the gain.

    n_rounds : int
        The number of boosting rounds.
    max_candidates : int
        A wider table is first screened to this many features, by information gain.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.ImportanceSelector(max_features=3).fit_transform(X, y).shape
    (500, 3)
    """

    n_rounds: int = 100
    max_candidates: int = 2000

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        require_at_least(self, 1, "n_rounds", "max_candidates")
        space = self.space(data, half_of(data))
        most = max(self.max_candidates, space.max_size)
        candidates = screen(data, space, most, run.n_jobs).without_duplicates()
        # Every split tries every feature, or the gain would be shared among look-alikes.
        trees = Boosted(self.n_rounds, depth=5, learning_rate=0.1, feature_share=1.0)
        _, gains = trees.fit_with_importances(candidates.data, run.seed, run.n_jobs)
        self.scores_ = candidates.widen(gains / (gains.sum() or 1))
        return best_scoring(self.scores_, space, self.max_features is not None)
