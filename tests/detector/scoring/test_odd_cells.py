"""Cells that could pass for a number that they are not."""

import json
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.data.batches import Parser
from driftsieve.io import blocks, parquet
from driftsieve.io.reading import Request


@cache
def detector():
    """Alerts on sizes of about a thousand, and not on those of about one."""
    rng = np.random.default_rng(0)
    is_attack = rng.random(400) < 0.4
    size = np.where(is_attack, 1000, 1) * (1 + rng.random(400))
    rate = pl.Series(rng.random(400) + is_attack).scatter(range(0, 400, 3), None)
    table = pl.DataFrame({"size": size, "rate": rate, "label": is_attack.astype(int)})
    return ds.fit(table, method="all", model="forest")


@pytest.mark.parametrize(
    "cell", [datetime(2024, 1, 1), date(2024, 1, 1), timedelta(days=1), [1, 5], {"a": 1}]
)
def test_an_odd_cell_among_a_frames_numbers_costs_its_row_the_verdict(cell):
    verdicts = detector().score(pd.DataFrame({"size": [1.5, cell, 1500], "rate": 0.5}))
    assert verdicts["alert"].to_list() == [False, None, True]
    assert "in column 'size' is not a number" in verdicts["error"][1]


@pytest.mark.parametrize("cell", [datetime(2024, 1, 1), date(2024, 1, 1), [1, 5], [1500]])
def test_a_column_of_times_or_lists_is_no_column_of_numbers(cell, tmp_path):
    table = pl.DataFrame({"size": [cell, cell], "rate": 0.5})
    table.write_parquet(tmp_path / "rows.parquet")
    for source in (table, tmp_path / "rows.parquet"):
        with pytest.raises(ds.InputError, match="in column 'size' is not a number"):
            detector().score(source)


@pytest.mark.parametrize("most_rows", [0, 1, 7])
@pytest.mark.parametrize("decimal", [None, "."])
def test_a_frames_column_has_one_decimal_mark_however_it_is_sliced(most_rows, decimal):
    table = pl.DataFrame({"size": ["1,234"] * 10 + ["1,5"] + ["1,234"] * 10, "rate": 0.5})
    batches = Parser(detector().encoder, Request(decimal=decimal), table).batches(most_rows)
    sizes = np.concatenate([batch.matrix.values[:, 0] for batch in batches])
    assert sizes == pytest.approx([1.234] * 10 + [1.5] + [1.234] * 10)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_one_stray_cell_does_not_turn_the_mark_of_a_later_batch(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 0)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 20)
    sizes = ["1,234.5"] * 5 + ["1,234"] * 100 + ["1,5"] + ["1,234"] * 100
    table, path = pl.DataFrame({"size": sizes, "rate": 0.5}), tmp_path / f"rows.{ending}"
    getattr(table, f"write_{ending}")(path)
    assert detector().score(path)["alert"].to_list() == [size != "1,5" for size in sizes]


def scored_records(tmp_path, *tables):
    records = [row for table in tables for row in table.to_dicts()]
    lines = [json.dumps({k: v for k, v in row.items() if v is not None}) for row in records]
    (tmp_path / "rows.jsonl").write_text("\n".join([*lines, ""]))
    return detector().score(tmp_path / "rows.jsonl")


def test_a_json_list_of_two_numbers_is_no_number(tmp_path):
    tables = [pl.DataFrame({"size": [size], "rate": 0.5}) for size in (1.5, [1, 5], [1500])]
    assert scored_records(tmp_path, *tables)["alert"].to_list() == [False, None, True]


WITH_GAPS = pl.DataFrame({"size": 1.5, "rate": [0.5, None, 0.25] * 20})


@pytest.mark.parametrize("name", ["rate_v2", "Rate", "stats.rate"])
def test_a_key_that_had_gaps_in_training_is_missed_when_it_is_renamed(tmp_path, name):
    errors = scored_records(tmp_path, WITH_GAPS, WITH_GAPS.rename({"rate": name}))["error"]
    assert errors.is_not_null().to_list() == [False] * 60 + [True, False, True] * 20
    assert f"has {name!r} in place of 'rate'" in errors[60]


def test_an_unlike_new_name_is_noted_and_an_added_key_is_not(tmp_path, caplog):
    added = WITH_GAPS.with_columns(rate_limit=9, site=pl.lit("north"))
    assert not scored_records(tmp_path, WITH_GAPS, added)["error"].count() and not caplog.text
    renamed = WITH_GAPS.rename({"rate": "speed"})
    assert not scored_records(tmp_path, WITH_GAPS, renamed)["error"].count()
    assert "the new key 'speed' comes only without 'rate'" in caplog.text
