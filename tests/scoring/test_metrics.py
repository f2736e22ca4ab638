import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from driftsieve.scoring.metrics import Alerts, Curve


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
