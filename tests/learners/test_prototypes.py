from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.neighbours import NeighbourSearch
from driftsieve.models.prototypes import RESOLUTION, Embedding, PrototypeModel


@settings(max_examples=40, deadline=None)
@given(st.integers(1, 30), st.integers(1, 200), st.integers(0, 20), st.floats(0, 1), st.data())
def test_the_search_finds_what_sorting_finds(n_terms, n_stored, n_queries, density, data):
    rng, k = np.random.default_rng(n_stored), data.draw(st.integers(1, n_stored))
    stored, queries = (
        np.float32(rng.normal(size=(n_terms, n)) * (rng.random((n_terms, n)) < density))
        for n in (n_stored, n_queries)
    )
    plain = ((queries.T[:, None].astype(float) - stored.T) ** 2).sum(axis=2)
    squares, places = NeighbourSearch(stored).nearest(queries, k)
    np.testing.assert_allclose(squares, np.sort(plain)[:, :k], atol=1e-4)
    np.testing.assert_allclose(squares, np.take_along_axis(plain, places, 1), atol=1e-9)


@pytest.fixture
def rows():
    """A skewed number with gaps, a flag, a constant and a category."""
    rng = np.random.default_rng(0)
    sizes = np.where(rng.random(300) < 0.1, np.nan, rng.lognormal(5, 2, 300))
    columns = [sizes, rng.random(300) < 0.3, np.zeros(300), rng.integers(3, size=300)]
    return Matrix(np.float32(columns).T, np.array([0, 0, 0, 3]))


def test_a_stored_row_is_its_own_nearest_in_any_batch(rows):
    model = PrototypeModel.of(Embedding.fit(rows), rows)
    model.check(rows.n_categories, 2)
    np.testing.assert_allclose(model.distances(rows), RESOLUTION, atol=1e-4)
    model = replace(model, k=9)
    alone = [model.distances(rows.take_rows(slice(i, i + 1)))[0] for i in range(20)]
    assert alone == model.distances(rows, 2)[:20].tolist()


@pytest.mark.parametrize(("feature", "value"), [(0, 1e30), (0, -50), (2, 1), (3, np.nan)])
def test_a_value_never_seen_is_far(rows, feature, value):
    model, odd = PrototypeModel.of(Embedding.fit(rows), rows), rows.take_rows(np.arange(20))
    odd.values[:, feature] = value
    assert (model.distances(odd) > 0.5).all() and np.isfinite(model.probabilities(odd)).all()
