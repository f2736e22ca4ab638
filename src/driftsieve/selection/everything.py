"""No selection, as a baseline."""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.selection.base import Selector
from driftsieve.selection.method import parameters
from driftsieve.selection.run import Run


@parameters
class AllSelector(Selector):
    """Keeps every feature, whatever the limits on size and cost."""

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        return np.ones(data.n_features, bool)
