import re

import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import prepare


def messages(result):
    return {each.kind: each.message for each in result.findings}


@pytest.fixture
def flows():
    """Synthetic, in the shape of UNSW-NB15."""
    rng = np.random.default_rng(0)
    category = rng.choice(["Normal", "DoS", "Worms"], 600)
    is_attack = category != "Normal"
    return pl.DataFrame(
        {
            "id": np.arange(600),
            "rate": rng.normal(size=600) + 9 * is_attack,
            "dur": rng.random(600),
            "attack_cat": category,
            "label": is_attack.astype(int),
        }
    )


@pytest.mark.parametrize("label", ["label", "attack_cat"])
def test_no_label_column_is_a_feature(flows, label, caplog):
    assert prepare(flows, Options(label=label)).encoder.names == ["rate", "dur"]
    assert "kept, but check it: 'rate'" in caplog.text


def test_use_brings_a_column_back(flows):
    result = ds.audit(flows, use="id")
    assert (result.features, result.left_out) == (["id", "rate", "dur"], ["attack_cat"])


def test_bookkeeping_of_extracted_tables_is_left_out(flows):
    table = flows.select("dur", "label", family=pl.col("id") % 3)
    table = table.with_columns(report=pl.format("{}.json", flows["id"] % 7), day=flows["id"] // 7)
    history = ds.extract_history(table, group="report", time="day", use=["label", "family"])
    assert {"label:mean", "family:mean"} <= set(history.columns)
    sources = {name.partition(":")[0] for name in ds.audit(history, time="day").features}
    assert sources - {"history"} == {"dur"}


def test_rows_are_counted():
    table = pl.DataFrame(
        {"a": [1, 1, 1, 2, 2, 3], "b": list("xxxyyy"), "label": [0, 0, 1, 1, 1, 0]}
    )
    test = pl.DataFrame({"b": list("xyz"), "a": [1.0, 1.0, 3.0]})
    found = messages(ds.audit(table, test=test))
    assert found["duplicate-rows"].startswith("3 of 6 rows")
    assert found["conflicting-labels"].startswith("3 of 6 rows")
    assert found["test-overlap"].startswith("1 of 3 test rows")


@pytest.mark.parametrize("time", ["when", None])
def test_a_class_of_one_period_is_named(flows, time):
    days = np.where(flows["attack_cat"] == "Worms", 100, np.arange(600))
    dated = flows.with_columns(when=np.datetime64("2024-01-01") + days)
    result = ds.audit(dated, label="attack_cat", time=time)
    (confined,) = [each for each in result.findings if each.kind == "confined-class"]
    assert "'Worms'" in confined.message and "2024-04-10" in confined.message


def test_rows_sorted_by_label_are_reported(flows):
    assert "row-order" not in messages(ds.audit(flows))
    assert "2 blocks" in messages(ds.audit(flows.sort("label")))["row-order"]


def test_the_command(cli, flows, tmp_path):
    flows.with_columns(pl.lit(1).alias("\x1b[2J")).write_csv(tmp_path / "a.csv")
    flows.head(60).write_csv(tmp_path / "b.csv")
    findings = cli("audit", tmp_path / "a.csv", "--test", tmp_path / "b.csv", "--json").json
    assert [(each["kind"], each["column"]) for each in findings["findings"]] == [
        ("id", "id"),
        ("near-perfect", "rate"),
        ("label", "attack_cat"),
        ("constant", "\x1b[2J"),
        ("test-overlap", None),
    ]
    shown = cli("audit", tmp_path / "a.csv").out
    assert "'id': identifies rows" in shown and "\x1b" not in shown


METADATA = """sample_id sha256 sha1 md5 ransomware_family family_label ransomware_type type_label
    detections source timestamp new_timestamp old_timestamp Year first_submission_date
    first_submission_date_converted first_submission_date_year"""
ZEEK = "ts uid id.orig_h id.orig_p id.resp_h detailedlabel"
# File: label, what is left out besides constants, repeats and machines, and what is flagged.
PUBLIC = {
    "network/nsl-kdd/KDDTest+.txt.xz": (None, "difficulty", ""),
    "network/unsw-nb15/UNSW_NB15_testing-set.csv.xz": (
        "attack_cat",
        "id label",
        "sttl dttl ct_state_ttl",
    ),
    "network/unsw-nb15/UNSW-NB15_raw_sample.csv.xz": (
        None,
        "srcip sport dstip Stime Ltime attack_cat",
        "dsport sttl",
    ),
    "network/cic-ids2017/thursday-webattacks_sample.csv.xz": (None, "", "Destination~Port"),
    "network/cic-ids2017/friday-85col_head.csv": (
        None,
        "Flow~ID Source~IP Source~Port Destination~IP Timestamp",
        "Destination~Port",
    ),
    "network/zeek/iot23-34-1.conn.log.labeled.xz": (
        None,
        "ts uid id.orig_h id.orig_p id.resp_h detailed-label",
        "id.resp_p",
    ),
    "network/suricata/eve.json.xz": (
        None,
        "timestamp flow_id src_ip src_port dest_ip flow.start flow.end flow.alerted "
        "metadata.flowbits host",
        "dest_port",
    ),
    "malware/mlran/mlran_dated.csv.xz": (None, "sample_id first_seen family", ""),
    "malware/mlran/MLRan_X_test_RFE.csv.xz": (
        "sample_type",
        "sample_id family_label type_label",
        "",
    ),
    "malware/mlran/mlran_dataset_metadata.csv.xz": ("sample_type", METADATA, "extension"),
    "malware/elderan/RansomwareData.zip": ("column_2", "column_1 column_3", ""),
    "insider/user_days.csv.xz": (None, "user date", ""),
    "insider/psychometric.csv.xz": (None, "employee_name user_id", ""),
    "malware/clamp/ClaMP_Raw-5184.csv.xz": (None, "CreationYear", ""),
    "network/kdd99/kddcup.data_10_percent.gz": (None, "", ""),
    "network/cic-ids2017/all-days_sample.csv.xz": (None, "", ""),
    "network/luflow/2020.07.08.csv.xz": (None, "src_ip dest_ip src_port time_start time_end", ""),
    "network/nf-v2/NF-UNSW-NB15-V2.csv.xz": ("Attack", "L4_SRC_PORT DNS_QUERY_ID Label", "MIN_TTL"),
    "network/nf-v2/NF-BOT-IOT-V2.csv.xz": ("Attack", "L4_SRC_PORT DNS_QUERY_ID Label", ""),
    "network/argus/mixed-test5.binetflow.xz": (None, "StartTime SrcAddr Sport DstAddr", ""),
    "network/ait-ads/fox_alerts.csv.xz": ("time_label", "time ip host event_label", ""),
    "network/ctu-zeek/011-zeek-mixed/conn.log.labeled.xz": (
        None,
        f"{ZEEK} local_orig local_resp",
        "",
    ),
    "network/ctu-zeek/008-zeek-mixed/ssl.log.labeled.xz": (None, f"{ZEEK} cert_chain_fuids", ""),
    "network/ctu-zeek/sme-2023-02-20/dns.log.labeled.xz": (None, f"{ZEEK} trans_id answers", ""),
}


@pytest.mark.parametrize("file", PUBLIC)
def test_public_data_loses_its_leaks_and_no_more(real_data, file):
    label, *lists = PUBLIC[file]
    leaks, doubts = ({name.replace("~", " ") for name in each.split()} for each in lists)
    findings = ds.audit(real_data / file, label=label).findings
    machines = [each.column for each in findings if each.kind == "machine"]
    assert len(machines) == (31 if "mlran_dated" in file else 0)
    assert all(re.search(r"S-1-5-21-|(Volume|Wpad)\\{", name) for name in machines)
    findings = [each for each in findings if each.kind not in ("constant", "duplicate", "machine")]
    assert {each.column for each in findings if each.leaves_out} == leaks
    assert {each.column for each in findings if not each.leaves_out} >= doubts
