import gzip
import io
import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.errors import InputError
from driftsieve.io.blocks import Blocks
from driftsieve.io.reading import Reading, Request
from driftsieve.io.table import MALFORMED, read_batches, read_table

CLEAN = {"proto": ["tcp", "udp"], "bytes": [1200, 7], "rate": [0.5, 1234.25]}


@pytest.mark.parametrize(
    "text",
    [
        "proto,bytes,rate\ntcp,1200,0.5\nudp,7,1234.25\n",
        "proto,bytes,rate\ntcp,1200,0.5\nudp,7,1234.25",
        "\ufeffproto,bytes,rate\r\ntcp,1200,0.5\r\nudp,7,1234.25\r\n",
        "proto,bytes,rate\rtcp,1200,0.5\rudp,7,1234.25\r",
        "proto\tbytes\trate\ntcp\t1200\t0.5\nudp\t7\t1234.25\n",
        "proto|bytes|rate\ntcp|1200|0.5\nudp|7|1234.25\n",
        "proto bytes rate\ntcp 1200 0.5\nudp 7 1234.25\n",
        "proto;bytes;rate\ntcp;1200;0,5\nudp;7;1234,25\n",
        "sep=;\nproto;bytes;rate\ntcp;1.200;0,5\nudp;7;1.234,25\n",
        'proto,bytes,rate\ntcp,"1,200",0.5\nudp,7,"1,234.25"\n',
        "proto,bytes,rate\ntcp,1 200,50%\nudp,0x7,1.23425E+3\n",
        " proto , bytes , rate \n tcp , 1200 , 0.5 \nudp\u00a0,7,1234.25\n",
        '"proto", "bytes", "rate"\n"tcp", 1200, 0.5\n "udp" , 7, 1234.25\n',
        "proto,bytes,rate,\ntcp,1200,0.5,\nudp,7,1234.25,\n",
        "proto,bytes,rate\ntcp,1200,0.5,\nudp,7,1234.25,\n",
        "proto,bytes,rate,\ntcp,1200,0.5\nudp,7,1234.25\n",
        "\n\nproto,bytes,rate\n\ntcp,1200,0.5\n,,\nudp,7,1234.25\n\n\n",
        "Flows of May, 2024\n\nproto,bytes,rate\ntcp,1200,0.5\nudp,7,1234.25\n",
        "Flows,,\n,,\nproto,bytes,rate\ntcp,1200,0.5\nudp,7,1234.25\n",
        "proto,bytes,rate\n,(B),[Hz]\ntcp,1200,0.5\nudp,7,1234.25\n",
        "proto,bytes,rate\ntcp,1200,0.5\nudp,7,1234.25\nTotal,1207,1234.75\n",
        "# exported\nproto,bytes,rate\ntcp,1200,0.5\n# gap\nudp,7,1234.25\n",
        "proto,bytes,rate\ntcp,1200,0.5\n\ufeffproto,bytes,rate\nudp,7,1234.25\n",
        "proto,bytes,rate\ntcp,1200,0.5\nRate,Proto,Bytes\n1234.25,udp,7\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: ragged row: 2 fields where 3"),
        ("a,b,c\n1,2,3\n4,5,6,7\n8,9\n1,2,3\n", "line 3: ragged row: 4 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: ragged"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: ragged"),
        ('a,b\n1,"x\ny"\n2\n3,z\n', "line 4: ragged"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is not closed"),
        ('a,b\n"1,200",x\n"3,400",y\n', "line 2: '1,200' in column 'a'.*--decimal"),
        ("a;b\n1.200;x\n3.400;y\n", "'1.200'.*--decimal"),
        ("a,b\n1,2\n".encode("utf-16-le"), "save it as UTF-8"),
        (b"\x7fELF\x02\x01\x01\x00\x00", "is not UTF-8 text"),
        ("<!DOCTYPE html><html>", "web page"),
    ],
)
def test_bad_text_is_refused_with_its_place_and_cause(read, text, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read(text)


def test_rows_that_only_resemble_totals_or_units_stay(read):
    assert read("kind,n\ntotal,1\npart,2\ntotal,3\n")["n"] == [1, 2, 3]
    assert read("a,b\n(empty),-\nx,1\n")["a"] == ["(empty)", "x"]


def test_only_the_last_line_of_a_file_holds_totals(read, small_blocks):
    for n_before in range(55, 70):
        text = "kind,n\n" + "a,1\n" * n_before + "sum,2\n" + "b,3\n" * 70 + "Total,9\n"
        assert read(text)["n"] == [1] * n_before + [2] + [3] * 70


def test_decimal_option_settles_the_doubt(read):
    text = 'a,b\n"1,200",x\n"3,400",y\n'
    assert read(text, decimal=",")["a"] == [1.2, 3.4]
    assert read(text, decimal=".")["a"] == [1200, 3400]


def test_addresses_are_not_grouped_numbers(read):
    assert read("ip;rate\n192.168.100.200;0,5\n")["ip"] == ["192.168.100.200"]


def test_types_and_missing_values(read):
    table = read("n,flag,text\n1,TRUE,-\nNA,false,?\n-,,none\n?,True,N/A\n")
    assert table == {
        "n": [1, None, None, None],
        "flag": [True, False, None, True],
        "text": ["-", None, "none", None],
    }


def test_text_columns_keep_their_spelling(read):
    table = read("Code,n\n007,007\n 1.50 ,2\nNA,3\n", text_columns=["code"])
    assert table == {"Code": ["007", "1.50", None], "n": [7, 2, 3]}


def test_a_stray_cell_is_missing_and_noted(read, caplog):
    assert read("n,k\n1,a\n2,a\noops,a\n4,a\n")["n"] == [1, 2, None, 4]
    assert "line 4: 'oops' in column 'n' is not a number" in caplog.text


def test_many_words_among_numbers_make_text_and_a_note(read, caplog):
    assert read("n,k\n1,1\n2,1\n3,1\nssh,1\nftp,1\n")["n"] == ["1", "2", "3", "ssh", "ftp"]
    assert "column 'n' is read as text" in caplog.text


def test_rare_named_classes_among_zeros_are_kept(read):
    assert read("n,label\n" + "1,0\n" * 500 + "1,dos\n1,scan\n")["label"][-3:] == [
        "0",
        "dos",
        "scan",
    ]


def test_types_that_change_late_in_a_file(read, monkeypatch):
    monkeypatch.setattr("driftsieve.io.blocks.BLOCK_BYTES", 4000)
    table = read("n,code,late\n" + "1,007,\n" * 1000 + "2.5,x1,y\n" * 1000)
    assert table["n"] == [1] * 1000 + [2.5] * 1000
    assert table["code"] == ["007"] * 1000 + ["x1"] * 1000
    assert table["late"] == [None] * 1000 + ["y"] * 1000


def test_cells_that_span_lines_and_blocks(read, small_blocks):
    assert read("n,text\n" + '1,"a\n""b"",\nc"\n' * 200)["text"] == ['a\n"b",\nc'] * 200


def test_line_numbers_hold_across_blocks(read, small_blocks):
    with pytest.raises(InputError, match="line 402:"):
        read("n,text\n" + '1,"a\nb"\n' * 100 + "1,a\n" * 200 + "2\n")


def test_quotes_inside_a_cell_are_text(read):
    assert read('n,size\n1,5" disk\n2,3" disk\n3,x\n')["size"] == ['5" disk', '3" disk', "x"]


@pytest.mark.parametrize("blank_line", ["", "\n"])
def test_unescaped_pairs_of_quotes_read_alike_on_both_paths(read, blank_line):
    assert read(f'n,text\n1,"a "b" c"\n{blank_line}2,x\n')["text"] == ["a b c", "x"]


def test_awkward_names_and_first_bytes(read):
    table = read('^a.*$,*,"b, ""c""",a,a,\nx^,1,2,3,4,5\n')
    assert table == {
        "^a.*$": ["x^"],
        "*": [1],
        'b, "c"': [2],
        "a": [3],
        "a.1": [4],
        "column_6": [5],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("n_plain", [0, 40, 41, 42, 500])
def test_text_is_read_in_its_encoding_wherever_that_shows(read, small_blocks, encoding, n_plain):
    names = ["ann"] * n_plain + ["Müller", "Möller", "5 € \u2013 café"] * 30
    text = "n,name\r\n" + "".join(f"1,{name}\r\n" for name in names)
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    content = (mark + text).encode(encoding)
    assert read(content)["name"] == read(gzip.compress(content))["name"] == names


@given(st.text(st.characters(categories=["L", "S"], min_codepoint=128), min_size=1, max_size=4))
def test_valid_utf8_is_never_taken_for_another_encoding(word):
    for start in ("", "n,<meta charset=windows-1252>", "\x1b(B"):
        stream = io.BufferedReader(io.BytesIO(f"{start}{word}".encode()))
        assert Blocks(stream, Reading("", Request())).document().decode() == start + word


def test_a_damaged_byte_in_utf8_spoils_only_itself(read, caplog):
    rows = ["1,Müller\n".encode(), b"\xff\xfe,x\n", "3,Möller\n".encode()]
    assert read(b"n,name\n" + b"".join(rows))["name"] == ["Müller", "x", "Möller"]
    assert "U+FFFD" in caplog.text


def test_headerless_files_get_numbered_columns(read, caplog):
    assert read("1,a\n2,b\n") == {"column_1": [1, 2], "column_2": ["a", "b"]}
    assert "no header" in caplog.text


@pytest.mark.parametrize("header", ["0,1,2,3", "id,17,5,9", "2019,2020,2021,label"])
def test_numbers_can_be_names(read, header):
    assert list(read(f"{header}\n5,6,7,x\n8,9,1,y\n".replace("x", "1").replace("y", "0"))) == (
        header.split(",")
    )


def test_wide_tables_of_flags_take_a_byte_a_cell(write):
    rows = [",".join(["0", "1"] * 200)] * 300 + [",".join(["300"] + ["1"] * 399)]
    table = read_table(write("\n".join(rows)))
    assert table.estimated_size() < 1.1 * 301 * 400
    assert table["column_1"][-1] == 300


def test_long_lines_keep_their_numbers_in_larger_blocks(read, monkeypatch):
    monkeypatch.setattr("driftsieve.io.blocks.BLOCK_BYTES", 100_000)
    with pytest.raises(InputError, match="line 22: ragged"):
        read("n,text\n" + f"1,{'x' * 60_000}\n" * 20 + "2\n")


def test_malformed_rows_keep_their_place(write, caplog):
    path = write('a,b,c\n1,2,x\n3,4\n5,6,"y\n7,oops,z\n8,9,w,extra\n1,1,v\n')
    table = pl.concat(read_batches(path, columns=["A", "b"], mark_malformed=True))
    assert table.columns == ["a", "b", MALFORMED]
    assert table["a"].to_list() == [1, None, None, None, None, 1]
    places = [reason and reason[:6] for reason in table[MALFORMED]]
    assert places == [None, "line 3", "line 4", "line 5", "line 6", None]
    assert "line 3: ragged" in caplog.text


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(("closing_row", "closing_column"), [(4, 1), (150, 1), (150, 2)])
@pytest.mark.parametrize("block_bytes", [256, 1 << 20])
def test_stray_quotes_swallow_no_rows(
    write, monkeypatch, separator, closing_row, closing_column, block_bytes
):
    monkeypatch.setattr("driftsieve.io.blocks.BLOCK_BYTES", block_bytes)
    rows = [[str(n), "ann", "tcp", "7"] for n in range(200)]
    rows[3][1] = '"eve'
    rows[closing_row][closing_column] += '"'
    path = write("\n".join(map(separator.join, [["n", "user", "proto", "bytes"], *rows])))
    table = pl.concat(read_batches(path, mark_malformed=True), how="diagonal")
    assert table["n"].to_list() == [0, 1, 2, None, *range(4, 200)]
    with pytest.raises(InputError, match="line 5: a quote is not closed"):
        read_table(path)


def test_a_line_cut_inside_its_quotes_swallows_no_rows(write):
    path = write('n,user,k\n1,a,x\n2,"b\n3,c,x\n4,d",x\n""\n5,e,x\n')
    table = pl.concat(read_batches(path, mark_malformed=True), how="diagonal")
    assert table["n"].to_list() == [1, None, 3, 4, None, 5]


def test_prose_of_several_lines_stays_one_cell(read):
    assert read('n,note\n1,"hello\nworld, again"\n2,x\n')["note"] == ["hello\nworld, again", "x"]


def test_an_empty_row_is_scored_and_a_blank_line_counted(write, caplog):
    (batch,) = read_batches(write("a,b\n1,2\n,\n\n \n3,4\n"), mark_malformed=True)
    assert batch.rows() == [(1, 2), (None, None), (3, 4)]
    assert "blank lines skipped: 2" in caplog.text


def test_a_needed_name_that_is_there_twice_must_hold_the_same_cells(write):
    path = write("a,b,a,b\n1,x,1,y\n2,x,2,x\n")
    assert next(read_batches(path, columns=["A"])).to_dict(as_series=False) == {"a": [1, 2]}
    assert next(read_batches(path, columns=["b", "b.1"])).row(0) == ("x", "y")
    with pytest.raises(InputError, match="two columns that differ are named 'b'"):
        next(read_batches(path, columns=["a", "b"]))


def test_ragged_rows_are_found_among_columns_that_are_not_read(write):
    with pytest.raises(InputError, match="line 3"):
        list(read_batches(write("a,b,c\n1,2,3\n1,2,3,4\n1,2\n1,2,3\n"), columns=["a"]))


def test_date_order_turns_dates_into_times(write):
    table = read_table(write("day,version\n01/02/2024,1.2.10\n"), date_order="mdy")
    assert (str(table["day"][0]), table["version"][0]) == ("2024-01-02 00:00:00", "1.2.10")


def test_non_finite_cells_are_kept_and_counted(read, caplog):
    rates = read("rate,n\n1.5,1\nInfinity,1\n-inf,1\nNaN,1\n,1\n")["rate"]
    assert rates[:3] == [1.5, math.inf, -math.inf]
    assert math.isnan(rates[3])
    assert rates[4] is None
    assert "infinite or NaN cells in 'rate': 3" in caplog.text
