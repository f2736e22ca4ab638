import shlex
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.intervals import Interval
from driftsieve.data.audit import Finding

KINDS = ["fit", "update", "evaluate", "drift", "compare", "select", "audit"]
OUR_TAGS = set(
    "html head meta title style body main header section div span p h1 h2 h3 b code bdi pre "  # noqa: SIM905
    "table tr th td details summary figure figcaption svg g line text polyline circle rect".split()
)


def evaluation_of(classes, y, predicted):
    y, predicted = np.array(y, np.int32), np.array(predicted, np.int32)
    scores = (predicted > 0) / 2 + np.random.default_rng(0).random(len(y)) / 2
    return Evaluation.of(classes, 0, y, predicted, scores)


def test_opens_with_the_answer_worked_out_by_hand(page_of):
    y, predicted = [0] * 200 + [1] * 8, [0] * 197 + [1] * 9 + [0] * 2
    page = page_of(evaluation_of(["normal", "worm"], y, predicted))
    assert "Catches 75.0% of attacks, with false alarms on 1.50% of benign rows" in page.text[:200]
    assert "of 8; 2 missed" in page.text
    assert "33.6%if 1% of rows were attacks" in page.text  # 0.0075 / (0.0075 + 0.99 * 0.015)
    assert ["normal", "197", "3"] in page.rows
    assert ["worm", "2", "6"] in page.rows


def test_no_false_alarm_in_a_few_rows_promises_no_perfect_precision(page_of):
    page = page_of(evaluation_of(["normal", "worm"], [0, 0, 1], [0, 0, 1]))
    assert "would be realunknown" in page.text


def test_fit_shows_every_part(page_of, detector):
    page = page_of(detector)
    assert detector.fit_result.held_out_rows in page.text
    assert page.charts == [
        "Detection against false alarms (ROC)",
        "Precision against recall",
        "Detection over time",
        "False alarms over time",
        "Credibility over time",
        "Quality against feature count",
    ]
    listed = page.rows[1 : 1 + len(detector.features)]
    assert sorted(row[0] for row in listed) == sorted(detector.features)
    assert "fade with time: fading_1, fading_2, fading_3, fading_4." in page.text
    assert "validation folds inside the training rows" in page.text
    assert f"Seed 0. driftsieve {ds.__version__}, Python" in page.text


def test_the_call_that_is_shown_repeats_the_fit(page_of, detector, halves):
    call = page_of(detector).text.partition("To repeat this ")[2].partition(" Seed")[0]
    again = eval(call, {"ds": ds, "table": halves[0]})
    assert (again.features, again.threshold) == (detector.features, detector.threshold)


def test_fit_periods_are_those_of_the_held_out_rows(detector, halves):
    result = detector.fit_result
    months = halves[0]["seen"][result.tested].dt.strftime("%Y-%m").to_numpy()
    assert list(result.held_out.periods) == list(result.held_out.credibility) == sorted(set(months))
    for month, part in result.held_out.periods.items():
        alerts = part.alerts
        assert alerts.caught + alerts.false_alarms == result.outcomes.alert[months == month].sum()
        mean = result.outcomes.credibility[months == month].mean()
        assert result.held_out.credibility[month] == pytest.approx(mean)


def test_evaluate_shows_the_credibility_of_each_period(page_of, detector, halves):
    later = halves[1]
    evaluation = ds.evaluate(detector, later, period="year")
    verdicts = detector.score(later).with_columns(year=later["seen"].dt.strftime("%Y"))
    means = verdicts.group_by("year").agg(pl.mean("credibility"))
    assert evaluation.credibility == pytest.approx(dict(means.rows()))
    assert list(evaluation.credibility) == list(evaluation.periods)
    assert "Credibility over time" in page_of(evaluation).charts


def test_a_search_shows_its_progress_and_no_time_is_said(page_of, halves):
    settings = {"generations": 3, "population_size": 6}
    table = halves[0].drop("seen")
    page = page_of(ds.fit(table, method="genetic", model="naive-bayes", settings=settings))
    assert "Progress of the search" in page.charts
    assert "No time column was named" in page.text


def test_a_saved_detector_shows_its_figures(page_of, detector, tmp_path):
    detector.save(tmp_path / "saved.sieve")
    page, fresh = page_of(ds.load(tmp_path / "saved.sieve")), page_of(detector)
    assert page.text[:300] == fresh.text[:300]
    assert all(feature in page.text for feature in detector.features)


@pytest.mark.parametrize(("label", "words"), [("benign", "no attack"), ("worm", "no benign row")])
def test_rows_of_one_side(page_of, detector, halves, label, words):
    page = page_of(ds.evaluate(detector, halves[1].filter(label=label)))
    assert f"there was {words}" in page.text
    assert "nan" not in page.html


def test_drift_with_and_without_labels(page_of, halves):
    past, later = halves
    stale = ds.fit(past, time="seen", method="all", model="linear", only=["fading_1", "stable_3"])
    page = page_of(ds.drift(stale, later))
    assert "Drift: 1 of 2 features moved" in page.text
    assert (page.rows[1][0], page.rows[1][-1], page.rows[2][-1]) == ("fading_1", "moved", "")
    assert {"Mean credibility over time", "Detection over time"} <= set(page.charts)
    page = page_of(ds.drift(stale, past.drop("label", "seen")))
    assert "No drift found" in page.text
    assert not page.charts


