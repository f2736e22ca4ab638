import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.learners.forest import Forest
from driftsieve.methods.pca import PCAMethod
from driftsieve.search.run import Run


@pytest.fixture(scope="module")
def table():
    """Six noisy views of the class, and a word that says nothing."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=800)
    views = pl.from_numpy(1.5 * y[:, None] + rng.normal(size=(800, 6)))
    return views.with_columns(proto=rng.choice(["tcp"] * 9 + ["udp"], 800), label=y)


@pytest.mark.parametrize("model", ["forest", "svm"])
def test_one_component_gathers_the_views_and_survives_a_file(table, model, tmp_path):
    detector = ds.fit(table, method="pca", model=model, max_features=1)
    assert detector.model.projection.weights.shape[0] == 1
    assert len(detector.features) == 7
    assert detector.fit_result.held_out.figures()["accuracy"] > 0.9  # one view gives 0.77
    detector.save(tmp_path / "pca.sieve")
    scores = ds.load(tmp_path / "pca.sieve").score(table[5:9])["score"]
    assert scores.equals(detector.score(table)["score"][5:9])


def test_components_are_centred_uncorrelated_and_of_falling_variance(table):
    data, _ = to_dataset(table.drop("label"), table["label"])
    trained = PCAMethod(max_features=3).train(data, Run(), lambda *_: Forest(1))
    components = trained.model.projection.project(data.matrix, 1).values.astype(float)
    moments = components.T @ components / len(components)
    assert components.mean(axis=0) == pytest.approx(0, abs=1e-6)
    assert moments == pytest.approx(np.diag(np.sort(moments.diagonal())[::-1]), abs=1e-6)


def test_a_wide_table_is_screened(table):
    features = ds.select(table, method="pca", settings={"max_candidates": 6}).features
    assert features == table.columns[:6]


def test_a_limit_on_cost_is_refused(table):
    with pytest.raises(ds.InputError, match="limit on cost"):
        ds.fit(table, method="pca", max_cost=3)
