"""What a learner offers: fitting a model, and predicting one fold from many subsets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.models.base import Model, attack_score
from driftsieve.parallel import lazy_property

_MOST_PREPARED_CELLS = 100_000_000


class Prediction:
    """A fold's test rows as a model sees them. Only what a metric asks for is computed."""

    def __init__(
        self, probabilities: Callable[[], np.ndarray], predicted: np.ndarray | None = None
    ) -> None:
        """`predicted` is a short cut to what the probabilities give."""
        self._probabilities, self._predicted = probabilities, predicted

    def scores(self, benign: int) -> np.ndarray:
        return attack_score(self.probabilities, benign)

    @lazy_property
    def probabilities(self) -> np.ndarray:
        return self._probabilities()

    @property
    def predicted(self) -> np.ndarray:
        """The likeliest class of each row, int32."""
        if self._predicted is None:
            self._predicted = self.probabilities.argmax(axis=1).astype(np.int32)
        return self._predicted


@dataclass(frozen=True)
class Learner:
    """Fits models. It holds only settings, so threads can share it and its repr identifies it."""

    @property
    def is_monotone(self) -> bool:
        """Whether, with two classes, the attack score never falls as a `Dataset.raisable` feature
        rises. A missing number then counts as the lowest."""
        return False

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        raise NotImplementedError

    def fit_with_importances(
        self, data: Dataset, seed: int, n_jobs: int | None = 1
    ) -> tuple[Model, np.ndarray]:
        """The model, and each feature's importance in the learner's own unit; 0 if unknown."""
        return self.fit(data, seed, n_jobs), np.zeros(data.n_features)

    def on_fold(self, data: Dataset, fold: Fold, seed: int) -> "FoldPredictor":
        return FoldPredictor(self, data, fold, seed)


class FoldPredictor:
    """Fits on a fold's training rows and predicts its test rows, for subset after subset.

    This one fits a whole model each time; a learner overrides it to share work between subsets.
    """

    def __init__(self, learner: Learner, data: Dataset, fold: Fold, seed: int) -> None:
        self.learner, self.data, self.fold, self.seed = learner, data, fold, seed
        self.slots = np.full(data.n_features, -1)  # the order in which features were prepared
        self._n_prepared = 0

    def prepare(self, columns: np.ndarray, n_jobs: int | None) -> None:
        """Get ready for subsets of these features. Not to be called while `predict` runs."""
        new = columns[self.slots[columns] < 0]
        if len(new) and (self._n_prepared + len(new)) * self.data.n_rows > _MOST_PREPARED_CELLS:
            self.slots[:], self._n_prepared, new = -1, 0, columns  # what is not in use makes room
        if len(new):
            self._append(new, n_jobs)
            self.slots[new] = self._n_prepared + np.arange(len(new))
            self._n_prepared += len(new)

    def _append(self, columns: np.ndarray, n_jobs: int | None) -> None:
        """Prepare features not met before, so that a wide table costs only what is tried."""

    def predict(self, columns: np.ndarray) -> Prediction:
        """Safe to call from several threads."""
        subset = self.data.take_columns(columns)
        model = self.learner.fit(subset.take_rows(self.fold.train), self.seed)
        probabilities = model.probabilities(subset.matrix.take_rows(self.fold.test))
        return Prediction(lambda: probabilities)

    def _extended(self, store: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Append these rows to a store that has a row per prepared feature."""
        return np.concatenate([store, rows]) if self._n_prepared else rows
