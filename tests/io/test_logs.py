"""Zeek, Suricata and other JSON."""

import json

import polars as pl
import pytest

from driftsieve.errors import InputError
from driftsieve.io.table import MALFORMED, read_batches, read_table


def zeek(fields, types, *rows, path="conn"):
    lines = ["#separator \\x09", "#unset_field\t-", "#empty_field\t(empty)", f"#path\t{path}"]
    lines += ["#fields " + fields, "#types " + types, *rows, "#close\t2024"]
    return "\n".join([lines[0], *(line.replace(" ", "\t") for line in lines[1:]), ""])


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


CONN = zeek(
    "ts uid id.orig_h service orig_bytes conn_state local_orig tunnel_parents",
    "time string addr string count string bool set[string]",
    "1.5 C1 :: - - S0 T (empty)",
    '2.5 C2 10.0.0.1 007"x 0 SF F 1,2',
)
FLOW = {"flow_id": 1, "event_type": "flow", "flow": {"age": 3}, "tcp": {"tcp_flags": "02"}}
ALERT = {"flow_id": 1, "event_type": "alert", "flow": {"age": 9}, "alert": {"gid": 1}}


def test_zeek_follows_the_types_of_its_header(read):
    assert read(CONN) == {
        "ts": [1.5, 2.5],
        "uid": ["C1", "C2"],
        "id.orig_h": ["::", "10.0.0.1"],
        "service": [None, '007"x'],
        "orig_bytes": [None, 0],
        "conn_state": ["S0", "SF"],
        "local_orig": [True, False],
        "tunnel_parents": [None, "1,2"],
    }


def test_zeek_json_gives_the_same_table(write):
    first = {"ts": 1.5, "uid": "C1", "id.orig_h": "::", "conn_state": "S0", "local_orig": True}
    second = {"ts": 2.5, "uid": "C2", "id.orig_h": "10.0.0.1", "service": '007"x', "orig_bytes": 0}
    second |= {"conn_state": "SF", "local_orig": False, "tunnel_parents": ["1", "2"]}
    table = read_table(write(json_lines(first | {"tunnel_parents": []}, second), "conn.json"))
    expected = read_table(write(CONN, "conn.log"))
    assert (table.schema, table.rows()) == (expected.schema, expected.rows())


def test_zeek_s_escapes_and_lists_read_as_in_its_json(read):
    types = "time string string vector[interval] vector[count]"
    row = r"1.5 \\PIPE\\x2d \x2d\x01 300.000000,0.250000 -,0,-,20,-"
    record = {"ts": 1.5, "uid": r"\PIPE\x2d", "dash": r"-\x01", "TTLs": [300.0, 0.25]}
    expected = read(json_lines(record | {"n": [None, 0, None, 20, None]}))
    assert read(zeek("ts uid dash TTLs n", types, row)) == expected


def test_zeek_under_a_plain_header_has_its_unset_marks(read):
    text = "ts\tuid\tservice\n1.5\tC1\t-\n2.5\tC2\t(empty)\n3.5\tC3\tdns\n"
    assert read(text)["service"] == [None, None, "dns"]


def test_mixed_zeek_json_gives_its_connections_whatever_comes_first(read):
    other = {"_write_ts": 1.5, "_path": "x509", "ts": 1.0, "fingerprint": "ab"}
    conn = {"_write_ts": 2.5, "_path": "conn", "ts": 2.0, "uid": "C1"}
    assert read(json_lines(other, conn, other))["uid"] == ["C1"]


def test_iot23_label_columns(read):
    text = "#fields\tts\tparents   label   detailed-label\n#types\ttime\tset   string   string\n"
    table = read(text + "1.0\t-   Malicious   C&C\n2.0\t-   Benign   -\n")
    assert (table["label"], table["detailed-label"]) == (["Malicious", "Benign"], ["C&C", None])


@pytest.mark.parametrize("row", ["3.0 C3", "3.0", "3.0 C3 x y"])
def test_a_ragged_zeek_row_is_named(read, row):
    with pytest.raises(InputError, match="line 8: ragged"):
        read(zeek("ts uid note", "time string string", "1.0 C1 -", row))


def test_rotated_zeek_logs_follow_each_header(read, small_blocks):
    text = zeek("ts n", "time count", *["1.0 5"] * 60) + zeek("n ts", "count time", "6 2.0")
    assert read(text) == {"ts": [1.0] * 60 + [2.0], "n": [5] * 60 + [6]}


def test_conn_rows_without_their_header(read, caplog):
    row = "1.5 CAb 10.0.0.1 5 10.0.0.2 80 tcp http 0.1 7 8 SF - - 0 ShA 1 2 3 4 -\n"
    table = read(row.replace(" ", "\t"))
    assert (table["orig_bytes"], table["resp_ip_bytes"]) == ([7], [4])
    assert "standard columns" in caplog.text


