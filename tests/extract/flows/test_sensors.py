"""One conversation, as each sensor and data set writes it, gives one row."""

import json
from datetime import datetime

import polars as pl
import pytest

import driftsieve as ds
from driftsieve.errors import InputError
from driftsieve.extract.flows import COLUMNS, JOINED

START = datetime(2024, 3, 4, 10)
FLOW = (START, "10.0.0.1", 5000, "10.0.0.2", 80, "tcp", 2.0, 900, 7000, 9, 8)
EPOCH, ISO, ISO_END = 1709546400, "2024-03-04T11:00:00.000000+0100", "2024-03-04T10:00:02+0000"

ZEEK = {"ts": EPOCH + 0.0, "uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": 5000}
ZEEK |= {"id.resp_h": "10.0.0.2", "id.resp_p": 80, "proto": "tcp", "duration": 2.0}
ZEEK |= {"orig_bytes": 1, "resp_bytes": 2, "conn_state": "SF", "orig_pkts": 9}
ZEEK |= {"orig_ip_bytes": 900, "resp_pkts": 8, "resp_ip_bytes": 7000}
THERE = {"src_ip": "10.0.0.1", "src_port": 5000, "dest_ip": "10.0.0.2", "dest_port": 80}
BACK = {"src_ip": "10.0.0.2", "src_port": 80, "dest_ip": "10.0.0.1", "dest_port": 5000}
EVENT = {"timestamp": "2024-03-04T12:00:00+0000", "flow_id": 7, "proto": "TCP"}
COUNTS = {"pkts_toserver": 9, "pkts_toclient": 8, "bytes_toserver": 900, "bytes_toclient": 7000}
SPAN = {"start": ISO, "end": ISO_END}
EVE = EVENT | THERE | {"event_type": "flow", "flow": COUNTS | SPAN}
NETFLOWS = [
    EVENT | ends | {"event_type": "netflow", "netflow": {"pkts": n, "bytes": size} | SPAN}
    for ends, n, size in ((BACK, 8, 7000), (THERE, 9, 900))
]
VPC = [
    f"2 012345678901 eni-0a1b 10.0.0.2 10.0.0.1 80 5000 6 8 7000 {EPOCH} {EPOCH + 2} ACCEPT OK",
    f"2 012345678901 eni-0a1b - - - - - - - {EPOCH} {EPOCH + 60} - NODATA",
    f"2 012345678901 eni-0a1b 10.0.0.1 10.0.0.2 5000 80 6 9 900 {EPOCH} {EPOCH + 2} ACCEPT OK",
]
CIC_ROW = "f,10.0.0.1,5000,10.0.0.2,80,6,04/03/2024 10:00:00 AM,2000000,9,8,900.0,7000.0"
CIC_2018 = "Flow ID,Src IP,Src Port,Dst IP,Dst Port,Protocol,Timestamp,Flow Duration,"


def cut(record, separator="\t"):
    return [separator.join(map(str, part)) for part in (record, record.values())]


def as_json(*records):
    return list(map(json.dumps, records))


