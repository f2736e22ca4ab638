from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.methods.auto import refit
from driftsieve.methods.auto.selector import DriftSelector
from driftsieve.workflows import prepare as preparing
from driftsieve.workflows import update
from driftsieve.workflows.new_rows import NewRows
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import prepare


@pytest.fixture(scope="module")
def table():
    return ds.make_drifting(6000, n_noise=3, n_redundant=0).rename({"label": "verdict"})


@pytest.fixture(scope="module")
def first_year(table):
    return table.filter(pl.col("seen") < date(2022, 1, 1))


@pytest.fixture(scope="module")
def old(first_year):
    settings = {"method": "info-gain", "model": "linear", "max_features": 3, "jobs": 1}
    return ds.fit(
        first_year,
        label="verdict",
        time="seen",
        ignore=["stable_5", "noise_3"],
        false_alarm_rate=0.05,
        **settings,
    )


def test_faded_features_go_and_the_new_detector_wins(old, table):
    new = ds.update(old, table)
    result = new.fit_result
    assert result.removed == old.features
    assert result.added == new.features
    assert all(name.startswith("stable") for name in new.features)
    assert result.contest.new.alerts.f1 > result.contest.old.alerts.f1 + 0.3
    latest = table[-result.contest.old.alerts.n_rows :]
    assert result.contest.old.alerts == ds.evaluate(old, latest).alerts


def test_options_stay_unless_replaced(old, table, tmp_path):
    old.save(tmp_path / "old.sieve")
    loaded = ds.load(tmp_path / "old.sieve")
    new = ds.update(loaded, table.drop("noise_3"))
    assert (new.roles, new.false_alarm_rate, len(new.features)) == (old.roles, 0.05, 3)
    assert (new.training["method"], new.training["model"]) == ("info-gain", "linear")
    assert new.training["recipe"]["ignore"] == ["stable_5"]
    other = ds.update(loaded, table, max_features=5, false_alarm_rate=None, time=None)
    assert (other.roles.time, other.false_alarm_rate, len(other.features)) == (None, None, 5)


