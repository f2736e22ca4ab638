"""A table, a stream in any batches and a run that is saved and restored give the same rows."""

import io
from datetime import date, datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from driftsieve.errors import InputError
from driftsieve.extract import extract_history, extract_insider, extract_windows
from driftsieve.extract.chain import Chain, Extraction, plan_steps
from driftsieve.extract.step import stacked

START = 1_700_000_100  # a multiple of five minutes
cuts = st.lists(st.integers(0, 60), max_size=5)


def restarted(chain, wanted=None):
    def through_a_file(table):
        table.write_parquet(file := io.BytesIO())
        return pl.read_parquet(file.getvalue())

    again = Chain(chain.steps, wanted)
    again.restore({name: through_a_file(table) for name, table in chain.state().items()})
    return again


def streamed(steps, table, places, wanted=None):
    chain, parts = Chain(steps, wanted), []
    for first, end in pairwise([0, *sorted(places), 10**6]):
        parts.append(chain.push(table[first:end]))
        chain = restarted(chain, wanted)
    return stacked([*parts, chain.flush()])


def flows(rows):
    """From second, duration, source and destination."""
    columns = {"time": pl.Int64, "duration": pl.Float64, "source": str, "destination": str}
    table = pl.DataFrame(rows, columns, orient="row")
    return table.with_columns(pl.col("time") + START, bytes_sent=100)


def counts(windows):
    starts = windows["window"].dt.epoch("s") - START
    return list(zip(starts, windows["host"], windows["flows"], strict=True))


@settings(max_examples=20, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 40),
            st.sampled_from([0, 0, 0, 50, 400]),  # logged so long after its end
            st.sampled_from([None, 0, 3, 900]),
            st.sampled_from("ab"),
            st.sampled_from(["x", "y", None]),
        ),
        min_size=1,
        max_size=60,
    ),
    cuts,
)
def test_windows_and_their_history_are_equal_in_any_batches_and_lose_no_flow(logged, places):
    now = np.cumsum([row[0] for row in logged]).tolist()
    rows = [(at - row[1] - (row[2] or 0), *row[2:]) for at, row in zip(now, logged, strict=True)]
    table = flows(rows)
    whole = Extraction(plan_steps(["windows", "history"], {"window": "1m"}), table)
    expected = stacked(whole)
    assert expected["flows"].sum() == len(table)
    assert not expected.select("host", "window").is_duplicated().any()
    assert_frame_equal(streamed(whole.steps, table, places), expected, check_exact=True)


def test_the_history_of_flows_follows_the_log_in_a_table_too():
    table = flows([(second, second, "a", "x") for second in (0, 50, 20, 70, 60, 90)])
    whole = Extraction(plan_steps(["flows", "history"], {}), table)
    expected = stacked(whole)
    assert expected["past_steps"].to_list() == [0, 1, 1, 2, 2, 3]
    assert_frame_equal(streamed(whole.steps, table, [2, 3]), expected)


def test_a_late_flow_counts_in_the_oldest_open_window():
    rows = [(0, 1), (590, 1), (10, 1), (610, 1), (20, 1), (30, 900)]
    windows = extract_windows(flows([(*row, "a", "x") for row in rows]))
    assert counts(windows) == [(0, "a", 2), (300, "a", 2), (600, "a", 2)]


def test_a_window_closes_when_its_lateness_has_passed_and_a_backlog_is_not_late():
    chain = Chain(plan_steps("windows", {"lateness": "1m"}))
    assert chain.push(flows([(100, 1, "a", "x")])).is_empty()
    assert chain.wait(259).is_empty()
    assert counts(chain.wait(260)) == [(0, "a", 1)]
    assert chain.wait(86_400).is_empty()
    chain.push(flows([(200, 1, "a", "x"), (620, 1, "a", "x")]))
    assert counts(chain.flush()) == [(300, "a", 1), (600, "a", 1)]


def test_a_table_out_of_order_and_a_stream_of_two_captures_keep_their_own_windows():
    table = flows([(10 * n, 1, host, "x") for host in "ab" for n in range(300)])
    expected = [(300 * n, host, 30) for n in range(10) for host in "ab"]
    assert counts(extract_windows(table)) == expected
    assert counts(extract_windows(table.sample(fraction=1, shuffle=True, seed=0))) == expected
    steps = plan_steps("windows", {})
    assert sorted(counts(streamed(steps, table, [310, 350, 420]))) == expected
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    assert sorted(counts(streamed(steps, shuffled, [200, 400]))) == expected


