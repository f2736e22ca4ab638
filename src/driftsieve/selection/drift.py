"""The default method."""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.learners.forest import Forest
from driftsieve.selection.base import Selector, falling
from driftsieve.selection.info_gain import information_gain
from driftsieve.selection.method import parameters
from driftsieve.selection.run import Run


@parameters
class DriftSelector(Selector):
    """`start_from` names features from which the search sets out."""

    start_from: list[str] | None = None

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        return self.space(data, 32).fill(falling(information_gain(data, run.n_jobs)))


def choose_learner(data: Dataset, run: Run) -> Learner:
    return Forest()