def test_a_zeek_folder_gives_one_kind_of_log(write, tmp_path, caplog):
    write(CONN, "day1/conn.log")
    write(CONN, "day2/renamed.log")
    write(zeek("ts query", "time string", "1.0 a.example", path="dns"), "day1/dns.log")
    assert read_table(tmp_path)["uid"].to_list() == ["C1", "C2"] * 2
    assert "dns.log" in caplog.text
    assert pl.concat(read_batches(tmp_path, columns=["query"])).rows() == [("a.example",)]


def test_a_zeek_folder_without_flows_must_be_told_which_log(write, tmp_path):
    for kind in ("dns", "ssl"):
        write(zeek("ts n", "time count", "1.0 1", path=kind), f"{kind}.log")
    with pytest.raises(InputError, match="'dns', 'ssl'"):
        read_table(tmp_path)


def test_a_flow_that_follows_a_cut_event_on_its_line_is_marked(write):
    text = json_lines(FLOW) + json.dumps(ALERT)[:-9] + json_lines(FLOW)
    (batch,) = read_batches(write(text), mark_malformed=True)
    assert batch[MALFORMED].is_not_null().to_list() == [False, True]


def test_suricata_gives_its_flows(read, caplog):
    table = read(json_lines(ALERT, FLOW, ALERT))
    assert table == {
        "flow_id": [1],
        "event_type": ["flow"],
        "flow.age": [3],
        "tcp.tcp_flags": ["02"],
    }
    assert "events other than flow skipped: 2" in caplog.text


@pytest.mark.parametrize("awkward", [{}, {"z": [{"deep": 1}]}, {"z": float("nan")}])
def test_both_json_parsers_agree(read, awkward):
    first = {"n": 1, "quoted": "1.5", "ok": True, "in": {"a": " x "}, "ports": [80, 443]}
    table = read(json_lines(first | awkward, {"n": 2.5, "quoted": "2", "in": None}))
    table.pop("z", None)
    assert table == {
        "n": [1, 2.5],
        "quoted": [1.5, 2],
        "ok": [True, None],
        "in.a": ["x", None],
        "ports": ["80,443", None],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_array_of_objects(read, encoding):
    text = json.dumps([{"a": 1}, {"b": "é"}], indent=2, ensure_ascii=False)
    assert read(text.encode(encoding)) == {"a": [1, None], "b": [None, "é"]}


@pytest.mark.parametrize("line", ['{"a": ', "[1]", "7", '{"a":1}{"a":2}', "x^"])
def test_a_bad_json_line_is_refused_or_marked(write, line):
    path = write(f'{{"a": 1}}\n\n{line}\n{{"a": 3}}\n')
    with pytest.raises(InputError, match="line 3"):
        read_table(path)
    table = pl.concat(read_batches(path, mark_malformed=True))
    assert table["a"].to_list() == [1, None, 3]
    assert table[MALFORMED].is_not_null().to_list() == [False, True, False]


def test_a_needed_key_that_never_occurs_is_refused_before_any_row(write):
    batches = read_batches(write(json_lines({"A": 1, "b": 2})), columns=["a", "service"])
    with pytest.raises(InputError, match="lacks columns that are needed: 'service'"):
        next(batches)


def test_a_needed_key_may_come_late_and_an_optional_one_never(write, small_blocks):
    path = write(json_lines(*[{"a": 1}] * 100, {"a": 1, "b": 2}))
    batches = read_batches(path, columns=["a", "b"], optional=["label"])
    table = pl.concat(batches, how="vertical_relaxed")
    assert table.to_dict(as_series=False) == {"a": [1] * 101, "b": [None] * 100 + [2]}


def test_a_field_that_zeek_never_set_is_missing(write, caplog):
    path = write(json_lines({"ts": 1.5, "uid": "C1"}))
    (batch,) = read_batches(path, columns=["ts", "service"], text_columns=["service"])
    assert (batch.dtypes, batch.rows()) == ([pl.Float64, pl.String], [(1.5, None)])
    assert "'service'" in caplog.text
    with pytest.raises(InputError, match=r"needed: 'flow\.age'"):
        next(read_batches(path, columns=["ts", "service", "flow.age"]))


@pytest.mark.parametrize(
    ("last", "name", "value"),
    [({"c": 2}, "c", 2), ({"b": {"y": 2}}, "b.y", 2), ({"a": 0.5}, "a", 0.5), ({"n": 3}, "n", 3)],
)
def test_a_key_or_type_that_only_the_last_line_has_is_read(write, last, name, value):
    path = write(json_lines(*[{"a": 1, "b": {"x": 1}, "n": None}] * 600, last))
    assert read_table(path)[name][-1] == value
    assert next(read_batches(path, columns=[name]))[name][-1] == value


def test_a_record_with_none_of_the_columns_is_marked(write):
    path = write(json_lines(dict.fromkeys("abcd", 1), {"message": "restarted"}))
    (batch,) = read_batches(path, columns=list("abcd"), mark_malformed=True)
    assert batch[MALFORMED].is_not_null().to_list() == [False, True]