def test_prices_outlive_their_file(first_year, table, tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text("feature,cost\nstable_*,10\n")
    settings = {"label": "verdict", "time": "seen", "method": "info-gain", "model": "linear"}
    old = ds.fit(first_year, costs=prices, max_cost=12, **settings)
    prices.unlink()
    assert sum(name.startswith("stable") for name in ds.update(old, table).features) == 1


def test_a_few_new_rows_are_compared_after_the_old_training_ends(old, first_year, table):
    recent = table.filter(pl.col("seen") >= date(2023, 10, 1))[:100]
    contest = ds.update(old, pl.concat([recent, first_year])).fit_result.contest
    assert 50 <= contest.old.alerts.n_rows == contest.new.alerts.n_rows < 70
    assert "from 2023-10" in contest.rows


@pytest.mark.parametrize("dropped", [[], ["seen"]])
def test_a_few_new_rows_are_repeated(old, first_year, table, dropped, monkeypatch):
    rows = pl.concat([first_year, table[-40:]]).drop(dropped)
    repeats, fit = [], update.fit_prepared
    monkeypatch.setattr(update, "fit_prepared", lambda *a: repeats.extend(a[-1]) or fit(*a))
    settings = {"method": "all", "model": "linear", "false_alarm_rate": None, "ignore": []}
    updated = ds.update(old, rows, max_features=None, **settings)
    assert repeats == [1] * first_year.height + [10] * 40
    plain = ds.fit(rows, label="verdict", time=None if dropped else "seen", **settings)
    future = table[-1500:-40]
    assert ds.evaluate(updated, future).alerts.f1 > ds.evaluate(plain, future).alerts.f1 + 0.03


def test_under_a_limit_new_rows_count_once_and_an_unproven_swap_is_named(
    old, first_year, table, monkeypatch, caplog
):
    repeats, fit = [], update.fit_prepared
    monkeypatch.setattr(update, "fit_prepared", lambda *a: repeats.append(a[-1]) or fit(*a))
    rows = pl.concat([first_year, table[-6:]])
    removed = ds.update(old, rows, max_features=2).fit_result.removed
    assert repeats == [None] and f"{removed[0]!r} made room" in caplog.text


def test_without_later_rows_only_those_new_to_the_old_detector_count(
    old, first_year, table, caplog
):
    assert ds.update(old, first_year).fit_result.contest is None
    assert "no labelled row is new" in caplog.text
    unlabelled = table[:40].with_columns(verdict=pl.lit("unknown"))
    result = ds.update(old, pl.concat([unlabelled, table]).drop("seen")).fit_result
    new_rows = table[result.tested[result.tested >= first_year.height]]
    assert result.contest.old.alerts == ds.evaluate(old, new_rows).alerts


def test_a_long_file_is_sampled_but_not_its_few_new_rows(old, first_year, table, tmp_path):
    pl.concat([first_year] * 30 + [table[-60:]]).write_parquet(tmp_path / "rows.parquet")
    new = ds.update(old, tmp_path / "rows.parquet", max_rows=5000)
    assert new.training["rows"] == pytest.approx(5000, rel=0.1)
    assert new.training["labelled_rows"] == 30 * first_year.height + 60
    assert new.fit_result.contest.new.alerts.n_rows >= 30


def test_new_rows_without_times_are_not_sampled_away():
    rows = ds.make_drifting(30_060, n_noise=0, n_redundant=0).drop("seen")
    old = ds.fit(rows[:-60], method="all", model="linear", max_rows=5000)
    new = ds.update(old, rows, max_rows=5000)
    assert new.reference.rows.look_up(new.encoder.encode(rows[-60:])).all()
    assert new.features == old.features


def test_a_retired_feature_is_replaced(old, table, caplog):
    result = ds.update(old, table.drop(old.features[0])).fit_result
    assert old.features[0] in result.removed
    assert result.contest is None
    assert "cannot be compared" in caplog.text


def test_auto_sets_out_from_the_present_features(first_year, table, monkeypatch):
    old = ds.fit(first_year, label="verdict", time="seen", model="linear", max_features=4, jobs=1)
    starts, select = [], DriftSelector.select

    def spy(selector, data, run):
        starts.append(selector.start_from)
        return select(selector, data, run)

    monkeypatch.setattr(DriftSelector, "select", spy)
    ds.update(old, table, jobs=1)
    assert starts == [old.features] * 2


def test_a_method_object_has_to_be_given_again(first_year, table):
    method = ds.InfoGainSelector(max_features=2)
    old = ds.fit(first_year, label="verdict", time="seen", method=method, model="linear")
    with pytest.raises(ds.InputError, match="method held a Python object"):
        ds.update(old, table)
    assert len(ds.update(old, table, method=method).features) == 2


def test_the_command_leaves_the_old_model_alone(cli, old, table, tmp_path):
    model, new, rows = (tmp_path / name for name in ("old.sieve", "new.sieve", "rows.csv"))
    old.save(model)
    table.write_csv(rows)
    before = model.read_bytes()
    (tmp_path / "link.sieve").symlink_to(model)
    for output in (model, tmp_path / "link.sieve", rows):
        assert cli("update", model, rows, "-o", output).status == 2
    result = cli("update", model, rows, "-o", new, "--json").json
    assert result["features"] == result["added"] == ds.load(new).features
    assert result["false_alarm_rate"] == 0.05
    assert result["new"]["f1"] > result["old"]["f1"]
    assert "out: 'fading" in cli("update", model, rows, "-o", new, "--model", "forest").out
    assert model.read_bytes() == before


@pytest.fixture(scope="module")
def steady():
    """Synthetic rows in which `mark` says nothing, until it marks a new kind of attack."""
    rows = ds.make_drifting(3400, drift=False, n_noise=2, n_fading=0, n_redundant=0)
    is_marked = (pl.int_range(3400) >= 3000) & (pl.col("label") == "benign")
    is_marked &= pl.int_range(3400) % 3 == 0
    return rows.with_columns(
        mark=(is_marked | (pl.int_range(3400) % 500 == 0)).cast(pl.Int8),
        label=pl.when(is_marked).then(pl.lit("ransomware")).otherwise("label"),
    )


@pytest.fixture(scope="module")
def default(steady):
    return ds.fit(steady[:3000], time="seen", jobs=1)


def test_a_few_rows_refit_without_a_search_and_bring_in_a_feature(default, steady, tmp_path):
    default.save(tmp_path / "old.sieve")
    new = ds.update(ds.load(tmp_path / "old.sieve"), steady[:3150], jobs=1)
    result = new.fit_result
    assert (result.evaluations, result.added, result.removed) == (0, ["mark"], [])
    assert new.model.weights.tolist() == default.model.weights.tolist()
    f1s = [ds.evaluate(each, steady[3150:]).alerts.f1 for each in (default, new)]
    assert f1s[1] > max(0.9, f1s[0] + 0.2)
    assert ds.update(default, steady[:3150], jobs=2).score(steady).equals(new.score(steady))


def test_a_refit_audits_only_new_columns_and_those_that_were_constant(steady, monkeypatch):
    is_new = pl.int_range(3100) >= 3000
    rows = steady[:3100].with_columns(id=pl.int_range(3100), note=pl.when(is_new).then("label"))
    old = ds.fit(rows[:3000], time="seen", jobs=1)
    audited, audit = [], preparing.audit_columns
    monkeypatch.setattr(preparing, "audit_columns", lambda *a: audited.append(a[1]) or audit(*a))
    rows = rows.with_columns(answer="label")
    new = ds.update(old, rows, jobs=1)
    assert audited == [["note", "answer"]] and not {"id", "answer"} & set(new.features)
    ds.update(old, rows, jobs=1, max_features=2)
    assert {"id", *old.features} <= set(audited[-1])


def test_a_sample_of_the_old_rows_stands_for_all(default, steady, monkeypatch):
    monkeypatch.setattr(refit, "_FEWEST_SAMPLED", 600)
    monkeypatch.setattr(refit.blends, "FEW_BENIGN", 0)
    rows = pl.concat([steady[:3000], *[steady[:1]] * 400])
    data = prepare(rows, Options(time="seen")).data
    matrix, everything = default.encoder.encode(rows), np.arange(data.n_rows)
    sample, spared = refit.thinned(data, everything, default.model, matrix, 0)
    kept = sample.take_rows(np.delete(everything, spared)).with_sample_weights()
    assert 600 < kept.n_rows < 1200
    whole = data.with_sample_weights()
    totals = [np.bincount(each.is_attack, each.weights) for each in (kept, whole)]
    np.testing.assert_allclose(*totals, rtol=0.15)
    new = ds.update(default, steady[:3150], jobs=1)
    assert new.fit_result.added == ["mark"] and ds.evaluate(new, steady[3150:]).alerts.f1 > 0.9


def test_added_rows_are_counted_until_a_search_is_due(default, steady):
    once = ds.update(default, steady[:3100], jobs=1)
    twice = ds.update(once, steady[:3200], jobs=1)
    assert twice.training["added_rows"] == pytest.approx(200, abs=5)  # a day may straddle a cut
    assert twice.training["added_since"] == once.training["added_since"]
    many = pl.concat([steady[:3200], *[steady[3200:]] * 3])
    assert "added_rows" not in ds.update(twice, many, jobs=1).training


@pytest.mark.parametrize("options", [{"method": "auto"}, {"max_features": 2}, {"model": "linear"}])
def test_other_options_get_a_search(default, steady, options):
    assert ds.update(default, steady[:3100], jobs=1, **options).fit_result.evaluations > 0


@pytest.mark.parametrize("dropped", [[], ["seen"]])
def test_picked_rows_do_not_set_the_threshold(old, first_year, table, dropped):
    rows = pl.concat([first_year, table[-100:]]).drop(dropped)
    prepared = prepare(rows, Options(label="verdict", time=None if dropped else "seen"))
    new = NewRows.of(old, prepared.data, old.encoder.encode(rows))
    plan = new.plan(None, 0.05, seed=0)
    assert new.is_new[plan.final].sum() == new.is_new.sum() == 100
    assert not np.intersect1d(plan.trial, np.r_[plan.tested, plan.calibration]).size
    assert 45 <= new.is_new[plan.tested].sum() <= 60


@pytest.mark.parametrize("n_rows", [100, 2000])
def test_new_rows_dated_before_the_old_ones_are_compared_too(old, first_year, table, n_rows):
    backdated = table[-n_rows:].with_columns(pl.col("seen").dt.offset_by("-5y"))
    contest = ds.update(old, pl.concat([backdated, first_year])).fit_result.contest
    assert contest.old.alerts.n_rows == contest.new.alerts.n_rows > n_rows / 10


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=12, max_size=12), st.integers(0, 3))
def test_any_dates_of_a_tiny_table_can_be_updated_on(old, table, years, shift):
    sides = [table.filter(pl.col("verdict") == name)[:6] for name in old.classes]
    dates = pl.Series([date(2019 + shift + each, 6, 1) for each in years])
    new = ds.update(old, pl.concat(sides).with_columns(seen=dates), false_alarm_rate=None)
    assert new.fit_result.held_out.alerts.n_rows > 0


def test_a_novelty_detector_is_updated_on_rows_without_labels(steady):
    benign = steady.filter(label="benign").drop("label", "mark")
    old = ds.fit(benign[:1000], method="novelty", time="seen", jobs=1)
    new = ds.update(old, benign, jobs=1)
    assert (new.training["method"], new.training["rows"]) == ("novelty", benign.height)
    assert new.roles == old.roles
