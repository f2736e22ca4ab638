"""ARFF, svmlight, Parquet and workbooks, and random tables through every format."""

import gzip
import io
import tempfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from unittest import mock

import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from driftsieve.errors import InputError
from driftsieve.io import blocks
from driftsieve.io.svmlight import read_sparse
from driftsieve.io.table import MALFORMED, read_batches, read_table

ARFF = """% a comment
@RELATION flows
@attribute 'src bytes' NUMERIC
@attribute land {'0', '1'}
@attribute note string
@data
"""
SVMLIGHT = "# header\n+1 1:1 3:0.5\n-1\n-1 2:4e2  5:1 # why\n1\tqid:4 \t1:2 \r\n"


def test_arff_dense_and_sparse_rows(read):
    rows = "1.5, '1', 'it\\'s, \"so\"'\n% gap\n?,0,?\n\n{2 'x y'}\n{0 7, 1 1}\n"
    assert read(ARFF + rows) == {
        "src bytes": [1.5, None, 0, 7],
        "land": ["1", "0", "0", "1"],
        "note": ['it\'s, "so"', None, "x y", None],
    }


@pytest.mark.parametrize(
    "row",
    [
        "2,1,x % checked",
        "2,1,x,{5}",
        "2,1,'x' {0.5} % it's heavy",
        "2 1 x",
        "{0 2,1 1,2 x},{5}",
    ],
)
def test_arff_comments_weights_and_spaces_are_no_part_of_a_cell(read, row):
    assert read(f"{ARFF}{row}\n") == {"src bytes": [2], "land": ["1"], "note": ["x"]}


def test_arff_keeps_a_quoted_percent_sign_and_follows_its_date_pattern(read):
    header = ARFF.replace("NUMERIC", 'date "MM/dd/yy HH:mm"')
    table = read(header + "'01/02/24 13:05',0,'5 % {1}'\n")
    assert (table["src bytes"], table["note"]) == (["2024-01-02 13:05:00"], ["5 % {1}"])


@pytest.mark.parametrize("rows", ["NA,1\n ?,2\nnull ,3\n", "{1 1}\n{0 ? ,1 2}\n'null' 3\n"])
def test_arff_keeps_declared_values_that_look_missing(read, rows):
    header = "@relation r\n@attribute region {NA,null,'?'}\n@attribute n real\n@data\n"
    assert read(header + rows)["region"] == ["NA", None, "null"]
    assert read(header + "'?',1\n?,2\n")["region"] == ["?", None]


def test_svmlight_may_start_with_a_cost_or_a_gap(read):
    assert read("1 cost:2.0 1:1\n0 cost:1 1:2\n") == {"label": [1, 0], "f1": [1, 2]}
    assert read("1 1:nan 2:3\n")["f2"] == [3]


def test_a_folder_of_parquet_keeps_its_partitions(write, tmp_path):
    for folder in ("day=1/proto=a%2Fb", "day=2/proto=__HIVE_DEFAULT_PARTITION__"):
        pl.DataFrame({"n": [7]}).write_parquet(write("", f"{folder}/part.parquet"))
    write("PAR1", "_metadata")
    assert read_table(tmp_path).rows() == [(7, 1, "a/b"), (7, 2, None)]


def through_arrow(**columns):
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table(columns), path := Path(folder, "table.parquet"))
        return read_table(path).to_dict(as_series=False)


def test_parquet_types_that_polars_does_not_write():
    assert through_arrow(
        text=[b"tcp"],
        pairs=pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
        document=pa.array(['{"a":1}'], pa.json_()),
        time=pa.array([3600], pa.timestamp("s", "+05:30")),
        lasted=[timedelta(minutes=1)],
    ) == {
        "text": ["tcp"],
        "pairs": ['{"a":1}'],
        "document": ['{"a":1}'],
        "time": [datetime(1970, 1, 1, 1, tzinfo=UTC)],
        "lasted": [60],
    }


@given(st.integers(30, 76), st.integers(0, 76), st.integers(-(10**28) + 1, 10**28 - 1))
def test_parquet_decimals_of_any_width(precision, scale, digits):
    scale = min(scale, precision)
    number, kind = Decimal(digits).scaleb(-scale), pa.decimal256(precision, scale)
    cells = pa.array([number, None], kind)
    table = through_arrow(price=cells, item=pa.StructArray.from_arrays([cells], ["cost"]))
    assert table["price"] == table["item.cost"] == [pytest.approx(float(number), abs=0), None]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "D", "h", "min", "s"])
def test_a_period_in_parquet_is_its_start(tmp_path, frequency):
    periods = pd.PeriodIndex(["2020-05-03 10:07", "1960-12-31"], freq=frequency)
    pd.DataFrame({"when": periods}).to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet")["when"].to_list() == list(periods.start_time)