@pytest.mark.parametrize(
    ("metric", "difference", "verdict"),
    [
        ("macro_f1", Interval(0.2, 0.1, 0.3), "better"),
        ("false_alarm_rate", Interval(0.2, 0.1, 0.3), "worse"),
        ("macro_f1", Interval(0.2, -0.1, 0.5), "no clear difference"),
        ("macro_f1", Interval(np.nan, np.nan, np.nan), "no clear difference"),
    ],
)
def test_compare_claims_only_what_the_interval_shows(
    page_of, hostile_results, metric, difference, verdict
):
    comparison = hostile_results["compare"]
    first = replace(comparison.summaries[0], method="ours", difference=difference)
    page = page_of(replace(comparison, summaries=[first, *comparison.summaries[1:]], metric=metric))
    assert next(row for row in page.rows if row[0] == "ours")[-1] == verdict
    assert "nan" not in page.html


@pytest.mark.parametrize("kind", KINDS)
def test_text_stays_text(page_of, parse, hostile_results, hostile_text, kind):
    result = hostile_results[kind]
    for page in (page_of(result), parse(result._repr_html_())):
        assert hostile_text[0] in page.text
        assert {tag for tag, _ in page.elements} <= OUR_TAGS
        attributes = {name for _, each in page.elements for name in each}
        assert not [a for a in attributes if a.startswith("on") or a in ("src", "href", "style")]
        assert page.html.replace("\n", "").isprintable()


def test_control_characters_are_spelled_out(page_of, hostile_results):
    text = page_of(hostile_results["fit"]).text
    assert r"\x1b[31mgpj\u202eexe\x00" in text
    assert "{{ 7 * 7 }} %s {0} $x$ &amp;" in text


def test_a_notebook_gets_a_fragment_with_the_same_answer(parse, page_of, detector):
    shown = parse(detector._repr_html_())
    assert not {"html", "body", "meta"} & {tag for tag, _ in shown.elements}
    assert shown.text[:200] in page_of(detector).text


def test_stays_small_with_30_000_columns_and_40_classes(page_of, detector):
    rng = np.random.default_rng(0)
    names = [f"{place} " + "<&>" * 300 for place in range(30_000)]
    many = evaluation_of(names[:41], rng.integers(41, size=200_000), rng.integers(41, size=200_000))
    findings = [Finding("constant", name, f"copies {name}", True) for name in names]
    result = replace(
        detector.fit_result, held_out=many, findings=findings, left_out=findings[1:], spared=None
    )
    wide = replace(detector, encoder=replace(detector.encoder, names=names), fit_result=result)
    page = page_of(wide)
    assert len(page.html.encode()) < 1_000_000
    assert "and 29,800 more" in page.text
    assert sum(len(row) == 42 for row in page.rows) == 42


def test_the_smallest_of_very_many_classes_are_merged(page_of):
    y = [0] * 5 + [*range(1, 41)] * 2 + [*range(41, 100)]
    last = page_of(evaluation_of(list(range(100)), y, y)).rows[-1]
    assert last == ["59 others 42", *[""] * 41, "100"]


def test_anything_else_is_refused(tmp_path):
    with pytest.raises(ds.InputError, match="not a DataFrame"):
        ds.write_report(pl.DataFrame(), tmp_path / "report.html")


def test_commands_write_their_reports(cli, parse, halves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    halves[0].write_csv("my rows.csv")
    quick = "'my rows.csv' --time seen --model linear --method info-gain"
    for line in (
        f"fit {quick} -o a.sieve",
        f"compare {quick} --folds 2",
        "evaluate a.sieve 'my rows.csv'",
        "drift a.sieve 'my rows.csv'",
    ):
        arguments = shlex.split(f"{line} --report r.html")
        monkeypatch.setattr(sys, "argv", ["driftsieve", *arguments])
        assert cli(*arguments).status == 0
        page = parse((tmp_path / "r.html").read_text("utf-8"))
        assert f"driftsieve {line} --report r.html" in page.text


@pytest.mark.parametrize(("name", "cause"), [("rows.csv", ".html"), ("no/r.html", "no folder")])
def test_a_bad_place_is_refused_before_any_work(cli, tmp_path, name, cause):
    rows = tmp_path / "rows.csv"
    rows.write_text("precious")
    ran = cli("fit", rows, "-o", tmp_path / "a.sieve", "--report", tmp_path / name)
    assert (ran.status, rows.read_text()) == (2, "precious")
    assert cause in ran.err


@pytest.mark.parametrize("method", ["pca", "do-ids", "scenario-stack", "hibfs"])
def test_methods_with_models_or_searches_of_their_own(page_of, halves, method):
    table = halves[0][:1200].drop("seen")
    detector = ds.fit(table, method=method, budget=0.5, jobs=1)
    page = page_of(detector)
    assert sorted(row[0] for row in page.rows if row[-1].count(" to ")) == sorted(detector.features)
    assert "nan" not in page.html
    assert "Catches" in page_of(ds.evaluate(detector, table)).text
