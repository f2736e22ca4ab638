import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.analysis.figures import Evaluation
from driftsieve.report import charts
from driftsieve.report.charts import Axis, Line, Plot
from driftsieve.report.words import percent


@given(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1))
def test_an_axis_holds_its_values_between_a_few_ticks(values):
    axis = Axis.around("", values)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 8
    assert not any(value < axis.low - 1e-3 or value > axis.high + 1e-3 for value in values)


def test_a_log_axis_spaces_decades_evenly_and_puts_zero_on_its_edge():
    axis = Axis.decades("", 1 / 3000, 1, "%")
    assert list(axis.ticks.values()) == ["0.01%", "0.1%", "1%", "10%", "100%"]
    assert axis.shares([0, 0.001, 0.01, 1]) == pytest.approx([0, 0.25, 0.5, 1])


def test_an_undefined_value_leaves_a_gap():
    line, axis = Line("", range(4), [0, 3, np.nan, 3], False), Axis("", 0, 3, {})
    plot = Plot("", axis, axis, [line])
    assert [len(stroke) for stroke in plot.strokes(line)] == [2, 1]
    assert np.array(plot.dots(line)).tolist() == [[plot.right, plot.top]]


def test_a_thinned_roc_curve_keeps_its_area_and_its_operating_point():
    rng = np.random.default_rng(0)
    is_attack = rng.random(100_000) < 0.1
    scores = rng.normal(size=len(is_attack)) + 2 * is_attack
    evaluation = Evaluation.of_alerts(is_attack, scores > 2.5, scores)
    plot = charts.roc({"": evaluation})
    (line,), (_, rate, detection) = plot.lines, plot.mark
    assert len(line.x) < 700
    assert np.trapezoid(line.y, line.x) == pytest.approx(evaluation.curve.auc, abs=1e-3)
    assert np.interp(rate, line.x, line.y) == pytest.approx(detection, abs=5e-3)


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (1, "100%"),
        (0.5, "50.0%"),
        (0.99996, "99.996%"),
        (2e-6, "0.0002%"),
        (None, "n/a"),
    ],
)
def test_nearly_all_and_nearly_none_are_not_rounded_away(share, text):
    assert percent(share) == text


def test_no_false_alarm_is_drawn_apart_from_one():
    is_attack = np.arange(20) < 10
    plot = charts.roc({"": Evaluation.of_alerts(is_attack, is_attack, is_attack / 2)})
    assert list(plot.x.ticks.values()) == ["0", "10%", "100%"]
    assert plot.across(0) == plot.left < plot.across(0.1)


def test_tied_scores_are_drawn_as_no_better_than_chance():
    is_attack = np.arange(1000) < 200
    guessing = {"": Evaluation.of_alerts(is_attack, is_attack, np.zeros(1000))}
    (roc,), (precision,) = charts.roc(guessing).lines, charts.precision_recall(guessing).lines
    assert np.interp(np.log(0.01), np.log(roc.x[1:]), roc.y[1:]) == pytest.approx(0.01, rel=0.01)
    assert precision.x[0] < 0.001
    assert precision.y == pytest.approx(0.2)
