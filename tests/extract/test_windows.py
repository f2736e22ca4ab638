import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.errors import InputError
from driftsieve.extract import extract_labels, extract_windows

START = 1_700_000_100  # a multiple of five minutes
COLUMNS = ["ts", "id.orig_h", "id.resp_h", "id.resp_p", "orig_bytes", "conn_state", "label"]


def flows(*rows):
    return pl.DataFrame([(START + row[0], *row[1:]) for row in rows], COLUMNS, orient="row")


def test_a_window_worked_by_hand():
    beacon = [(second, "a", "x", 443, 10, "SF", "Benign") for second in (90, 0, 60, 30)]
    others = [(100, "a", "y", 22, None, "S0", "Benign"), (300, "a", "x", 443, 7, "SF", "Benign")]
    first, second = extract_windows(flows(*beacon, *others)).drop("window").to_dicts()
    assert first == {
        "host": "a",
        "flows": 5,
        "bytes_sent": 40,
        "distinct_destinations": 2,
        "distinct_ports": 2,
        "failed_share": 0.2,
        "gap_mean": 25,
        "gap_variation": pytest.approx(75**0.5 / 25),
        "top_destination_share": 0.8,
        "steadiest_gap_variation": 0,
        "beacon_score": pytest.approx(3 / 5),
        "beacons": 0,
        "destination_rarity": 1,
        "setting:window": 300,
        "setting:lateness": 300,
        "label": "benign",
    }
    assert (second["flows"], second["gap_mean"], second["gap_variation"]) == (1, None, None)


def test_an_attack_outranks_doubt_which_outranks_benign():
    labels = {
        "a": ["normal", "normal", "normal", "c2", "scan", "scan", "unknown"],
        "b": ["normal", "normal", None],
        "c": ["normal"],
    }
    rows = [(0, host, "x", 1, 1, "SF", label) for host, each in labels.items() for label in each]
    assert extract_windows(flows(*rows))["label"].to_list() == ["scan", "unknown", "benign"]


def test_an_unusual_benign_class_must_be_named():
    table = flows((0, "a", "x", 1, 1, "SF", "fine"), (0, "b", "x", 1, 1, "SF", "c2"))
    with pytest.raises(InputError, match="--benign"):
        extract_windows(table)
    assert extract_windows(table, benign=["fine"])["label"].to_list() == ["benign", "c2"]


def test_flows_without_a_time_are_counted(caplog):
    table = flows(*[(0, "a", "x", 1, 1, "SF", "benign")] * 2)
    assert extract_windows(table.with_columns(ts=pl.Series([START, None])))["flows"].item() == 1
    assert "left out 1 flows" in caplog.text


@pytest.mark.parametrize("window", ["0", "-5m", "soon", "9" * 30])
def test_a_bad_window_is_refused(window):
    with pytest.raises(InputError, match="--window"):
        extract_windows(pl.DataFrame(), window=window)


def test_beacons_of_the_example_are_steady(generate):
    folder = generate("make_flows", n_days=2)
    labelled = extract_labels(folder / "conn.log", folder / "rules.csv")
    windows = extract_windows(labelled, window="10m")
    assert windows["flows"].sum() == len(labelled)
    assert windows.filter(label="c2")["steadiest_gap_variation"].max() < 0.1


def test_command_never_replaces_its_input(cli, put):
    path = put("flows.csv", "ts,src_ip,dest_ip", f"{START},10.0.0.1,10.0.0.2")
    ran = cli("extract", "windows", path, "-o", path)
    assert (ran.status, "would replace an input" in ran.err) == (2, True)
    assert (
        cli("extract", "windows", path, "-o", path.with_name("w.csv"), "--json").json["rows"] == 1
    )


