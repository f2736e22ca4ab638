"""`--model auto`."""

from dataclasses import replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.learners.composite import Detection
from driftsieve.learners.forest import Forest
from driftsieve.learners.linear import Linear
from driftsieve.learners.registry import BLENDS
from driftsieve.methods.auto.trial import CURVE_METRICS, Sample, misses, usual_folds
from driftsieve.search.run import Run

_CLEARLY_FEWER = 0.6


def choose_learner(data: Dataset, run: Run) -> Learner:
    """A blend of a linear model and a forest, unless validation shows that lines do not fit.

    Blends are chosen among, and not single models, because each half covers the other's misses on
    later data by more than a few folds can measure.
    """
    if run.needs_trees:
        return BLENDS["boosted+forest"]
    rows = Sample.of(data, run.rng()).data
    folds, everything = usual_folds(rows, run.seed), np.ones(rows.n_features, bool)

    forest, linear = (
        run.scorer(rows, model=Detection(learner), cv=folds, metric=CURVE_METRICS)
        for learner in (Forest(32), Linear())
    )
    quiet = replace(run, checkpoint=None)  # these are no subsets, to be counted or saved
    is_curved = misses(forest, everything, quiet) < _CLEARLY_FEWER * misses(
        linear, everything, quiet
    )
    return BLENDS["boosted+forest" if is_curved else "linear+forest"]
