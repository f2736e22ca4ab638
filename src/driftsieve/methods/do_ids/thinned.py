"""Learning without each class's outliers.

Each tenth of a class that may be removed is an extra column that marks its rows. A choice of rows
is then a subset of columns, which the scorer caches, checkpoints and shares out like any other.
"""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.base import Learner
from driftsieve.models.base import Model
from driftsieve.models.composite import OnColumns

_ISOLATION_TREES = 10


def outlying_tenths(data: Dataset, classes: np.ndarray, n_tenths: int, seed: int) -> np.ndarray:
    """Bool [rows, classes * n_tenths]: each class's most outlying tenth, its next, and so on."""
    from sklearn.ensemble import IsolationForest
    from sklearn.impute import SimpleImputer

    marks = np.zeros((data.n_rows, len(classes), n_tenths), bool)
    for place, target in enumerate(classes):
        rows = np.flatnonzero(data.y == target)
        filler = SimpleImputer(keep_empty_features=True)
        values = filler.fit_transform(data.matrix.take_rows(rows).values)
        forest = IsolationForest(n_estimators=_ISOLATION_TREES, random_state=seed).fit(values)
        ranked = rows[np.argsort(forest.score_samples(values), kind="stable")]
        for tenth in range(n_tenths):
            part = ranked[len(rows) * tenth // 10 : len(rows) * (tenth + 1) // 10]
            marks[part, place, tenth] = True
    return marks.reshape(data.n_rows, len(classes) * n_tenths)


def with_marks(data: Dataset, marks: np.ndarray) -> Dataset:
    parts = [data.matrix.values, marks.astype(np.float32)]
    if data.matrix.is_sparse:
        from scipy import sparse

        values = sparse.hstack([sparse.csc_array(part) for part in parts], format="csc")
    else:
        values = np.asfortranarray(np.hstack(parts))
    extra = (0, marks.shape[1])
    matrix = Matrix(values, np.pad(data.matrix.n_categories, extra))
    return replace(data, matrix=matrix, names=np.pad(data.names, extra))


@dataclass(frozen=True)
class Thinned(Learner):
    """Learns from the first `n_features` columns, on the rows that no later column marks."""

    learner: Learner
    n_features: int

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> Model:
        features = np.arange(self.n_features)
        is_marked = data.matrix.take_columns(slice(self.n_features, None)).by_column().any(axis=0)
        kept = data.take_columns(features).take_rows(np.flatnonzero(~is_marked))
        return OnColumns(self.learner.fit(kept, seed, n_jobs), features)
