"""Tally, bins and row merging, each against plain numpy."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csc_array

from driftsieve.data.matrix import ArrayMatrix, Matrix
from driftsieve.kernels.counts import confusion_matrix
from driftsieve.kernels.rows import merge_rows, number_keys
from driftsieve.kernels.tally import tally
from driftsieve.models.binning import Binning

CELLS = st.sampled_from([0.0, -0.0, 1.0, -2.5, 3.0, 2.0**-100, np.inf, -np.inf, np.nan])
SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 12))


def labels_for(values, n_classes=3):
    return np.random.default_rng(len(values)).integers(n_classes, size=len(values), dtype=np.int32)


@given(arrays(np.float32, SHAPES, elements=CELLS), st.booleans())
def test_tally_counts_each_value_and_class_in_order(values, sparse):
    y, dense = labels_for(values), Matrix.of_numbers(values).values
    counted = tally(Matrix.of_numbers(csc_array(values)).values if sparse else dense, y, 3)
    for column, cells in enumerate(np.nan_to_num(dense.T, nan=np.inf)):
        own = slice(*counted.starts[column : column + 2])
        pairs = zip(
            np.nan_to_num(counted.values[own], nan=np.inf), counted.labels[own], strict=True
        )
        found = list(zip(pairs, counted.counts[own], strict=True))
        assert found == sorted(Counter(zip(cells, y, strict=True)).items())


@pytest.mark.parametrize("n_values", [2, 20, 200, 5000])
def test_a_code_is_one_plus_the_edges_below(n_values):
    rng = np.random.default_rng(0)
    values = rng.normal(size=n_values)[rng.integers(n_values, size=(6000, 1))]
    values[::50] = np.nan
    matrix = Matrix.of_numbers(values)
    binning, _ = Binning.fit(matrix, labels_for(values), 3, 1)
    expected = 1 + np.searchsorted(binning.tables, matrix.values[:, 0])
    assert len(binning.tables) <= 254 and (np.diff(binning.tables) > 0).all()
    assert (binning.codes(matrix)[0] == np.where(np.isnan(values[:, 0]), 0, expected)).all()


def test_a_rare_class_keeps_bins_of_its_own():
    rng = np.random.default_rng(0)
    values, y = rng.normal(size=(50_000, 1)), rng.integers(2, size=50_000, dtype=np.int32)
    values[:3], y[:3] = 0.123456, 2
    matrix = Matrix.of_numbers(values)
    _, (codes,) = Binning.fit(matrix, y, 3, 1)
    assert (codes == codes[0]).sum() < 50_000 / 254


def test_a_gap_that_training_never_had_counts_as_the_median():
    values = np.arange(101.0)[:, None]
    binning, _ = Binning.fit(Matrix.of_numbers(values), np.arange(101, dtype=np.int32) % 2, 2, 1)
    gap, median = binning.codes(Matrix.of_numbers(np.array([[np.nan], [50]])))[0]
    assert gap == median


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 20), st.integers(1, 600)), elements=st.integers(0, 1))
)
def test_merged_rows_are_the_distinct_ones(codes):
    y, columns = labels_for(codes.T), np.arange(len(codes))[::-1]
    merged = merge_rows(codes, columns, 0, codes.shape[1], y)
    assert (merged.codes[merged.inverse, : len(codes)] == codes[columns].T).all()
    assert (merged.labels[merged.inverse] == y).all()
    assert (merged.counts == np.bincount(merged.inverse)).all()
    assert len(merged.counts) == len(np.unique(np.c_[codes.T, y], axis=0))


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 5), min_size=1))
def test_keys_are_numbered_by_first_appearance(keys):
    order = list(dict.fromkeys(keys))
    assert number_keys(np.array(keys, np.uint64)).tolist() == [order.index(key) for key in keys]


@pytest.mark.parametrize("n_classes", [2, 5])
def test_confusion_matrix(n_classes):
    truth, predicted = np.random.default_rng(0).integers(n_classes, size=(2, 999), dtype=np.int32)
    expected = np.zeros((n_classes, n_classes), int)
    np.add.at(expected, (truth, predicted), 1)
    assert (confusion_matrix(truth, predicted, n_classes) == expected).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.uint8, np.int16, bool])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.flipud])
def test_an_array_converts_alike_whole_and_in_parts(dtype, layout):
    array = layout(np.random.default_rng(0).integers(3, size=(70, 9)).astype(dtype))
    columns, matrix = np.array([8, 0, 3]), ArrayMatrix(array, 1)
    for rows in (slice(5, 44), np.array([3, 1, 69]), slice(5, 44)):
        assert (
            matrix.take_columns(columns).take_rows(rows).values == array[rows][:, columns]
        ).all()
        assert (matrix.take_rows(rows).values == array[rows]).all()
    assert (pickle.loads(pickle.dumps(matrix)).values == array).all()


@pytest.mark.parametrize("seed", range(8))
def test_rare_values_above_all_others_keep_the_last_bin(seed):
    rng = np.random.default_rng(seed)
    values, y = rng.normal(size=(20_000, 1)), rng.integers(2, size=20_000, dtype=np.int32)
    values[:10], y[:10], y[values[:, 0].argsort()[-11]] = 50, 1, 0
    _, (codes,) = Binning.fit(Matrix.of_numbers(values), y, 2, 1)
    assert (codes == codes[0]).sum() == 10
