"""What scikit-learn's API accepts (numpy, scipy sparse, pandas, polars), as a `Dataset`."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from driftsieve.data.dataset import Dataset
from driftsieve.data.encoding import Encoder, find_offsets
from driftsieve.data.frames import from_frame, to_series
from driftsieve.data.labels import (
    BENIGN_NAMES,
    MAX_CLASSES,
    LabelRule,
    Labels,
    as_keys,
    require_benign,
)
from driftsieve.data.matrix import ArrayMatrix, Matrix
from driftsieve.data.roles import group_numbers, time_numbers
from driftsieve.errors import InputError
from driftsieve.memory import require_memory
from driftsieve.parallel import require_polars

# Only a wide and short array is worth converting a few columns at a time.
_WIDE, _LONG = 512, 16_384


def to_dataset(
    X: Any, y: Any, time: Any = None, groups: Any = None, benign: Any = None, n_jobs: int | None = 1
) -> tuple[Dataset, Encoder | None]:
    """The rows, and the encoder to pass to `to_matrix` unless `X` is plain numbers."""
    matrix, encoder, names = to_features(X, n_jobs)
    if y is None:
        raise InputError("this estimator requires y to be passed, but the target y is None")
    classes, codes = _number_classes(y)
    check_consistent_length(range(matrix.n_rows), codes, time, groups)
    data = Dataset(
        matrix,
        codes,
        classes,
        _benign_place(list(classes), codes, benign),
        names,
        None if time is None else time_numbers(to_series(time, "time")),
        None if groups is None else group_numbers(to_series(groups, "groups")),
    )
    return data, encoder


def to_features(X: Any, n_jobs: int | None = 1) -> tuple[Matrix, Encoder | None, np.ndarray]:
    """The rows, their encoder and the features' names."""
    table = _as_table(X)
    encoder = _shifting_encoder(X) if table is None else Encoder.fit(table)
    matrix = to_matrix(X if table is None else table, encoder, n_jobs)
    if matrix.n_features < _WIDE or matrix.n_rows > _LONG:
        matrix = Matrix(matrix.values, matrix.n_categories)
    names = [f"x{i}" for i in range(matrix.n_features)] if encoder is None else encoder.names
    return matrix, encoder, np.array(names, dtype=object)


def to_matrix(
    X: Any, encoder: Encoder | None, n_jobs: int | None = 1, columns: np.ndarray | None = None
) -> Matrix:
    """`columns` are the only features wanted, if not all are."""
    if encoder is None and is_plain_array(X):
        return ArrayMatrix(X, n_jobs, columns)
    table = None if encoder is None else _as_table(X, encoder.names)
    if encoder is not None and table is not None:
        return (encoder if columns is None else encoder.take(columns)).encode(table)
    numbers = check_array(X, accept_sparse=["csc", "csr", "coo"], ensure_all_finite=False)
    if isinstance(numbers, np.ndarray):
        if encoder is not None and encoder.offsets and numbers.shape[1] == len(encoder.names):
            numbers = numbers - np.array([encoder.offsets.get(name, 0.0) for name in encoder.names])
        return ArrayMatrix(numbers, n_jobs, columns)
    matrix = Matrix.of_numbers(numbers)
    return matrix if columns is None else matrix.take_columns(columns)


def to_frame(X: Any, names: list[str]) -> pl.DataFrame:
    """`X` as a polars table. `names` are for the columns of an array."""
    if (table := _as_table(X, names)) is not None:
        return table
    numbers = check_array(X, accept_sparse=["csc", "csr", "coo"], ensure_all_finite=False)
    if not isinstance(numbers, np.ndarray):
        rows, columns = numbers.shape
        require_memory(2 * numbers.dtype.itemsize * rows * columns, "a sparse X as a table")
        numbers = numbers.toarray(order="F")
    return pl.DataFrame(list(map(to_series, numbers.T, names)))


def is_plain_array(X: Any) -> bool:
    """Whether `X` can skip scikit-learn's checks, which take longer than a small prediction."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _shifting_encoder(X: Any) -> Encoder | None:
    """An encoder for an array of numbers, if some column needs an offset to fit float32."""
    if not is_plain_array(X) or X.dtype.itemsize < 4 or X.dtype == np.float32:
        return None
    offsets = {f"x{place}": offset for place, offset in find_offsets(X).items()}
    return Encoder([f"x{i}" for i in range(X.shape[1])], {}, offsets) if offsets else None


def _benign_place(classes: list[Any], codes: np.ndarray, benign: Any) -> int:
    """The benign class's index. An estimator must predict every class, so none are merged."""
    values = list(filter(LabelRule(as_keys(benign) or list(BENIGN_NAMES)).is_benign, classes))
    labels = Labels(classes, codes, classes.index(values[0]) if values else None, values)
    require_benign(labels, benign)
    return labels.presumed_benign()


def _number_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    y = column_or_1d(y, warn=True)
    if y.dtype.kind in "iub" and len(y) and y.min() >= 0 and y.max() < MAX_CLASSES:
        is_present = np.bincount(y.astype(np.intp, copy=False)) > 0  # much faster than sorting
        classes = np.flatnonzero(is_present).astype(y.dtype)
        codes = (np.cumsum(is_present, dtype=np.int32) - 1)[y.astype(np.intp, copy=False)]
    elif y.dtype.kind in "OU" and len(y) and isinstance(y[0], str):
        labels = to_series(y, "y")
        if labels.has_nulls():
            raise InputError(f"y is missing in {labels.null_count():,} rows")
        names = labels.unique().sort()
        classes = names.to_numpy().astype(y.dtype)
        codes = labels.cast(pl.Enum(names)).to_physical().to_numpy()
    else:
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError("y has one class only; benign and attack rows are both needed")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    return classes, codes.astype(np.int32)


def _as_table(X: Any, names: list[str] | None = None) -> pl.DataFrame | None:
    """`X` as a polars table, or None for an array of numbers."""
    if (table := from_frame(X)) is not None:
        return table if table.width and table.height else None  # scikit-learn refuses it
    X = np.array(X, object) if isinstance(X, list) else X
    is_array = isinstance(X, np.ndarray) and X.ndim == 2
    if is_array and (X.dtype.kind in "OU" and any(isinstance(cell, str) for cell in X[:100].flat)):
        require_polars()
        names = names or [f"x{i}" for i in range(X.shape[1])]
        return pl.DataFrame([to_series(X[:, i], name) for i, name in enumerate(names)])
    return None
