import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.data.tokens import token_matrix
from driftsieve.errors import InputError
from driftsieve.io.machines import machine_identifier
from driftsieve.io.names import expand_columns, match_names
from driftsieve.io.sandbox import tables
from driftsieve.io.sandbox.columns import is_token
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import prepare

KEY = "HKEY_LOCAL_MACHINE\\Software\\Run"


def report(*calls, summary=None, **sections):
    records = [call if isinstance(call, dict) else {"api": call} for call in calls or ["A"]]
    behavior = {"processes": [{"calls": records}], "summary": summary or {}}
    return json.dumps({"behavior": behavior} | sections)


def tokens_of(source, **keywords):
    table = ds.extract_sandbox(source, tokens=True, **keywords)
    return [{name for name in filter(is_token, row) if row[name]} for row in table.to_dicts()]


def test_tokens_have_mlrans_names(put):
    summary = {"regkey_opened": [KEY], "file_read": ["C:\\A.Doc"], "dll_loaded": ["NTDLL.dll"]}
    summary |= {"directory_created": ["C:\\D"], "connects_host": ["Bad.example"]}
    content = report(
        *("A", "__exception__", "B"),
        summary=summary,
        strings=['  <a b="C">', "tail ", "bell\x07", "\ud800"],
        dropped=[{"name": "1f_Note.TXT", "type": "ASCII text"}, {"name": "plain"}],
        network={
            "hosts": ["192.0.2.1"],
            "dns": [{"request": "a.example"}],
            "tcp": [{"dport": 443}],
        },
        signatures=[{"name": "ransomware_files"}],
    )
    expected = {
        *("API:A", "API:B", "PAIR:A>B", f"REG:OPENED:{KEY}", "FILE:READ:c:\\a.doc"),
        *("SYSTEM:DLL_LOADED:ntdll.dll", "DIRECTORY:CREATED:c:\\d", "DROP:EXTENSION:txt"),
        *("DROP:TYPE:ascii_text", "NETWORK:CONNECTS_HOST:bad.example", "NETWORK:HOST:192.0.2.1"),
        *("NETWORK:DNS:a.example", "NETWORK:TCP_PORT:443", 'STRING:  <a b="c">', "STRING:tail"),
        *("STRING:bell\\x07", "STRING:\\ud800"),
    }
    path = put("r.json", content)
    assert tokens_of(path) == [expected]
    assert tokens_of(path, signatures=True) == [expected | {"SIGNATURE:ransomware_files"}]


def test_cape_gives_the_tokens_that_cuckoo_does(put):
    load, move = {"api": "LdrLoadDll"}, "MoveFileWithProgressW"
    cuckoo = report(
        *(load | {"arguments": {"module_name": "a.dll"}}, move, move),
        summary={"dll_loaded": ["a.dll"], "file_moved": [["c:\\x", "c:\\y"]], "regkey_read": [KEY]},
        strings=["Text"],
        dropped=[{"name": "n.txt"}],
        network={"hosts": ["192.0.2.1"]},
    )
    files = {"files": ["c:\\x", "c:\\y"], "delete_files": ["c:\\x"], "write_files": ["c:\\y"]}
    cape = report(
        load | {"arguments": [{"name": "FileName", "value": "A.dll"}]},
        {"api": move, "repeated": 1},
        summary=files | {"keys": [KEY], "read_keys": [KEY]},
        target={"file": {"strings": ["Text"]}},
        dropped=[{"name": ["n.txt"]}],
        network={"hosts": [{"ip": "192.0.2.1"}]},
    )
    first, second = tokens_of([put("1.json", cuckoo), put("2.json", cape)])
    assert first == second > {"FILE:WRITTEN:c:\\y", f"PAIR:{move}>{move}"}


