"""DNS, TLS and HTTP records as numbers of their flows, however they arrive."""

import io
import json
import math
import random
from collections import Counter
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.extract.chain import Extraction, plan_steps
from driftsieve.extract.flows import COLUMNS, FEATURES, Flows, joins, rarity, reading
from driftsieve.extract.flows.features import entropies
from driftsieve.extract.flows.lookup import first_places
from driftsieve.extract.step import stacked
from driftsieve.io import blocks
from driftsieve.io.names import MALFORMED

START, DAY = 1_709_546_400.0, 86_400
EXPECTED = [
    {"dns_queries": 2, "dns_failures": 1, "dns_name_length": 8, "dns_name_entropy": 3.0}
    | {"dns_name_digits": 2},
    {"tls_no_server_name": 1, "tls_old_version": 1, "tls_self_signed": 1}
    | {"tls_certificate_days": 7.0},
    {"http_requests": 2, "http_failures": 1, "http_posts": 1, "http_no_user_agent": 1}
    | {"http_no_server_name": 1, "http_name_entropy": 1.0, "http_uri_length": 4},
    {},
]


def zeek(n=0):
    """Four flows, each after its other records, as Zeek logs them."""

    def record(log, flow, delay=0.1, **fields):
        return {"_path": log, "ts": START + 20 * n + flow + delay, "uid": f"C{n}x{flow}", **fields}

    def conn(flow, service):
        ends = {"id.orig_h": "10.0.0.1", "id.resp_h": f"10.0.1.{n * flow % 3}", "proto": "tcp"}
        return record("conn", flow, 0, **ends, service=service, duration=0.5, conn_state="SF")

    names = {"certificate.subject": "CN=a", "certificate.issuer": "CN=a"}
    days = {"certificate.not_valid_before": START, "certificate.not_valid_after": START + 7 * DAY}
    web = {"request_body_len": 0, "tags": []}
    return [
        record("dns", 0, trans_id=1, query="aaaa", rcode=0),
        record("dns", 0, 0.2, trans_id=2, query="X1y2.org.", rcode=3),
        conn(0, "dns"),
        {"_path": "x509", "ts": START + 20 * n + 1.1, "fingerprint": f"f{n}", **names, **days},
        record("ssl", 1, version="TLSv10", established=True, cert_chain_fps=[f"f{n}", "root"]),
        conn(1, "ssl"),
        record("http", 2, **web, method="GET", host="abab:8080", uri="/", user_agent="curl"),
        record("http", 2, 0.2, **web, method="POST", uri="/put", status_code=404),
        record("weird", 2, name="odd"),
        conn(2, "http"),
        conn(3, "ssh"),
    ]


def suricata(version):
    def event(kind, flow, **fields):
        when = f"2024-03-04T10:00:0{flow}.000000+0000"
        own = {"timestamp": when, "flow_id": flow, "event_type": kind, "src_ip": "10.0.0.1"}
        return own | {"dest_ip": "10.0.0.2", "proto": "TCP", kind: fields}

    def lookup(name, code):
        if version < 8:
            return [{"type": "query", "rrname": name}, {"type": "answer", "rrname": name, **code}]
        asked = {"queries": [{"rrname": name, "rrtype": "A"}], "rcode": "NOERROR"}
        return [{"type": "request", **asked}, {"type": "response", **asked, **code}]

    lookups = lookup("aaaa", {"rcode": "NOERROR"}) + lookup("X1y2.org", {"rcode": "NXDOMAIN"})
    days = {"notbefore": "2024-03-01T00:00:00", "notafter": "2024-03-08T00:00:00"}
    return [
        *(event("dns", 0, **each) for each in lookups),
        event("tls", 1, version="TLS 1.1", subject="CN=a", issuerdn="CN=a", **days),
        event("http", 2, http_method="GET", hostname="abab", url="/", http_user_agent="curl"),
        event("http", 2, http_method="POST", url="/put", status=404),
        event("fileinfo", 2) | {"http": {"url": "/counted/once"}},
        *(event("flow", flow, pkts_toserver=1) for flow in range(4)),
    ]


def joined(flows):
    rows = flows.select(FEATURES).to_dicts()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def of_log(records, log):
    return [{k: v for k, v in r.items() if k != "_path"} for r in records if r["_path"] == log]


def as_tsv(records, log):
    rows = of_log(records, log)
    names = list(dict.fromkeys(name for row in rows for name in row))

    def cell(value):
        return (",".join(value) or "(empty)") if isinstance(value, list) else str(value)

    lines = ("\t".join(cell(row.get(name, "-")) for name in names) for row in rows)
    return ["#separator \\x09", f"#path\t{log}", "\t".join(["#fields", *names]), *lines]


