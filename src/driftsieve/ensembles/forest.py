"""The forest that scores subsets, as a classifier."""

from typing import Any, Self

from driftsieve.data.arrays import to_seed
from driftsieve.ensembles.base import ModelClassifier
from driftsieve.learners.forest import Forest
from driftsieve.selection.method import TableEstimator, parameters


@parameters
class ForestClassifier(ModelClassifier, TableEstimator):
    """A random forest of full-depth Gini trees on bootstrapped rows.

    Numbers are binned to 255 values. Text, missing and infinite values need no preparation.

    n_trees : int
    n_tries : int
        Features tried at each split; by default the square root of their number.
    """

    n_trees: int = 100
    n_tries: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        data, self.encoder_ = self._read(X, y)
        self.classes_ = data.classes
        forest = Forest(self.n_trees, self.n_tries)
        trees = forest.fit(data, to_seed(self.random_state), self.n_jobs)
        self.model_, self.columns_ = trees.on_used_features()
        return self
