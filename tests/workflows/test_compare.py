import json
import pickle
import re

import numpy as np
import polars as pl
import pytest
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import ExtraTreeClassifier

import driftsieve as ds
from driftsieve.detector.calibration import Calibration
from driftsieve.workflows import prepare
from driftsieve.workflows.compare import comparison as workflow

FAST = {"time": "seen", "model": "naive-bayes", "folds": 3}


@pytest.fixture(scope="module")
def table():
    return ds.make_drifting(800, n_noise=6, n_fading=0)


@pytest.fixture
def file(table, tmp_path):
    table.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


@pytest.fixture
def jobs(monkeypatch):
    """The rows and job of each run, which gets them through pickle as a worker would."""
    seen, run_fold = [], workflow.run_fold

    def spy(*arguments):
        seen.append(pickle.loads(pickle.dumps(arguments)))
        return run_fold(*seen[-1])

    monkeypatch.setattr(workflow, "run_fold", spy)
    return seen


class Raises(SelectKBest):
    def fit(self, X, y):
        raise self.score_func("broken")


def test_all_get_the_same_past_to_future_folds(table, jobs):
    found = ds.compare(table, ["info-gain", SelectKBest(k=2), SelectKBest(k=4)], **FAST)
    rows = ["info-gain", "SelectKBest", "SelectKBest 2", "all", "trivial"]
    assert [each.method for each in found.summaries] == rows
    assert [found[row].n_features for row in rows[1:]] == [2, 4, 14, 0]
    assert found["trivial"].mean["detection_rate"] == 0 and found["trivial"].difference.high < 0
    assert len({job.fold.test.tobytes() for _, job in jobs}) == 3
    for data, job in jobs:
        assert data.time[job.fold.train].max() < data.time[job.fold.test].min()


def test_groups_stay_apart_and_repeats_are_dealt_anew(table, jobs):
    users = table.with_columns(seen=pl.int_range(pl.len()) % 40)
    found = ds.compare(users, "all", group="seen", folds=2, repeats=2, seed=7, model="naive-bayes")
    assert found.table()["seed"].unique().sort().to_list() == [7, 8]
    assert len({job.fold.test.tobytes() for _, job in jobs}) == 4
    for data, job in jobs:
        assert not set(data.groups[job.fold.train]) & set(data.groups[job.fold.test])


def test_selecting_among_noise_looks_no_better_than_chance_and_is_unstable():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(100, 500))).with_columns(label=np.arange(100) % 2)
    found = ds.compare(noise, {"mine": SelectKBest(k=10)}, model="naive-bayes")
    mine = found["mine"]
    assert mine.mean["accuracy"] < 0.62  # selecting before the split gives about 0.8
    assert mine.stability < 0.6 and found["all"].stability == 1
    assert sum(mine.chosen.values()) == pytest.approx(10) and min(mine.chosen.values()) == 0.2


def test_a_test_table_gives_scikit_learns_figures(table):
    numbers = table.select("stable_3", "stable_4", "label")
    train, test = numbers[:500], numbers[500:]
    test = test.with_columns(
        label=pl.when(pl.int_range(pl.len()) < 9).then(pl.lit("new")).otherwise("label")
    )
    shouted = test.select(pl.col("label").str.to_uppercase(), "stable_4", "stable_3")
    found = ds.compare(train, "info-gain", test=shouted, model="naive-bayes", max_features=1)
    predicted = GaussianNB().fit(train[:, :2], train["label"]).predict(test[:, :2])
    expected = f1_score(test["label"], predicted, average="macro")
    assert found["all"].mean["macro_f1"] == pytest.approx(expected)
    gain = found["info-gain"].difference
    assert gain.low < gain.mean < gain.high and found.seen_share == 0


def test_a_sparse_test_file_may_use_other_columns(tmp_path, monkeypatch):
    (tmp_path / "train.svm").write_text("".join(f"{i % 2} {1 + i % 2}:1 9:1\n" for i in range(40)))
    (tmp_path / "test.svm").write_text("0 1:1\n1 2:1 5:1\n1 1:1\n")
    for most_dense in (10**9, 0):
        monkeypatch.setattr(prepare, "_MOST_DENSE_CELLS", most_dense)
        found = ds.compare(
            tmp_path / "train.svm", SelectKBest(k=1), test=tmp_path / "test.svm", use="f*"
        )
        assert found["SelectKBest"].mean["detection_rate"] == 0.5


