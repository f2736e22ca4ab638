import ipaddress
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.errors import InputError
from driftsieve.extract import extract_labels

FLOWS = pl.DataFrame(
    [
        ("2024-03-01 10:00:00", "10.0.0.5", "203.0.113.9", 443),
        ("2024-03-01 23:59:59", "203.0.113.9", "10.0.0.6", 22),
        ("2024-03-02 00:00:00", "10.0.0.5", "198.51.100.1", 22),
        ("2024-03-03 10:00:00", "2001:db8::1", "ff02::1", 53),
    ],
    ["ts", "src_ip", "dest_ip", "dest_port"],
    orient="row",
)


@pytest.mark.parametrize(
    ("header", "rule", "rows"),
    [
        ("address", "203.0.113.9", [0, 1]),
        ("source", "203.0.113.0/24", [1]),
        ("Destination", "203.0.113.0/24", [0]),
        ("address,port", "10.0.0.0/8,22", [1, 2]),
        ("port", "22-53", [1, 2, 3]),
        ("start,end", "45352,45352", [0, 1]),
        ("start,end", "45352.5,45353.25", [1, 2]),
        ("start,end", "02/03/2024,13/03/2024", [2, 3]),
        ("address", "2001:DB8::/32", [3]),
        ("address", "0.0.0.0/0", [0, 1, 2]),
        ("start,end", "2024-03-01,2024-03-01", [0, 1]),
        ("start,end", "2024-03-01 23:59:59,2024-03-02 00:00", [1, 2]),
        ("address,start", "10.0.0.5,2024-03-01T12:00:01+02:00", [2]),
    ],
)
def test_a_rule_labels_exactly_its_flows(put, header, rule, rows):
    labelled = extract_labels(FLOWS, put("rules.csv", f"{header},class", f"{rule},c2"))
    assert labelled["label"].to_list() == ["c2" if row in rows else "benign" for row in range(4)]
    assert labelled.drop("label").equals(FLOWS)


def test_the_first_rule_wins_and_every_match_is_counted(put, caplog):
    rules = put(
        "rules.csv",
        "address,port,class",
        "10.0.0.5,22,unknown",
        "10.0.0.0/8,,scan",
        "192.0.2.1,,c2",
    )
    summary = {}
    labelled = extract_labels(FLOWS, rules, otherwise="background", summary=summary)
    assert labelled["label"].to_list() == ["scan", "scan", "unknown", "background"]
    assert [rule["matches"] for rule in summary["rules"]] == [1, 3, 0]
    assert "match no flow: '3'" in caplog.text


def test_a_flow_that_a_rule_cannot_decide_is_unknown(put):
    flows = FLOWS.with_columns(dest_port=pl.Series(["0x1bb", "22", None, None]))
    labelled = extract_labels(flows, put("rules.csv", "address,port,class", "10.0.0.5,443,c2"))
    assert labelled["label"].to_list() == ["c2", "benign", "unknown", "benign"]


def test_an_earlier_label_is_kept(put):
    flows = FLOWS.with_columns(Label=pl.lit("old"))
    labelled = extract_labels(flows, put("rules.csv", "port,class", "53,dns"))
    assert labelled.row(3)[-2:] == ("old", "dns")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("address,class", "192.0.2.1,c2"), "no rule matches any of 4 flows"),
        (("address,class", "10.0.0.5,c2", "10.0.0.300,c2"), "rules.csv, line 3: '10.0.0.300'"),
        (("adress,port,class", "10.0.0.5,22,c2"), "did you mean 'address'"),
        (("port,class", "22,a", "53,b", "", "ssh,c"), "rules.csv, line 5: 'ssh' is not a port"),
        (("port,class", "53-22,c2"), "line 2: '53-22' is not a port"),
        (("start,class", "2024-03-01,a", "0800,b"), "line 3: '0800' is not a date"),
        (("start,class", "2024-03-01,a", "01/03/2024,b"), "line 3: .* day or the month first"),
        (("end,class", "2024-03,a"), "line 2: '2024-03' names no day"),
        (("port,class", "70000,c2"), "not a port"),
        (("address,class", "10.0.0.5,"), "no class"),
        (("address,class", "10.0.0.5,c2", ",c2"), "no address, port or time"),
        (("start,end,class", "2024-03-02,2024-03-01,c2"), "ends before it starts"),
    ],
)
def test_bad_rules_are_refused(put, lines, message):
    with pytest.raises(InputError, match=message):
        extract_labels(FLOWS, put("rules.csv", *lines))


@given(st.lists(st.ip_addresses(), min_size=1, max_size=20), st.integers(0, 32))
def test_blocks_agree_with_ipaddress(tmp_path_factory, addresses, prefix):
    addresses = [each for each in addresses if not getattr(each, "ipv4_mapped", None)]
    addresses.append(ipaddress.ip_address("10.1.2.3"))
    block = ipaddress.ip_network((addresses[0], max(prefix, 3)), strict=False)
    rules = tmp_path_factory.mktemp("rules") / "rules.csv"
    rules.write_text(f"source,class\n{block},in\n")
    labelled = extract_labels(pl.DataFrame({"src_ip": list(map(str, addresses))}), rules)
    assert (labelled["label"] == "in").to_list() == [each in block for each in addresses]