SENSORS = {
    "zeek": ["#separator \\x09", "#fields\t" + cut(ZEEK)[0], cut(ZEEK)[1]],
    "zeek with bars": ["#separator |", "#fields|" + cut(ZEEK, "|")[0], cut(ZEEK, "|")[1]],
    "zeek-cut": cut(ZEEK),
    "zeek json": as_json(ZEEK),
    "corelight": as_json(
        {"_path": "weird", "_system_name": "a", "ts": ISO, "uid": "C1", "id_orig_h": "10.0.0.9"},
        {"_path": "conn", "_system_name": "a"}
        | {name.replace(".", "_"): value for name, value in (ZEEK | {"ts": ISO}).items()},
    ),
    "suricata": as_json(EVE | {"event_type": "alert"}, EVE),
    "suricata with netflow too": as_json(*NETFLOWS, EVE),
    "aws network firewall": as_json(*({"firewall_name": "a", "event": e} for e in NETFLOWS)),
    "aws vpc": [
        "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes"
        " start end action log-status",
        *VPC,
    ],
    "aws vpc without a header": VPC,
    "nfdump": [
        "ts,te,td,sa,da,sp,dp,pr,ipkt,ibyt,opkt,obyt",
        "2024-03-04 10:00:00,2024-03-04 10:00:02,1.9,10.0.0.2,10.0.0.1,80,5000,TCP,8,7000,0,0",
        "2024-03-04 10:00:00,2024-03-04 10:00:02,2.0,10.0.0.1,10.0.0.2,5000,80,TCP,9,900,0,0",
        *("Summary", "flows,bytes,packets,avg_bps,avg_pps,avg_bpp", "2,7900,17,31600,8,464"),
    ],
    "nfdump 1.7.5": [
        "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows",
        "2024-03-04 10:00:00.000,1.500,6,10.0.0.1,5000,10.0.0.2,80,9,900,1",
        "2024-03-04 10:00:00.250,1.750,6,10.0.0.2,80,10.0.0.1,5000,8,7000,1",
    ],
    "cidds": [
        "Date first seen,Duration,Proto,Src IP Addr,Src Pt,Dst IP Addr,Dst Pt,Packets,Bytes",
        "2024-03-04 10:00:00.000,    2.000,TCP  ,10.0.0.1,  5000,10.0.0.2,    80,   9,   900",
        "2024-03-04 10:00:00.100,    1.000,TCP  ,10.0.0.2,    80,10.0.0.1,  5000,   8,  7000",
    ],
    "argus": [
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,TotPkts,TotBytes,SrcBytes,SrcPkts",
        "2027/01/01 00:00:00.000000,0.0,man,0,0,,0,0,0,0,0,0",
        "2024/03/04 09:00:00.000000,0.0,arp,10.0.0.1,,  who,10.0.0.2,,1,60,60,1",
        "2024/03/04 10:00:00.000000,2.0,tcp,10.0.0.1,0x1388,   ->,10.0.0.2,80,17,7900,900,9",
    ],
    "bot-iot": [
        "stime,proto,saddr,sport,daddr,dport,pkts,bytes,dur,spkts,dpkts,sbytes,dbytes",
        f"{EPOCH},tcp,10.0.0.1,5000,10.0.0.2,80,17,7900,2.0,9,8,900,7000",
    ],
    "nfstream": [
        "src_ip,src_port,dst_ip,dst_port,protocol,bidirectional_first_seen_ms,"
        "bidirectional_duration_ms,src2dst_packets,src2dst_bytes,dst2src_packets,dst2src_bytes",
        f"10.0.0.1,5000,10.0.0.2,80,6,{EPOCH}000,2000,9,900,8,7000",
    ],
    "netflow": [
        "FLOW_START_MILLISECONDS,IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,"
        "IN_BYTES,IN_PKTS,OUT_BYTES,OUT_PKTS,FLOW_DURATION_MILLISECONDS",
        f"{EPOCH}000,10.0.0.1,5000,10.0.0.2,80,6,900,9,7000,8,2000",
    ],
    "cicflowmeter 2017": [
        "Flow ID, Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp,"
        " Flow Duration, Total Fwd Packets, Total Backward Packets,Total Length of Fwd Packets,"
        " Total Length of Bwd Packets",
        CIC_ROW,
    ],
    "cicflowmeter 2018 in snake case": [
        (CIC_2018 + "Tot Fwd Pkts,Tot Bwd Pkts,TotLen Fwd Pkts,TotLen Bwd Pkts")
        .lower()
        .replace(" ", "_"),
        CIC_ROW,
    ],
    "cicflowmeter 4": [
        CIC_2018 + "Total Fwd Packet,Total Bwd packets,Total Length of Fwd Packet,"
        "Total Length of Bwd Packet",
        CIC_ROW,
    ],
    "unsw-nb15": [
        "10.0.0.1,5000,10.0.0.2,80,tcp,FIN,2.0,900,7000,1,1,0,0,http,1,1,9,8,"
        + "0," * 10
        + f"{EPOCH},{EPOCH + 2}"
        + ",0" * 17
    ],
    "plain names": [",".join(COLUMNS), ",".join(map(str, FLOW))],
}


