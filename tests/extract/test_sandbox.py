import gzip
import json
from collections import Counter
from datetime import datetime

import pytest

from driftsieve.errors import InputError
from driftsieve.extract import extract_sandbox
from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Request
from driftsieve.io.sandbox.columns import RUN
from driftsieve.io.sandbox.report import is_report
from driftsieve.io.sandbox.tables import report_batches


def read_reports(paths, columns=()):
    ((_, table),) = report_batches(paths, Request(columns, mark_malformed=True))
    return table.drop(RUN, strict=False)


def report(*apis, digest="a", summary=None, **sections):
    calls = [{"api": api, "category": "filesystem"} for api in apis]
    behavior = {"processes": [{"calls": calls}], "summary": summary or {}}
    target = {"file": {"sha256": digest * 64, "md5": digest * 32}}
    return json.dumps({"behavior": behavior, "target": target} | sections)


def test_counts_agree_with_a_plain_loop_on_any_thread_count(generate):
    folder = generate("make_reports", per_year=4)
    table = extract_sandbox(folder, n_jobs=1)
    assert table.equals(extract_sandbox(folder, n_jobs=3))
    for path, row in zip(sorted(folder.rglob("*.json")), table.to_dicts(), strict=True):
        content = json.loads(path.read_text())
        calls = Counter(f"api:{c['api']}" for c in content["behavior"]["processes"][0]["calls"])
        assert {name: n for name, n in row.items() if name.startswith("api:") and n} == calls
        assert row["label"] == ("ransomware" if content["signatures"] else "goodware")
        assert row["first_seen"].year == int(path.parent.name)


def test_cuckoo_and_cape_spellings_give_the_same_features(put):
    files = ["C:\\a\\1.doc", "C:\\a\\2.DOC", "C:\\b\\3.lock"]
    cuckoo = report("A", summary={"file_written": files, "file_created": files[:1], "mutex": ["m"]})
    cape = report("A", summary={"write_files": files, "mutexes": ["m"]}, malscore=10)
    first, second = (
        read_reports([put("1.json", cuckoo), put("2.json", cape)]).drop("report").to_dicts()
    )
    assert first == second
    assert (first["file:written"], first["file:written_extensions"], first["category:file"]) == (
        3,
        2,
        1,
    )


def test_folded_repeats_count_and_monitor_notices_do_not(put):
    calls = [{"api": "A", "repeated": 4}, {"api": "A"}, {"api": "__anomaly__"}]
    table = read_reports([put("r.json", report(behavior={"processes": [{"calls": calls}]}))])
    assert table.select("^api:.*$").to_dicts() == [{"api:A": 6}]


def test_wanted_columns_are_counts_or_presence_and_zero_if_absent(put):
    paths = [put("good.json", report("A", "A")), put("failed.json", report())]
    table = read_reports(paths, ["api:A", "api:A:called", "api:B", "duration"])
    assert table.drop("report", "sha256").rows() == [
        (2, 1, 0, None),
        (None, None, None, "failed run: no API calls were recorded"),
    ]
    assert extract_sandbox(paths[0], presence=True)["api:A:called"].item() == 1