def test_capes_calls_give_the_kinds_of_file_that_its_summary_lacks(put):
    def call(api, name, status=True, **others):
        arguments = [{"name": k, "value": v} for k, v in ({"FileName": name} | others).items()]
        return {"api": api, "status": status, "arguments": arguments}

    cape = report(
        call("NtCreateFile", "c:\\created", CreateDisposition="5", ExistedBefore="no"),
        call("NtCreateFile", "c:\\recreated", CreateDisposition="5", ExistedBefore="yes"),
        call("NtCreateFile", "c:\\opened", CreateDisposition="1", ExistedBefore="yes"),
        call("NtOpenFile", "c:\\failed", status=False),
        call("NtQueryAttributesFile", "c:\\exists"),
    )
    (tokens,) = tokens_of(put("1.json", cape))
    kinds = ("created", "recreated", "opened", "failed", "exists")
    assert {each for each in tokens if each.startswith("FILE:")} == {
        f"FILE:{kind.upper()}:c:\\{kind}" for kind in kinds
    }


def test_pairs_stay_within_a_thread(put):
    calls = [{"api": api, "tid": tid} for api, tid in zip("AXBY", (1, 2, 1, 2), strict=True)]
    (tokens,) = tokens_of(put("r.json", report(*calls)))
    assert {each for each in tokens if each.startswith("PAIR")} == {"PAIR:A>B", "PAIR:X>Y"}


@pytest.mark.parametrize(
    ("name", "value", "neutral"),
    [
        ("file_read", "C:\\Users\\Ann Lee\\a.doc", "c:\\users\\<user>\\a.doc"),
        ("file_read", "C:\\Users\\Public\\a.doc", None),
        ("file_read", "C:\\Temp\\Invoice.exe.cfg", "c:\\temp\\<sample>.exe.cfg"),
        ("file_read", "C:\\Temp\\~DF1.tmp", "c:\\temp\\~<random>.tmp"),
        ("file_read", "C:\\ProgramData\\qzkfwtrpa.exe", "c:\\programdata\\<random>.exe"),
        ("file_read", "C:\\Data\\9f3ab21c\\readme.txt", "c:\\data\\<random>\\readme.txt"),
        ("file_read", "C:\\Windows\\System32\\dhcpcsvc.dll", None),
        ("file_read", "C:\\Program Files (x86)\\Some App\\msvcr100.dll", None),
        ("mutex", "Global\\{01234567-89ab-cdef-0123-456789abcdef}", "global\\{<random>}"),
        ("guid", "{01234567-89ab-cdef-0123-456789abcdef}", None),
        ("connects_ip", "192.0.2.100", None),
        ("regkey_read", "HKEY_USERS\\S-1-5-21-1-22-333-1001\\A", "HKEY_USERS\\S-1-5-21-<sid>\\A"),
        ("regkey_read", "K\\Volume\\{01234567-89ab-cdef-0123-456789abcdef}", "K\\Volume\\{<guid>}"),
    ],
)
def test_a_neutral_form_stands_before_a_token_of_one_machine(put, name, value, neutral):
    content = report(summary={name: [value]}, target={"file": {"name": "invoice.exe"}})
    table = ds.extract_sandbox(put("r.json", content), tokens=True)
    *forms, own = (token.split(":", 2)[2] for token in table.columns[3:])
    assert own.lower() == value.lower()
    assert forms == ([neutral] if neutral else [])
    assert not any(map(machine_identifier, forms))


