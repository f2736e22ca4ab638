"""The public data sets' own layouts and quirks."""

from datetime import datetime

import polars as pl
import pytest

from driftsieve.errors import InputError
from driftsieve.io.layouts import roles_of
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


@pytest.mark.parametrize("clock", ["03:00:00", "03:00:00 a.m.", "3:00 AM"])
def test_only_the_published_captures_have_a_12_hour_clock(read, clock):
    times = read(f"{CIC_HEADER}f,14/03/2024 {clock},40,40,BENIGN\n")["Timestamp"]
    assert times == [datetime(2024, 3, 14, 3)]


def test_a_layout_is_recognised_in_any_spelling(read):
    table = read("flow_duration,timestamp\n5,16/02/2018 01:00:00\n")
    assert table["timestamp"] == [datetime(2018, 2, 16, 13)]


def test_kyoto_rows_get_their_names_and_roles(read):
    row = "0.5\tother\t10\t20\t" + "0\t" * 9 + "S0\t0\t0\t0\t-1\tfd95::1\t5000\tfd95::2\t445"
    table = read(row + "\t00:00:01\ttcp\n")
    assert (table["Label"], table["Protocol"]) == ([-1], ["tcp"])
    assert roles_of(list(table))["IDS_detection"] == "verdicts"


def test_roles_are_those_of_the_tables_own_layout():
    eve = ["event.flow.pkts_toserver", "event.flow.action", "event.alert.gid", "alert_count"]
    assert roles_of(eve) == dict.fromkeys(eve[1:3], "verdicts")
    assert roles_of(["saddr", "daddr", "seq"]) == {"seq": "counters"}
    assert roles_of(["size", "seq", "action"]) == {}


def test_counts_that_nfdump_scaled_are_numbers(read):
    assert read("Bytes,n\n5,1\n  2.1 M,1\n1.0 G,1\n")["Bytes"] == [5, 2_100_000, 10**9]


def test_summaries_between_nfdump_tables_are_no_rows(read):
    table = "ts,sa,da\n1,a,b\nSummary\nflows,bytes,packets,avg_bps\n1,2,3,4\n"
    assert read(table * 2)["sa"] == ["a", "a"]


def test_records_without_a_flow_are_skipped_whichever_columns_are_read(write, caplog):
    path = write("SrcAddr,Sport,Proto,Dur\n0,0,man,1\na,1,tcp,2\nb,1,tcp,3,4\n")
    (batch,) = read_batches(path, columns=["Dur"], mark_malformed=True)
    assert batch.rows() == [(2, None), (None, "line 4: ragged row: 5 fields where 4 are expected")]
    assert "records that hold no flow skipped: 1" in caplog.text


def test_a_field_that_suricata_omits_may_be_absent_throughout(write):
    path = write('{"flow_id":1,"event_type":"flow","flow":{"age":2}}\n')
    (batch,) = read_batches(path, columns=["flow.age", "flow.tx_cnt"])
    assert batch.rows() == [(2, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a", "not a file of layouts"),
        ("[a]\nrecognize = []", "layout 'a': .*unknown field `recognize`"),
        ("[a]\nrecognise = [[]]", "must name columns"),
        ("[a]\nlike = 'zek'", "did you mean 'zeek'"),
        ("[a]\nlike = 'zeek'\nfields = {sorce = 'x'}", "did you mean 'source'"),
        ("[a]\nlike = 'zeek'\nrow = '('", "layout 'a': missing"),
    ],
)
def test_a_faulty_layout_is_refused(write, monkeypatch, text, message):
    monkeypatch.setenv("DRIFTSIEVE_LAYOUTS", str(write(text, "mine.toml")))
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        read_table(write("a,b\n1,2\n"))
