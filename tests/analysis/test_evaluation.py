import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import driftsieve as ds
from driftsieve.analysis import figures
from driftsieve.analysis.periods import area_under_time
from driftsieve.detector import stream


@pytest.fixture(scope="module")
def flagger():
    """Alerts exactly where `flag` is 1, and was trained on January 2020."""
    flags = np.arange(310) % 5 == 0
    table = pl.DataFrame(
        {
            "day": [date(2020, 1, 1 + row // 10) for row in range(310)],
            "flag": flags.astype(int),
            "label": np.where(flags, "insider", "normal"),
        }
    )
    return ds.fit(table, time="day", method="all", model="forest", use=["flag"], jobs=1)


def rows_of(*rows):
    """From (days after the last training day, flag, label)."""
    days, flags, labels = zip(*rows, strict=True)
    dates = [date(2020, 1, 31) + timedelta(days=day) for day in days]
    return pl.DataFrame({"day": dates, "flag": flags, "label": labels})


def peer_figures(detector, table):
    verdicts, is_attack = detector.score(table), table["label"] != "benign"
    return {
        "rows": table.height,
        "attacks": is_attack.sum(),
        "accuracy": metrics.accuracy_score(is_attack, verdicts["alert"]),
        "detection_rate": metrics.recall_score(is_attack, verdicts["alert"]),
        "false_alarm_rate": verdicts["alert"].filter(~is_attack).mean(),
        "precision": metrics.precision_score(is_attack, verdicts["alert"]),
        "f1": metrics.f1_score(is_attack, verdicts["alert"]),
        "auc": metrics.roc_auc_score(is_attack, verdicts["score"]),
        "average_precision": metrics.average_precision_score(is_attack, verdicts["score"]),
        "macro_f1": metrics.f1_score(table["label"], verdicts["predicted"], average="macro"),
    }


def test_figures_equal_scikit_learns_overall_and_per_period(forest, drifting):
    future = drifting[1]
    result = ds.evaluate(forest, future, period="year")
    assert result.figures() == pytest.approx(peer_figures(forest, future))
    in_2023 = future.filter(future["seen"].dt.year() == 2023)
    assert result.periods["2023"].figures() == pytest.approx(peer_figures(forest, in_2023))
    peer = metrics.classification_report(
        future["label"], forest.score(future)["predicted"], output_dict=True
    )
    for name, own in result.per_class().items():
        assert (own["precision"], own["recall"], own["f1"], own["rows"]) == pytest.approx(
            tuple(peer[name].values())
        )


def test_batches_and_files_change_nothing(forest, drifting, tmp_path, monkeypatch):
    future = drifting[1].sample(fraction=1, shuffle=True, seed=0)
    whole = ds.evaluate(forest, future, group="stable_1", attack_share=0.1).to_dict()
    future[:2500].write_csv(tmp_path / "a.csv")
    future[2500:].write_parquet(tmp_path / "b.parquet")
    monkeypatch.setattr(stream, "_BATCH_ROWS", 700)
    np.testing.assert_equal(
        ds.evaluate(forest, tmp_path, group="stable_1", attack_share=0.1).to_dict(), whole
    )


def test_past_the_limit_only_the_curves_are_rounded(drifting, monkeypatch):
    detector = ds.fit(drifting[0].drop("seen"), method="all", model="naive-bayes", jobs=1)
    future = drifting[1].drop("seen")
    exact = ds.evaluate(detector, future)
    monkeypatch.setattr(stream, "_BATCH_ROWS", 500)
    monkeypatch.setattr(figures, "MAX_LINES", 4000)
    rounded = ds.evaluate(detector, future)
    assert len(rounded.curve.thresholds) < 4000 < len(exact.curve.thresholds)
    assert (rounded.confusion == exact.confusion).all()
    assert rounded.figures() == pytest.approx(exact.figures(), abs=2e-3)


def test_area_under_time():
    assert area_under_time([1.0, 0.8, 0.2]) == pytest.approx(0.7)
    assert np.isnan(area_under_time([0.9]))


def test_aut_skips_and_names_periods_that_lack_a_class(flagger):
    caught, missed, quiet = (1, "insider"), (0, "insider"), (0, "normal")
    days = {1: [caught, quiet], 2: [quiet], 3: [caught, missed, quiet], 4: [missed, quiet]}
    table = rows_of(*((day, *row) for day, rows in days.items() for row in rows))
    result = ds.evaluate(flagger, table, period="day", attack_share=0.5)
    assert result.aut()["detection_rate"] == pytest.approx(0.5)
    assert [(each.constraint, each.message) for each in result.breaches] == [
        ("C2", "no attack rows in '2020-02-02'")
    ]


@pytest.mark.parametrize(("first_day", "broken"), [(-3, ["C1"]), (0, ["C1"]), (1, [])])
def test_a_row_as_old_as_the_last_training_row_breaks_c1(flagger, first_day, broken):
    table = rows_of((first_day, 1, "insider"), *[(first_day, 0, "normal")] * 9)
    assert [each.constraint for each in ds.evaluate(flagger, table).breaches] == broken


@pytest.mark.parametrize(("attack_day", "order"), [(2, "earlier"), (20, "later")])
def test_c2_is_checked_both_ways(flagger, attack_day, order):
    table = rows_of(*[(attack_day, 1, "insider")] * 5, *[(10, 0, "normal")] * 45)
    (breach,) = ds.evaluate(flagger, table, period="month").breaches
    assert breach.message == f"every attack is {order} than every benign row in '2020-02'"


def test_precision_at_the_stated_attack_share(flagger):
    attacks = [(1, flag, "insider") for flag in (1, 1, 1, 1, 0)]
    table = rows_of(*attacks, (1, 1, "normal"), *[(1, 0, "normal")] * 49)
    result = ds.evaluate(flagger, table, attack_share=0.01)
    assert result.precisions() == {0.01: pytest.approx(0.008 / (0.008 + 0.99 * 0.02))}
    assert [each.constraint for each in result.breaches] == ["C3"]


def test_rows_seen_in_training_are_counted_and_set_apart(forest, drifting):
    past, future = drifting
    overlap = ds.evaluate(forest, pl.concat([past[:300], future[:900]])).overlap
    assert (overlap.n_seen, overlap.n_checked) == (300, 1200)
    assert overlap.unseen.figures() == ds.evaluate(forest, future[:900]).figures()
    assert ds.evaluate(forest, past[:300]).overlap.unseen is None


def test_insiders_caught_their_delays_and_false_alerts(flagger):
    log = {
        "slow": [(1, 0, "insider"), (2, 0, "insider"), (4, 1, "insider")],
        "quick": [(2, 1, "insider"), (3, 1, "insider")],
        "missed": [(1, 1, "normal"), (3, 0, "insider")],
        "unlucky": [(1, 1, "normal"), (5, 1, "normal")],
        "quiet": [(2, 0, "normal")],
    }
    table = pl.concat(rows_of(*rows).with_columns(user=pl.lit(user)) for user, rows in log.items())
    found = ds.evaluate(flagger, table, group="user").entities
    assert (found.total, found.malicious, found.caught, found.falsely_alerted) == (5, 3, 2, 1)
    delays = [(each.name, each.days_to_first_alert) for each in found.attackers]
    assert delays == [("missed", None), ("slow", 3), ("quick", 0)]
    assert found.median_days_to_first_alert == 1.5
    assert found.false_alerts_per_1000_per_day == 1000 * 3 / (5 * 5)
    undated = ds.evaluate(flagger, table.drop("day"), group="user").entities
    assert undated.caught == 2
    assert np.isnan(undated.false_alerts_per_1000_per_day)


def test_the_hosts_of_flows_are_named_by_their_column():
    flows = pl.DataFrame(
        {
            "ts": np.arange(300) + 1.7e9,
            "id.orig_h": ["10.0.0.1", "10.0.0.2"] * 150,
            "id.orig_p": 40_000,
            "id.resp_h": "10.0.0.9",
            "id.resp_p": [80, 23] * 150,
            "proto": "tcp",
            "duration": 1.0,
            "orig_ip_bytes": np.arange(300) % 7 + 40,
            "resp_ip_bytes": 40,
            "orig_pkts": 1,
            "resp_pkts": 1,
            "conn_state": "SF",
            "label": ["benign", "scan"] * 150,
        }
    )
    detector = ds.fit(flows, extract="flows", method="all", model="naive-bayes")
    assert ds.evaluate(detector, flows).entities.column == "source"


def test_an_id_is_one_entity_whatever_its_type(flagger, tmp_path):
    for name, ids in (("a", [7, 8]), ("b", [7.0, None])):
        table = pl.DataFrame({"flag": [1, 0], "label": ["insider", "normal"], "user": ids})
        table.write_parquet(tmp_path / f"{name}.parquet")
    found = ds.evaluate(flagger, tmp_path, group="user").entities
    assert (found.total, [each.name for each in found.attackers]) == (2, ["7"])


def test_base_learners_stand_beside_the_stack(drifting):
    past, future = drifting[0][:900].drop("seen"), drifting[1][:600]
    stack = ds.fit(past, method="scenario-stack", jobs=1)
    result = ds.evaluate(stack, future)
    parts, learners = stack.model.parts(stack.encoder.encode(future)), result.learners()
    assert list(learners) == [*parts, "stack"]
    is_attack = (future["label"] != "benign").to_numpy()
    for name, scores in parts.items():
        assert learners[name]["auc"] == pytest.approx(metrics.roc_auc_score(is_attack, scores))
        assert learners[name]["specificity"] == pytest.approx((scores[~is_attack] <= 0.5).mean())
    assert learners["stack"]["sensitivity"] == result.alerts.detection_rate


@pytest.mark.parametrize(
    ("column", "benign", "attack", "keywords"),
    [
        (" Label", "NORMAL ", "Insider", {}),
        ("class", "benign", "anomaly", {}),
        ("target", 0, 1, {}),
        ("target", False, True, {}),
        ("verdict", "clean", "dirty", {"label": "verdict", "benign": "clean"}),
        ("label", "insider", "normal", {"benign": "insider"}),
    ],
)
def test_other_names_for_labels_and_classes(flagger, column, benign, attack, keywords):
    table = pl.DataFrame({"flag": [1, 1, 0, 0, 0, 1], column: [attack] * 3 + [benign] * 3})
    result = ds.evaluate(flagger, table, **keywords)
    assert result.figures()["accuracy"] == result.figures()["macro_f1"] == pytest.approx(2 / 3)
    assert [each["f1"] for each in result.per_class().values()] == pytest.approx([2 / 3] * 2)
    assert not result.periods


def test_new_classes_are_attacks_and_unlabelled_rows_are_counted(flagger):
    labels = ["insider", "fraud", "fraud", "normal", "unknown", None]
    result = ds.evaluate(flagger, pl.DataFrame({"flag": [1, 1, 0, 0, 1, 1], "label": labels}))
    assert (result.new_classes, result.n_unlabelled, result.alerts.n_rows) == (["fraud"], 2, 4)
    assert result.per_class()["fraud"]["alerted"] == 0.5
    assert result.per_class()["fraud"]["recall"] == 0


def test_attacks_alone_leave_false_alarms_undefined(flagger):
    result = ds.evaluate(flagger, pl.DataFrame({"flag": [1, 0, 0], "label": ["fraud"] * 3}))
    assert result.alerts.detection_rate == pytest.approx(1 / 3)
    assert np.isnan([result.alerts.false_alarm_rate, result.curve.auc]).all()


@pytest.mark.parametrize(
    ("columns", "keywords", "message"),
    [
        ({"label": ["insider", "clean"]}, {}, "name it with --benign"),
        ({"label": ["insider", "normal"]}, {"benign": "ok"}, "no row has the benign class 'ok'"),
        ({"label": ["unknown", ""]}, {}, "no labelled row"),
        ({}, {}, "no label column"),
        ({"verdict": ["a", "b"]}, {}, "--label. Candidates: 'verdict'"),
        ({"label": [1, 0]}, {"time": "when"}, "no column 'when'"),
        ({"label": [1, 0]}, {"period": "day"}, "needs a time column"),
        ({"label": [1, 0]}, {"period": "moon"}, "no period 'moon'"),
        ({"label": [1, 0]}, {"attack_share": 5}, "between 0 and 1"),
        ({"label": [1, 0]}, {"false_alarm_rate": 1e-6}, "held-out benign rows"),
    ],
)
def test_refusals(flagger, columns, keywords, message):
    with pytest.raises(ds.InputError, match=message):
        ds.evaluate(flagger, pl.DataFrame({"flag": [1, 0], **columns}), **keywords)


def test_the_command(cli, forest, forest_file, drifting, tmp_path):
    drifting[1].write_ndjson(tmp_path / "future.jsonl")
    arguments = "evaluate", forest_file, tmp_path / "future.jsonl", "--false-alarm-rate", 0.05
    result = cli(*arguments, "--json").json
    alerts = forest.score(drifting[1], false_alarm_rate=0.05)["alert"]
    assert result["detection_rate"] == alerts.filter(drifting[1]["label"] != "benign").mean()
    assert {"accuracy", "false_alarm_rate", "precision", "f1", "auc", "macro_f1"} < set(result)
    assert set(result["per_class"]) == {"benign", "worm", "spy"}
    assert result["periods"][0]["period"] == "2022-01"
    text = cli(*arguments, "--group", "stable_1").out
    assert all(word in text for word in ("2023-12", "AUT", "caught 4 of the 4", "C3"))


def test_analysis_needs_no_training_library():
    code = "import sys, driftsieve as ds; ds.evaluate, ds.drift; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "xgboost"} & set(loaded)


def test_nsl_kdd_as_arff_and_as_text(real_data):
    folder = real_data / "network/nsl-kdd"
    detector = ds.fit(folder / "KDDTrain+_20Percent.arff.xz", method="all", model="naive-bayes")
    arff, text = (ds.evaluate(detector, folder / f"KDDTest+.{end}.xz") for end in ("arff", "txt"))
    assert arff.figures() == pytest.approx(text.figures())
    assert len(text.per_class()) == 38
