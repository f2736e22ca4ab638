import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from driftsieve.data.matrix import LARGEST, Matrix
from driftsieve.kernels.linear import IS_MISSING, describe
from driftsieve.models.design import Design


def squash(values):
    return np.sign(values) * np.log1p(np.abs(values, dtype=np.float64))


@settings(deadline=None, derandomize=True)
@given(arrays(np.float32, 50, elements=st.floats(-float(LARGEST), float(LARGEST), width=32)))
def test_the_logarithm_keeps_float32_precision(values):
    bottoms = describe(values[:, None].copy(), values, values, True)[0]
    assert bottoms == pytest.approx(squash(values), rel=4e-7, abs=1e-37)


@pytest.mark.parametrize("n_rows", [3, 128, 1000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_terms_match_plain_numpy(n_rows, form):
    values = np.random.default_rng(0).normal(size=(n_rows, 300)) * np.logspace(-6, 12, 300)
    values = np.vstack([values, np.r_[np.nan, np.zeros(299)]]).astype(np.float32)
    values[0, 0] = IS_MISSING  # a number like any other
    matrix = Matrix.of_numbers(form(values))
    squashed = squash(values)
    numbers = np.nan_to_num((squashed - np.nanmean(squashed, 0)) / np.nanstd(squashed, 0) / 2)
    expected = np.insert(numbers.T, 1, np.isnan(values[:, 0]), axis=0)
    terms = Design.fit(matrix).terms(matrix, with_ones=True)
    assert (terms[0] == 1).all()
    np.testing.assert_allclose(terms[1:], expected, atol=1e-4)
