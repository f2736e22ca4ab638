import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from driftsieve.learners.linear import fit_logistic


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