def test_folds_of_row_numbers_are_refused_for_a_sampled_table(table):
    with pytest.raises(ds.InputError, match="sampled"):
        ds.compare(table, "all", folds=[(np.arange(50), np.arange(50, 99))], max_rows=100)


def test_sizes_evaluations_and_parameters_can_be_set(table, jobs):
    found = ds.compare(
        table,
        ["genetic", "dr=genetic", SelectKBest(k=1), SelectKBest(k=9)],
        max_features=4,
        equal_size=True,
        max_evaluations=12,
        metric="auc",
        baseline="genetic",
        settings={"dr.metric": "accuracy", "dr.patience": 3, "patience": 2},
        **FAST,
    )
    assert {len(run.features) for run in found.runs if run.method not in ("all", "trivial")} == {4}
    assert 0 < found["dr"].evaluations <= 12
    inner = [job.method.selector for _, job in jobs[:2]]
    assert [(each.metric, each.patience) for each in inner] == [
        (ds.GeneticSelector().metric, 2),
        ("accuracy", 3),
    ]
    gain = found["dr"].mean["auc"] - found["genetic"].mean["auc"]
    assert found["dr"].difference.mean == pytest.approx(gain)


def test_an_unseeded_selector_repeats(table):
    selector = SelectFromModel(ExtraTreeClassifier())
    first, second = (ds.compare(table, selector, **FAST).table()["features"] for _ in range(2))
    assert first.equals(second) and selector.estimator.random_state is None


def test_a_failure_or_ctrl_c_loses_no_other_row(table):
    found = ds.compare(table, [Raises(OSError), "info-gain"], **FAST)
    assert (found["Raises"].n_failed, found["Raises"].error) == (3, "OSError: broken")
    assert found["info-gain"].n_runs == 3 and found.table()["error"].null_count() == 9
    found = ds.compare(table, ["info-gain", Raises(KeyboardInterrupt)], **FAST)
    assert found.interrupted and [run.method for run in found.runs] == ["info-gain"]


def test_a_checkpoint_spares_finished_runs_only(table, tmp_path, jobs):
    keywords = FAST | {"checkpoint": tmp_path / "c"}
    first = ds.compare(table, SelectKBest(k=2), **keywords)
    assert ds.compare(table, SelectKBest(k=2), **keywords).table().equals(first.table())
    assert len(jobs) == 9
    assert ds.compare(table, SelectKBest(k=3), **keywords)["SelectKBest"].n_features == 3
    assert len(jobs) == 12
    with pytest.raises(ds.InputError, match="other data"):
        ds.compare(table[1:], "all", **keywords)


def test_the_command_prints_and_writes(cli, file, tmp_path):
    common = ["compare", file, "--time", "seen", "--model", "naive-bayes", "--folds", 2]
    common += ["--methods", "info-gain,genetic", "--set", "genetic.population_size=1"]
    ran = cli(*common, "-o", tmp_path / "runs.csv")
    assert "genetic failed in 2 of 2 runs" in ran.out and ran.err.count("genetic failed") == 1
    written, runs = pl.read_csv(tmp_path / "runs.csv"), cli(*common, "--json").json["runs"]
    assert list(map(json.loads, written["features"])) == [run["features"] for run in runs]
    assert written["macro_f1"].to_list() == [run["figures"].get("macro_f1") for run in runs]


