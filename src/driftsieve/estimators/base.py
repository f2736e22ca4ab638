"""What makes an estimator of a dataclass of parameters."""

from copy import copy
from inspect import getdoc
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from driftsieve.data.arrays import is_plain_array, to_dataset, to_matrix
from driftsieve.data.dataset import Dataset
from driftsieve.data.encoding import Encoder
from driftsieve.data.frames import is_frame
from driftsieve.models.base import Model
from driftsieve.selection.method import Method


class TableEstimator(BaseEstimator):
    """An estimator that takes numpy, scipy sparse, pandas or polars, with text and gaps."""

    n_jobs: int | None

    def __init_subclass__(cls, **keywords: Any) -> None:
        """An estimator takes the docstring of its method, and the parameters of every method."""
        super().__init_subclass__(**keywords)
        if cls.__name__ == cls.__bases__[-1].__name__:
            cls.__doc__ = f"{getdoc(cls.__bases__[-1])}\n\n{getdoc(Method)}"

    def _read(
        self, X: Any, y: Any, time: Any = None, groups: Any = None
    ) -> tuple[Dataset, Encoder | None]:
        benign = getattr(self, "benign", None)
        data, encoder = to_dataset(X, y, time, groups, benign, self.n_jobs)
        validate_data(self, X, skip_check_array=True)
        return data, encoder

    def __sklearn_clone__(self) -> Self:
        """A live Dask client cannot be copied, and so is shared."""
        twin = BaseEstimator.__sklearn_clone__(copy(self))
        if hasattr(self, "client"):
            twin.client = self.client
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags


class ModelEstimator(TableEstimator):
    """A subclass's `fit` sets these attributes."""

    model_: Model
    columns_: np.ndarray  # the features that the model takes
    encoder_: Encoder | None

    def _probabilities(self, X: Any) -> np.ndarray:
        if not self._is_as_fitted(X):
            self._check(X)
        matrix = to_matrix(X, self.encoder_, self.n_jobs, self.columns_)
        return self.model_.probabilities(matrix, self.n_jobs)

    def _is_as_fitted(self, X: Any) -> bool:
        is_on_arrays = hasattr(self, "model_") and not hasattr(self, "feature_names_in_")
        return is_on_arrays and is_plain_array(X) and X.shape[1] == self.n_features_in_

    def _check(self, X: Any) -> None:
        check_is_fitted(self, "model_")
        if len(getattr(X, "shape", ())) != 2:
            X = check_array(
                X, dtype=None if self.encoder_ is None else object, ensure_all_finite=False
            )
        if self.encoder_ is None or not is_frame(X):  # tables are matched by name
            validate_data(self, X, reset=False, skip_check_array=True)
