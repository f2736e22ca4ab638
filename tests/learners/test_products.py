import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.learners.logistic import skipping_zeros, weighted_gram


@given(st.integers(0, 999), st.sampled_from([1, 70, 3000]), st.sampled_from([0, 0.03, 0.5]))
def test_products_that_skip_zeros_are_the_plain_ones(seed, n_rows, filled):
    rng = np.random.default_rng(seed)
    terms = (rng.normal(size=(80, n_rows)) * (rng.random((80, n_rows)) < filled)).astype(np.float32)
    weights, product = rng.random(n_rows), skipping_zeros(terms)
    assert n_rows == 1 or isinstance(product, np.ndarray) == (filled == 0.5)
    assert product @ weights == pytest.approx(terms @ weights, abs=1e-3)
    np.testing.assert_allclose(
        weighted_gram(product, weights), terms * weights @ terms.T, atol=1e-2
    )
