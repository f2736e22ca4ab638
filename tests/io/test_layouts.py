"""The public data sets' own layouts and quirks."""

from datetime import datetime

import polars as pl
import pytest

from driftsieve.errors import InputError
from driftsieve.io.table import read_batches, read_table

KDD_FEATURES = "0,tcp,http,SF," + ",".join(["1"] * 37)
CIC_HEADER = "Flow ID, Timestamp, Fwd Header Length, Fwd Header Length, Label\n"


@pytest.mark.parametrize(
    ("ending", "last"),
    [
        ("", {"dst_host_srv_rerror_rate": [1]}),
        (",smurf.", {"label": ["smurf"]}),
        (",normal,21", {"label": ["normal"], "difficulty": [21]}),
    ],
)
def test_kdd_rows_get_their_names(read, ending, last):
    table = read(KDD_FEATURES + ending + "\n")
    assert list(table)[:4] == ["duration", "protocol_type", "service", "flag"]
    assert dict(list(table.items())[-len(last) :]) == last


def test_raw_unsw_rows_get_their_names_and_hexadecimal_ports(read):
    row = "10.0.0.1,{},10.0.0.2,53,udp,CON," + "0," * 41 + "{},{}\n"
    table = read(row.format(1390, "", 0) + row.format("0x000b", " Fuzzers ", 1))
    assert (table["sport"], table["attack_cat"]) == ([1390, 11], [None, "Fuzzers"])
    assert table["Label"] == [0, 1]


def test_swapped_unsw_partitions_are_flagged(write, caplog):
    text = "id,attack_cat\n" + "1,Normal\n" * 82_332
    read_table(write(text, "UNSW_NB15_testing-set.csv"))
    assert not caplog.text
    read_table(write(text, "UNSW_NB15_training-set.csv"))
    assert "82,332 rows is the size of UNSW-NB15's testing partition" in caplog.text


def test_a_bad_cic_time_does_not_end_the_scoring(write):
    path = write(CIC_HEADER + "f,13/7/2017 9:05,40,40,BENIGN\nf,n.a,40,40,BENIGN\n")
    (batch,) = read_batches(path, mark_malformed=True)
    assert batch["Timestamp"].to_list() == [datetime(2017, 7, 13, 9, 5), None]


def test_cic_header_is_trimmed_and_its_repeat_kept_once(read, caplog):
    table = read(CIC_HEADER + "f,7/7/2017 9:05,40,40,BENIGN\n")
    assert list(table) == ["Flow ID", "Timestamp", "Fwd Header Length", "Label"]
    assert "'Fwd Header Length' is there twice" in caplog.text


@pytest.mark.parametrize(
    ("clocks", "hours"),
    [
        (["9:05", "12:10", "1:30", "03:30:15"], [9, 12, 13, 15]),
        (["1:30", "14:00"], [1, 14]),
        (["1:30:00 AM", "1:30:00 PM"], [1, 13]),
    ],
)
def test_cic_afternoons_follow_mornings(read, clocks, hours):
    rows = "".join(f"f,4/7/2017 {clock},40,40,BENIGN\n" for clock in clocks)
    times = read(CIC_HEADER + rows)["Timestamp"]
    assert [time.hour for time in times] == hours
    assert {time.date() for time in times} == {datetime(2017, 7, 4).date()}


def test_a_cic_clock_that_proves_to_have_24_hours_is_refused(read, small_blocks):
    with pytest.raises(InputError, match="12-hour"):
        read(CIC_HEADER + "f,4/7/2017 1:30,4,4,BENIGN\n" * 50 + "f,4/7/2017 14:00,4,4,BENIGN\n")


@pytest.mark.parametrize("dash", [b"\x96", "\u2013", "\ufffd", "\xef\xbf\xbd", "-"])
def test_cic_web_attacks_have_one_spelling(read, dash):
    dash = dash if isinstance(dash, bytes) else dash.encode()
    text = CIC_HEADER.encode() + b"f,7/7/2017 9:05,40,40,Web Attack " + dash + b" XSS\n"
    assert read(text)["Label"] == ["Web Attack - XSS"]


@pytest.mark.parametrize(
    ("file", "shape", "column", "value", "count"),
    [
        ("nsl-kdd/KDDTest+.txt.xz", (22_544, 43), "label", "normal", 9711),
        ("nsl-kdd/KDDTest+.arff.xz", (22_544, 42), "class", "anomaly", 12_833),
        ("kdd99/kddcup.data_10_percent.gz", (494_021, 42), "label", "normal", 97_278),
        ("unsw-nb15/UNSW_NB15_testing-set.csv.xz", (82_332, 45), "attack_cat", "Worms", 44),
        ("unsw-nb15/UNSW-NB15_raw_sample.csv.xz", (3400, 49), "Label", 0, 3283),
        ("cic-ids2017/all-days_sample.csv.xz", (12_001, 78), "Label", "Web Attack - XSS", 1),
        (
            "cic-ids2017/thursday-webattacks_sample.csv.xz",
            (10_180, 78),
            "Label",
            "Web Attack - XSS",
            652,
        ),
        ("cic-ids2017/friday-85col_head.csv", (299, 84), "Label", "BENIGN", 299),
        ("zeek/iot23-34-1.conn.log.labeled.xz", (23_145, 23), "detailed-label", "C&C", 6706),
        ("zeek/conn.json.log", (576, 22), "uid", "C6ce9q3xECAsonga21", 1),
        ("suricata/eve.json.xz", (3512, 33), "flow.alerted", True, 366),
    ],
)
def test_real_files(real_data, file, shape, column, value, count):
    path = real_data / "network" / file
    table = read_table(path)
    assert table.shape == shape
    assert (table[column] == value).sum() == count
    assert pl.concat(read_batches(path, columns=[column])).equals(table[[column]])


def test_the_very_wide_real_file(real_data):
    table = read_table(real_data / "malware/elderan/RansomwareData.zip")
    assert table.shape == (1524, 30_970)
    assert table["column_2"].sum() == 582
    assert table.estimated_size("mb") < 50
