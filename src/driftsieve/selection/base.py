"""The base of every selector: a subclass supplies `choose`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from driftsieve.data.dataset import Dataset
from driftsieve.errors import notes
from driftsieve.learners.base import Learner
from driftsieve.search.space import Space
from driftsieve.selection.method import Method, Trained, parameters
from driftsieve.selection.run import Run


@parameters
class Selector(SelectorMixin, Method):
    """After `fit`: `support_` (bool [features]) and `evaluations_` (subsets scored)."""

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        """The features to keep, bool [features]."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, time: Any = None, groups: Any = None) -> Self:
        """With `time`, subsets are judged on later rows; else with `groups`, on other groups."""
        data, _ = self._read(X, y, time, groups)
        run = self.start(data)
        self.support_ = self.choose(data, run)
        self.evaluations_ = run.evaluations
        return self

    def train(self, data: Dataset, run: Run, choose: Callable[[Dataset], Learner]) -> Trained:
        columns = np.flatnonzero(self.choose(data, run))
        subset = data.weighed().take_columns(columns)
        learner = choose(subset)
        return Trained(columns, learner.fit(subset, run.seed, run.n_jobs), learner)

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`."""
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        if isinstance(X, pl.DataFrame) and (wanted or get_config()["transform_output"]) == "polars":
            # scikit-learn would go through one array, and lose the types of mixed columns.
            validate_data(self, X, reset=False, skip_check_array=True)
            return X[:, self.get_support(indices=True)]
        return super().transform(X)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def default_folds(cv: Any, usual: int, data: Dataset) -> Any:
    """`cv` if it was given; else the method's usual count, or as many as a small table allows."""
    if cv is not None:
        return cv
    n_attacks = int(data.is_attack.sum())
    rarer = min(n_attacks, data.n_rows - n_attacks) - (data.time is not None)
    n_groups = usual if data.groups is None or data.time is not None else data.fewest_groups
    return max(2, min(usual, rarer, n_groups))


def nothing_informative(space: Space) -> np.ndarray:
    """The least that can be kept, since the next step of a pipeline needs a column."""
    notes.warning("no feature tells the classes apart; keeping as few as allowed")
    return space.fill(np.arange(space.n_features), 1)


def falling(scores: np.ndarray) -> np.ndarray:
    """Features by falling score. Ties go to the earlier column."""
    return np.argsort(-scores, kind="stable")
