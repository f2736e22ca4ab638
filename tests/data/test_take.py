import numpy as np
import pytest
from scipy.sparse import csc_array

from driftsieve.data.matrix import Matrix


@pytest.mark.parametrize("n_rows", [50, 5000])
@pytest.mark.parametrize("form", [np.asarray, csc_array])
def test_rows_and_columns_are_taken_as_by_numpy(n_rows, form):
    rng = np.random.default_rng(0)
    values = rng.integers(3, size=(n_rows, 6)).astype(np.float32)
    rows, columns = rng.integers(n_rows, size=70), np.array([4, 0, 3])
    matrix = Matrix.of_numbers(form(values))
    assert (values[rows][:, columns] == matrix.take(rows, columns).by_column().T).all()
    with pytest.raises(IndexError):
        matrix.take(np.array([n_rows]), columns)