def test_command_labels_the_example_log(cli, generate):
    folder = generate("make_flows", n_days=2)
    out = folder / "flows.parquet"
    ran = cli(
        "extract",
        "labels",
        folder / "conn.log",
        "--rules",
        folder / "rules.csv",
        "-o",
        out,
        "--json",
    )
    assert (ran.json["classes"]["c2"], ran.json["classes"]["scan"]) == (200, 160)
    assert len(pl.read_parquet(out)) == ran.json["rows"]


def test_rules_recover_the_iot23_command_server(real_data, put):
    log = real_data / "network/zeek/iot23-34-1.conn.log.labeled.xz"
    labelled = extract_labels(log, put("rules.csv", "port,class", "6667,c2"))
    assert labelled.filter(pl.col("detailed-label") == "C&C")["label"].to_list() == ["c2"] * 6706


@pytest.mark.parametrize(
    ("end", "noon"), [("05/03/2024", "c2"), ("2024-03-05", "c2"), ("1709596800", "benign")]
)
def test_only_a_bare_date_includes_its_day(put, end, noon):
    flows = pl.DataFrame({"time": ["2024-03-04 12:00", "2024-03-05 12:00", "2024-03-06 00:00"]})
    labelled = extract_labels(flows, put("rules.csv", "end,class", f"{end},c2"), date_order="dmy")
    assert labelled["label"].to_list() == ["c2", noon, "benign"]


@pytest.mark.parametrize("column", ["address", "source", "port", "start", "end"])
@pytest.mark.parametrize("cell", ["?", "#N/A", "null", "-", "nan", "any"])
def test_a_cell_that_cannot_be_read_never_widens_a_rule(put, column, cell):
    rules = put("rules.csv", f"destination,{column},class", "ff02::1,,a", f"10.0.0.6,{cell},b")
    with pytest.raises(InputError, match=r"rules\.csv, line 3: "):
        extract_labels(FLOWS, rules)


def test_the_times_of_one_column_may_be_spelled_in_several_ways(put):
    lines = ["45354,late", "1709337600,middle", "2024-03-01 12:00,early"]
    labelled = extract_labels(FLOWS, put("rules.csv", "start,class", *lines))
    assert labelled["label"].to_list() == ["benign", "early", "middle", "late"]


def test_a_workbooks_date_includes_its_day(tmp_path):
    pl.DataFrame({"end": [date(2024, 3, 1)], "class": "c2"}).write_excel(tmp_path / "rules.xlsx")
    labelled = extract_labels(FLOWS, tmp_path / "rules.xlsx")
    assert labelled["label"].to_list() == ["c2", "c2", "benign", "benign"]


def test_a_reply_has_the_label_of_its_flow_and_icmp_matches_no_port(put):
    records = put(
        "nfdump.csv",
        "ts,sa,da,sp,dp,pr,ipkt",
        "2024-03-04 10:00:00,10.0.0.2,10.0.0.1,443,5000,TCP,8",
        "2024-03-04 10:00:00,10.0.0.1,10.0.0.2,5000,443,TCP,9",
        "2024-03-04 10:00:00,10.0.0.1,10.0.0.2,0,443,ICMP,1",
        "1900-01-00 00:00:00,10.0.0.1,10.0.0.2,5001,443,TCP,1",
    )
    rules = put("rules.csv", "destination,port,start,class", "10.0.0.2,443,2024-03-04,c2")
    assert extract_labels(records, rules)["label"].to_list() == ["c2", "c2", "benign", "unknown"]


def test_any_log_with_addresses_can_be_labelled(put):
    log = put("dns.tsv", "ts\tuid\tid.orig_h\tid.resp_h\tquery", "1.0\tC1\t10.0.0.1\t10.0.0.2\ta")
    assert extract_labels(log, put("r.csv", "source,class", "10.0.0.1,c2"))["label"][0] == "c2"


@given(st.lists(st.tuples(st.integers(0, 63), st.integers(26, 32)), min_size=1, max_size=6))
def test_of_nested_and_scattered_blocks_the_first_wins(tmp_path_factory, starts):
    blocks = [
        ipaddress.ip_network(f"10.0.0.{start}/{bits}", strict=False) for start, bits in starts
    ]
    rules = tmp_path_factory.mktemp("rules") / "rules.csv"
    rules.write_text("address,class\n" + "".join(f"{b},c{at}\n" for at, b in enumerate(blocks)))
    ends = [ipaddress.ip_address(f"10.0.0.{last}") for last in range(66)]
    flows = pl.DataFrame({"source": "9.0.0.1", "destination": [*map(str, ends), None]})
    expected = [next((f"c{at}" for at, b in enumerate(blocks) if e in b), "benign") for e in ends]
    assert extract_labels(flows, rules)["label"].to_list() == [*expected, "unknown"]