LOGS = ("conn", "dns", "http", "ssl", "weird", "x509")
RECORDS = [record for n in range(6) for record in zeek(n)]


@pytest.mark.parametrize("version", [7, 8])
def test_suricata_events_are_joined(put, version):
    flows = ds.extract_flows(put("eve.json", *map(json.dumps, suricata(version))))
    assert joined(flows) == EXPECTED


def test_zeek_logs_are_joined_however_they_are_kept(put, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(reading, "_FIRST_ROWS", 1)
    for log in LOGS:
        put(f"tsv/{log}.log", *as_tsv(RECORDS, log))
        put(f"cut/{log}.log", as_tsv(RECORDS, log)[2][8:], *as_tsv(RECORDS, log)[3:])
        put(f"json/{log}.log", *map(json.dumps, of_log(RECORDS, log)))
        # A flow may be logged on a later day than its other records.
        put(f"days/1/{log}.00:00-24:00.log", *as_tsv(RECORDS[:13], log))
        put(f"days/2/{log}.00:00-24:00.log", *as_tsv(RECORDS[13:], log))
    sources = [tmp_path / name for name in ("tsv", "cut", "json", "days")]
    other = ["#path\tsoftware", "#fields\tts\tsource", f"{START}\tHTTP"]
    sources += [
        sorted((tmp_path / "tsv").iterdir()),
        put("mixed.json", *map(json.dumps, RECORDS)),
        put("all.json", *(json.dumps(r) for log in LOGS for r in of_log(RECORDS, log))),
        put("all.log", *(line for log in LOGS for line in as_tsv(RECORDS, log)), *other),
    ]
    first = ds.extract_flows(sources[0])
    assert joined(first) == EXPECTED * 6
    assert [source for source in sources if not ds.extract_flows(source).equals(first)] == []


def frame(records):
    return pl.DataFrame(records, infer_schema_length=None).with_columns(
        pl.selectors.list().cast(pl.List(pl.String)).list.join(",")
    )


def stored(table):
    table.write_parquet(file := io.BytesIO())
    return pl.read_parquet(file.getvalue())


@settings(max_examples=6)
@given(st.randoms(), st.booleans())
def test_batches_and_restarts_do_not_matter(rng: random.Random, is_by_start):
    records = sorted(RECORDS[:33], key=lambda r: r["ts"]) if is_by_start else RECORDS[:33]
    cuts = [0, *sorted(rng.sample(range(1, 33), 8)), 33]
    run, parts = Flows().start(), []
    for start, end in pairwise(cuts):
        parts.append(run.push(frame(records[start:end])))
        state, run = run.state(), run.step.start()
        run.restore({name: stored(table) for name, table in state.items()})
    flows = stacked([*parts, run.flush()])
    assert joined(flows) == EXPECTED * 3
    assert flows.equals(ds.extract_flows(frame(records)))


def test_a_flow_waits_only_for_a_record_that_it_lacks():
    run = Flows().start()
    assert len(run.push(frame(zeek()))) == 4
    assert run.push(frame(of_log(zeek(1), "conn"))).is_empty()
    assert run.wait(1).is_empty()
    assert len(run.wait(11)) == 4


def test_flows_whose_log_never_came_get_an_error_and_the_others_none(caplog):
    flows, run = frame(of_log(zeek(), "conn")), Flows().start(["dns_queries"])
    for _ in range(2):
        errors = stacked([run.push(flows), run.wait(20)])[MALFORMED]
        assert errors.is_not_null().to_list() == [True, False, False, False]
    assert caplog.messages == [errors[0]]
    assert "DNS records, and none came" in errors[0]


def test_a_log_that_came_before_a_restart_is_not_missed():
    run = Flows().start(["dns_queries"])
    run.push(frame(zeek()))
    state, run = run.state(), run.step.start(["dns_queries"])
    run.restore({name: stored(table) for name, table in state.items()})
    assert MALFORMED not in stacked([run.push(frame(of_log(zeek(1), "conn"))), run.flush()])


def test_without_services_the_port_shows_which_flows_lack_their_log():
    flows = pl.DataFrame({"destination_port": [53, 53, 22], "packets_received": [1, 0, 1]})
    flows = flows.with_columns(time=START, source=pl.lit("a"), protocol=pl.lit("udp"))
    run = Flows().start(["dns_queries"])
    errors = stacked([run.push(flows), run.flush()])[MALFORMED]
    assert errors.is_not_null().to_list() == [True, False, False]


def test_a_window_takes_the_error_of_a_flow_that_lacks_its_log():
    records = of_log(zeek(), "conn")
    records[3]["id.orig_h"] = "10.0.0.2"
    windows = stacked(
        Extraction(plan_steps("windows", {}), frame(records), ["flows", "dns_queries"])
    )
    assert windows.select("flows", pl.col(MALFORMED).is_null()).rows() == [(3, False), (1, True)]


def test_logs_that_are_not_wanted_are_not_read(put):
    folder = put("conn.log", *as_tsv(RECORDS, "conn")).parent
    put("dns.log", *as_tsv(RECORDS, "dns"), "cut\tshort")
    assert ds.extract_flows(folder, joins=False).columns == [*COLUMNS, "failed"]
    with pytest.raises(ds.InputError, match=r"dns\.log, line 16"):
        ds.extract_flows(folder)


def test_records_without_a_flow_are_kept_within_bounds(monkeypatch):
    monkeypatch.setattr(joins, "_MOST_RECORDS", 5)
    run = Flows().start()
    run.push(frame(of_log(RECORDS, "dns")))
    assert len(run.state()["dns"]) == 5


@given(st.lists(st.text(max_size=12) | st.none()))
def test_entropy_is_that_of_the_bytes(names):
    def plain(name):
        shares = [n / len(name.encode()) for n in Counter(name.encode()).values()]
        return -sum(share * math.log2(share) for share in shares)

    expected = [None if name is None else pytest.approx(plain(name), abs=1e-6) for name in names]
    assert entropies(pl.Series(names, dtype=pl.String)).to_list() == expected


contacts = st.tuples(st.sampled_from("abc"), st.sampled_from("xy"), st.sampled_from([0, 900, 3600]))


def rarities(rows, size):
    """Of (source, destination, seconds), in batches of this size."""
    schema = {"source": pl.String, "destination": pl.String, "time": pl.Int64}
    flows = pl.DataFrame(rows, schema=schema, orient="row")
    flows = flows.with_columns(pl.from_epoch("time"), duration=0.0)
    measure = rarity.Rarity().measure
    return [each for batch in flows.iter_slices(size) for each in measure(batch)]


@given(st.lists(contacts, max_size=30), st.integers(1, 9))
def test_rarity_counts_the_other_sources_of_recent_flows(gaps, size):
    times = accumulate(gap for _, _, gap in gaps)
    rows, expected = [(*row[:2], time) for row, time in zip(gaps, times, strict=True)], []
    for place, (source, destination, time) in enumerate(rows):
        recent = [row for row in rows[max(0, place - 5) : place] if row[2] >= time - 3600]
        expected.append(1 / len({source, *(s for s, d, _ in recent if d == destination)}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rarity, "RECENT_FLOWS", 5)
        patch.setattr(rarity, "_CLOCK_FLOWS", 2)
        assert rarities(rows, size) == expected


def test_rarity_forgets_in_time_even_after_a_time_in_the_future(monkeypatch):
    monkeypatch.setattr(rarity, "_CLOCK_FLOWS", 2)
    rows = [("a", "y", 4 * 10**9), *((source, "x", 7200 * n) for n, source in enumerate("abcde"))]
    assert rarities(rows, 1)[-2:] == rarities(rows, 9)[-2:] == [1, 1]


def test_a_days_file_has_the_rarity_that_it_has_within_a_week(generate):
    table = ds.read_table(generate("make_flows", n_days=4) / "conn.log")
    is_last_day = table["ts"] // DAY == table["ts"].max() // DAY
    within = ds.extract_flows(table)[rarity.RARITY].filter(is_last_day)
    assert (ds.extract_flows(table.filter(is_last_day))[rarity.RARITY] == within).mean() > 0.95


hashes = st.lists(st.integers(0, 20) | st.integers(0, 2**64 - 1), max_size=40)


@given(hashes, hashes)
def test_hashes_are_found_as_in_a_list(keys, among):
    found = first_places(np.array(keys, np.uint64), np.array(among, np.uint64))
    assert found.tolist() == [among.index(key) if key in among else -1 for key in keys]


def test_a_real_day_of_logs(real_data):
    folder, summary = real_data / "network/ctu-zeek/sme-2023-02-20", {}
    flows = ds.extract_flows(folder, keep=["uid"], summary=summary)
    for kind, log, count in (("dns", "dns", "dns_queries"), ("http", "http", "http_requests")):
        uids = ds.read_table(folder / f"{log}.log.labeled.xz")["uid"]
        assert flows[count].sum() == summary["joined"][kind] == uids.is_in(set(flows["uid"])).sum()
    assert flows["tls_certificate_days"].count() == 314
