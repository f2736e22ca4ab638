import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

import driftsieve as ds
from driftsieve.analysis.shifts import log_tail
from driftsieve.detector import stream


def awkward(n_rows, seed):
    """Synthetic rows without drift: rare flags, many categories, gaps, long tails, repeats."""
    rng = np.random.default_rng(seed)
    is_attack = rng.random(n_rows) < 0.3
    is_copy = rng.random(n_rows) < 0.4
    columns = {
        "weak": rng.normal(0.8 * is_attack),
        "bytes": rng.lognormal(3 + is_attack, 2).round(),
        "rare": (rng.random(n_rows) < 0.003) * 1.0,
        "flag": (rng.random(n_rows) < 0.3 + 0.2 * is_attack) * 1.0,
        "gaps": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
    }
    table = pl.DataFrame({name: np.where(is_copy, 0, values) for name, values in columns.items()})
    return table.with_columns(
        port=pl.Series([f"p{n}" for n in rng.integers(90, size=n_rows) * ~is_copy]),
        path=pl.Series([f"u{n}" for n in rng.zipf(1.3, n_rows) * ~is_copy]),
        label=pl.Series(np.where(is_attack, "attack", "benign")),
    )


def fitted(table):
    return ds.fit(table, method="all", model="forest", use=table.columns[:-1], jobs=1)


@pytest.fixture(scope="module")
def steady():
    return fitted(awkward(6000, 0))


@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(0, 1), st.floats(0, 1))
def test_the_tail_lies_just_above_fishers(n_old, n_new, before, after):
    old, new = round(before * n_old), round(after * n_new)
    side = "less" if new * n_old < old * n_new else "greater"
    exact = fisher_exact([[new, n_new - new], [old, n_old - old]], side).pvalue
    bound = np.exp(log_tail(old, n_old, new, n_new))
    assert exact <= bound * (1 + 1e-6) + 1e-300
    assert bound <= 1.2 * exact + 1e-300 or exact > 1e-3


@pytest.mark.parametrize("n_training", [120, 1500])
def test_samples_of_the_training_period_are_seldom_drift(n_training):
    reports = []
    for seed in range(6):
        training = awkward(n_training, seed)
        detector = fitted(training)
        for size in (1, 20, 300, 5000):
            own = training.sample(size, with_replacement=True, seed=size)
            for rows in (own, awkward(size, 1000 * size + seed)):
                reports.append(ds.drift(detector, rows.drop("label"), jobs=1).drifted)
    assert np.mean(reports) <= 0.05


def test_a_small_shift_is_no_drift_however_many_rows(steady):
    rows = awkward(60_000, 1).with_columns(pl.col("weak") * 1.05, pl.col("flag") + 0.001)
    assert not ds.drift(steady, rows).drifted


def test_a_later_date_alone_is_no_drift(forest, drifting):
    later = drifting[0].with_columns(pl.col("seen").dt.offset_by("5y"))
    assert not ds.drift(forest, later).drifted


@pytest.mark.parametrize(
    ("change", "values"),
    [
        (pl.col("weak") * 3, None),
        (pl.col("bytes") * 100, None),
        (pl.col("flag") == 0, "1"),
        (pl.col("flag") + 0.7, "0.5 or more"),
        (pl.col("flag") + 5, "2 or more"),
        (pl.col("flag") - 5, "-1 or less"),
        (pl.lit(None, pl.Float64).alias("gaps"), "missing"),
        (pl.col("port").replace("p0", "new"), "'p0'"),
        (pl.when(pl.col("weak") > 1).then(1.0).otherwise("rare").alias("rare"), "1"),
    ],
)
def test_the_feature_that_moved_is_named(steady, change, values):
    result = ds.drift(steady, awkward(400, 2).with_columns(change))
    assert result.features == [change.meta.output_name()]
    assert values in (None, result.shifts[0].values)


def test_a_range_does_not_start_below_zero_if_no_value_does():
    sizes = np.r_[[0, 500], np.arange(98) * 1000 + 2000].repeat(10)
    table = pl.DataFrame({"bytes": sizes, "label": np.where(sizes > 60_000, "attack", "benign")})
    (shift,) = ds.drift(fitted(table), pl.DataFrame({"bytes": [0] * 200})).shifts
    assert shift.moved and shift.values.endswith(" or less")