def test_a_duration_in_a_sheet_is_seconds(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["lasted", "n"])
        sheet.write(1, 0, timedelta(hours=30), book.add_format({"num_format": "[h]:mm:ss"}))
        sheet.write(1, 1, 1)
    assert read_table(tmp_path / "book.xlsx").rows() == [(108_000, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "1,0,a\n1,0\n", "line 8: ragged"),
        (ARFF + "{9 1}\n", "line 7: expected {index value"),
        (ARFF.replace("string", "relational"), "line 5.*unsupported"),
        (ARFF.replace("@data", ""), "@data"),
        ("1 1:1\n0 2:x\n", "line 2: expected index:value"),
        ("1 1:1\n0\n0 2:1:3\n", "line 3: expected index:value, not '2:1:3'"),
        ("1 1:1\n qid:1\n", "line 2: the row does not start with a label"),
        ("1:0.5 1:1\n", "line 1: .* gives it a weight"),
        ("1 1:1\n0 -2:1\n", "line 2: expected index:value"),
        ("1 1:1\n0 2:\n", "line 2: expected index:value"),
        ("1 1:1\n0 2:1 2:3\n", "line 2: index 2 occurs twice"),
        (b"PAR1\x15" + b"\x01" * 50, "damaged Parquet"),
    ],
)
def test_damage_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_svmlight_agrees_with_scikit_learn(write, small_blocks):
    path = write("1 1:1\n" * 100 + SVMLIGHT, "x.svm")
    expected, labels = load_svmlight_file(str(path))
    table = read_table(path)
    assert table.columns == ["label", "f1", "f2", "f3", "f4", "f5"]
    assert table.drop("label").to_numpy().tolist() == expected.toarray().tolist()
    matrix, our_labels, names = read_sparse(path)
    assert names == ["f1", "f2", "f3", "f5"]
    assert (matrix != expected[:, [0, 1, 2, 4]]).nnz == 0
    assert table["label"].to_list() == our_labels.to_list() == labels.tolist()


@pytest.mark.parametrize("value", [-128, 127, 128, 40_000, 2**31, 0.5, float("inf")])
def test_svmlight_values_survive_narrow_types(read, value):
    assert read(f"1 1:1\n0 1:{value}\n")["f1"] == [1, value]


def test_svmlight_batches_hold_only_what_is_asked(write, caplog):
    path = write("1 3:2 99999999:1\n0 oops\n0 1:1\n")
    (batch,) = read_batches(path, columns=["f3", "f100000000"], mark_malformed=True)
    assert batch.drop(MALFORMED).rows() == [(1, 2, 0), (None, None, None), (0, 0, 0)]
    assert "'f100000000' is read as zero" in caplog.text


def test_parquet_columns_become_flat_and_simple(tmp_path):
    path = tmp_path / "odd [1]*.parquet"
    columns = {
        " kind ": pl.Series([" a", "NA"], dtype=pl.Categorical),
        "cost": [Decimal("1.5"), None],
        "flow": [{"age": 1, "tags": ["x", "y"]}, None],
        "day": [date(2024, 1, 31), None],
        "code": [7, 8],
    }
    with path.open("wb") as file:
        pl.DataFrame(columns).write_parquet(file)
    assert read_table(path, text_columns=["code"]).to_dict(as_series=False) == {
        "kind": ["a", None],
        "cost": [1.5, None],
        "flow.age": [1, None],
        "flow.tags": ["x,y", None],
        "day": [date(2024, 1, 31), None],
        "code": ["7", "8"],
    }
    assert next(read_batches(path, columns=["Flow.Age"])).columns == ["flow.age"]


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path, caplog):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Notes")
        sheet = book.add_worksheet("Flows")
        for row, cells in enumerate(
            [["May"], [], ["n", "rate", "k"], [1, 1e-12, "a"], [2, "NA", "b"]]
        ):
            sheet.write_row(row + 1, 1, cells)
    table = read_table(tmp_path / "book.xlsx")
    assert table.to_dict(as_series=False) == {"n": [1, 2], "rate": [1e-12, None], "k": ["a", "b"]}
    assert "'Flows'" in caplog.text


def workbook(rows, first_row=0):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows, first_row):
            sheet.write_row(row, 0, cells)
    return file.getvalue()


@pytest.mark.parametrize("title", [[], [["May"]]])
@pytest.mark.parametrize(("name", "read_as"), [("m", "m"), ("n", "n.1"), (None, "column_5")])
def test_a_sheet_reads_alike_in_one_pass_and_in_two(read, title, name, read_as):
    rows = [
        ["n", "rate", "seen", "ok", name, "cipher"],
        [1, 1e-12, datetime(2024, 1, 31, 13, 5), True, 3, "None"],
        [2, 0.1234567890123, None, False, "NA", "None"],
    ]
    assert read(workbook(title + rows)) == {
        "n": [1, 2],
        "rate": [1e-12, 0.1234567890123],
        "seen": ["2024-01-31 13:05:00", None],
        "ok": [True, False],
        read_as: [3, None],
        "cipher": ["None", "None"],
    }


