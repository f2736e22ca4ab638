from math import isnan, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from driftsieve.analysis.comparison import FoldResult, paired_difference, stability
from driftsieve.analysis.intervals import Interval, Measured, Resampling, as_share
from driftsieve.analysis.ranks import critical_difference, ranks


def runs(values):
    """From [repeats][folds]."""
    return [
        FoldResult("m", repeat, fold, 0, 75, 25, figures={"f1": value})
        for repeat, folds in enumerate(values)
        for fold, value in enumerate(folds)
    ]


def of_blocks(blocks, repeat=0):
    """Runs whose figure is the mean of their blocks, from [folds][blocks]."""
    return [
        Measured(repeat, fold, own.mean(), (own.sum() - own) / (len(own) - 1))
        for fold, own in enumerate(np.asarray(blocks, float))
    ]


def test_stability_by_hand():
    assert stability([3, 3], 3, 10) == 1
    # {a, b}, {a, c} of four: Kuncheva's (1 - 1) / (2 - 1), which it equals for equal sizes.
    assert stability([2, 1, 1], 2, 4) == pytest.approx(0)
    assert stability([2, 1, 1], 2, 10) == pytest.approx((1 - 0.4) / (2 - 0.4))
    assert isnan(stability([1], 1, 4))


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_without_blocks_the_interval_is_the_corrected_t(gains):
    found = paired_difference(runs([gains]), runs([[0] * 4]), "f1", Resampling(True, 1 / 3))
    margin = stats.t.ppf(0.975, 3) * sqrt((1 / 4 + 1 / 3) * np.var(gains, ddof=1))
    assert (found.low, found.high) == pytest.approx(np.mean(gains) + np.array([-margin, margin]))


@pytest.mark.parametrize("is_reshuffled", [False, True])
def test_repeats_or_rows_tested_twice_do_not_narrow_the_interval(is_reshuffled):
    blocks = np.random.default_rng(0).random((3, 4))
    once = Resampling(is_reshuffled).interval(of_blocks(blocks))
    repeated = Resampling(is_reshuffled).interval(
        [r for n in range(5) for r in of_blocks(blocks, n)]
    )
    twice = Resampling(is_reshuffled, reuse=2).interval(of_blocks(np.r_[blocks, blocks]))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    assert twice.high - twice.low > 0.9 * (once.high - once.low)


@given(st.integers(1, 5), st.integers(2, 20), st.integers(0, 99))
def test_over_time_the_interval_of_a_mean_is_the_t_interval_of_all_blocks(n_folds, size, seed):
    blocks = np.random.default_rng(seed).random((n_folds, size))
    found = Resampling().interval(of_blocks(blocks))
    expected = stats.ttest_1samp(blocks.ravel(), 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_folds_that_differ_widen_the_interval_unless_they_are_periods():
    runs = of_blocks([[0.1] * 4, [0.2] * 4, [0.6] * 4])
    timed, dealt = (Resampling(overlap=0.5, is_timed=each).interval(runs) for each in (True, False))
    margin = stats.t.ppf(0.975, 11) * sqrt(1.5 * 0.56 / 11 / 12)
    assert (timed.low, timed.high) == pytest.approx((0.3 - margin, 0.3 + margin))
    assert dealt.low < 0 < timed.low


def test_no_error_among_few_rows_is_no_certainty():
    found = as_share(Interval(0, 0, 0), 50)
    assert (found.low, found.high) == pytest.approx((0, stats.beta.ppf(0.975, 0.5, 50.5)))
    assert as_share(Interval(0.9, 0.7, 1.1)) == Interval(0.9, 0.7, 1)


def test_ranks_share_ties_and_put_failures_last():
    figures = np.array([[0.3, np.nan, 0.1 + 0.2, 0.9], [np.nan, np.nan, -1, 0]])
    assert ranks(figures).tolist() == [[2.5, 4, 2.5, 1], [3.5, 3.5, 2, 1]]
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)  # Demšar's example


def test_only_folds_that_both_have_are_paired():
    found = paired_difference(runs([[0.5, np.nan, 0.9]]), runs([[0.25, 0.1]]), "f1", Resampling())
    assert found.mean == 0.25 and isnan(found.low)
