from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from driftsieve.errors import InputError
from driftsieve.extract import extract_history


def table_of(rows):
    dated = [(user, date(2024, 1, 1) + timedelta(day), x) for user, day, x in rows]
    return pl.DataFrame(dated, {"user": str, "day": pl.Date, "x": float}, orient="row")


def history(table, **settings):
    return extract_history(table, group="user", time="day", **settings)


values = st.sampled_from([0, 1, 2, 5.5, -3, 1e9, None, float("inf")])
tables = st.lists(
    st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 9), values), min_size=1, max_size=40
).map(table_of)


def test_features_worked_by_hand():
    last = history(table_of([("a", 0, 1), ("a", 1, 3), ("b", 1, 99), ("a", 4, 5)])).row(
        3, named=True
    )
    assert last["history:days_since_previous"] == 3
    assert last["x:mean"] == 2
    assert last["x:z"] == pytest.approx(3 / (1 + 0.3**2) ** 0.5)
    assert (last["x:over_peak"], last["x:recent_over_peak"]) == (4, 4)
    assert (last["x:new_high_rate"], last["x:calm_steps"]) == (1, 0)


@given(tables)
def test_mean_and_z_agree_with_a_plain_loop(table):
    for user, day, x, mean, z in history(table).select("user", "day", "x", "x:mean", "x:z").rows():
        past = (
            table.filter(pl.col("user") == user, pl.col("day") < day, pl.col("x").is_finite())["x"]
            if user
            else []
        )
        if not len(past):
            assert mean is None
            continue
        assert mean == pytest.approx(past.mean(), rel=1e-5, abs=1e-4)
        if x is not None and np.isfinite(x) and abs(change := x - past.mean()) > 1e-3:
            assert z == pytest.approx(change / np.hypot(past.std(ddof=0), change / 10), abs=1e-4)


@given(tables)
def test_the_settled_past_agrees_with_a_plain_loop(table):
    found = history(table).drop_nulls("user")
    for user, day, x, *features in found.select(
        "user", "day", "x", "x:peak", "x:spread", "x:rarity"
    ).rows():
        past = table.filter(pl.col("user") == user, pl.col("day") < day)
        days = past["day"].unique().sort()
        is_settled = pl.col("day").is_in(days[: (len(days) + 1) // 2].to_list())
        settled = past.filter(is_settled, pl.col("x").is_finite())
        tops, rarity = settled.group_by("day").max()["x"], None
        if len(tops) and x is not None and np.isfinite(x):
            rarity = np.log((1 + len(tops)) / (1 + (tops >= x).sum()))
        expected = [tops.max(), settled["x"].std(ddof=0), rarity]
        np.testing.assert_allclose(np.array(features, float), np.array(expected, float), 1e-5, 1e-4)


def test_rarity_forgets_the_distant_past():
    rows = history(table_of([("a", day, 9 if day in (0, 100, 400) else 1) for day in range(401)]))
    assert rows["x:rarity"][-2:].to_list() == pytest.approx([0, np.log(251 / 2)])


@given(tables, st.data())
def test_a_row_sees_only_strictly_earlier_rows(table, data):
    table = table.with_columns(team=pl.lit("t"))
    row = data.draw(st.integers(0, len(table) - 1))
    kept = (table["day"] < table["day"][row]) | (pl.int_range(len(table), eager=True) == row)
    whole, cut = history(table, peer="team"), history(table.filter(kept), peer="team")
    assert_frame_equal(whole.filter(kept), cut, check_exact=True)


@given(tables)
def test_the_given_rows_and_columns_are_kept(table):
    assert history(table).select(table.columns).equals(table)


def test_a_lasting_change_does_not_become_its_own_baseline():
    rows = history(table_of([("a", day, 2 if day < 150 else 6) for day in range(190)]))
    assert rows["x:z"][149:151].to_list() == [0, 10]
    assert (rows["x:over_peak"][-1], rows["x:new_high_rate"][-1] > 0.99) == (4, True)


def test_a_user_is_compared_with_their_own_peers():
    habits = {"a": 1, "b": 1, "c": 1, "d": 1, "odd": 9, "elsewhere": 9}
    table = table_of([(user, day, x) for day in range(3) for user, x in habits.items()])
    rows = history(table.with_columns(team=pl.col("user") == "elsewhere"), peer="team").tail(2)
    assert rows["x:z"].to_list() == [0, 0]
    assert rows["x:peer_z"].to_list() == [pytest.approx(2 / 1.04**0.5), 0]


@pytest.mark.parametrize("name", ["scenario", "Label", "is_malicious", "isInsider", "y"])
def test_a_label_gets_no_history_even_if_it_is_not_named(name):
    table = table_of([("a", day, day) for day in range(3)])
    labelled = table.with_columns(pl.Series(name, [0, 1, 1]))
    assert history(labelled).drop(name).equals(history(table))
    assert f"{name}:mean" in history(labelled, use=[name]).columns


def test_the_named_label_is_never_read():
    table = table_of([("a", day, day) for day in range(3)])
    assert history(table.with_columns(flag=1), label="flag").drop("flag").equals(history(table))


def test_a_second_pass_is_refused():
    with pytest.raises(InputError, match="already has history"):
        history(history(table_of([("a", 0, 1)])))


def test_command_names_a_missing_column(cli, put):
    path = put("days.csv", "user,date,n", "a,2024-01-01,1", "a,2024-01-02,3")
    arguments = ("extract", "history", path, "--time", "date", "-o", path.with_name("out.csv"))
    assert cli(*arguments, "--group", "user", "--json").json["measures"] == ["n"]
    assert "did you mean 'user'" in cli(*arguments, "--group", "users").err


def test_rows_that_all_lack_a_group_have_no_past():
    assert history(table_of([(None, 0, 1), (None, 1, 2)]))["x:rarity"].to_list() == [None, None]


def test_a_value_of_exactly_one_deviation_above_the_mean_is_calm():
    rows = history(table_of([("a", day, x) for day, x in enumerate([0.1, 0.7, 0.7])]))
    assert rows["x:calm_steps"].to_list() == [None, 0, 1]


@given(st.lists(st.sampled_from([0, 1, 2.5, 7, None]), min_size=2, max_size=150))
def test_the_recent_past_agrees_with_polars(xs):
    rows = history(table_of([("a", day, x) for day, x in enumerate(xs)])).lazy()
    x, peak = pl.col("x"), pl.col("x:peak")
    rate = (x > peak).cast(float).ewm_mean(half_life=5, adjust=False, ignore_nulls=True)
    expected = {
        "x:new_high_rate": rate.forward_fill(),
        "x:recent_over_peak": x.rolling_max(21, min_samples=1) - peak,
    }
    assert_frame_equal(rows.with_columns(**expected), rows, check_dtypes=False)


def test_a_pandas_table_and_stray_spaces_give_the_same():
    table = table_of([("a", 0, 1), ("a ", 1, 3), (" ", 2, 3), (" ", 3, 3)])
    table = pd.DataFrame(table.to_dict(as_series=False))
    assert history(table)["x:mean"].to_list() == [None, 1, None, None]
