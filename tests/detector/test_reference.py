from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csc_array

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix, hash_rows
from driftsieve.detector import reference
from driftsieve.detector.reference import N_BINS, NO_MARK, Reference, RowHashes, histograms


def reference_of(matrix):
    y = np.arange(matrix.n_rows, dtype=np.int32) % 2
    data = Dataset(matrix, y, np.arange(2), 0, np.arange(matrix.n_features))
    return Reference.of(
        data, np.arange(data.n_rows), lambda rows: [np.ones(rows.n_rows, bool)] * 4, seed=0
    )


@given(arrays(np.float32, st.tuples(st.integers(4, 400), st.just(2)), elements=st.floats(width=32)))
def test_any_numbers_are_counted_as_numpy_would(values):
    matrix = Matrix.of_numbers(values)
    stored = reference_of(matrix)
    stored.check(matrix.n_categories)
    parts = np.arange(len(values), dtype=np.int32) % 3
    counts = histograms(stored.marks, matrix, parts, 3)
    for marks, column, own in zip(stored.marks, matrix.by_column(), counts[1], strict=True):
        bins = np.where(np.isnan(column), 0, 1 + np.searchsorted(marks, column, side="right"))
        assert (own == np.bincount(bins[parts == 1], minlength=N_BINS)).all()


@pytest.mark.parametrize("n_common", [0, 5, 8, 11, 13, 14])
def test_common_values_among_rare_ones_fit_in_the_marks(n_common):
    rare = np.random.default_rng(0).uniform(0, n_common + 1, 40_000 - 2850 * n_common)
    values = np.r_[rare, np.repeat(np.arange(1, n_common + 1), 2850)]
    (marks,) = reference_of(Matrix.of_numbers(values[:, None])).marks
    assert (marks != NO_MARK).sum() >= 15


def test_common_values_between_the_levels_fit_in_the_marks():
    places = np.arange(40_000) / 400
    is_common = (places > 10) & (places < 90) & (abs(places % 10 - 5) < 3.9)
    values = np.where(is_common, places // 10 * 10 + 5, places)
    (marks,) = reference_of(Matrix.of_numbers(values[:, None])).marks
    assert (marks != NO_MARK).sum() >= 15


def test_rare_and_unseen_categories_share_a_bin():
    training = np.r_[np.zeros(300), np.full(100, 2), 1].astype(np.float32)
    stored = reference_of(Matrix(training[:, None], np.array([3])))
    new = Matrix(np.float32([[0], [1], [2], [2], [np.nan]]), np.array([3]))
    assert histograms(stored.marks, new, np.zeros(5, np.int32), 1)[0, 0, :3].tolist() == [2, 1, 2]


def test_sparse_rows_give_the_dense_reference():
    values = np.random.default_rng(0).poisson(0.3, (500, 6))
    dense, sparse = (reference_of(Matrix.of_numbers(each)) for each in (values, csc_array(values)))
    assert (dense.counts == sparse.counts).all()
    assert (dense.rows.gaps == sparse.rows.gaps).all()


def test_hashes_in_saved_models_keep_their_meaning():
    matrix = Matrix.of_numbers(np.array([[0, 1.5], [np.nan, -2]]))
    assert hash_rows(matrix).tolist() == [8890108949431972557, 14763825811635296959]


def test_rows_of_flags_are_told_apart():
    flags = Matrix.of_numbers((np.arange(1 << 16)[:, None] >> np.arange(16)) & 1)
    states = RowHashes.of(flags.take_rows(slice(0, None, 2))).look_up(flags)
    assert (states[::2] == reference.SEEN).all()
    assert (states[1::2] == reference.NEW).all()


def test_of_very_many_rows_a_sample_is_checked(monkeypatch):
    monkeypatch.setattr(reference, "_MOST_HASHES", 2000)
    rows = Matrix.of_numbers(np.arange(20_000)[:, None])
    states = RowHashes.of(rows.take_rows(slice(10_000))).look_up(rows)
    assert np.bincount(states[:10_000]).tolist() == [0, 2000, 8000]
    assert np.bincount(states[10_000:])[:2].tolist() == [pytest.approx(2000, rel=0.1), 0]


def test_an_inconsistent_reference_is_refused():
    matrix = Matrix.of_numbers(np.random.default_rng(0).normal(size=(100, 2)))
    good = reference_of(matrix)
    for change in (
        {"marks": good.marks[:, :8].copy()},
        {"marks": good.marks[:, ::-1].copy()},
        {"counts": -good.counts},
        {"verdicts": good.verdicts + 100},
        {"span": [1]},
        {"rows": replace(good.rows, shift=64)},
    ):
        with pytest.raises(ValueError, match="inconsistent"):
            replace(good, **change).check(matrix.n_categories)