def test_a_scan_leaves_bounded_state_and_ordinary_hosts_whole(monkeypatch):
    monkeypatch.setattr("driftsieve.extract.windows._MOST_OPEN_FLOWS", 1000)
    monkeypatch.setattr("driftsieve.extract.history.memories._MOST_SERIES", 1200)
    table = flows([(n // 20, 0, f"s{n}" if n % 400 else "a", "x") for n in range(3000)])
    steps = plan_steps(["windows", "history"], {"ignore": ["*_*"]})
    chain = Chain(steps)
    early = chain.push(table)
    assert len(chain.state()["windows.flows"]) < 1000
    assert len(chain.state()["history.own"]) <= 1200
    rows = stacked([early, chain.flush()])
    assert rows["flows"].sum() == 3000
    assert rows.filter(host="a")["flows"].to_list() == [8]
    assert_frame_equal(streamed(steps, table, [777, 1000, 2500]), rows)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_finished_log_gives_a_host_one_row_however_full_the_window(monkeypatch, is_shuffled):
    monkeypatch.setattr("driftsieve.extract.windows._MOST_OPEN_FLOWS", 100)
    table = flows([(10 * n, 0, "ab"[n % 2], "x") for n in range(500)])
    table = table.sample(fraction=1, shuffle=is_shuffled, seed=0)
    assert extract_windows(table, window="1000d")["flows"].to_list() == [250, 250]


def test_a_log_that_is_read_again_to_be_sorted_gives_its_notes_once(tmp_path, caplog):
    table = flows([(100 * (n * 7 % 50), 0, "a", "x") for n in range(50)])
    table.write_csv(tmp_path / "flows.csv")
    extract_windows(tmp_path / "flows.csv")
    assert len(caplog.messages) == len(set(caplog.messages)) > 0


def test_a_beacon_slower_than_the_window_stands_out_from_random_contacts():
    rng = np.random.default_rng(0)
    gaps = {"beacon": 600 * rng.uniform(0.8, 1.2, 40), "user": rng.exponential(600, 40)}
    gaps["beacon"][[20, 30]] *= 2  # missed beats
    rows = [(int(t), 0, host, "x") for host, each in gaps.items() for t in each.cumsum()]
    latest = extract_windows(flows(sorted(rows))).group_by("host").tail(15)
    assert latest.filter(host="beacon")["beacon_score"].min() > 0.7
    assert latest.filter(host="user")["beacon_score"].max() < 0.55


@settings(max_examples=20, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 900), st.integers(0, 3)), min_size=1, max_size=40))
def test_the_beacon_score_agrees_with_a_plain_loop(contacts):
    def regularity(values, most_beats):
        ratios = np.array(values) / sorted(values)[(len(values) - 1) // 2]
        beats = ratios.round().clip(1, most_beats)
        return 1 - np.minimum(1, abs(ratios - beats) + 0.5 * (beats > 1)).mean()

    times = np.cumsum([gap for gap, _ in contacts]).tolist()
    table = flows([(time, 0, "a", "x") for time in times])
    table = table.with_columns(bytes_sent=pl.Series([100 + 70 * size for _, size in contacts]))
    last = [(gap, 100 + 70 * size) for gap, size in contacts[1:] if gap][-16:]
    expected = 0
    if (n := len(last)) >= 3:
        gaps, sizes = zip(*last, strict=True)
        expected = regularity(gaps, 3) * (1 + regularity(sizes, 1)) / 2 * n / (n + 2)
    assert extract_windows(table)["beacon_score"][-1] == pytest.approx(expected, abs=1e-5)


@settings(max_examples=25, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "b", "c", None]),
            st.integers(0, 12),
            st.sampled_from([0, 1, 2.5, 9, None]),
        ),
        min_size=1,
        max_size=60,
    ),
    cuts,
)
def test_history_is_equal_in_any_batches(rows, places):
    dated = [(user, date(2024, 1, 1) + timedelta(day), x, "t") for user, day, x in rows]
    schema = {"user": str, "day": pl.Date, "x": float, "team": str}
    table = pl.DataFrame(dated, schema, orient="row").sort("day", "user", maintain_order=True)
    options = {"group": "user", "time": "day", "peer": "team"}
    found = streamed(plan_steps("history", options), table, places)
    assert_frame_equal(found, extract_history(table, **options), check_exact=True)
    by_user = table.sort("user", "day", descending=[False, True], maintain_order=True)
    found = streamed(plan_steps("history", options), by_user, [])
    assert_frame_equal(found, extract_history(by_user, **options))


