"""A detector of whatever is unlike the benign rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.learners.composite import TwoStage
from driftsieve.learners.forest import Forest
from driftsieve.learners.prototypes import Prototypes
from driftsieve.search.run import Run
from driftsieve.selection.base import Selector
from driftsieve.selection.method import Choice, PickLearner, Trained, parameters, require_at_least

CLASSES = ("benign", "novel")
USUAL_RATE, USUAL_TRIM = 0.01, 0.02
_MOST_TRIM = 0.25


@parameters
class NoveltyMethod(Selector):
    """Scores a row by its distance from the nearest of some stored benign rows, in all features.

    n_prototypes : int
        The most rows to store. The time to score a row grows with it.
    trim : float
        The share of the rows, the most isolated, that are not learned as normal. By default 0.02
        if some rows have no label, and else 0.
    """

    n_prototypes: int = 4096
    trim: float | None = None

    needs_attacks = False

    def select(self, data: Dataset, run: Run) -> Choice:
        """Where `compare` gives several classes of attack, a forest names them."""
        learner = prototype_learner(self)
        named = learner if data.n_classes == 2 else TwoStage(learner, Forest())
        return Choice(np.ones(data.n_features, bool), named)

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        return replace(super().train(data, run, choose), name="prototypes")


def prototype_learner(method: Any) -> Prototypes:
    """From the `n_prototypes` and `trim` of a method or an estimator."""
    require_at_least(method, 1, "n_prototypes")
    require_at_least(method, 0, "trim")
    if (trim := method.trim or 0.0) > _MOST_TRIM:
        raise InputError(f"trim is a share of at most {_MOST_TRIM} (0.01 is 1%), not {trim!r}")
    return Prototypes(method.n_prototypes, trim)
