"""Information gain, as WEKA's InfoGainAttributeEval computes it."""

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.information import discretise
from driftsieve.kernels.tally import tally
from driftsieve.parallel import thread_map
from driftsieve.selection.base import Selector, falling, nothing_informative
from driftsieve.selection.method import parameters
from driftsieve.selection.run import Run


def information_gain(
    data: Dataset, n_jobs: int | None, missing_is_value: bool = False
) -> np.ndarray:
    """Bits per feature, after MDL discretisation of numbers."""

    def measure(block: slice) -> np.ndarray:
        part = data.matrix.take_columns(block)
        counted = tally(part.values, data.y, data.n_classes)
        return discretise(counted, part.is_category, data.n_classes, missing_is_value)[1]

    return np.concatenate(thread_map(measure, data.matrix.column_blocks(dense=False), n_jobs))


@parameters
class InfoGainSelector(Selector):
    """The `max_features` (by default 32) features of highest gain; `scores_` holds every gain.

    Without `max_features`, those of no gain are left out. Missing values are spread over a
    feature's bins, unless `missing_is_value`.
    """

    missing_is_value: bool = False

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        space = self.space(data, 32)
        self.scores_ = information_gain(data, run.n_jobs, self.missing_is_value)
        ranking = falling(self.scores_)
        if not self.scores_.any():
            return nothing_informative(space)
        informative = space.fill(ranking[: np.count_nonzero(self.scores_)])
        return space.fill(ranking) if self.max_features or not informative.any() else informative
