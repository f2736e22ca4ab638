"""Odd but honest tables give the plain table's results, in every workflow."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.data.frames import to_table
from driftsieve.io.write import write_table

QUICK = {"method": "all", "model": "forest", "jobs": 1}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    is_attack = rng.random(300) < 0.4
    return pl.DataFrame(
        {
            "seen": (pl.int_range(300, eager=True) + 19_000).cast(pl.Date),
            "host": rng.choice(["a", "b", "c"], 300),
            "rate": rng.normal(size=300) + 2 * is_attack,
            "proto": np.where(rng.random(300) < 0.2 + 0.6 * is_attack, "?", "tcp"),
            "label": np.where(is_attack, "scan", "normal"),
        }
    )


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_names_that_look_like_patterns_change_nothing(table, tmp_path, ending):
    def results(names):
        time, group, _, _, label = names
        path = tmp_path / f"table.{ending}"
        write_table(pl.DataFrame(map(pl.Series.alias, table, names)), path)
        detector = ds.fit(path, time=time, group=group, label=label, **QUICK)
        return (
            detector.score(path, explain=True, keep=group)["score", "reason_1_value"].rows(),
            detector.rank(path).rows(),
            ds.evaluate(detector, path).figures(),
            ds.drift(detector, path, to_label=5).to_label_rows,
            ds.update(detector, path).threshold,
            ds.audit(path, time=time, label=label).classes,
        )

    assert results(["^t$", "^g$", "^.*$", "*", "^l$"]) == results(table.columns)


def test_spellings_of_a_class_are_one_class(table):
    labels = table["label"].clone().scatter([0, 1, 2], ["Normal.", " SCAN", "\uff53can"])
    assert ds.fit(table.with_columns(labels), **QUICK).classes == ["normal", "scan"]


def test_columns_may_be_named_by_numbers(table):
    frame = pd.DataFrame(table["label", "host", "rate"].rows())
    assert ds.fit(frame, label=0, ignore=[1], **QUICK).features == ["2"]


@pytest.mark.parametrize("run", [ds.Detector.score, ds.evaluate])
def test_features_that_are_there_in_name_only_are_told_of(table, caplog, run):
    detector = ds.fit(table, **QUICK)
    run(detector, table)
    assert "unseen values" not in caplog.text
    run(detector, table.with_columns(rate=None, proto=pl.lit("gre")))
    assert "only missing or unseen values in 'rate', 'proto'" in caplog.text


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_over_a_thousand_columns_are_written_read_and_stacked(tmp_path, ending):
    wide = pl.DataFrame({"t": ["x", "y"]} | {f"c{n}": [n, 2] for n in range(1100)})
    paths = [tmp_path / f"a.{ending}", tmp_path / f"b.{ending}"]
    write_table(wide, paths[0])
    write_table(wide.drop("t"), paths[1])
    assert ds.read_table(paths).rows() == wide.rows() + wide.with_columns(t=None).rows()
    assert to_table(wide.rename({"t": " t"})).equals(wide)


def test_a_frame_is_read_like_its_file(table, tmp_path):
    labels = table["label"].clone().scatter([0, 1, 2], "?")
    frame = table.select(flow=pl.struct("rate", "proto"), label=labels)
    frame.write_parquet(tmp_path / "table.parquet")
    detector = ds.fit(frame, **QUICK)
    assert (detector.features, detector.classes) == (
        ["flow.rate", "flow.proto"],
        ["normal", "scan"],
    )
    assert detector.score(frame).equals(detector.score(tmp_path / "table.parquet"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda rate: pd.cut(rate, 5),
        lambda rate: rate.astype(np.longdouble),
        lambda rate: rate.map(lambda value: str(value > 1).encode()),
        lambda rate: rate.map(lambda value: np.array([int(value > 1), 1])),
    ],
)
def test_rare_pandas_types_are_learned_from(table, convert):
    frame = pd.DataFrame(
        {"x": convert(pd.Series(table["rate"].to_list())), "label": list(table["label"])}
    )
    assert ds.evaluate(ds.fit(frame, **QUICK), frame).figures()["auc"] > 0.8


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_call_that_no_report_made_is_zero_everywhere(tmp_path, ending):
    counts = {"api:Sleep": [0, 4, 4] * 30, "api:Open": [1, 2] * 45, "label": [1, 0, 0] * 30}
    detector = ds.fit(pl.DataFrame(counts), **QUICK)
    path = tmp_path / f"new.{ending}"
    write_table(pl.DataFrame({"api:Open": [7, 9] * 45, "label": [1, 0] * 45}), path)
    assert ds.evaluate(detector, path).figures()["detection_rate"] == 1
    assert "api:Sleep" in ds.drift(detector, path).features
    assert ds.update(detector, path, use="api:Open").fit_result.contest is not None


def test_json_lines_need_the_features_but_not_the_roles(table, tmp_path):
    detector, path = ds.fit(table, time="seen", group="host", **QUICK), tmp_path / "new.jsonl"
    write_table(table["rate", "proto"], path)
    assert not ds.drift(detector, path).drifted
    write_table(table["rate", "label"], path)
    for run in (ds.Detector.score, ds.evaluate, ds.drift):
        with pytest.raises(ds.InputError, match=r"lacks columns.*'proto'"):
            run(detector, path)
