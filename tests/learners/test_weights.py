from dataclasses import replace

import numpy as np
import pytest

from driftsieve.data.arrays import to_dataset
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.forest import Forest
from driftsieve.learners.linear import Linear

each_learner = pytest.mark.parametrize("learner", [Forest(), Boosted(), Linear()], ids=repr)


@each_learner
def test_rows_count_by_their_weights(learner):
    x, y = np.arange(4000) % 2, np.arange(4000) // 2 % 2
    data = replace(to_dataset(x[:, None], y)[0], weights=np.where(x == y, 0.6, 0.15))
    chances = learner.fit(data, 0).probabilities(data.matrix)[:2, 1]
    np.testing.assert_allclose(chances, [0.2, 0.8], atol=0.02)


@each_learner
def test_whole_weights_are_repeats(learner):
    rng = np.random.default_rng(0)
    X, repeats = rng.integers(0, 2, (300, 5)), rng.integers(1, 4, 300)
    data = to_dataset(X, X.sum(axis=1) + rng.normal(size=300) > 3)[0]
    weighted = learner.fit(replace(data, weights=repeats.astype(float)), 0)
    repeated = learner.fit(data.take_rows(np.arange(300).repeat(repeats)), 0)
    np.testing.assert_allclose(
        weighted.probabilities(data.matrix), repeated.probabilities(data.matrix), atol=1e-4
    )


@each_learner
def test_importances_follow_the_strength_of_features(learner):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    _, importances = learner.fit_with_importances(to_dataset(X, X @ [1, 0, 4, 2] > 0)[0], 0)
    assert importances.argsort().tolist() == [1, 0, 3, 2]
