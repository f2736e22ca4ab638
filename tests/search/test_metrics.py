import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

import driftsieve as ds
from driftsieve.search.metrics import Alerts, Curve


def test_the_worked_example():
    alerts = Alerts(caught=8, missed=2, false_alarms=9, quiet=81)
    assert alerts.imbalance_fitness(0.9) == pytest.approx(0.711770, abs=1e-6)
    assert alerts.ets == pytest.approx(0.364162, abs=1e-6)
    assert (alerts.csi, alerts.precision) == (8 / 19, 8 / 17)
    assert (alerts.detection_rate, alerts.false_alarm_rate, alerts.accuracy) == (0.8, 0.1, 0.89)


@given(st.integers(0, 999), st.integers(2, 50), st.sampled_from([0.0, 0.01, 0.1, 0.5]))
def test_curves_with_ties_match_scikit_learn(seed, n_levels, rate):
    rng = np.random.default_rng(seed)
    y = np.r_[True, False, rng.random(200) < 0.3]
    scores = rng.integers(n_levels, size=202) + 3.0 * y * rng.integers(2, size=202)
    curve = Curve.trace(y, scores)
    false_alarms, detections, _ = reference.roc_curve(y, scores, drop_intermediate=False)
    assert curve.auc == pytest.approx(reference.roc_auc_score(y, scores))
    assert curve.average_precision == pytest.approx(reference.average_precision_score(y, scores))
    assert curve.detection_at(rate) == pytest.approx(detections[false_alarms <= rate].max())


def test_a_figure_without_its_class_is_undefined():
    curve = Curve.trace(np.zeros(3, bool), np.arange(3.0))
    assert np.isnan([curve.auc, curve.detection_at(0.01), Alerts(0, 0, 1, 2).detection_rate]).all()


def test_fitness_weighs_by_the_benign_share_of_the_training_rows():
    y = np.arange(100) < 20
    X = np.c_[y ^ np.isin(np.arange(100), [0, 1, 2, 20, 21])].astype(float)
    fold = np.r_[10:20, 50:100], np.r_[0:10, 20:40]
    scorer = ds.SubsetScorer(X, y, model="forest", cv=[fold], metric="fitness")
    expected = Alerts(caught=7, missed=3, false_alarms=2, quiet=18).imbalance_fitness(5 / 6)
    assert scorer.score([True])[0] == pytest.approx(expected)
