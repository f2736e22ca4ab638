import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from driftsieve.learners.logistic import fit_logistic


@pytest.mark.parametrize(
    ("n_rows", "n_terms", "filled", "offset"),
    [(20_000, 12, 1, 0), (20_000, 12, 1, -12), (20_000, 30, 0.002, -3), (600, 500, 0.02, 0)],
    ids=["long", "rare class", "rare flags", "wide and sparse"],
)
def test_every_short_cut_reaches_the_peer_s_optimum(n_rows, n_terms, filled, offset):
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(n_terms, n_rows)) * (rng.random((n_terms, n_rows)) < filled)
    y = rng.random(n_rows) < expit(rng.normal(size=n_terms) @ terms + offset)
    counts = rng.integers(1, 4, n_rows).astype(float)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-9).fit(terms.T, y, counts)
    terms = np.vstack([np.ones(terms.shape[1]), terms]).astype(np.float32)
    chances = expit(fit_logistic(terms, y, counts, 1.0) @ terms)
    np.testing.assert_allclose(chances, peer.predict_proba(terms[1:].T)[:, 1], atol=5e-3)


def test_weights_of_one_sign_are_the_best_of_that_sign():
    """The optimum has no slope in a free weight, and slopes outwards in one held at zero."""
    rng, directions = np.random.default_rng(0), np.array([0, 1, 1, -1, -1, 0])
    terms = np.vstack([np.ones(20_000), rng.normal(size=(5, 20_000))]).astype(np.float32)
    y = rng.random(20_000) < expit([0.5, 1, -1, 1, -1, -1] @ terms)
    weights = fit_logistic(terms, y, np.ones(len(y)), 1.0, directions)
    slopes = (terms @ (expit(weights @ terms) - y) + weights) / len(y)
    assert np.sign(weights).tolist() == [1, 1, 0, 0, -1, -1]
    assert slopes[weights != 0] == pytest.approx(0, abs=1e-3)
    assert (slopes * directions)[weights == 0].min() > 0.1
