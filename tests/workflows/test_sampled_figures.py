"""A sample keeps rare classes whole, but its figures are those of the whole table."""

import numpy as np
import polars as pl
import pytest

import driftsieve as ds

OPTIONS = {"model": "linear", "false_alarm_rate": 0.05, "max_rows": 20_000}


@pytest.fixture(scope="module")
def table():
    """Synthetic. Ten attack classes make up 1% of the rows, and 17% of the sample."""
    rows = np.arange(400_000)
    is_attack = rows % 100 == 0
    labels = np.where(is_attack, np.char.add("attack ", (rows // 100 % 10).astype(str)), "benign")
    return pl.DataFrame({"x": np.random.default_rng(0).normal(4.0 * is_attack), "label": labels})


def test_fit_reports_the_precision_of_the_table(table):
    detector = ds.fit(table, method="all", **OPTIONS)
    figures, true = detector.training["held_out"], ds.evaluate(detector, table).figures()
    assert figures["attacks"] / figures["rows"] > 0.15
    for name in ("precision", "f1", "average_precision"):
        assert figures[name] == pytest.approx(true[name], abs=0.04)


def test_compare_tests_at_the_shares_of_the_table(table):
    runs = ds.compare(table, "all", folds=2, repeats=1, **OPTIONS).runs
    precisions = [run.figures["precision"] for run in runs if run.method == "all"]
    assert precisions == pytest.approx([0.17, 0.17], abs=0.05)
