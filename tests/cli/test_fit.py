import numpy as np
import polars as pl
import pytest

import driftsieve as ds

TABLE = ds.make_drifting(2500, attacks=("worm", "bot"), n_noise=4)


@pytest.fixture
def flows(tmp_path):
    TABLE.write_csv(tmp_path / "flows.csv")
    return tmp_path / "flows.csv"


def test_fit_info_score_and_evaluate_agree_with_python(cli, flows, tmp_path):
    model = tmp_path / "model.sieve"
    fitted = cli("fit", flows, "--time", "seen", "--max-features", 4, "-o", model, "--json").json
    detector = ds.fit(TABLE, time="seen", max_features=4)
    described = cli("info", model, "--json").json
    assert fitted["features"] == described["features"] == detector.features
    assert (described["classes"], described["threshold"]) == (["benign", "bot", "worm"], 0.5)
    assert fitted["evaluations"] > 0

    TABLE.select(detector.features[::-1]).write_parquet(tmp_path / "new.parquet")
    assert cli("score", model, tmp_path / "new.parquet", "-o", tmp_path / "out.parquet").status == 0
    verdicts = pl.read_parquet(tmp_path / "out.parquet")
    assert verdicts.equals(detector.score(TABLE))
    assert (verdicts["alert"] == (verdicts["predicted"] != "benign")).all()
    accuracy = (verdicts["alert"] == (TABLE["label"] != "benign")).mean()
    assert cli("evaluate", model, flows, "--json").json["accuracy"] == accuracy > 0.9


def test_the_summary_has_features_figures_and_what_was_left_out(cli, tmp_path):
    TABLE.with_columns(site=pl.lit("hq")).write_csv(tmp_path / "flows.csv")
    out = cli("fit", tmp_path / "flows.csv", "-o", tmp_path / "model.sieve").out
    for words in ("stable_3", "held-out rows", "all 16 features", "false-alarm rate", "'site'"):
        assert words in out


@pytest.mark.parametrize("method", ["auto", "fesa", "genetic", "info-gain"])
def test_select_honours_its_options(cli, flows, tmp_path, method):
    (tmp_path / "costs.csv").write_text("feature,cost\nfading_*,10\n")
    settings = ["--set", "n_trees=3"] * (method == "fesa")
    limits = ["--max-features", 3, "--require", "noise_2", "--costs", tmp_path / "costs.csv"]
    chosen = cli(
        "select",
        flows,
        "--method",
        method,
        *settings,
        *limits,
        "--max-cost",
        5,
        "--ignore",
        "stable_*",
        "--json",
    ).json["features"]
    assert [name.split("_")[0] for name in chosen] == ["redundant", "redundant", "noise"]


def test_figures_on_noise_show_that_nothing_was_learned():
    rng = np.random.default_rng(0)
    noise = pl.from_numpy(rng.normal(size=(700, 300))).with_columns(label=rng.integers(2, size=700))
    copied = pl.concat([noise] * 3)
    result = ds.fit(
        copied, method="genetic", max_features=10, model="forest", settings={"model": "naive-bayes"}
    ).fit_result
    assert result.held_out.curve.auc == pytest.approx(0.5, abs=0.13)