@pytest.mark.parametrize("sensor", SENSORS)
def test_every_sensor_gives_the_same_row(put, sensor):
    path = put("flows.log", *SENSORS[sensor])
    flows = ds.extract_flows(path)
    assert flows.columns == [*COLUMNS, "failed", *JOINED]
    assert flows[:, :13].rows() == [(*FLOW, False, 1)]
    assert flows.schema == ds.extract_flows(put("conn.log", *SENSORS["zeek"])).schema
    assert ds.extract_flows(ds.read_table(path)).equals(flows)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_flow_table_is_read_as_itself(put, cli, tmp_path, ending):
    path, table = put("conn.log", *cut(ZEEK | {"label": "c2"})), tmp_path / f"flows.{ending}"
    summary = cli("extract", "flows", path, "-o", table, "--keep", "conn_*", "--json").json
    assert (summary["rows"], summary["sensors"]) == (1, {"Zeek": 1})
    assert ds.read_table(table).select("label", "conn_state").rows() == [("c2", "SF")]
    assert ds.extract_flows(table).equals(ds.extract_flows(path))


def test_bytes_of_several_sensors_are_counted_alike(put):
    zeek, eve = put("a.log", *SENSORS["zeek"]), put("b.json", *SENSORS["suricata"])
    assert ds.extract_flows([zeek, eve])["bytes_sent"].to_list() == [900, 900 - 9 * 14]
    assert ds.extract_flows([eve, zeek])["bytes_sent"].to_list() == [900, 900 + 9 * 14]
    assert ds.extract_flows(eve, bytes_at="ip")["bytes_received"].to_list() == [7000 - 8 * 14]
    with pytest.raises(InputError, match="'ip', 'ethernet'"):
        ds.extract_flows(eve, bytes_at="wire")


def test_payload_bytes_get_their_headers_beside_a_sensor_of_whole_packets(put):
    zeek, cic = put("a.log", *SENSORS["zeek"]), put("b.csv", *SENSORS["cicflowmeter 2017"])
    udp = put("c.log", *cut(ZEEK | {"proto": "udp"}))
    options = {"date_order": "dmy"}
    assert ds.extract_flows([zeek, cic], **options)["bytes_sent"].to_list() == [900, 900 + 9 * 40]
    assert ds.extract_flows([cic, udp], **options)["bytes_sent"].to_list() == [900, 900 - 9 * 28]


def test_protocols_have_one_name_and_icmp_no_ports(put):
    spellings = ["1", "ICMP6", "ipv6-icmp", "058", "rtp", "17.0", "GRE", "253"]
    rows = (f"{EPOCH},10.0.0.{n},8,10.0.1.1,53,{each}" for n, each in enumerate(spellings))
    flows = ds.extract_flows(put("t.csv", "stime,saddr,sport,daddr,dport,proto", *rows))
    assert flows["protocol"].to_list() == [*["icmp"] * 4, "udp", "udp", "gre", "253"]
    assert flows["destination_port"].to_list() == [*[None] * 4, 53, 53, None, None]


def test_a_flow_fails_without_a_reply_or_a_handshake():
    counts = {"packets_sent": [3, 1, 1, 2, 1], "packets_received": [0, 1, 1, 1, None]}
    flows = pl.DataFrame(counts | {"protocol": ["tcp", "tcp", "udp", "tcp", "tcp"]})
    assert ds.extract_flows(flows)["failed"].to_list() == [True, True, False, False, None]


