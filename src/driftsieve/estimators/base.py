"""What makes an estimator of a dataclass of parameters."""

from copy import copy
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from driftsieve.data.arrays import to_dataset
from driftsieve.data.dataset import Dataset
from driftsieve.data.encoding import Encoder


class TableEstimator(BaseEstimator):
    """An estimator that takes numpy, scipy sparse, pandas or polars, with text and gaps."""

    n_jobs: int | None

    def __init_subclass__(cls, **keywords: Any) -> None:
        """An estimator takes the text of the method that it is named after."""
        super().__init_subclass__(**keywords)
        if cls.__name__ == cls.__bases__[-1].__name__:
            cls.__doc__ = cls.__bases__[-1].__doc__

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
