"""`fit` with `attacker_adds`: raising those columns never lowers a score."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression

import driftsieve as ds

RAISABLE = ["flag_*", "count_*"]
NAMES = ["flag_attack", "flag_benign", "count_middle", "count_low", "count_gaps"]
VALUES = st.sampled_from([0, 1, 2, 20, -5, 1e40]) | st.floats(-1e3, 1e3, width=32)


def table(n_rows=1000, benign="benign", attacks=("attack",), seed=0):
    """Every column but the first tempts a model to take a higher value, or a value, for benign."""
    rng = np.random.default_rng(seed)
    is_attack = rng.random(n_rows) < 0.4

    def by_side(attack, otherwise):
        return np.where(is_attack, attack, otherwise)

    is_gap = rng.random(n_rows) < by_side(0.5, 0.1)
    return pl.DataFrame(
        {
            "flag_attack": rng.binomial(1, by_side(0.7, 0.1)),
            "flag_benign": rng.binomial(1, by_side(0.1, 0.8)),
            "count_middle": rng.poisson(by_side(20, rng.choice([2, 2, 60], n_rows))),
            "count_low": rng.poisson(by_side(3, 8)),
            "count_gaps": np.where(is_gap, np.nan, rng.poisson(by_side(9, 5))),
            "other": rng.normal(by_side(-1, 0)),
            "kind": by_side(rng.choice(["a", "b"], n_rows), rng.choice(["b", "c"], n_rows)),
            "label": by_side(rng.choice(attacks, n_rows), benign),
        }
    )


CASES = {
    "benign is the second class": ({}, {}),
    "benign is the first class": ({"attacks": ("worm",)}, {}),
    "several attacks": ({"attacks": ("adware", "worm", "zombie")}, {}),
    "linear": ({"attacks": ("adware", "worm")}, {"model": "linear"}),
    "boosted": ({}, {"model": "boosted"}),
    "another method": ({}, {"method": "info-gain"}),
    "nothing else to go by": ({}, {"only": RAISABLE, "max_features": 3, "require": ()}),
}


@cache
def fitted(case):
    rows, keywords = CASES[case]
    return ds.fit(table(**rows), attacker_adds=RAISABLE, **{"require": RAISABLE} | keywords)


def lowest_change(detector, name, low, high):
    """The least that any row's score gains as the column goes from `low` to `high`."""
    rows = table(150, seed=1).with_columns(kind=pl.Series(["a", "c", "unseen"] * 50))
    both = pl.concat([rows.with_columns(pl.lit(v, pl.Float64).alias(name)) for v in (low, high)])
    before, after = detector.score(both)["score"].to_numpy().reshape(2, -1)
    return np.nanmin(after - before)


@pytest.mark.parametrize("case", CASES)
@given(
    name=st.sampled_from(NAMES), values=st.lists(VALUES, min_size=2, max_size=2), gap=st.booleans()
)
def test_raising_or_filling_in_a_column_never_lowers_a_score(case, name, values, gap):
    low, high = sorted(values)
    assert lowest_change(fitted(case), name, None if gap else low, high) >= -1e-7


def test_without_the_option_it_does():
    detector = ds.fit(table(), require=RAISABLE)
    assert detector.monotone_features == []
    for name, low, high in ("flag_benign", 0, 1), ("count_middle", 20, 60), ("count_gaps", None, 5):
        assert lowest_change(detector, name, low, high) < -0.1


def test_signs_of_attack_and_other_columns_still_count():
    detector = fitted("benign is the second class")
    assert detector.monotone_features == NAMES
    assert lowest_change(detector, "flag_attack", 0, 1) > 0
    assert lowest_change(detector, "other", -2, 1) < -0.1
    assert ds.evaluate(detector, table(seed=2)).curve.auc > 0.95


@pytest.mark.parametrize("method", ["auto", "info-gain", "mifs"])
def test_no_method_spends_a_place_on_a_sign_of_innocence(method):
    keywords = {"only": "flag_*", "max_features": 1, "method": method}
    assert ds.select(table(), **keywords).features == ["flag_benign"]
    assert ds.select(table(), attacker_adds="*_benign", **keywords).features == ["flag_attack"]
    assert ds.fit(table(), attacker_adds="flag_*", **keywords).features == ["flag_attack"]