def test_a_period_across_two_folds_has_the_figures_of_its_rows(table, jobs):
    rows = table.select("stable_3", "stable_4", "label", "seen").sort("seen")
    found = ds.compare(rows, "all", period="year", **FAST)
    tested = []
    for (_, job), dates in zip(jobs[::2], found.folds, strict=True):
        train, test = rows[job.fold.train], rows[job.fold.test]
        predicted = GaussianNB().fit(train[:, :2], train["label"]).predict(test[:, :2])
        tested.append(test.with_columns(predicted=predicted))
        assert dates.train_to < dates.test_from and dates.test_to[:10] in str(test["seen"].max())
    years = pl.concat(tested).with_columns(year=pl.col("seen").dt.year()).partition_by("year")
    expected = [f1_score(each["label"], each["predicted"], average="macro") for each in years]
    assert sum(len(run.periods) for run in found.runs[::2]) > len(years) > 1
    assert [each["macro_f1"] for each in found["all"].periods] == pytest.approx(expected)
    assert [each["rows"] for each in found["all"].periods] == list(map(len, years))
    whole = np.compress([each["label"].n_unique() > 1 for each in years], expected)
    assert found["all"].aut["macro_f1"] == pytest.approx(np.trapezoid(whole) / (len(whole) - 1))


def test_a_test_table_has_periods_if_it_has_times(table):
    past, later = table.sort("seen")[:400], table.sort("seen")[400:]
    keywords = {"time": "seen", "model": "naive-bayes"}
    gaps = later.with_columns(seen=pl.when(pl.int_range(400) >= 10).then("seen"))
    found = ds.compare(past, "all", test=gaps, **keywords)
    assert sum(period["rows"] for period in found["all"].periods) == 390
    found = ds.compare(past, "all", test=later.drop("seen"), **keywords)
    assert (found.period, found.folds, found["all"].periods) == (None, [], [])


def test_a_metric_that_refuses_a_small_period_fails_no_run(table):
    def strict(model, X, y):
        if len(set(y)) < 2:
            raise ValueError("one class")
        return roc_auc_score(y, model.predict_proba(X)[:, 1])

    found = ds.compare(table[:200], "all", metric=strict, period="week", **FAST)["all"]
    assert not found.n_failed and found.aut[strict.__qualname__] == pytest.approx(found.aut["auc"])


def test_each_threshold_comes_from_training_rows_that_taught_nothing(jobs):
    rows = ds.make_drifting(3000, attacks=("a", "b")).select("stable_3", "stable_4", "label")
    found = ds.compare(rows, "all", false_alarm_rate=0.05, folds=2, model=GaussianNB())
    (_, job), run = jobs[0], found.runs[0]
    held, test = rows[job.parts.threshold_rows], rows[job.fold.test]
    assert np.isin(job.parts.threshold_rows, job.fold.train).all()
    taught = rows[np.setdiff1d(job.fold.train, job.parts.threshold_rows)]
    model = GaussianNB().fit(taught[:, :2], taught["label"])
    own, new = (model.predict_proba(each[:, :2])[:, :2].sum(axis=1) for each in (held, test))
    threshold = Calibration.of(own, (held["label"] != "benign").to_numpy()).threshold(0.05)
    assert run.threshold == pytest.approx(threshold, abs=1e-5)
    is_benign = (test["label"] == "benign").to_numpy()
    assert run.figures["false_alarm_rate"] == pytest.approx((new[is_benign] > threshold).mean())
    assert found["trivial"].mean["false_alarm_rate"] == 0


def test_folds_with_too_short_a_past_for_the_rate_are_left_out(table, caplog):
    found = ds.compare(table, "all", false_alarm_rate=0.02, **FAST)
    assert found.protocol == "2 of 3 past-to-future folds" and "left out 1" in caplog.text


def test_a_lead_in_every_period_is_clear_however_it_varies():
    rng = np.random.default_rng(0)
    y, days = rng.integers(2, size=1600), np.arange(1600)
    rising = y * np.where(days < 1200, 1.3, 4) + rng.normal(size=1600)
    rows = pl.DataFrame({"weak": y + rng.normal(size=1600), "rising": rising, "label": y})
    rows = rows.with_columns(seen=np.datetime64("2020-01-01") + days)
    weak = SelectKBest(lambda X, y: np.array([1.0, 0.0]), k=1)
    assert ds.compare(rows, {"weak": weak}, **FAST)["weak"].difference.high < 0


