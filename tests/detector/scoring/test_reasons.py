from dataclasses import dataclass
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.data.matrix import Matrix
from driftsieve.detector.reasons import contributions
from driftsieve.models.base import Model, softmax

KINDS = [(model, "all") for model in ("forest", "linear", "boosted", "naive-bayes", "svm")]


@dataclass
class Logistic(Model):
    weights: np.ndarray

    def probabilities(self, matrix, n_jobs=1):
        return softmax((matrix.values @ self.weights)[:, None])


@pytest.mark.parametrize(("model", "method"), [*KINDS, ("forest", "pca")])
def test_contributions_add_up_to_the_score(fitted, flows, model, method):
    detector = fitted(model, method)
    parts = detector.contributions(flows)
    rise = detector.score(flows)["score"] - detector.baseline_score
    np.testing.assert_allclose(parts.sum_horizontal(), rise, atol=1e-6)
    np.testing.assert_allclose(detector.contributions(flows[5:8]), parts[5:8], atol=1e-6)
    assert detector.baseline_score < 0.2


@pytest.mark.parametrize(("model", "method"), KINDS)
def test_the_first_reason_is_the_planted_one(fitted, model, method):
    rows = {
        "rate": [6.5, 0, 0],
        "proto": ["tcp", "ICMP", "tcp"],
        "size": [150] * 3,
        "noise": [0] * 3,
    }
    verdicts = fitted(model, method).score(pl.DataFrame(rows), explain=True)
    assert verdicts["alert", "reason_1", "reason_1_value"].rows() == [
        (True, "rate", "6.5"),
        (True, "proto", "ICMP"),
        (False, None, None),
    ]


def test_a_quiet_row_is_told_apart_from_the_nearest_attack(cli, tmp_path):
    """Each of two attacks needs a pair of features. Each quiet row has one half of a pair."""
    cells = np.random.default_rng(0).integers(2, size=(600, 4))
    cells = cells[cells[:, :2].any(axis=1) != cells[:, 2:].any(axis=1)]
    table = pl.DataFrame(cells, ["writes", "renames", "scans", "logins"])
    detector = ds.fit(
        table.with_columns(label=cells.sum(axis=1) == 2), method="all", model="forest"
    )
    rows = pl.DataFrame([[1, 0, 0, 0], [0, 0, 0, 1], [1, 1, 0, 0]], table.columns, orient="row")
    verdicts = detector.score(rows, explain="all")
    assert verdicts["alert", "reason_1", "reason_1_value", "reason_2"][:2].rows() == [
        (False, "renames", "0", None),
        (False, "scans", "0", None),
    ]
    assert verdicts["reason_1_contribution"][:2].to_list() == pytest.approx([-1, -1], abs=0.1)
    assert verdicts[2].equals(detector.score(rows, explain=True)[2])
    assert verdicts[1].equals(detector.score(rows[1], explain="all"))

    detector.save(tmp_path / "m.sieve")
    rows.write_csv(tmp_path / "rows.csv")
    ran = cli("score", tmp_path / "m.sieve", tmp_path / "rows.csv", "--explain-all", "--json")
    assert ran.json["verdicts"][0]["reason_1"] == "renames"


def test_estimates_are_near_exact_shapley_values(fitted, flows):
    detector = fitted()
    matrix = detector.encoder.encode(flows)
    exact = np.zeros(matrix.values.shape)
    for order in permutations(range(4)):
        walked = np.asfortranarray(np.tile(detector.baseline, (flows.height, 1)))
        before = detector.baseline_score
        for feature in order:
            walked[:, feature] = matrix.values[:, feature]
            after = detector.classify(Matrix(walked, matrix.n_categories)).score
            exact[:, feature] += (after - before) / 24
            before = after
    assert np.abs(detector.contributions(flows).to_numpy() - exact).mean() < 0.005


@given(st.integers(0, 2**32 - 1), st.integers(1, 300))
def test_log_odds_of_a_linear_model_are_its_terms(seed, n_features):
    rng = np.random.default_rng(seed)
    weights, baseline = rng.normal(size=n_features), np.ones(n_features, np.float32)
    matrix = Matrix.of_numbers(rng.integers(0, 3, (5, n_features)))
    found = contributions(Logistic(weights), 0, baseline, matrix, 1)
    np.testing.assert_allclose(found.log_odds, (matrix.values - 1) * weights, atol=1e-8)


def test_features_are_ranked_where_the_score_is_pinned():
    model, row = Logistic(np.array([90.0, 2, 5, -1, 3])), Matrix.of_numbers(np.ones((1, 5)))
    found = contributions(model, 0, np.float32([-1, 0, 0, 0, 0]), row, 1)
    assert found.strongest(6).tolist() == [[0, 2, 4, 1, -1, -1]]


def test_reasons_survive_saving(fitted, flows, model_file):
    assert (
        ds.load(model_file).score(flows, explain=True).equals(fitted().score(flows, explain=True))
    )
