from math import isnan, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from driftsieve.analysis.comparison import FoldResult, paired_difference, stability


def runs(values, jackknife=()):
    """From [repeats][folds]."""
    return [
        FoldResult("m", repeat, fold, 0, 75, 25, figures={"f1": value}, jackknife=list(jackknife))
        for repeat, folds in enumerate(values)
        for fold, value in enumerate(folds)
    ]


def test_stability_by_hand():
    assert stability([3, 3], 3, 10) == 1
    # {a, b}, {a, c} of four: Kuncheva's (1 - 1) / (2 - 1), which it equals for equal sizes.
    assert stability([2, 1, 1], 2, 4) == pytest.approx(0)
    assert stability([2, 1, 1], 2, 10) == pytest.approx((1 - 0.4) / (2 - 0.4))
    assert isnan(stability([1], 1, 4))


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_the_interval_is_the_corrected_t(gains):
    found = paired_difference(runs([gains]), runs([[0] * 4]), "f1", redealt=True)
    margin = stats.t.ppf(0.975, 3) * sqrt((1 / 4 + 1 / 3) * np.var(gains, ddof=1))
    assert (found.low, found.high) == pytest.approx(np.mean(gains) + np.array([-margin, margin]))


def test_repeating_the_same_folds_does_not_narrow_the_interval():
    def interval(n, redealt):
        found = paired_difference(runs([[0.1, 0.3, 0.2]] * n), runs([[0] * 3] * n), "f1", redealt)
        return found.high - found.low

    assert interval(5, False) == pytest.approx(interval(1, False))
    assert interval(5, True) < interval(1, True)


def test_the_jackknife_of_a_mean_is_the_usual_t_interval():
    blocks = np.random.default_rng(0).random(20)
    without = (blocks.sum() - blocks) / 19
    found = paired_difference(runs([[blocks.mean()]], without), runs([[0]], [0] * 20), "f1", False)
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.ttest_1samp(blocks, 0).confidence_interval())
    )


def test_only_folds_that_both_have_are_paired():
    found = paired_difference(runs([[0.5, np.nan, 0.9]]), runs([[0.25, 0.1]]), "f1", True)
    assert found.mean == 0.25 and isnan(found.low)