def test_flows_without_a_real_time_are_counted_and_left_out(put, caplog):
    old = EVE | {"flow": COUNTS | {"start": "1900-01-00T00:00:03.500000+0000"}}
    summary = {}
    assert len(ds.extract_flows(put("eve.json", *as_json(old, EVE, EVE)), summary=summary)) == 2
    assert summary["skipped"] == 1
    assert "left out 1 flows" in caplog.text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a,b", "1,2"], "t.log: the flows have no source column"),
        (["StartTime,SrcAddr", "08:00:00.1,a", "08:00:01.1,a"], "'08:00:00.1' is not a date"),
        (["time,source", "01/02/2024,a"], "--date-order"),
        (["source,bytes", "a,many"], "'bytes': 'many' is not a number"),
        (["Date first seen     Duration Proto", "2024-03-04 10:00:00 0.1 TCP"], "nfdump -o csv"),
        (["ts\tuid\tname", "1.0\tC1\tbad_checksum"], "holds no flows"),
        (["time,source"], "is empty"),
    ],
)
def test_what_holds_no_flows_is_refused(put, lines, message):
    with pytest.raises(InputError, match=message):
        ds.extract_flows(put("t.log", *lines))


def test_a_model_of_one_sensor_takes_another(put):
    sizes = [(900, "c2"), (900 + 9 * 14, "benign")] * 100
    rows = (cut(ZEEK | {"orig_ip_bytes": size, "label": label})[1] for size, label in sizes)
    log = put("conn.log", cut(ZEEK)[0] + "\tlabel", *rows)
    options = {"method": "all", "model": "naive-bayes", "use": ["bytes_sent"]}
    detector = ds.fit(log, extract=["flows"], **options)
    events = (EVE | {"flow": COUNTS | SPAN | {"bytes_toserver": n + 9 * 14}} for n, _ in sizes[:2])
    assert detector.score(put("eve.json", *as_json(*events)))["alert"].to_list() == [True, False]


def test_a_user_adds_a_layout(put, monkeypatch):
    mine = put(
        "mine.toml",
        *("[firewall]", 'recognise = [["client", "octets_out"]]', 'duration_unit = "ms"'),
        *("[firewall.fields]", 'time = "opened"', 'source = "client"', 'duration = "took"'),
        'bytes_sent = "octets_out"',
    )
    log = put("t.csv", "opened,Client,took,octets out,blocked", f"{EPOCH},a,1500,10,0")
    monkeypatch.setenv("DRIFTSIEVE_LAYOUTS", str(mine))
    row = ds.extract_flows(log).select("time", "source", "duration", "bytes_sent").row(0)
    assert row == (START, "a", 1.5, 10)


def test_a_table_that_only_has_zeeks_ids_holds_flows():
    ends = {"ts": [EPOCH], "uid": ["C1"], "id.orig_h": ["a"], "id.resp_h": ["b"]}
    assert ds.extract_flows(pl.DataFrame(ends | {"bytes": [5]}))["bytes_sent"].to_list() == [5]


@pytest.mark.parametrize("sensor", ["zeek", "zeek json", "suricata", "cidds", "aws vpc"])
def test_keeping_every_column_changes_no_flow(put, sensor):
    flows = ds.extract_flows(put("flows.log", *SENSORS[sensor]), keep=["*"])
    assert flows[:, :11].rows() == [FLOW]


def test_kept_ids_stay_as_written(put):
    path = put("t.csv", "time,source,ticket", f"{EPOCH},007,00002")
    assert ds.extract_flows(path, keep="ticket")["source", "ticket"].rows() == [("007", "00002")]


@pytest.mark.parametrize("kept", [list(ZEEK), ["ts", "uid", "id.orig_h", "conn_state"]])
def test_a_flow_whose_state_is_unset_is_a_flow(kept):
    assert len(ds.extract_flows(pl.DataFrame([ZEEK, ZEEK | {"conn_state": None}])[kept])) == 2


def test_records_of_other_logs_in_a_table_are_counted(caplog):
    weird = {"ts": EPOCH, "uid": "C1", "id.orig_h": "10.0.0.1", "name": "odd"}
    assert len(ds.extract_flows(pl.DataFrame([ZEEK, weird]))) == 1
    assert "left out 1 records that hold no flow" in caplog.text
