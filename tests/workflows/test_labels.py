"""Every command reads labels by one rule, which the model remembers."""

import numpy as np
import polars as pl
import pytest

import driftsieve as ds

QUICK = {"method": "all", "model": "linear"}


def labelled(benign, attacks, others=(), n_rows=300, seed=0):
    """Synthetic. Only the attacks have a high `rate`."""
    rng = np.random.default_rng(seed)
    label = rng.choice([*benign, *attacks, *others], n_rows)
    rate = rng.normal(size=n_rows) + 3 * np.isin(label, attacks)
    return pl.DataFrame({"rate": rate, "label": label})


@pytest.mark.parametrize("stated", [{}, {"benign": "benign"}])
def test_a_second_word_for_benign_is_benign(stated):
    detector = ds.fit(labelled(["benign", "benign", "Normal"], ["worm"]), **stated, **QUICK)
    assert detector.classes == ["benign", "worm"]


@pytest.mark.parametrize("word", ["normal", "0"])
def test_update_and_evaluate_agree_on_it(word):
    old, new = labelled(["benign"], ["worm"]), labelled([word], ["worm"], n_rows=100, seed=1)
    detector = ds.fit(old, **QUICK)
    assert ds.evaluate(detector, new).figures()["attacks"] == (new["label"] == "worm").sum()
    assert ds.update(detector, pl.concat([old, new])).classes == ["benign", "worm"]


def test_a_detectors_attack_stays_one_whatever_its_name():
    table = labelled([1], [0])
    detector = ds.fit(table, benign=1, **QUICK)
    assert ds.evaluate(detector, table).figures()["attacks"] == (table["label"] == 0).sum()
    assert ds.update(detector, table).benign == detector.benign


@pytest.mark.parametrize("benign", [["web-*"], ["web-a", "WEB-B"]])
def test_patterns_and_repeats_are_remembered(cli, tmp_path, benign):
    table, model = tmp_path / "rows.csv", tmp_path / "model.sieve"
    rows = labelled(["web-a", "web-b"], ["bot"], ["todo 1", "todo 2"])
    rows.write_csv(table)
    options = [*(f"--benign={each}" for each in benign), "--unlabelled=todo*", "--method=all"]
    assert len(cli("fit", table, "-o", model, *options, "--json").json["classes"]) == 2
    figures = cli("evaluate", model, table, "--json").json
    assert figures["attacks"] == (rows["label"] == "bot").sum()
    assert figures["unlabelled_rows"] == rows["label"].str.starts_with("todo").sum()
    assert len(ds.update(ds.load(model), table).classes) == 2


def test_a_misspelt_benign_value_is_refused():
    with pytest.raises(ds.InputError, match="no row has the benign class 'wbe-b'"):
        ds.fit(labelled(["web-a", "web-b"], ["bot"]), benign=["web-a", "wbe-b"])


def test_minus_one_beside_zero_and_one_has_to_be_explained():
    table = labelled([0], [1], [-1])
    with pytest.raises(ds.InputError, match=r"-1 beside 0 and 1.*--unlabelled -1"):
        ds.fit(table)
    with pytest.raises(ds.InputError, match="--unlabelled -1"):
        ds.evaluate(ds.fit(labelled([0], [1]), **QUICK), table)
    assert "unlabelled" in [each.kind for each in ds.audit(table).findings]
    assert ds.fit(table, unlabelled=-1, **QUICK).classes == [0, 1]
    assert ds.fit(table, unlabelled="", **QUICK).classes == [-1, 0, 1]


def test_minus_one_is_in_doubt_though_zero_goes_by_another_name():
    old, new = labelled(["benign"], ["bot"]), labelled(["0"], ["1"], ["-1"])
    with pytest.raises(ds.InputError, match="--unlabelled -1"):
        ds.update(ds.fit(old, **QUICK), pl.concat([old, old, new]))
    assert ds.fit(labelled([1], [-1]), benign=1, **QUICK).classes == [-1, 1]


def test_placeholders_are_no_class_unless_they_are_named_benign():
    others = ["NeedManualLabel", "flow=To-Background-UDP-DNS"]
    assert ds.audit(labelled(["benign"], ["bot"], others)).classes.keys() == {"benign", "bot"}
    detector = ds.fit(labelled(["Background"], ["bot"]), benign="background", **QUICK)
    assert detector.classes[detector.benign] == "Background"


def test_the_hint_names_a_label_column_of_one_value():
    table = (
        labelled(["Normal"], []).rename({"label": "Attack_type"}).with_columns(x=pl.col("rate") > 0)
    )
    with pytest.raises(ds.InputError, match="Candidates: 'Attack_type'"):
        ds.fit(table)