@pytest.mark.parametrize(
    ("name", "n_flows"),
    [
        ("zeek/iot23-44-1.conn.log.labeled", 237),
        ("zeek/conn.json.log", 576),
        ("suricata/eve.json.xz", 3512),
        ("cic-ids2017/friday-85col_head.csv", 299),
        ("unsw-nb15/UNSW-NB15_raw_sample.csv.xz", 3382),  # the rest are not of IP
    ],
)
def test_every_sensor_gives_every_feature(real_data, name, n_flows):
    windows = extract_windows(real_data / "network" / name)
    assert windows["flows"].sum() == n_flows
    assert {"bytes_received", "packets_sent", "distinct_ports", "failed_share"} < {*windows.columns}


@given(
    st.lists(
        st.tuples(st.integers(0, 400), st.sampled_from("ab"), st.sampled_from(["x", "y", None])),
        min_size=1,
        max_size=40,
    )
)
def test_timing_and_fan_out_agree_with_a_plain_loop(rows):
    def variation(flows):
        gaps = np.diff(sorted(second for second, *_ in flows))
        return gaps.std() / gaps.mean() if len(gaps) > 2 and gaps.any() else np.nan

    windows = extract_windows(flows(*[(*row, 1, 1, "SF", "benign") for row in rows]))
    keys = sorted({(second // 300, host) for second, host, _ in rows})
    for key, found in zip(keys, windows.fill_null(np.nan).to_dicts(), strict=True):
        own = [row for row in rows if (row[0] // 300, row[1]) == key]
        pairs = [[row for row in own if row[2] == end] for end in ("x", "y", None)]
        expected = {
            "distinct_destinations": sum(map(bool, pairs[:2])),
            "top_destination_share": max(map(len, pairs)) / len(own),
            "gap_variation": variation(own),
            "steadiest_gap_variation": np.fmin.reduce([variation(pair) for pair in pairs]),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_a_label_of_nan_is_no_attack():
    rows = [
        (0, host, "x", 1, 1, "SF", y) for host, y in zip("abc", (0.0, 1.0, np.nan), strict=True)
    ]
    table = pd.DataFrame(flows(*rows).to_dict(as_series=False))
    assert extract_windows(table)["label"].to_list() == [
        "benign",
        "1",
        "unknown",
    ]


@pytest.mark.parametrize(
    ("header", "totals"),
    [
        (
            "Timestamp,Src IP,Dst IP,Total Length of Fwd Packet,Total Length of Bwd Packet,"
            "Total Fwd Packet,Total Bwd packets",
            {"bytes_sent": 900, "bytes_received": 70, "packets_sent": 9, "packets_received": 2},
        ),
        ("firstSeen,srcAddr,dstAddr,bytes,a,packets,b", {"bytes_sent": 900, "packets_sent": 9}),
    ],
)
def test_current_cicflowmeter_and_nfdump_give_totals(put, header, totals):
    path = put("flows.csv", header, "2024-03-04 10:00:00,10.0.0.1,10.0.0.2,900,70,9,2")
    assert extract_windows(path).select(*totals).to_dicts() == [totals]


def test_a_one_way_record_with_a_reply_has_not_failed(put):
    ends = ["a,b,5000,80", "b,a,80,5000", "a,b,5001,81"]
    path = put("flows.csv", "ts,sa,da,sp,dp,ipkt,opkt", *(f"{START},{each},3,0" for each in ends))
    assert extract_windows(path)["failed_share"].to_list() == [0.5]


def test_labels_are_read_as_fit_reads_them():
    def labels(*values, **keywords):
        rows = [(0, str(host), "x", 1, 1, "SF", value) for host, value in enumerate(values)]
        return extract_windows(flows(*rows), **keywords)["label"].to_list()

    patterns = {"benign": ["from-normal*", "ok"], "unlabelled": "todo"}
    found = labels("From-Normal-1", "OK", "todo", "NeedManualLabel", "c2", **patterns)
    assert found == ["benign", "benign", "unknown", "unknown", "c2"]
    assert labels("NeedManualLabel") == ["unknown"]
    with pytest.raises(InputError, match="--unlabelled -1"):
        labels(0, 1, -1)
    assert labels(0, 1, -1, unlabelled=["-1"]) == ["benign", "1", "unknown"]
