import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

import driftsieve as ds
from driftsieve.detector.calibration import Calibration, benign_rows_needed


@given(st.sampled_from([0.1, 0.01, 0.002]), st.floats(1, 300))
def test_the_threshold_is_the_lowest_that_keeps_the_promise(rate, plenty):
    n = int(benign_rows_needed(rate) * plenty)
    scores = np.logspace(-300, 0, n)
    n_above = (scores > Calibration(scores, np.ones(1)).threshold(rate)).sum()

    def keeps(k):  # the rate on new rows follows this law, whatever the scores' own
        law = beta(k + 1, n - k)
        return law.mean() <= rate + 1e-12 and law.cdf(1.5 * rate) >= 0.95

    assert keeps(n_above) and not keeps(n_above + 1)


@pytest.mark.parametrize("model", ["auto", "forest", "naive-bayes"])
def test_without_drift_new_rows_alert_at_about_the_rate_asked(model):
    settings = {"drift": False, "n_fading": 0, "n_noise": 2}
    detector = ds.fit(ds.make_drifting(40_000, **settings), false_alarm_rate=0.01, model=model)
    benign = ds.make_drifting(60_000, attack_share=0, seed=1, **settings)
    assert 0.006 < detector.score(benign)["alert"].mean() < 0.015
    assert 0.0008 < detector.score(benign, false_alarm_rate=0.002)["alert"].mean() < 0.003


def test_tied_scores_fall_on_the_quiet_side():
    scores = np.r_[np.zeros(900), np.full(100, 0.7)]
    assert not (scores > Calibration(scores, np.ones(1)).threshold(0.01)).any()


def test_too_few_benign_rows_says_how_many_it_takes():
    table = ds.make_drifting(1000)
    with pytest.raises(ds.InputError, match="takes 998 held-out benign rows"):
        ds.fit(table, false_alarm_rate=0.002)
    with pytest.raises(ds.InputError, match="takes 998 held-out benign rows"):
        ds.fit(table).score(table, false_alarm_rate=0.002)


def test_credibility_is_the_conformal_p_value():
    calibration = Calibration(np.array([0.0, 0.1, 0.2, 0.6]), np.array([0.4, 0.9, 1.0]))
    scores = np.array([0.0, 0.15, 0.55, 1.0])
    assert calibration.credibility(scores, scores > 0.5).tolist() == [5 / 5, 3 / 5, 2 / 4, 4 / 4]
