import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

import driftsieve as ds


def bits(y):
    return entropy(np.bincount(y), base=2)


def mdl_bins(x, y):
    """The labels in each bin, by Fayyad and Irani's recursion written plainly."""
    splits = [(y[x <= cut], y[x > cut], cut) for cut in np.unique(x)[:-1]]
    if not splits:
        return [y]
    left, right, cut = min(splits, key=lambda s: round(remaining(s[:2]), 11))
    gain, k = bits(y) - remaining([left, right]), len(set(y))
    price = np.log2(len(splits) * (3**k - 2)) - k * bits(y)
    price += len(set(left)) * bits(left) + len(set(right)) * bits(right)
    if gain <= max(1e-12, price / len(y)):
        return [y]
    return mdl_bins(x[x <= cut], left) + mdl_bins(x[x > cut], right)


def remaining(bins):
    return np.average([bits(part) for part in bins], weights=[len(part) for part in bins])


@given(st.integers(0, 10_000), st.integers(2, 4), st.sampled_from([0.5, 2, 5]))
def test_gain_is_that_of_the_plain_recursion(seed, n_classes, slope):
    rng = np.random.default_rng(seed)
    y = rng.permutation(60) % n_classes
    x = (slope * (y - 1) + rng.normal(size=60)).round()
    gain = ds.InfoGainSelector().fit(x[:, None], y).scores_[0]
    assert gain == pytest.approx(bits(y) - remaining(mdl_bins(x, y)), abs=1e-9)


def test_missing_as_a_value_of_its_own():
    X, y = np.array([[1.0], [np.nan]] * 20), [0, 1] * 20
    assert ds.InfoGainSelector().fit(X, y).scores_[0] == 0
    assert ds.InfoGainSelector(missing_is_value=True).fit(X, y).scores_[0] == pytest.approx(1)
