import pickle
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftsieve as ds


@cache
def training():
    rng = np.random.default_rng(0)
    kind = rng.choice(["benign", "scan", "c2"], 900, p=[0.6, 0.2, 0.2])
    gaps = np.where(rng.random(900) < 0.2, np.nan, 0)
    return pl.DataFrame(
        {
            "size": rng.normal(size=900) + 2 * (kind == "c2"),
            "gappy": gaps + rng.normal(size=900) + (kind != "benign"),
            "big": 3e9 + rng.integers(0, 50, 900) + 30 * (kind == "scan"),
            "proto": np.where(rng.random(900) < 0.2 + 0.6 * (kind == "scan"), "udp", "tcp"),
            "label": kind,
        }
    ).fill_nan(None)


@cache
def fitted(model):
    method = "auto" if model == "auto" else "all"
    features = ["size", "gappy", "big", "proto"]
    return ds.fit(training(), method=method, model=model, require=features, false_alarm_rate=0.05)


@pytest.mark.parametrize("model", ["auto", "forest", "boosted", "linear", "naive-bayes"])
def test_each_model_gives_the_verdicts_of_score(model):
    rows = training().head(150)
    expected = fitted(model).score(rows).to_dicts()
    for record, verdict in zip(rows.to_dicts(), expected, strict=True):
        found = fitted(model).score_one(record)
        # A last digit of the score can pass one held-out score.
        assert found.pop("credibility") == pytest.approx(verdict.pop("credibility"), abs=0.02)
        assert found == pytest.approx(verdict)


numbers = st.sampled_from([0, 1.5, -1e40, float("inf"), float("nan"), True, "2.5", None, ""])


@settings(max_examples=25, deadline=None)
@given(numbers, numbers, st.sampled_from(["tcp", "UDP ", "gre", "17", 6, "-", None]))
def test_odd_cells_give_the_verdicts_of_score(size, gappy, proto):
    record = {"size": size, "gappy": gappy, "big": 3e9, "proto": proto}
    expected = fitted("boosted").score(pl.DataFrame([record])).row(0, named=True)
    assert fitted("boosted").score_one(record) == pytest.approx(expected)


def test_a_key_may_be_left_out_only_where_training_had_gaps():
    detector, record = fitted("boosted"), {"size": 1, "big": 3e9, "proto": "tcp"}
    assert detector.score_one(record) == detector.score_one(record | {"gappy": None})
    in_other_case = detector.score_one(record | {"GAPPY": 9})
    assert in_other_case == pytest.approx(detector.score_one(record | {"gappy": 9}))
    assert "not a number" in detector.score_one(record | {"size": "large"})["error"]
    with pytest.raises(ds.InputError, match=r"lacks columns .* 'size'"):
        detector.score_one({"big": 3e9, "proto": "tcp"})
    assert pickle.loads(pickle.dumps(detector)).score_one(record) == detector.score_one(record)


def test_earlier_records_and_other_threads_change_nothing():
    whole = {"size": 1, "gappy": 2, "big": 3_000_000_020, "proto": "tcp"}
    changes = [{}, {"size": 1.5}, {"big": 1 << 70}, {"gappy": float("nan")}, {"size": np.uint8(2)}]
    records = [whole | change for change in changes] * 40
    expected = [deepcopy(fitted("auto")).score_one(record) for record in records[:5]] * 40
    assert expected[3] == fitted("auto").score_one(whole | {"gappy": None})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(deepcopy(fitted("auto")).score_one, records)) == expected


def test_a_mapping_that_makes_up_values_is_not_asked_for_them():
    with pytest.raises(ds.InputError, match=r"lacks columns .* 'size'"):
        fitted("boosted").score_one(defaultdict(int, big=3e9, proto="tcp"))