def test_the_promise_is_saved_and_kept_by_update(tmp_path):
    fitted("boosted").save(tmp_path / "model.sieve")
    loaded = ds.load(tmp_path / "model.sieve")
    updated = ds.update(loaded, pl.concat([table(), table(seed=3)]))
    assert not updated.fit_result.kept_old
    for detector in loaded, updated:
        assert detector.monotone_features == NAMES
        assert lowest_change(detector, "flag_benign", 0, 1) >= 0


def test_update_gives_the_promise_though_the_old_detector_is_better():
    old = ds.fit(table(), only=["flag_benign", "count_low", "other"])
    new = ds.update(old, pl.concat([table(), table(seed=3)]), attacker_adds=RAISABLE)
    assert new.fit_result.contest.is_lost
    assert lowest_change(new, "flag_benign", 0, 1) >= 0


def test_the_exported_graph_gives_the_same_scores(tmp_path):
    from onnxruntime import InferenceSession

    detector = ds.fit(table(), attacker_adds=RAISABLE, method="all", ignore="kind")
    rows = table(200, seed=1).with_columns(count_low=pl.Series([np.nan, 3.0] * 100))
    ds.export_onnx(detector, tmp_path / "model.onnx")
    session = InferenceSession(str(tmp_path / "model.onnx"))
    inputs = {name: rows[[name]].to_numpy().astype(np.float32) for name in detector.features}
    scores = session.run(["score"], inputs)[0].ravel()
    assert scores == pytest.approx(detector.score(rows)["score"].to_numpy(), abs=1e-5)


@pytest.mark.parametrize(
    "keywords",
    [
        *({"model": model} for model in ("forest", "naive-bayes", "svm", LogisticRegression())),
        *({"method": method} for method in ("pca", "do-ids", "scenario-stack")),
    ],
)
def test_what_cannot_keep_the_promise_is_refused(keywords):
    with pytest.raises(ds.InputError, match=r"cannot promise .*--attacker-adds"):
        ds.fit(table(), attacker_adds=RAISABLE, **keywords)


def test_text_and_unknown_columns(caplog):
    with pytest.raises(ds.InputError, match="hold text: 'kind'"):
        ds.fit(table(), attacker_adds="kind")
    with pytest.raises(ds.InputError, match="no column matches 'flg_"):
        ds.fit(table(), attacker_adds="flg_*")
    detector = ds.fit(table(), attacker_adds="*", method="all", model="linear")
    assert "does not cover columns of text: 'kind'" in caplog.text
    assert detector.monotone_features == [*NAMES, "other"]


def test_the_command_says_what_holds(cli, tmp_path):
    data, model = tmp_path / "rows.csv", tmp_path / "model.sieve"
    table().write_csv(data)
    fit = ("fit", data, "--only", "flag_*", "--method", "all", "--model", "linear", "-o", model)
    plain = " ".join(cli(*fit).out.split())
    assert "With 1 addition to their flags" in plain and "--attacker-adds '*'" in plain
    hardened = cli(*fit, "--attacker-adds", "*").out
    assert "Adding to any feature never lowers" in hardened and "evade" not in hardened
    assert cli("info", model, "--json").json["monotone_features"] == NAMES[:2]


def test_adapting_to_a_site_keeps_the_promise():
    site = table(3000, seed=4).filter(label="benign").drop("label")
    adapted = ds.adapt(fitted("benign is the second class"), site, false_alarm_rate=0.02)
    for name, low, high in ("flag_benign", 0, 1), ("count_middle", 20, 60), ("count_gaps", None, 5):
        assert lowest_change(adapted, name, low, high) >= -1e-7


def test_a_sparse_table_gives_the_dense_one_s_detector(tmp_path, monkeypatch):
    rows, path = table(), tmp_path / "rows.svm"
    dump_svmlight_file(rows[NAMES[:4]].to_numpy(), rows["label"] == "attack", str(path))
    dense = ds.fit(path, attacker_adds="*")
    monkeypatch.setattr("driftsieve.workflows.prepare._MOST_DENSE_CELLS", 0)
    sparse = ds.fit(path, attacker_adds="*")
    assert sparse.monotone_features == sparse.features == dense.features
    assert sparse.score(path)["score"].to_numpy() == pytest.approx(dense.score(path)["score"])