def test_the_same_seed_gives_the_same_file_on_any_thread_count(tmp_path):
    table = TABLE.with_columns(stable_3=pl.col("stable_3") * pl.col("noise_3").sign())
    for jobs in (1, 3):
        ds.fit(table, time="seen", jobs=jobs, model="boosted").save(tmp_path / str(jobs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


def test_whole_number_labels_are_predicted_as_whole_numbers():
    table = TABLE.with_columns(label=(pl.col("label") != "benign").cast(pl.Int8))
    assert (ds.fit(table).score(table)["predicted"] == table["label"]).mean() > 0.95


def test_numbered_classes_are_all_shown_alike(cli, tmp_path):
    numbers = pl.col("label").replace_strict({"benign": 0, "bot": 1, "worm": 2})
    TABLE.with_columns(numbers).write_csv(tmp_path / "flows.csv")
    out = cli("fit", tmp_path / "flows.csv", "--method", "cfs", "-o", tmp_path / "m").out
    assert "Benign: '0'. Attacks: '1', '2'." in out


@pytest.mark.parametrize(
    ("method", "setting", "model"),
    [
        ("scenario-stack", "cv=2", "forest stack"),
        ("scenario-stack", 'model=["linear", "knn", "forest"]', "linear+knn stack"),
        ("do-ids", "max_evaluations=1", "forest vote"),
    ],
)
def test_a_method_with_its_own_model_names_it(cli, flows, tmp_path, method, setting, model):
    options = ["--method", method, "--set", setting, "--max-rows", 400]
    assert f"Model: {model}, from" in cli("fit", flows, *options, "-o", tmp_path / "m").out


def test_a_long_table_is_sampled_and_the_summary_says_so(cli, flows, tmp_path):
    out = cli("fit", flows, "--max-rows", 500, "-o", tmp_path / "model.sieve").out
    assert "rows of 2,500, rare classes whole" in out


def test_a_wide_svmlight_file_is_fitted_sparse(cli, tmp_path):
    rng = np.random.default_rng(0)
    lines = [
        f"{row % 2} {1 + row % 2 * (row % 10 != 1)}:1 "
        + " ".join(f"{i}:1" for i in sorted(3 + rng.choice(60_000, 9, replace=False)))
        for row in range(3000)
    ]
    (tmp_path / "wide.svm").write_text("\n".join(lines))
    assert cli("select", tmp_path / "wide.svm", "--json").json["features"] == ["f1", "f2"]


FEW_ATTACKS = pl.concat([TABLE.filter(label="benign"), TABLE.filter(label="worm").head(3)])


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (TABLE.write_csv(), ["--label", "lable"], "no column 'lable'; did you mean 'label'"),
        (TABLE.rename({"label": "kind"}).write_csv(), [], "--label. Candidates: 'kind'"),
        (TABLE.write_csv().replace("benign", "fine"), [], "--benign. Candidates: 'bot', 'fine'"),
        (TABLE.filter(label="benign").write_csv(), [], "only one class, 'benign'"),
        (FEW_ATTACKS.write_csv(), [], "3 of the attack class 'worm'"),
        ("", [], "is empty"),
        (TABLE.write_csv() + "1,2\n", [], "line 2502"),
        (TABLE.write_csv(), ["--method", "fessa"], "did you mean 'fesa'"),
        (TABLE.write_csv(), ["--method", "fesa", "--set", "generations=x"], "generations must be"),
        (TABLE.write_csv(), ["--max-features", 0], "error: --max-features must be"),
        (TABLE.write_csv(), ["--max-cost", -1], "error: --max-cost must be"),
        (TABLE.write_csv(), ["--set", "max_features=0"], "error: max_features must be"),
        (TABLE.write_csv(), ["--false-alarm-rate", 1], "0.01 is 1%"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_bad_input_is_named_and_leaves_the_old_model_alone(cli, tmp_path, content, options, words):
    (tmp_path / "in.csv").write_text(content)
    (tmp_path / "model.sieve").write_text("earlier")
    ran = cli("fit", tmp_path / "in.csv", "-o", tmp_path / "model.sieve", *options)
    assert (ran.status, ran.out) == (2, "") and words in ran.err.replace("2,502", "2502")
    assert (tmp_path / "model.sieve").read_text() == "earlier"


def test_the_model_never_overwrites_its_own_data(cli, flows):
    assert cli("fit", flows, "-o", flows).status == 2
    assert pl.read_csv(flows).height == TABLE.height


def test_nsl_kdd_beats_a_forest_on_all_features(cli, real_data, tmp_path):
    folder, model = real_data / "network/nsl-kdd", tmp_path / "nsl.sieve"
    fitted = cli(
        "fit", folder / "KDDTrain+.txt.xz", "--max-features", 16, "-o", model, "--json"
    ).json
    assert len(fitted["features"]) <= 16 and "difficulty" not in fitted["features"]
    assert cli("evaluate", model, folder / "KDDTest+.txt.xz", "--json").json["accuracy"] >= 0.778


def test_fesa_on_dated_ransomware(cli, real_data, tmp_path):
    data = real_data / "malware/mlran/mlran_dated.csv.xz"
    fitted = cli(
        "fit", data, "--time", "first_seen", "--method", "fesa", "-o", tmp_path / "m", "--json"
    ).json
    assert len(fitted["features"]) == 32 and fitted["held_out"]["auc"] > 0.95