def test_json_that_only_python_writes_is_read(put):
    path = put("r.json", report("A", summary={"files": ["\ud800"]}, entropy=float("nan")))
    assert read_reports([path]).select("file:accessed", MALFORMED).row(0) == (1, None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"info": {"version": "2.4-CAPE"}, "target": {}}', "no API calls"),
        (report("A")[:-20], "not readable as JSON"),
        ('{"behavior": {"processes": [{"calls": [{"name": "A"}]}]}}', "unknown report layout"),
        ('{"tasks": []}', "unknown report layout"),
        ("[1]", "unknown report layout"),
        ('{"x":' * 100_000, "nested too deeply"),
        (json.dumps({"behavior": {"apistats": {"1": {"A": 10**30}}}}), "impossibly large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_report_is_named_and_never_benign(cli, put, tmp_path, content, cause):
    bad = put("in/goodware/bad.json", content)
    refused = cli("extract", "sandbox", tmp_path / "in", "-o", tmp_path / "out.csv")
    assert (refused.status, cause in refused.err) == (2, True)
    assert not (tmp_path / "out.csv").exists()

    put("in/goodware/1.json", report("A"))
    put("in/ransomware/2.json", report("B"))
    ran = cli("extract", "sandbox", tmp_path / "in", "-o", tmp_path / "out.csv", "--json")
    assert ran.json["classes"] == {"goodware": 1, "ransomware": 1}
    assert [each["report"] for each in ran.json["failed"]] == [str(bad)]
    assert str(bad) in ran.err


def test_labels_skip_folders_of_dates_and_of_the_sandbox(put, tmp_path):
    put("2020/benign/12/reports/report.json", report("A"))
    put("2020/benign/12/task.json", "{}")
    put("2021/malware/locky/x.json", report("A"))
    summary = {}
    assert extract_sandbox(tmp_path, summary=summary)["label"].to_list() == ["benign", "malware"]
    assert summary["failed"] == []


def test_a_manifest_joins_on_any_hash_and_doubt_is_unknown(put, tmp_path):
    for digest in "1bc":
        put(f"in/{digest}.json", report("A", digest=digest))
    put(f"in/{'d' * 32}.json", report("A", target={}))
    rows = [("1", "bad", 2), ("1", "bad", 1), ("B", "bad", 1), ("b", "good", 1), ("d", "good", 1)]
    lines = (f"{digest * 32},{kind},2020-01-0{day}" for digest, kind, day in rows)
    manifest = put("list.csv", "MD5,kind,first_seen", *lines)
    table = extract_sandbox(tmp_path / "in", manifest=manifest, label="kind")
    assert table["label"].to_list() == ["bad", "unknown", "unknown", "good"]
    assert table["first_seen"][0] == datetime(2020, 1, 1)
    with pytest.raises(InputError, match="none of its hashes"):
        extract_sandbox(tmp_path / "in/c.json", manifest=manifest)


def test_reports_are_told_from_json_lines():
    assert is_report(report("A").encode())
    assert not is_report(b'{"ts": 1, "uid": "C1"}\n')
    assert not is_report(b'{"target": {"ip": 1}}\n{"target": {"ip": 2}}\n')


def test_real_reports(real_data):
    paths = sorted((real_data / "malware/reports").iterdir())
    assert all(is_report(gzip.decompress(path.read_bytes())[:4096]) for path in paths)
    table = read_reports(paths)
    assert table[MALFORMED].is_null().to_list() == [True, False, True, True, True, True, True]
    assert table["api:GetTickCount"][2] == 37_130
    assert table["api:NtDelayExecution"][2] == 1  # its count is given as -1
    assert table.select("^api:.*$").sum_horizontal()[3] == 130


def test_real_manifest(real_data):
    manifest = real_data / "malware/mlran/mlran_dataset_metadata.csv.xz"
    table = extract_sandbox(real_data / "malware/reports", manifest=manifest)
    assert table["label"].to_list() == ["unknown"] * 2 + ["1"] * 4
    assert table["first_seen"].dt.year().drop_nulls().is_between(2012, 2015).all()


def test_moves_and_copies_count_alike_in_cuckoo_and_cape(put):
    old, new, kept, copy = "C:\\a\\1.doc", "C:\\a\\1.locked", "C:\\a\\2.doc", "C:\\b\\2.bak"
    cuckoo = {"file_moved": [[old, new]], "file_copied": [[kept, copy]]}
    cape = {"delete_files": [old], "read_files": [kept], "write_files": [new, copy]}
    paths = [put(f"{n}.json", report("A", summary=each)) for n, each in enumerate((cuckoo, cape))]
    columns = ["accessed", "read", "written", "deleted", "written_extensions"]
    counts = extract_sandbox(paths).select(f"file:{name}" for name in columns)
    assert counts.rows() == [(4, 1, 2, 1, 2)] * 2


def test_an_analysis_is_one_row_whatever_lies_beside_its_report(put, tmp_path):
    lite = report(behavior={"processtree": [], "summary": {"write_files": ["C:\\a"]}})
    for task in "12":
        full = put(f"analyses/{task}/reports/report.json", report("A", digest=task))
        full.with_suffix(".json.gz").write_bytes(gzip.compress(full.read_bytes()))
        put(f"analyses/{task}/reports/lite.json", lite)
        put(f"analyses/{task}/files.json", "{}")
    full.unlink()
    put("analyses/3/reports/lite.json", lite)
    summary = {}
    assert extract_sandbox(tmp_path, summary=summary)["sha256"].to_list() == ["1" * 64, "2" * 64]
    assert [each["cause"][:13] for each in summary["failed"]] == ["a lite report"]


@pytest.mark.parametrize(
    ("row", "message"),
    [("1.11E+31,bad,2020-01-01", "'1.11E.31' is not an MD5"), (f"{'b' * 32},bad,7", "'7' is not")],
)
def test_a_manifests_bad_cell_is_refused_with_its_line(put, row, message):
    manifest = put("list.csv", "md5,label,first_seen", f"{'a' * 32},n/a,n/a", row)
    with pytest.raises(InputError, match=f"list.csv, line 3: {message}"):
        extract_sandbox(put("a.json", report("A")), manifest=manifest)
