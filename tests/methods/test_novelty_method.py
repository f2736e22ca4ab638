import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds
from driftsieve.data.matrix import Matrix
from driftsieve.learners.prototypes import (
    N_BLOCKS,
    block_numbers,
    left_out_scores,
    without_outbreak,
)
from driftsieve.models.prototypes import Embedding, PrototypeModel


def traffic(n_rows, n_attacks=0, seed=0):
    """Synthetic flows. The attacks are near copies of each other, as those of a scan are."""
    rng = np.random.default_rng(seed)
    is_attack = rng.permutation(n_rows) < n_attacks
    service = rng.choice(["dns", "http", "ssh"], n_rows, p=[0.5, 0.4, 0.1])
    size = rng.lognormal(np.where(service == "dns", 4, 8), 0.7)
    return pl.DataFrame(
        {
            "size": np.where(is_attack, 0, size).round(),
            "packets": np.where(is_attack, 400, 1 + size // 500) + rng.poisson(2, n_rows),
            "service": np.where(is_attack, "telnet", service),
            "resets": np.zeros(n_rows, int),
            "label": np.where(is_attack, "scan", "benign"),
        }
    )


FUTURE = traffic(10_000, 500, seed=1)


def fit(rows, **keywords):
    return ds.fit(rows, method="novelty", jobs=1, **keywords)


@pytest.fixture(scope="module")
def detector():
    return fit(traffic(3000).drop("label"))


@pytest.mark.parametrize("n_attacks", [0, 60])
@pytest.mark.parametrize("seed", range(3))
def test_unlabelled_rows_keep_the_budget_and_a_few_attacks_do_not_become_normal(n_attacks, seed):
    detector = fit(traffic(6000, n_attacks).drop("label"), false_alarm_rate=0.02, seed=seed)
    alerts = ds.evaluate(detector, FUTURE).alerts
    assert alerts.detection_rate == 1 and 0.002 < alerts.false_alarm_rate < 0.03


def test_without_trimming_they_do_become_normal():
    detector = fit(traffic(6000, 60).drop("label"), settings={"trim": 0})
    assert ds.evaluate(detector, FUTURE).alerts.detection_rate < 0.1


def test_labelled_attacks_only_give_figures():
    rows = traffic(3000, 900)
    both, benign = fit(rows), fit(rows.filter(label="benign"))
    assert both.threshold == benign.threshold
    assert both.score(FUTURE).equals(benign.score(FUTURE))
    figures = both.training["held_out"]
    assert (figures["attacks"], figures["detection_rate"]) == (900, 1)


def test_a_count_that_was_always_zero_is_kept_and_is_the_reason(detector):
    rows = FUTURE.filter(label="benign").head(20).with_columns(resets=30)
    verdicts = detector.score(rows, explain=True)
    assert verdicts["predicted"].unique().to_list() == ["novel"]
    assert verdicts["reason_1"].unique().to_list() == ["resets"]


def test_a_run_of_a_new_category_alerts(detector):
    rows = FUTURE.filter(label="benign").with_columns(service=pl.lit("irc"))
    assert detector.score(rows)["alert"].fill_null(False).all()


def test_with_times_later_rows_are_judged():
    rows = traffic(3000).with_columns(day=pl.date(2024, 1, 1 + pl.int_range(3000) // 100))
    grown = rows.with_columns(size=pl.col("size") * (1 + 99 * (pl.col("day").dt.day() > 24)))
    steady, moved = (fit(each, time="day").training for each in (rows, grown))
    assert "600 rows from 2024-01-25" in steady["held_out_rows"]
    assert steady["held_out"]["false_alarm_rate"] < 0.03 < moved["held_out"]["false_alarm_rate"]


def test_the_command_its_file_report_and_export(cli, tmp_path):
    rows, model, page = tmp_path / "rows.csv", tmp_path / "a.sieve", tmp_path / "a.html"
    traffic(1000).drop("label").write_csv(rows)
    ran = cli("fit", rows, "--method", "novelty", "-o", model, "--report", page)
    assert ran.status == 0 and "(1% false alarms)" in ran.out and "n/a" not in ran.out
    assert "Rows without a label count as benign" in page.read_text()
    assert cli("export", model, "-o", tmp_path / "a.onnx").status == 0
    table = FUTURE.drop("label").head(500).cast({pl.Int64: pl.Float32, pl.Float64: pl.Float32})
    feed = {each.name: each.to_numpy()[:, None] for each in table}
    (scores,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, feed)
    np.testing.assert_allclose(scores, ds.load(model).score(table)["score"], atol=1e-5)


def test_threads_and_the_number_of_prototypes():
    rows, few = traffic(3000), {"n_prototypes": 100}
    one, two = (ds.fit(rows, method="novelty", settings=few, jobs=n) for n in (1, 2))
    assert one.model.prototypes.shape[1] == 100 and one.score(FUTURE).equals(two.score(FUTURE))


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        (traffic(150), {}, "takes 199 benign or unlabelled rows, and there are 150"),
        (traffic(500, 500), {}, "no row is benign or unlabelled.*--benign"),
        (traffic(500), {"label": "verdict"}, "verdict"),
        (traffic(500), {"max_features": 2}, "--max-features does not go with"),
        (traffic(500), {"model": "forest"}, "--model does not go with"),
        (traffic(500), {"settings": {"trim": 2}}, "trim is a share"),
    ],
)
def test_refusals(rows, keywords, message):
    with pytest.raises(ds.InputError, match=message):
        fit(rows, **keywords)


def test_an_ignored_label_is_none():
    training = fit(traffic(500, 500), ignore="label").training
    assert (training["rows"], training["held_out"]["attacks"]) == (500, 0)


def test_left_out_scores_are_those_of_a_model_without_the_stretch():
    values = np.random.default_rng(0).poisson(3, (200, 3))
    rows, stretches = Matrix.of_numbers(values), block_numbers(200)
    embedding = Embedding.fit(rows)
    model = PrototypeModel.of(embedding, Matrix.of_numbers(np.unique(values, axis=0)))
    plain = [
        PrototypeModel.of(embedding, Matrix.of_numbers(values[stretches != each])).scores(
            Matrix.of_numbers(values[stretches == each]), 0
        )
        for each in range(N_BLOCKS)
    ]
    np.testing.assert_allclose(left_out_scores(model, rows, 1), np.concatenate(plain), atol=1e-6)


def test_one_outbreak_among_few_rows_does_not_set_the_threshold():
    rows = pl.concat([traffic(400), traffic(15, 15), traffic(400, seed=2)]).drop("label")
    alerts = ds.evaluate(fit(rows), FUTURE).alerts
    assert alerts.detection_rate == 1 and alerts.false_alarm_rate < 0.015


@pytest.mark.parametrize(
    ("places", "high", "n_left"),
    [
        (range(100, 112), 0.9, 988),
        (range(0, 960, 80), 0.9, 1000),  # spread over time
        (range(100, 112), 0.55, 1000),  # no gap
        (range(100, 130), 0.9, 1000),  # too many
    ],
)
def test_what_counts_as_an_outbreak(places, high, n_left):
    scores = np.random.default_rng(0).uniform(0.1, 0.5, 1000)
    scores[places] = high
    assert len(without_outbreak(scores, 0.02)) == n_left


def test_the_estimator_keeps_scikit_learns_conventions():
    results = check_estimator(ds.NoveltyDetector(), on_skip=None)
    assert "failed" not in {result["status"] for result in results}


def test_the_estimator_takes_text_and_keeps_its_budget():
    estimator = ds.NoveltyDetector(false_alarm_rate=0.02).fit(traffic(3000, 20).drop("label"))
    is_outlier = estimator.predict(FUTURE.drop("label")) == -1
    is_attack = (FUTURE["label"] == "scan").to_numpy()
    assert is_outlier[is_attack].all() and is_outlier[~is_attack].mean() < 0.03
