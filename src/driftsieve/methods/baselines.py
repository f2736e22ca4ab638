"""The two ends of a comparison: every feature, and none."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.base import Learner
from driftsieve.models.base import Model
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector
from driftsieve.selection.method import Method, PickLearner, Trained, parameters


@parameters
class AllSelector(Selector):
    """Keeps every feature, whatever the limits on size and cost. A baseline for the others.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> X, y = table.drop("seen", "label"), table["label"]
    >>> ds.AllSelector().fit_transform(X, y).shape == X.shape
    True
    """

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        return np.ones(data.n_features, bool)


class Trivial(Method):
    """Uses no feature, and gives every row the class shares of the training rows."""

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        return Trained(np.arange(0), _Prior().fit(data, run.seed), _Prior())


class _Prior(Learner):
    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        return _PriorModel(data.class_counts / data.n_rows)


@dataclass(frozen=True)
class _PriorModel(Model):
    shares: np.ndarray

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        return np.tile(self.shares, (matrix.n_rows, 1))