def test_a_token_is_never_a_count():
    assert match_names(["API:Open", "api:Close"], ["api:Open", "API:Close"]) == {}
    assert match_names(["API:Open", "api:Close"], ["API:OPEN", "Api:close"]).keys() == {
        "API:Open",
        "api:Close",
    }
    assert expand_columns(["API:*"], ["api:A", "API:B"]) == ["API:B"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Attacks write to their user's folder, and open a key in capitals. Users never recur."""
    folder, rng = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    for number in range(80):
        is_attack = number % 2
        summary = {
            "file_written": [f"C:\\Users\\u{number}\\note.txt"] * is_attack,
            "regkey_opened": [
                KEY.upper() if is_attack else KEY,
                "K\\S-1-5-21-1-2-3-500" * is_attack,
            ],
        }
        strings = [f'"{each}", ;' for each in rng.choice(30, 5)]
        content = report(summary=summary, strings=strings, signatures=[{"name": f"s{is_attack}"}])
        path = folder / ("goodware", "ransomware")[is_attack] / f"{number:02}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
    return folder


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_reports_and_both_forms_of_table_get_equal_verdicts(cli, folder, tmp_path, ending):
    dense, sparse = tmp_path / f"dense.{ending}", tmp_path / f"sparse.{ending}"
    assert cli("extract", "sandbox", folder, "--tokens", "-o", dense).status == 0
    assert cli("extract", "sandbox", folder, "--tokens", "--sparse", "-o", sparse).status == 0
    detector = ds.fit(sparse, method="all", model="naive-bayes")
    assert "FILE:WRITTEN:c:\\users\\<user>\\note.txt" in detector.features
    assert not any(map(machine_identifier, detector.features))
    verdicts = detector.score(folder)
    assert verdicts["alert"].to_list() == [False] * 40 + [True] * 40
    assert all(detector.score(each)["score"].equals(verdicts["score"]) for each in (dense, sparse))
    # This one lacks most columns, and has the key in another case.
    one = ds.extract_sandbox(folder / "goodware" / "00.json", tokens=True)
    assert detector.score(one)["score"][0] == verdicts["score"][0]


def test_a_wide_table_is_sparse_and_stays_so(folder, monkeypatch):
    dense = ds.extract_sandbox(folder, tokens=True)
    monkeypatch.setattr(tables, "_MOST_TOKEN_COLUMNS", 20)
    sparse = ds.extract_sandbox(folder, tokens=True)
    assert sparse.columns == ["report", "sha256", "label", "tokens"]
    assert prepare(sparse, Options()).data.matrix.is_sparse
    assert len(ds.audit(sparse, test=dense[:3]).left_out) == 1  # the key with a SID
    shared = [name for name in filter(is_token, dense.columns) if dense[name].sum() > 1]
    for table in (sparse, pl.concat([sparse[:30], dense[30:]], how="diagonal")):
        matrix, names = token_matrix(table)
        assert names == shared
        assert (matrix.values.toarray() == dense[shared].to_numpy()).all()
    with pytest.raises(InputError, match="no JSON array"):
        ds.fit(sparse.with_columns(pl.col("tokens").str.head(20)))


def test_tables_of_other_features_are_refused_and_not_read_as_zeros(folder):
    options = {"method": "all", "model": "naive-bayes"}
    signed = ds.extract_sandbox(folder, tokens=True, signatures=True)
    detector = ds.fit(signed, only="SIGNATURE:*", **options)
    assert detector.score(folder)["alert"].sum() == 40
    others = [{}, {"tokens": True}, {"tokens": True, "sparse": True}]
    for table in (ds.extract_sandbox(folder, **each) for each in others):
        with pytest.raises(InputError, match=r"lacks columns.*give --signatures"):
            detector.score(table)
    with pytest.raises(InputError, match="lacks columns"):
        detector.score(signed.drop("report", *detector.features[:1]))
    with pytest.raises(InputError, match="has only calls"):
        detector.score(pl.DataFrame({"calls": ["A B"]}))


@given(st.lists(st.lists(st.sampled_from("ABCD"), min_size=2, max_size=8), min_size=1, max_size=4))
def test_sequences_give_their_calls_and_pairs(runs):
    expected = [
        {*(f"API:{a}" for a in run[:3]), *(f"PAIR:{a}>{b}" for a, b in pairwise(run[:3]))}
        for run in runs
    ]
    cells = pl.DataFrame(
        [{f"t_{at}": dict(enumerate(run)).get(at) for at in range(8)} for run in runs]
    )
    assert tokens_of(cells, first=3) == expected
    assert tokens_of(pl.DataFrame({"calls": [", ".join(run) for run in runs]}), first=3) == expected


def test_real_reports_equal_their_rows_in_mlran(real_data):
    malware = real_data / "malware"
    published = ds.read_table(malware / "mlran" / "mlran_dated.csv.xz")
    paths, names = sorted((malware / "reports").glob("cuckoo*")), published.columns[4:]
    rows = pl.concat(published.filter(sample_id=int(path.name[7:12])) for path in paths)
    for tokens, row in zip(tokens_of(paths, signatures=True), rows.to_dicts(), strict=True):
        assert tokens.intersection(names) == {name for name in names if row[name]}
    detector = ds.fit(published, method="all", model="naive-bayes")
    assert detector.score(paths)["score"].equals(detector.score(rows)["score"])