def test_several_tables_give_mean_ranks(cli, table, file, tmp_path):
    other = tmp_path / "other.site.csv"
    table.rename({"seen": "at", "label": "kind"}).reverse().write_csv(other)
    common = ["compare", file, other, "--separate", "--methods", "info-gain", "--max-features", 1]
    common += ["--model", "naive-bayes", "--time", "seen", "--folds", 2]
    assert "in the table 'other'" in cli(*common).err
    for own in ("time=at", "label=kind", "folds=3"):
        common += ["--per-table", f"other.{own}"]
    found = cli(*common, "--json", "-o", tmp_path / "runs.csv").json
    assert found["mean_ranks"] == {"all": 1, "info-gain": 2}
    assert [len(each["folds"]) for each in found["tables"].values()] == [2, 3]
    assert pl.read_csv(tmp_path / "runs.csv")["table"].to_list() == ["rows"] * 6 + ["other"] * 9
    common += ["--checkpoint", tmp_path / "c", "--metric", "false_alarm_rate"]
    assert "mean rank" in cli(*common, "--report", tmp_path / "r.html", "-o", tmp_path / "t.md").out
    assert "best mean rank" in (tmp_path / "r.html").read_text("utf-8")
    assert "| method | mean rank | rows | other |" in (tmp_path / "t.md").read_text("utf-8")


def test_a_method_that_fails_ranks_last_and_lower_can_be_better(table):
    methods = {"broken": Raises(OSError), "one": SelectKBest(k=1)}
    found = ds.compare_tables({"a": table}, methods, metric="false_alarm_rate", **FAST)
    by_rate = sorted(["one", "all"], key=lambda name: found["a"][name].mean["false_alarm_rate"])
    assert list(found.mean_ranks) == [*by_rate, "broken"]


def test_names_stay_text_in_latex_markdown_and_pages(table):
    from markdown_it import MarkdownIt

    name = "[a](b) *c_d_* | <i> &amp; \\input{x} 5% $^^5c$ #~`e` www.f.org\n"
    found = ds.compare_tables({name: table}, {name: "info-gain"}, baseline=name, **FAST)
    for result in (found, found[name]):
        parsed = MarkdownIt().enable(["table", "strikethrough"]).parse(ds.to_markdown(result))
        parts = [part for token in parsed for part in token.children or []]
        assert {part.type for part in parts} == {"text"}
        assert name.replace("\n", "\\n") in [part.content for part in parts]
        latex = ds.to_latex(result).partition("\n")[2]
        assert r"\textbackslash{}input\{x\} 5\% \$" in latex and r"\input" not in latex
        assert not re.search(r"(?<!\\)[%$#_^~<>|`]|^\[", latex, re.MULTILINE)
        assert "<i>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--methods", "fesaa"], "did you mean 'fesa'"),
        (["--methods", "all=cfs"], "are taken"),
        (["--methods", "a=cfs,a=mifs"], "two methods"),
        (["--set", "nothing=1"], "no parameter"),
        (["--set", "fesa.cv=2"], "no compared method"),
        (["--baseline", "fesa"], "no compared method"),
        (["--metric", "joy"], "no metric"),
        (["--equal-size"], "needs --max-features"),
        (["--repeats", 0], "at least 1"),
        (["--folds", 1], "too few folds"),
        (["--folds", 2, "--test", "x.csv"], "only one"),
        (["--max-features", 0], "every method failed"),
        (["-o", "runs.doc"], "'.tex'"),
        (["--period", "month"], "needs a time column"),
        (["--false-alarm-rate", "5"], "0.01 is 1%"),
        (["--false-alarm-rate", "0.01%"], "held-out benign rows"),
        (["--per-table", "rows.time=seen"], "needs --separate"),
        (["--separate", "--per-table", "time=seen"], "TABLE.OPTION=VALUE"),
        (["--separate", "--per-table", "row.time=seen"], "did you mean 'rows'"),
        (["--separate", "--per-table", "rows.metric=auc"], "cannot differ"),
    ],
)
def test_bad_usage_is_refused(cli, file, arguments, message):
    ran = cli("compare", file, "--ignore", "seen", *arguments)
    assert ran.status == 2 and message in ran.err
