"""Synthetic tables of the shapes that security data takes. No method was tuned to them."""

import numpy as np
from sklearn.datasets import make_classification


def _floats(n_rows, n_features, n_classes=2, weights=None):
    informative = min(n_features // 2, 14)
    return make_classification(
        n_rows,
        n_features,
        n_informative=informative,
        n_classes=n_classes,
        n_clusters_per_class=2 if n_classes < 10 else 1,
        class_sep=1.5,
        weights=weights,
        flip_y=0.002 if weights else 0.01,
        random_state=0,
    )


def _counts(n_rows, n_features, flags=False):
    """Mostly zeros; a tenth of the columns, at most 60, differ between the classes."""
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) < 0.3
    rates = np.tile(rng.beta(0.5, 12, n_features), (2, 1)).astype(np.float32)
    telling = rng.choice(n_features, min(60, n_features // 10), replace=False)
    rates[1, telling] = rng.beta(1, 3, len(telling))
    X = (rng.random((n_rows, n_features), np.float32) < rates[y.astype(int)]).astype(np.float32)
    if not flags:
        X[X > 0] = rng.geometric(0.2, int(X.sum()))
    return X, y.astype(int)


def _categories(n_rows):
    """Four columns are codes of 3,000 values, each with its own share of attacks."""
    rng = np.random.default_rng(0)
    X, y = _floats(n_rows, 30)
    for column in range(TEXT_COLUMNS["categories"]):
        popularity = rng.dirichlet(np.full(3000, 0.3), 2) + rng.dirichlet(np.full(3000, 0.3))
        for side in (0, 1):
            X[y == side, column] = rng.choice(3000, (y == side).sum(), p=popularity[side] / 2)
    return X, y


TEXT_COLUMNS = {"categories": 4}  # how many of the first columns stand for text
SHAPES = {
    "tiny": lambda: _floats(400, 24),
    "floats": lambda: _floats(60_000, 40),
    "many-classes": lambda: _floats(40_000, 40, n_classes=40),
    "imbalanced": lambda: _floats(100_000, 40, weights=[0.99]),
    "sparse-counts": lambda: _counts(30_000, 300),
    "categories": lambda: _categories(60_000),
    "wide": lambda: _counts(2000, 20_000, flags=True),
    "long": lambda: _floats(2_000_000, 24),
}
