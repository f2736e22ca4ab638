"""The novelty method as a scikit-learn outlier detector."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from driftsieve.data.arrays import to_features
from driftsieve.data.dataset import Dataset
from driftsieve.data.sampling import to_seed
from driftsieve.data.splits import whole_stretches
from driftsieve.detector.calibration import Calibration, benign_rows_needed
from driftsieve.errors import InputError
from driftsieve.estimators.base import ModelEstimator
from driftsieve.methods.novelty import CLASSES, USUAL_RATE, USUAL_TRIM, prototype_learner
from driftsieve.selection.method import parameters
from driftsieve.workflows.held_out import HELD_OUT_SHARE


@parameters
class NoveltyDetector(OutlierMixin, ModelEstimator):
    """Finds rows that are far from all of the mostly benign rows that it was fitted on.

    Text, missing and infinite values need no preparation. As usual in scikit-learn, `predict`
    gives -1 for an outlier and 1 for any other row, and `score_samples` is lower for outliers.

    false_alarm_rate : float
        The share of new normal rows that should be called outliers. Held-out rows set `offset_`.
    n_prototypes : int
        The most rows to store.
    trim : float
        The share of the rows, the most isolated, that are not learned as normal. If all rows are
        known to be benign, 0 detects more.

    >>> import driftsieve as ds
    >>> rows = np.random.default_rng(0).normal(size=(1000, 3))
    >>> ds.NoveltyDetector().fit(rows).predict([[0, 0, 0], [0, 90, 0]]).tolist()
    [1, -1]
    """

    false_alarm_rate: float = USUAL_RATE
    n_prototypes: int = 4096
    trim: float = USUAL_TRIM
    random_state: Any = 0
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored."""
        learner, need = prototype_learner(self), benign_rows_needed(self.false_alarm_rate)
        matrix, encoder, names = to_features(X, self.n_jobs)
        validate_data(self, X, skip_check_array=True)
        if (n_rows := matrix.n_rows) < 2:
            raise InputError("1 sample is too few; some are needed to set the threshold")
        data = Dataset(matrix, np.zeros(n_rows, np.int32), np.array(CLASSES), 0, names).weighed()
        seed, share = to_seed(self.random_state), np.clip(need / n_rows, HELD_OUT_SHARE, 0.5)
        taught, held = whole_stretches(np.arange(n_rows), share, seed)
        model = learner.fit(data.take_rows(taught), seed, self.n_jobs)
        scores, rate = model.scores(matrix.take_rows(held), 0, self.n_jobs), self.false_alarm_rate
        if len(held) >= need:
            self.offset_ = -Calibration(np.sort(scores), scores[:0]).threshold(rate)
        else:  # too few for a promise, so the best guess
            self.offset_ = -float(np.quantile(scores, 1 - rate))
        if n_rows < self.n_prototypes:  # more stored rows bring others nearer, so the rate holds
            usual = np.union1d(taught, held[scores <= -self.offset_])
            model = learner.fit(data.take_rows(usual), seed, self.n_jobs)
        self.model_, self.encoder_, self.columns_ = model, encoder, np.arange(matrix.n_features)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The negative of the score that the command gives, so from -1 to 0."""
        return -self._probabilities(X)[:, 1]

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