def test_numbers_typed_as_text_in_a_sheet_may_have_decimal_commas(read):
    rows = [["bytes", "rate", "share"], ["49.965", "557,72", 1.234], ["1.000", "0,5", 2.125]]
    expected = {"bytes": [49965, 1000], "rate": [557.72, 0.5], "share": [1.234, 2.125]}
    assert read(workbook(rows)) == expected


def test_a_note_gives_the_row_of_the_sheet(read, caplog):
    read(workbook([["n", "k"], ["1", "a"], ["2", "a"], ["oops", "a"]], first_row=3))
    assert "line 7: 'oops'" in caplog.text


def arff_text(table):
    def spelled(value):
        if not isinstance(value, str):
            return "?" if value is None else str(value)
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"

    kinds = ["string" if dtype == pl.String else "real" for dtype in table.dtypes]
    header = [f"@attribute {spelled(n)} {k}" for n, k in zip(table.columns, kinds, strict=True)]
    rows = [",".join(map(spelled, row)) for row in table.rows()]
    return "\n".join(["@relation r", *header, "@data", *rows])


def zeek_text(table):
    kinds = {pl.String: "string", pl.Int64: "int", pl.Float64: "double"}
    header = "#fields\t" + "\t".join(table.columns) + "\n#types\t"
    header += "\t".join(kinds[dtype] for dtype in table.dtypes) + "\n"
    table = table.with_columns(cs.string().as_expr().str.replace_all("\\", "\\\\", literal=True))
    return header + table.write_csv(
        include_header=False, separator="\t", null_value="-", quote_style="never"
    )


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda table, path: table.write_csv(path, separator="\t", line_terminator="\r\n"),
    "quoted": lambda table, path: table.write_csv(path, quote_style="always"),
    "european": lambda table, path: table.write_csv(path, separator=";", decimal_comma=True),
    "gzip": lambda table, path: path.write_bytes(gzip.compress(table.write_csv().encode())),
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": pl.DataFrame.write_excel,
    "arff": lambda table, path: path.write_bytes(arff_text(table).encode()),
    "zeek": lambda table, path: path.write_bytes(zeek_text(table).encode()),
}


@st.composite
def tables(draw, alphabet):
    text = st.text(alphabet, max_size=8).map("w{}w".format)
    kinds = [
        (pl.Int64, st.integers(-(10**12), 10**12)),
        (pl.Float64, st.floats(-1e9, 1e9).map(lambda value: float(f"{value:.12g}"))),
        (pl.String, text),
    ]
    n_rows = draw(st.integers(1, 25))
    columns = [pl.Series("id", range(n_rows))]
    for place, (dtype, values) in enumerate(draw(st.lists(st.sampled_from(kinds), max_size=5))):
        cells = draw(st.lists(values | st.none(), min_size=n_rows, max_size=n_rows))
        name = draw(st.sampled_from(["c {}", "^c{}$"]))
        columns.append(pl.Series(name.format(place), cells, dtype))
    return pl.DataFrame(columns)


@pytest.mark.parametrize("form", WRITERS)
@given(data=st.data())
def test_random_tables_come_back(form, data):
    table = data.draw(tables("a1 ,;|'\"\\#%{é" + ("" if form == "zeek" else "\t\n")))
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(blocks, "BLOCK_BYTES", 400):
        path = Path(folder, "table.xlsx" if form == "xlsx" else "table")
        WRITERS[form](table, path)
        decimal = "," if form == "european" else None
        whole = read_table(path, decimal=decimal)
        batches = list(read_batches(path, columns=table.columns[-1:], decimal=decimal))
    assert whole.to_dict(as_series=False) == table.to_dict(as_series=False)
    last = table.columns[-1]
    assert [cell for batch in batches for cell in batch[last]] == table[last].to_list()


def test_commas_in_quoted_lines_do_not_outvote_the_separator(tmp_path):
    table = pl.DataFrame({"id": range(3), "note": ["a,b\nc,d\ne,f"] * 3})
    table.write_csv(tmp_path / "notes.csv", separator=";")
    assert read_table(tmp_path / "notes.csv").equals(table)


@given(
    start=st.sampled_from(["", "a,b\n1,2\n", ARFF, "#fields\ta\tb\n", '{"a":1}\n', "1 1:1\n", "["]),
    rest=st.text("a1 ,;.:\t\r\n\"'{}[]#-\\\0", max_size=40),
    mark=st.booleans(),
)
def test_noise_is_read_or_refused_but_never_crashes(start, rest, mark):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "noise")
        path.write_bytes((start + rest).encode())
        try:
            assert all(batch.height for batch in read_batches(path, mark_malformed=mark))
        except InputError as error:
            assert "noise" in str(error)
