"""The novelty method as a scikit-learn outlier detector."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from driftsieve.data.arrays import to_features
from driftsieve.data.dataset import Dataset
from driftsieve.data.sampling import to_seed
from driftsieve.errors import InputError
from driftsieve.estimators.base import ModelEstimator
from driftsieve.learners.prototypes import left_out_scores, without, without_outbreak
from driftsieve.methods.novelty import CLASSES, USUAL_RATE, USUAL_TRIM, prototype_learner
from driftsieve.selection.method import parameters, require_probabilities


@parameters
class NoveltyDetector(OutlierMixin, ModelEstimator):
    """Finds rows that are far from all of the mostly benign rows that it was fitted on.

    Text, missing and infinite values need no preparation. As usual in scikit-learn, `predict`
    gives -1 for an outlier and 1 for any other row, and `score_samples` is lower for outliers.

    false_alarm_rate : float
        The share of new normal rows that should be called outliers, on average.
    n_prototypes : int
        The most rows to store.
    trim : float
        The share of the rows, the most isolated, that are not learned as normal. If all rows are
        known to be benign, 0 detects more.

    >>> import numpy as np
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
        learner = prototype_learner(self)
        require_probabilities(self, "false_alarm_rate")
        matrix, encoder, names = to_features(X, self.n_jobs)
        validate_data(self, X, skip_check_array=True)
        if (n_rows := matrix.n_rows) < 2:
            raise InputError("1 sample is too few; some are needed to set the threshold")
        data = Dataset(
            matrix, np.zeros(n_rows, np.int32), np.array(CLASSES), 0, names
        ).with_sample_weights()
        model = learner.fit(data, to_seed(self.random_state), self.n_jobs)
        scores = left_out_scores(model, matrix, self.n_jobs)
        usual = without_outbreak(scores, learner.trim)
        # A hair above it, so that rounding cannot make its ties outliers.
        self.offset_ = -float(np.quantile(usual, 1 - self.false_alarm_rate)) * (1 + 1e-9)
        model = without(model, matrix.take_rows(np.flatnonzero(scores > -self.offset_)))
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