def test_fading_features_are_named_and_periods_show_the_decay(forest, drifting):
    result = ds.drift(forest, drifting[1], period="quarter")
    assert sorted(result.features) == [f"fading_{n}" for n in range(1, 5)]
    effects = [shift.effect for shift in result.shifts[:4]]
    assert effects == sorted(effects, reverse=True)
    first, last = result.periods["2022-Q1"], result.periods["2023-Q4"]
    assert last.rates.credibility < first.rates.credibility < result.training_rates.credibility
    assert last.quality.alerts.f1 < first.quality.alerts.f1
    verdicts = forest.score(drifting[1])
    assert result.rates.alert_rate == pytest.approx(verdicts["alert"].mean())
    assert result.rates.credibility == pytest.approx(verdicts["credibility"].mean())


def test_a_change_between_features_shows_in_the_verdicts(forest, drifting):
    columns = enumerate(drifting[0].drop("seen", "label"))
    result = ds.drift(forest, pl.DataFrame([column.shuffle(seed) for seed, column in columns]))
    assert result.drifted
    assert not result.features
    assert "doubtful_share" in result.moved_rates


def test_a_rate_is_tested_as_keenly_however_many_features_there_are(forest, drifting):
    verdicts = forest.score(drifting[0])
    quiet, alerts = (drifting[0].filter(verdicts["alert"] == side) for side in (False, True))
    n_alerts = round(100 * verdicts["alert"].mean())
    for more, moved in ((5, False), (20, True)):
        rows = pl.concat([quiet[: 100 - n_alerts - more], alerts[: n_alerts + more]])
        assert ("alert_rate" in ds.drift(forest, rows).moved_rates) == moved


def test_labels_order_and_batches_do_not_sway_it(forest, drifting, monkeypatch):
    future = drifting[1].with_columns(seen=pl.when(pl.col("noise_2")).then("seen"))
    whole = ds.drift(forest, future)
    monkeypatch.setattr(stream, "_BATCH_ROWS", 500)
    parts = ds.drift(forest, future.drop("label").reverse())
    assert (parts.shifts, parts.quality) == (whole.shifts, None)
    assert sum(each.n_rows for each in parts.periods.values()) == future["seen"].count()
    assert [(name, each.shifts) for name, each in parts.periods.items()] == [
        (name, each.shifts) for name, each in whole.periods.items()
    ]


def test_labels_that_cannot_be_read_cost_only_the_quality(forest, drifting, caplog):
    result = ds.drift(forest, drifting[1].with_columns(pl.col("label").replace("benign", "ok")))
    assert result.drifted
    assert result.quality is None
    assert "quality is not measured" in caplog.text


def test_rows_to_label_are_doubtful_distinct_and_whole(forest, drifting):
    future = drifting[1].drop("label").with_columns(note=pl.lit("kept"))
    table = pl.concat([future, future])
    result = ds.drift(forest, table, to_label=50)
    assert result.to_label.drop("label").equals(table[result.to_label_rows])
    assert result.to_label.n_unique() == result.to_label["label"].null_count() == 50


def test_labels_never_choose_rows_but_labelled_ones_come_last(forest, drifting, monkeypatch):
    future = drifting[1]
    blind = ds.drift(forest, future.drop("label"), to_label=30).to_label_rows
    monkeypatch.setattr(stream, "_BATCH_ROWS", 900)
    assert ds.drift(forest, future, to_label=30).to_label_rows == blind
    partly = future.with_columns(label=pl.when(pl.col("noise_2")).then("label"))
    assert ds.drift(forest, partly, to_label=30).to_label["label"].null_count() == 30


def test_fewer_distinct_rows_than_asked_for(forest, drifting):
    table = pl.concat([drifting[1][:3]] * 5)
    assert ds.drift(forest, table, to_label=10).to_label.height == 3


def test_the_command(cli, forest_file, drifting, tmp_path):
    past, future, picked = (tmp_path / name for name in ("past.csv", "future.csv", "picked.csv"))
    drifting[0].drop("label", "seen").write_csv(past)
    drifting[1].write_csv(future)
    calm = cli("drift", forest_file, past, "--json")
    assert (calm.status, calm.json["drifted"], calm.json["features"]) == (0, False, [])
    moved = cli("drift", forest_file, future, "--json", "-o", picked, "--to-label", 20)
    assert (moved.status, moved.json["drifted"], len(moved.json["features"])) == (3, True, 4)
    assert ds.read_table(picked).equals(ds.read_table(future)[moved.json["to_label_rows"]])
    text = cli("drift", forest_file, future)
    assert text.status == 3
    assert "4 of 12 features moved" in text.out
    for bad in (["-o", future], ["--to-label", 5], ["-o", picked, "--to-label", 0]):
        assert cli("drift", forest_file, future, *bad).status == 2
    assert ds.read_table(future).height == drifting[1].height