@pytest.mark.parametrize("feature", ["z", "peak", "rarity", "peer_z"])
def test_history_computes_only_what_is_wanted_and_remembers_no_more_with_time(feature):
    days = pl.date_range(date(2020, 1, 1), date(2021, 12, 1), eager=True)
    table = pl.DataFrame({"day": days, "x": np.random.default_rng(0).random(len(days))})
    table, options = table.with_columns(user=1, team=1, w=1), {"group": "user", "time": "day"}
    whole = Extraction(plan_steps("history", options | {"peer": "team"}), table)
    wanted, expected = [f"x:{feature}"], stacked(whole)
    found = streamed(whole.steps, table, [100, 333, 334], wanted)
    assert found[wanted].equals(expected[wanted])
    assert [name for name in found.columns if name.startswith(("x:", "w:"))] == wanted
    chain, sizes = Chain(whole.steps, wanted), []
    for rows in (table[:5], table[5:]):
        chain.push(rows)
        sizes.append(sum(each.estimated_size() for each in chain.state().values()))
    assert sizes[0] == sizes[1]


def test_insider_logs_fed_day_by_day_give_the_whole_table(generate):
    folder = generate("make_insider_logs", n_users=8, n_days=36)
    whole = Extraction(plan_steps(["insider", "history"], {"peer": "role"}), folder)
    expected = stacked(whole).drop("scenario").sort("date", "user")
    chain, parts = Chain(whole.steps), []
    logs = {file: pl.read_csv(file, infer_schema=False) for file in whole.steps[0].files(folder)}
    for file in [file for file in logs if "date" not in logs[file]]:
        chain.push(logs.pop(file), file)
    for first in range(0, 36, 3):
        days = [f"{expected['date'][0] + timedelta(first + n):%m/%d/%Y}" for n in range(3)]
        for file, log in reversed(logs.items()):
            chain.push(log.filter(pl.col("date").str.head(10).is_in(days)), file)
        parts.append(chain.wait(0))
        chain = restarted(chain)
    assert sum(map(len, parts)) > 0.9 * len(expected)
    assert_frame_equal(stacked([*parts, chain.flush()]), expected)


@settings(max_examples=10, deadline=None)
@given(st.lists(st.lists(st.tuples(*map(st.sampled_from, ("ab", "XYZ"))), min_size=1), max_size=6))
def test_own_pcs_are_the_same_day_by_day(tmp_path_factory, days):
    noon, days = datetime(2024, 1, 1, 12), [[("a", "X")], *days]
    events = [[(noon + timedelta(n), *each) for each in day] for n, day in enumerate(days)]
    logs = [pl.DataFrame(day, ["date", "user", "pc"], orient="row") for day in events]
    pl.concat(logs).write_csv(path := tmp_path_factory.mktemp("logs") / "logon.csv")
    chain, parts = Chain(plan_steps("insider", {})), []
    for log in logs:
        chain.push(log.cast(pl.String), path)
        parts.append(chain.flush())
    assert_frame_equal(stacked(parts).sort("user", "date"), extract_insider(path))


def test_an_event_of_a_closed_day_counts_on_the_next():
    chain = Chain(plan_steps("insider", {}))
    chain.push(pl.DataFrame({"date": ["2024-01-01 22:00"], "user": "a"}), "logon.csv")
    assert chain.wait(3 * 3600 - 1).is_empty()
    assert chain.wait(3 * 3600)["date"].to_list() == [date(2024, 1, 1)]
    chain.push(pl.DataFrame({"date": ["2024-01-01 23:00"], "user": "a"}), "logon.csv")
    assert chain.flush().select("date", "logons_after_hours").rows() == [(date(2024, 1, 2), 1)]


@pytest.mark.parametrize(
    ("kinds", "options", "message"),
    [
        (["window"], {}, "did you mean 'windows'"),
        (["windows", "flows"], {}, "flows cannot come after windows"),
        (["insider"], {"window": "1h"}, "--window is for --extract windows"),
        (["history"], {"group": "user"}, "needs --group .* and --time"),
        (["windows"], {"lateness": "soon"}, "--lateness is a length"),
    ],
)
def test_a_bad_plan_is_refused(kinds, options, message):
    with pytest.raises(InputError, match=message):
        plan_steps(kinds, options)


def test_the_order_of_dates_that_the_first_flows_proved_is_kept():
    table = pl.DataFrame({"time": ["31/01/2024 23:59", "01/02/2024 00:01"], "source": "a"})
    times = streamed(plan_steps("flows", {}), table, [1])["time"]
    assert times.dt.date().to_list() == [date(2024, 1, 31), date(2024, 2, 1)]


def test_a_table_of_flows_gains_the_derived_columns_that_a_model_wants():
    steps = plan_steps("flows", {})
    table = stacked(Extraction(steps, flows([(0, 1, "a", "x"), (1, 1, "b", "x")]), ["time"]))
    assert not Extraction(steps, table, ["bytes_sent"]).is_needed
    again = Extraction(steps, table, ["destination_rarity"])
    assert stacked(again)["destination_rarity"].to_list() == [1, 0.5]
