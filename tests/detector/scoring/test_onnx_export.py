from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.methods.auto.blends import blend_learner
from driftsieve.models.composite import BlendModel, OnColumns
from driftsieve.models.prototypes import Embedding, PrototypeModel


def run_onnx(path, table):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    feed = {}
    for name, entry in zip(table.columns, session.get_inputs(), strict=True):
        is_text = entry.type == "tensor(string)"
        column = table[name].fill_null("") if is_text else table[name].cast(pl.Float32)
        feed[entry.name] = column.to_numpy()[:, None]
    return session.run(["score"], feed)[0], session


def assert_same_scores(detector, table, tmp_path):
    ds.export_onnx(detector, tmp_path / "model.onnx")
    scores, session = run_onnx(tmp_path / "model.onnx", table[detector.features])
    np.testing.assert_allclose(scores, detector.score(table)["score"], atol=1e-4, rtol=0)
    return session


@pytest.fixture
def odd_flows(flows):
    return flows.with_columns(
        flows["rate"].scatter(range(6), [None, np.nan, np.inf, -np.inf, 1e35, 0.0]),
        flows["size"].scatter(range(6, 9), [-np.inf, np.inf, -2.0]),
        flows["proto"].scatter(range(10, 14), ["unseen", None, "ICMP", "Tcp"]),
    )


@pytest.mark.parametrize("two_classes", [False, True])
@pytest.mark.parametrize("model", ["forest", "linear", "boosted", "auto"])
def test_scores_match_under_onnxruntime(fitted, odd_flows, tmp_path, model, two_classes):
    detector = fitted(model, two_classes=two_classes)
    session = assert_same_scores(detector, odd_flows, tmp_path)
    assert [each.name for each in session.get_inputs()] == detector.features
    assert float(session.get_modelmeta().custom_metadata_map["threshold"]) == detector.threshold


def test_words_for_a_missing_category_are_known(flows, tmp_path):
    table = flows.select("label", proto=pl.when(pl.col("label") == "benign").then(pl.lit("NA")))
    table = table.with_columns(pl.col("proto").fill_null(flows["proto"]))
    assert_same_scores(ds.fit(table, method="all", model="linear", use="proto"), table, tmp_path)


def test_models_made_of_models(fitted, odd_flows, tmp_path):
    members = [fitted(model).model for model in ("forest", "linear", "boosted")]
    blend = BlendModel(members, np.array([0.5, 0.2, 0.3]), np.array([1e-2, 1e-4, 1e-6]))
    backwards = np.arange(4)[::-1]
    detector = replace(
        fitted(), encoder=fitted().encoder.take(backwards), model=OnColumns(blend, backwards)
    )
    assert_same_scores(detector, odd_flows, tmp_path)


def test_columns_may_have_any_name(flows, tmp_path):
    table = flows.drop("user").rename({"rate": "score", "size": "_Concat1", "noise": "a b/\u00e9"})
    assert_same_scores(ds.fit(table, method="all", model="linear"), table, tmp_path)


def test_the_command_exports_or_refuses(cli, fitted, model_file, tmp_path):
    assert cli("export", model_file, "-o", tmp_path / "a.onnx", "--json").json["threshold"] == 0.5
    fitted("naive-bayes").save(model_file)
    ran = cli("export", model_file, "-o", tmp_path / "b.onnx")
    assert ran.status == 2 and "'naive-bayes' cannot be exported" in ran.err
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["a.onnx"]


@pytest.mark.parametrize("model", ["forest", "linear", "boosted"])
def test_scores_match_on_nsl_kdd(real_data, tmp_path, model):
    table = ds.read_table(real_data / "network/nsl-kdd/KDDTest+.txt.xz")
    detector = ds.fit(table.head(1000), method="all", model=model, jobs=1)
    gaps = pl.when(pl.int_range(pl.len()) % 7 > 0).then(pl.col("src_bytes", "flag"))
    assert_same_scores(detector, table.with_columns(gaps), tmp_path)


def test_a_blend_with_every_member_is_exported_and_saved(flows, odd_flows, tmp_path):
    detector = ds.fit(
        flows, method="all", model=blend_learner(np.array([0.5, 0.2, 0.2, 0.1, 2])), ignore="user"
    )
    assert detector.model.detect.models[-1].kind == "novelty"
    assert_same_scores(detector, odd_flows, tmp_path)
    detector.save(tmp_path / "model.sieve")
    assert ds.load(tmp_path / "model.sieve").score(odd_flows).equals(detector.score(odd_flows))


@pytest.mark.parametrize("k", [1, 40])
def test_distances_to_prototypes_are_exported_and_saved(fitted, flows, odd_flows, tmp_path, k):
    detector = fitted(two_classes=True)
    rows = detector.encoder.encode(odd_flows[6:300].select(detector.features))
    detector = replace(detector, model=PrototypeModel.of(Embedding.fit(rows), rows, k))
    assert_same_scores(detector, odd_flows, tmp_path)
    detector.save(tmp_path / "model.sieve")
    assert ds.load(tmp_path / "model.sieve").score(flows).equals(detector.score(flows))


def test_the_graph_has_the_model_for_a_short_past_too(tmp_path):
    rng, steps = np.random.default_rng(0), np.arange(1200)
    is_bad = rng.random(1200) < 0.1
    files = (1 + 2 * is_bad) * (5 + steps % 20) + rng.random(1200)
    days = pl.DataFrame({"user": steps % 20, "day": steps // 20, "files": files, "label": is_bad})
    roles, options = {"group": "user", "time": "day"}, {"method": "all", "model": "linear"}
    detector = ds.fit(days, extract="history", false_alarm_rate=0.05, **roles, **options)
    ds.export_onnx(detector, path := tmp_path / "model.onnx")
    table, names = ds.extract_history(days, **roles), [i.name for i in onnx.load(path).graph.input]
    assert names[-1] == "past_steps"
    scores = run_onnx(path, table[names])[0]
    np.testing.assert_allclose(scores, detector.score(table)["score"], atol=1e-4, rtol=0)
