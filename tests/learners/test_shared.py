import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.shared import SharedRows, binned
from driftsieve.methods.auto.blends import QUICK_MEMBERS


def some_rows():
    values = np.random.default_rng(0).integers(6, size=(400, 5)).astype(float)
    y = (values[:, 0] + values[:, 1] > 5).astype(np.int32)
    return Dataset(Matrix.of_numbers(values), y, np.arange(2), 0, np.array([*"abcde"], object))


def test_learners_that_share_rows_fit_what_they_would_alone():
    data = some_rows()
    shared = SharedRows.of(data)
    for learner in QUICK_MEMBERS:
        alone, together = (learner.fit(rows, 0) for rows in (data, shared))
        assert (alone.probabilities(data.matrix) == together.probabilities(data.matrix)).all()


def test_rows_are_prepared_once_and_again_after_a_change():
    shared = SharedRows.of(some_rows())
    assert binned(shared, 1) is binned(shared, 2)
    assert binned(shared.take_rows(np.arange(50)), 1)[1].shape == (5, 50)
