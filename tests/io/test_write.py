import csv
from datetime import datetime

import polars as pl
import pytest

from driftsieve.errors import InputError
from driftsieve.io.table import read_table
from driftsieve.io.write import check_output, write_table

TABLE = pl.DataFrame(
    {"score": [-0.5, None], "alert": [True, False], "^a$": ["x", None], 'a, "b"': ["x\ny", "-"]}
)
ENDINGS = [".csv", ".tsv", ".jsonl", ".parquet"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_batches_come_back(tmp_path, ending):
    path = tmp_path / f"out{ending}"
    write_table(iter([TABLE, TABLE[TABLE.columns[::-1]]]), path)
    assert read_table(path).equals(pl.concat([TABLE, TABLE]))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failure_leaves_the_old_file(tmp_path, ending):
    def batches():
        yield TABLE
        raise InputError("line 9")

    path = tmp_path / f"out{ending}"
    path.write_text("old")
    with pytest.raises(InputError, match=r"^line 9$"):
        write_table(batches(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_are_neutralised_in_cells_and_headers(tmp_path, dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "  =1", "\uff1d1"]
    harmless = ["-", "-1.5", "a=b"]
    write_table(pl.Series("=head", formulas + harmless, dtype).to_frame(), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=head", *(f"'{formula}" for formula in formulas), *harmless]


def test_standard_output_gets_each_batch_at_once(capfd):
    def batches():
        yield pl.DataFrame({"n": [1]})
        assert capfd.readouterr().out == "n\n1\n"
        yield pl.DataFrame({"n": [2]})

    write_table(batches(), None)
    assert capfd.readouterr().out == "2\n"


@pytest.mark.parametrize("n_rows", [1, 600_000])
def test_parquet_widens_a_column_for_a_later_batch(tmp_path, n_rows):
    batches = [pl.DataFrame({"^n$": cells}) for cells in ([None], [1] * n_rows, [1.5])]
    write_table(batches, path := tmp_path / "o.parquet")
    assert pl.read_parquet(path).to_series().to_list() == [None, *[1] * n_rows, 1.5]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "cause"), [("out.xls", "ending"), ("no/out.csv", "no folder"), ("dir.csv", "a folder")]
)
def test_bad_outputs_are_refused_early(tmp_path, name, cause):
    (tmp_path / "dir.csv").mkdir()
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / name)


@pytest.mark.parametrize("ending", ENDINGS)
def test_times_that_are_all_midnight_are_dates_in_text(tmp_path, ending):
    day, noon = datetime(2010, 11, 1), datetime(2010, 11, 1, 12)
    table = pl.DataFrame({"^day$": [day, None], "time": [day, noon]})
    write_table(table, path := tmp_path / f"out{ending}")
    if ending == ".parquet":
        assert pl.read_parquet(path).equals(table)
    else:
        assert (path.read_text().count("2010-11-01"), path.read_text().count(":00:00")) == (3, 2)


@pytest.mark.parametrize("ending", ENDINGS)
def test_guarded_text_reads_back_as_it_was(tmp_path, ending):
    cells = ["-x", "=1+1", "'=1", "''@a", "'a", "'", "'-5", "-", "a'=b", None]
    table = pl.DataFrame({"@timestamp": range(len(cells)), "'-a": cells, "^=$": cells[::-1]})
    write_table(table, path := tmp_path / f"out{ending}")
    assert read_table(path).equals(table)


@pytest.mark.parametrize("ending", [".csv", ".tsv"])
@pytest.mark.parametrize(
    "columns",
    [
        {"user": ["a;b", "c;d", "e;f"]},
        {"ts": [1, 2], "uid": ["-", None], "n": [None, 3]},
        {"user": ["ann", "sum"], "n": [1, 2]},
        {"user": ["ann", "bo", "Total"], "n": [None, 1, 2], "pc": [None, "x", None]},
        {"a": ["-", "1"], "b": ["(none)", "2"]},
    ],
)
def test_a_table_is_not_read_back_as_another_kind(tmp_path, ending, columns):
    write_table(pl.DataFrame(columns), path := tmp_path / f"out{ending}")
    assert read_table(path, verbatim=["*"]).to_dict(as_series=False) == columns


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("cells", [[None, 1, None, 2, None], [0.5, None], ["a", None, "b"]])
def test_a_lone_column_keeps_its_missing_cells(tmp_path, ending, cells):
    write_table(pl.DataFrame({"a": cells}), path := tmp_path / f"out{ending}")
    assert read_table(path)["a"].to_list() == cells
