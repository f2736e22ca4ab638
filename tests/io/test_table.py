"""Compression, several files, folders and limits."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from driftsieve.errors import InputError
from driftsieve.io import limits
from driftsieve.io.table import MALFORMED, read_batches, read_table

TEXT = b"a,b\n1,x\n"


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = [gzip.compress, bz2.compress, lzma.compress, lambda t: zipped(README=b"hi", table=t)]


@pytest.mark.parametrize("pack", PACKERS)
def test_compression_is_told_from_content(read, pack):
    assert read(pack(TEXT)) == {"a": [1], "b": ["x"]}
    assert len(read(pack(TEXT + b"1,x\n" * 1_000_000))["a"]) == 1_000_001


@pytest.mark.parametrize("pack", PACKERS)
def test_a_truncated_download_is_refused(read, pack):
    with pytest.raises(InputError, match=r"table\.csv: cannot read"):
        read(pack(TEXT * 100)[:-9])


def test_compressed_parquet(read):
    buffer = io.BytesIO()
    pl.DataFrame({"a": [1]}).write_parquet(buffer)
    assert read(gzip.compress(buffer.getvalue())) == {"a": [1]}


def test_a_zip_of_several_tables_is_refused(read):
    with pytest.raises(InputError, match="'one', 'two'"):
        read(zipped(one=TEXT, two=TEXT))


def test_paths_are_neither_patterns_nor_addresses(write, tmp_path):
    write(TEXT, "a.csv")
    for path in (tmp_path / "*.csv", "s3://bucket/a.csv"):
        with pytest.raises(InputError, match="No such file"):
            read_table(path)


def test_files_are_joined_by_column_name(write, caplog):
    paths = [write("Src Bytes,k\n1,007\n", "1.csv"), write("K,srcbytes,new\nx,2.5,1\n", "2.csv")]
    table = read_table(paths).to_dict(as_series=False)
    assert table == {"Src Bytes": [1, 2.5], "k": ["007", "x"], "new": [None, 1]}
    assert "missing where absent: 'new'" in caplog.text


def test_unrelated_files_are_refused(write):
    with pytest.raises(InputError, match=r"2\.csv: its columns differ"):
        read_table([write(TEXT, "1.csv"), write("c,d\n1,2\n", "2.csv")])


def test_files_of_runs_may_differ_in_most_tokens(write):
    texts = ["id,label,API:A,API:B,API:C\n1,x,1,1,1\n", "label,API:D,API:E,API:F\ny,1,1,1\n"]
    table = read_table([write(text, f"{n}.csv") for n, text in enumerate(texts)])
    assert table["label"].to_list() == ["x", "y"]


def test_a_folder_gives_its_tables_in_order(write, tmp_path, caplog):
    for day in (10, 2):
        write(f"day,k\n{day},x\n", f"day{day}.csv")
    write("day,k\n", "day3.csv")
    for name in ("README.md", ".hidden.csv", "plot.png"):
        write("other", name)
    assert read_table(tmp_path)["day"].to_list() == [2, 10]
    assert "plot.png" in caplog.text
    assert "day3.csv" in caplog.text


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no tables"):
        read_table(tmp_path)


def test_sandbox_reports_are_rows(write, tmp_path, caplog):
    calls = [{"api": "Sleep", "category": "system"}]
    behavior = {"processes": [{"pid": 1, "calls": calls}], "apistats": {"1": {"Sleep": 1}}}
    write(json.dumps({"info": {"version": "2.0.7"}, "behavior": behavior}), "a.json")
    write("", "b.json")
    assert read_table(tmp_path)["api:Sleep"].to_list() == [1]
    assert "b.json" in caplog.text
    (batch,) = read_batches(tmp_path, columns=["api:Sleep", "api:Beep"], mark_malformed=True)
    assert batch["api:Beep"].to_list() == [0, None]
    assert batch[MALFORMED].is_not_null().to_list() == [False, True]


def test_an_overlong_line_can_be_marked(write):
    path = write(TEXT + b"2," + b"y" * (limits.MAX_LINE_BYTES + 1) + b"\n3,z\n")
    table = pl.concat(read_batches(path, mark_malformed=True), how="diagonal")
    assert table["a"].to_list() == [1, None, 3]
    assert table[MALFORMED][1].startswith("line 3: the line is longer")


def scattered_workbook():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 16_000, 1)
    return buffer.getvalue()


def repetitive_workbook():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 70_000)
    return buffer.getvalue()


def repetitive_parquet():
    cells = pl.Series("text", ["x" * 100_000], pl.Categorical).gather([0] * 100_000)
    cells.to_frame().write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


PAST_A_LIMIT = {
    "0: decompresses": repetitive_workbook,
    "1: decompresses": repetitive_parquet,
    "line is longer": lambda: gzip.compress(b"a" * (limits.MAX_LINE_BYTES + 1), 1),
    "more columns than": lambda: b"1," * 3_000_000 + b"1\n",
    "nested deeper": lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    "decompresses to over": lambda: gzip.compress(b"0,0\n" * (1 << 20)) * 500,
    "leaves cells out": lambda: b"".join(b'{"k%d":1}\n' % key for key in range(50_000)),
    "100,000 columns is past": lambda: b"1 100000:1\n" * 100_000,
    "scattered": scattered_workbook,
    "ragged": lambda: b"a," * 5000 + b"a\n" + (b"1," * 5000 + b"1\n") * 60 + b"1\n" * 2_000_000,
}
# Reads each file, under a cap on processor time and on memory.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
from driftsieve.errors import InputError
from driftsieve.io.table import read_table
for path in sys.argv[1:]:
    try:
        print(read_table(path).shape)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_input_past_a_limit_is_refused_cheaply(write, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    paths = [write(make(), str(place)) for place, make in enumerate(PAST_A_LIMIT.values())]
    ran = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for cause, message in zip(PAST_A_LIMIT, ran.stdout.splitlines(), strict=True):
        assert cause in message


def test_importing_the_readers_is_cheap():
    code = "import sys, driftsieve.io.table, driftsieve.io.write; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numba", "pandas", "scipy", "sklearn"}.isdisjoint(loaded)
