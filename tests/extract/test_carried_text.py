import polars as pl
import pytest

import driftsieve as ds

IDS = pytest.mark.parametrize(
    "ids",
    [["00002", "002", "2"], [f"1844674407370950000{n}" for n in "123"]],
    ids=["zeros", "long"],
)


@IDS
@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_history_keeps_ids_and_tells_their_owners_apart(cli, put, tmp_path, ids, ending):
    rows = [f"{id_},{id_},2024-01-0{day},{n}" for day in (1, 2) for n, id_ in enumerate(ids)]
    out = tmp_path / f"out.{ending}"
    days = put("days.csv", "user,badge,date,count", *rows)
    cli("extract", "history", days, "--group", "user", "--time", "date", "-o", out)
    table = ds.read_table(out, text_columns=["user", "badge"])
    assert table["user"].to_list() == table["badge"].to_list() == ids * 2
    assert table["count:mean"].to_list() == [None] * 3 + [0, 1, 2]


@IDS
def test_labels_windows_and_insider_keep_ids(put, ids):
    rows = [f"2024-01-01 10:00,{id_},{id_},{id_},80,1.50" for id_ in ids]
    flows = put("logon.csv", "date,user,source,destination,port,size", *rows)
    labelled = ds.extract_labels(flows, put("rules.csv", "port,class", "80,01"))
    assert labelled.select("user", "size", "label").rows() == [(id_, 1.5, "01") for id_ in ids]
    assert ds.extract_insider(flows)["user"].to_list() == ids
    flows = put("flows.csv", "time,user,source,destination,port,size", *rows)
    assert ds.extract_windows(flows)["host"].to_list() == ids


def test_a_user_may_be_called_na(put):
    log = put("logon.csv", "date,user,n", "2024-01-01,NA,1", "2024-01-02,NA,2")
    assert ds.extract_insider(log)["user"].to_list() == ["NA", "NA"]
    past = ds.extract_history(log, group="user", time="date")
    assert past.select("user", "n:mean").rows() == [("NA", None), ("NA", 1)]


def test_padded_numbers_get_a_history_when_asked(put):
    days = put("days.csv", "user,date,n,hour", "a,2024-01-01,1,09", "a,2024-01-02,2,11")
    assert "hour:mean" not in ds.extract_history(days, group="user", time="date")
    past = ds.extract_history(days, group="user", time="date", use=["hour"])
    assert past.select("hour", "hour:mean").rows() == [("09", None), ("11", 9)]


def test_a_typed_group_keeps_its_type(tmp_path):
    days = pl.DataFrame({"user": [7, 7], "date": ["2024-01-01", "2024-01-02"], "n": [1, 2]})
    days.write_parquet(tmp_path / "days.parquet")
    past = ds.extract_history(tmp_path / "days.parquet", group="user", time="date")
    assert past.select(days.columns).equals(days)
