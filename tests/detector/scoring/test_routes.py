"""The same rows get the same verdicts by every route, and a row at fault gets none."""

import io
import json
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.io import blocks

FEATURES = ["proto", "flags", "bytes", "duration"]
RECODED = {"tcp": "6", "udp": "17", "icmp": "1"}
RENAMED = {"tcp": "stream", "udp": "datagram", "icmp": "control"}


def traffic(n_rows, seed):
    """Synthetic. `flags` is hexadecimal, so a few rows of it can pass for numbers."""
    rng = np.random.default_rng(seed)
    is_attack = rng.random(n_rows) < 0.3

    def mostly(usual, others):
        is_usual = is_attack ^ (rng.random(n_rows) < 0.1)
        return np.where(is_usual, usual, rng.choice(others, n_rows))

    start = datetime(2024, 1, 1) + timedelta(days=30 * seed % 900)
    return pl.DataFrame(
        {
            "seen": [start + timedelta(minutes=30 * row) for row in range(n_rows)],
            "user": [f"{each:05}" for each in rng.integers(0, 9, n_rows)],
            "proto": mostly("icmp", ["tcp", "udp"]),
            "flags": mostly("02", ["10", "1b"]),
            "bytes": rng.normal(4000 + 1200 * is_attack, 700).astype(int).clip(1000),
            "duration": rng.normal(3 + is_attack).round(2),
            "label": np.where(is_attack, "attack", "benign"),
        }
    )


def fit(table, **keywords):
    return ds.fit(table, **{"method": "all", "model": "linear", "only": FEATURES} | keywords)


@cache
def usual_detector():
    return fit(traffic(1200, 0), time="seen", group="user")


@pytest.fixture
def detector():
    return usual_detector()


@pytest.fixture
def model(detector, tmp_path):
    detector.save(tmp_path / "model.sieve")
    return tmp_path / "model.sieve"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        text = content if isinstance(content, str) else content.write_csv()
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300)


def outcomes(verdicts):
    return verdicts.select(pl.col("score").round(9), "alert", pl.col("error").is_null()).rows()


def with_faults(table, rng):
    """Rare categories, gaps, empty rows, and rows of another coding."""
    fault = pl.Series(rng.choice(12, table.height))
    proto = pl.when(fault == 0).then(pl.lit("gre")).when(fault == 1).then(pl.lit("6"))
    table = table.with_columns(
        proto=proto.otherwise("proto"), duration=pl.when(fault != 2).then("duration")
    )
    return table.with_columns(pl.when(fault != 3).then(pl.col(FEATURES))), fault.is_in([1, 3])


@settings(max_examples=12, phases=[Phase.generate])
@given(st.integers(1, 10_000), st.integers(1, 25), st.integers(100, 2000))
def test_route_and_batch_size_never_change_a_verdict(tmp_path_factory, seed, n_rows, n_bytes):
    detector = usual_detector()
    table, is_lost = with_faults(traffic(40, seed), np.random.default_rng(seed))
    folder, whole = tmp_path_factory.mktemp("routes"), detector.score(table)
    assert whole["error"].is_not_null().equals(is_lost)
    records = table.drop("seen").to_dicts()
    sparse = ({key: cell for key, cell in row.items() if cell is not None} for row in records)
    table.write_csv(folder / "a.csv")
    table.write_csv(folder / "comma.csv", separator=";", decimal_comma=True)
    table.write_ndjson(folder / "a.jsonl")
    table.write_parquet(folder / "a.parquet")
    (folder / "sparse.jsonl").write_text("".join(json.dumps(row) + "\n" for row in sparse))
    for path in folder.iterdir():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(blocks, "BLOCK_BYTES", n_bytes)
            assert outcomes(detector.score(path)) == outcomes(whole), path.name
        assert outcomes(detector.score(ds.read_table(path))) == outcomes(whole), path.name
    texts = [part.write_csv() for part in table.iter_slices(n_rows)]
    for read in (pl.read_csv, pd.read_csv):  # each guesses the types of each part anew
        parts = [detector.score(read(io.StringIO(text))) for text in texts]
        assert outcomes(pl.concat(parts)) == outcomes(whole), read.__module__


def test_a_zeek_log_and_its_export_agree(saved):
    rng = np.random.default_rng(0)
    rows = [
        f"{rng.choice(['-', '-', 'ssh'] if bad else ['dns', 'ssh'])}\t{'TF'[bad ^ (row % 9 == 0)]}"
        f"\t{'-' if row % 7 == 0 else rng.random()}\t{['benign', 'scan'][bad]}\n"
        for row, bad in enumerate(rng.integers(0, 2, 300))
    ]
    names, types = "service\tlocal_orig\tduration\tlabel\n", "string\tbool\tinterval\tstring\n"
    log = saved(f"#fields\t{names}#types\t{types}" + "".join(rows), "conn.log")
    cut = saved(names + "".join(rows), "cut.tsv")
    for training in (log, cut):
        detector = ds.fit(training, method="all", model="linear")
        expected = outcomes(detector.score(training))
        for rows in (log, cut, ds.read_table(log), ds.read_table(cut)):
            assert outcomes(detector.score(rows)) == expected


def test_codes_are_the_same_categories_as_floats(tmp_path):
    table = traffic(600, 0).with_columns(pl.col("proto").replace(RECODED))
    detector = fit(table)
    table.cast({"proto": pl.Float64}).write_parquet(tmp_path / "floats.parquet")
    assert detector.score(tmp_path / "floats.parquet").equals(detector.score(table))


@pytest.mark.parametrize("n_rows", [10, 99, 300])
@pytest.mark.parametrize("coding", [RECODED, RENAMED])
def test_a_recoded_column_is_never_benign(detector, saved, coding, n_rows):
    sound = traffic(n_rows, 1)
    recoded = saved(sound.with_columns(pl.col("proto").replace(coding)))
    assert detector.score(recoded)["error"].str.contains("'proto'").sum() == n_rows
    errors = detector.score([saved(sound, "sound.csv"), recoded])["error"]
    assert errors.is_null().to_list() == [True] * n_rows + [False] * n_rows


def test_a_long_stretch_is_a_recoding_but_a_burst_of_new_values_is_not(detector):
    sound = traffic(300, 1)
    renamed = sound.with_columns(pl.col("proto").replace(RENAMED))
    assert detector.score(pl.concat([sound, renamed, sound]))["error"].count() == 300
    assert detector.score(pl.concat([renamed[:40], sound, renamed[:40]]))["error"].count() == 0


def test_a_row_of_which_no_category_is_known_is_an_error(detector):
    row = traffic(1, 1).with_columns(proto=pl.lit("stream"), flags=pl.lit("SYN"))
    assert detector.score(row)["error"].to_list() == ["training had none of its categories"]


def test_a_recoding_is_followed_from_batch_to_batch(detector, saved, small_blocks):
    recoded = saved(traffic(100, 1).with_columns(pl.col("proto").replace(RENAMED)))
    assert detector.score(recoded)["alert"][8:].null_count() == 92


@pytest.mark.parametrize("blank", [None, "-"])
@pytest.mark.parametrize("n_bytes", [60, 10**6])
def test_missing_cells_do_not_hide_a_recoding(saved, monkeypatch, blank, n_bytes):
    proto = pl.when(pl.int_range(pl.len()) % 4 > 0).then("proto").otherwise(pl.lit(blank))
    detector = fit(traffic(600, 0).with_columns(proto))
    recoded = traffic(60, 1).with_columns(proto.replace(RENAMED))
    monkeypatch.setattr(blocks, "BLOCK_BYTES", n_bytes)
    errors = detector.score(saved(recoded))["error"]
    assert errors.is_not_null().to_list()[12:] == [False, True, True, True] * 12


def test_a_key_in_another_letter_case_is_not_taken_for_missing(detector, saved):
    table = traffic(5, 1)
    text = table.write_ndjson() + table.rename({"bytes": "Bytes"}).write_ndjson()
    errors = detector.score(saved(text, "rows.jsonl"))["error"]
    assert errors.is_null().to_list() == [True] * 5 + [False] * 5


@pytest.mark.parametrize("n_bytes", [100, 10**6])
def test_a_stream_s_records_are_errors_until_a_needed_key_comes(detector, monkeypatch, n_bytes):
    table = traffic(3, 1)
    lacking = table.drop("bytes").write_ndjson()
    piped = io.BufferedReader(io.BytesIO((lacking + table.write_ndjson() + lacking).encode()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped))
    monkeypatch.setattr(blocks, "BLOCK_BYTES", n_bytes)
    assert detector.score("-")["error"].is_null().to_list() == [False] * 3 + [True] * 6


def test_many_bad_lines_are_all_marked_but_not_all_listed(cli, model, saved):
    ran = cli("score", model, saved(traffic(300, 1).write_csv() + "a,b\n" * 100), "--json")
    assert ran.json["unscored"] == 100 and ran.err.count("ragged") == 12
    assert "not listed: 88" in ran.err


def test_new_categories_still_get_verdicts(detector):
    scan = traffic(300, 1).with_columns(proto=pl.lit("sctp"))
    rare = traffic(300, 2).with_columns(pl.col("flags").replace("1b", "ff"))
    for table in (scan, scan.head(1), rare):
        assert detector.score(table)["error"].count() == 0


def test_a_command_that_scores_no_row_fails(cli, model, saved):
    ran = cli("score", model, saved(traffic(20, 1).with_columns(pl.col("proto").replace(RECODED))))
    assert ran.status == 2 and "has a number where training had words" in ran.err
    assert "benign" not in ran.out


@pytest.mark.parametrize("renamed", [["bytes"], ["proto", "flags", "bytes"], FEATURES])
def test_keys_renamed_halfway_are_errors(detector, saved, renamed):
    table = traffic(50, 1)
    text = (
        table.write_ndjson() + table.rename({name: f"{name}2" for name in renamed}).write_ndjson()
    )
    errors = detector.score(saved(text, "rows.jsonl"))["error"]
    assert errors[:50].count() == 0 and errors.str.contains("'bytes'").sum() == 50


def test_a_later_file_that_lacks_a_column_is_marked(detector, saved):
    table = traffic(5, 1)
    errors = detector.score([saved(table), saved(table.drop("bytes"), "b.csv")])["error"]
    assert errors.to_list() == [None] * 5 + ["lacks columns that are needed: 'bytes'"] * 5


def test_an_empty_row_is_an_error_unless_training_had_such_rows(detector, saved):
    path = saved(traffic(3, 1).write_csv() + ",,,,,,\n")
    assert detector.score(path)["error"].to_list() == [None] * 3 + ["every feature is empty"]
    emptied = pl.when(pl.int_range(pl.len()) % 20 > 0).then(pl.col(FEATURES))
    assert fit(traffic(600, 0).with_columns(emptied)).score(path)["alert"].count() == 4


def test_only_counts_of_sandbox_reports_are_zero_when_absent():
    table = traffic(300, 0).select(
        "label", pl.col("bytes").alias("process:cpu"), pl.col("duration").alias("file:size")
    )
    with pytest.raises(ds.InputError, match=r"lacks .*'process:cpu'"):
        ds.fit(table, method="all", model="linear").score(table.drop("process:cpu"))


@pytest.mark.parametrize("stated", [{"decimal": ","}, {}])
def test_the_decimal_mark_is_remembered(saved, tmp_path, stated):
    def grouped(table, name):
        thousands = [f"{each:,}".replace(",", ".") for each in table["bytes"]]
        table = table.with_columns(bytes=pl.Series(thousands))
        return saved(table.write_csv(separator="\t", decimal_comma=True), name)

    training, new = traffic(600, 0), traffic(50, 1).drop("duration")
    training = training.drop("duration") if stated else training  # its fractions prove the mark
    fit(grouped(training, "old.tsv"), only="bytes", **stated).save(tmp_path / "model")
    detector = ds.load(tmp_path / "model")
    assert detector.score(grouped(new, "new.tsv")).equals(detector.score(new))


@pytest.mark.parametrize("stated", [{"date_order": "mdy"}, {}])
def test_the_date_order_is_remembered(saved, stated):
    spelled = pl.col("seen").dt.strftime("%m/%d/%Y %H:%M")
    training = saved(traffic(900, 0).with_columns(spelled), "old.csv")
    detector, new = fit(training, time="seen", group="user", **stated), traffic(200, 2)
    assert detector.rank(saved(new.with_columns(spelled))).equals(detector.rank(new))


def test_only_dates_whose_order_matters_are_in_doubt(detector):
    rows = traffic(60, 1)
    ranked = detector.rank(rows.with_columns(seen=pl.lit("02/02/2024")))
    assert ranked["first_alert"].max() == datetime(2024, 2, 2)
    with pytest.raises(ds.InputError, match="--date-order"):
        detector.rank(rows.with_columns(seen=pl.lit("01/02/2024")))


def test_a_rows_fault_ends_no_command(cli, model, saved, tmp_path):
    lines = traffic(200, 1).cast({"duration": int}).write_csv().splitlines(keepends=True)
    lines[50:50] = [
        '2024-02-01,00001,tcp,10,"1,234",2,benign\n',
        "2024-02-01,00001,tcp\n",
        "2024-02-01,00001,,,,,attack\n",
        "soon,00001,tcp,10,4000,2,benign\n",
    ]
    path = saved("".join(lines))
    for options in ([], ["--rank"]):
        totals = cli("score", model, path, *options, "--json").json
        assert (totals["rows"], totals["unscored"]) == (204, 3)
    evaluated = cli("evaluate", model, path, "--json")
    assert (evaluated.json["rows"], evaluated.json["unscored"]) == (201, 3)
    assert "1 rows have no time" in evaluated.err
    drifted = cli("drift", model, path, "-o", tmp_path / "picks.csv", "--to-label", 300, "--json")
    assert (drifted.json["unscored"], len(drifted.json["to_label_rows"])) == (3, 202)
    options = {"methods": "all", "model": "linear", "only": FEATURES}
    assert ds.compare(traffic(300, 0), test=path, **options).protocol == "201 test rows"


def test_drift_reports_a_recoded_column(detector):
    result = ds.drift(detector, traffic(300, 1).with_columns(pl.col("proto").replace(RECODED)))
    assert (result.features[0], result.n_unscored) == ("proto", 300)


@pytest.mark.parametrize("form", ["{:05}", "184467440737095{:05}", "{}e3"])
def test_carried_text_comes_out_as_it_went_in(cli, model, saved, tmp_path, form):
    users = [*map(form.format, range(39)), "NA"]
    path = saved(traffic(40, 1).with_columns(user=pl.Series(users)))
    readers = {
        "csv": lambda path: pl.read_csv(path, infer_schema=False),
        "jsonl": pl.read_ndjson,
        "parquet": pl.read_parquet,
    }
    for ending, read in readers.items():
        output = tmp_path / f"out.{ending}"
        for command, *options in (["score", "--keep", "user"], ["score", "--rank"], ["drift"]):
            assert cli(command, model, path, *options, "-o", output).status in (0, 3)
            assert sorted(read(output)["user"]) == sorted(users)


def test_kept_numbers_stay_numbers_and_a_bad_row_keeps_its_id(detector, saved):
    text = "id,cost,proto,flags,bytes,duration\n7,2.5,tcp,10,4000,2\n8,3,tcp,10,many,2\n"
    verdicts = detector.score(saved(text), keep=["id", "cost"])
    assert verdicts["id", "cost", "alert"].rows() == [(7, 2.5, False), (8, 3.0, None)]


def test_our_verdicts_are_never_features_but_a_users_score_is(cli, saved, tmp_path):
    old, new = (traffic(400, seed).rename({"duration": "score"}) for seed in (0, 1))
    detector = ds.fit(old, method="all", model="linear")
    scored = saved(detector.score(new, keep="*", alerts_only=True, explain=True))
    successor = ds.update(detector, [saved(old, "old.csv"), scored])
    assert successor.features == detector.features == ["proto", "flags", "bytes", "score"]
    assert "score" not in successor.encoder.with_gaps
    assert detector.score(scored).equals(detector.score(new, alerts_only=True))
    assert {"predicted", "reason_1"} <= set(ds.audit(scored).left_out)


def offset_table(offset):
    rng = np.random.default_rng(0)
    is_attack = rng.random(1000) < 0.3
    sent = offset + rng.integers(0, 20, 1000) + 17 * is_attack
    return pl.DataFrame({"sent_bytes": sent, "noise": rng.random(1000), "label": is_attack})


def test_a_large_offset_costs_no_precision(tmp_path):
    table = offset_table(3_000_000_000)
    ds.fit(table, method="all", model="forest").save(tmp_path / "model")
    detector = ds.load(tmp_path / "model")
    assert detector.training["held_out"]["auc"] > 0.95
    moved = ds.drift(detector, table.with_columns(sent_bytes=3_000_000_100)).shifts[0]
    assert moved.values.startswith("30000000")
    X, y = table.drop("label"), table["label"].to_numpy()
    forest = ds.ForestClassifier(n_trees=20)
    for rows in (X, X.to_numpy()):
        assert forest.fit(rows[:700], y[:700]).score(rows[700:], y[700:]) > 0.85


def test_ordinary_numbers_get_no_offset():
    """Checkpoints know their rows by the encoded values."""
    table = offset_table(0).with_columns(large=pl.col("noise") * 1e12, near=pl.col("noise") + 100)
    assert ds.fit(table, method="all", model="linear", use="*").encoder.offsets == {}


def test_onnx_takes_float64_only_where_it_is_needed(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    table = offset_table(2**25)
    detector = ds.fit(table, method="all", model="linear")
    ds.export_onnx(detector, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert [each.type for each in session.get_inputs()] == ["tensor(double)", "tensor(float)"]
    columns = table.drop("label").cast({"sent_bytes": pl.Float64, "noise": pl.Float32})
    (scores,) = session.run(["score"], {each.name: each.to_numpy()[:, None] for each in columns})
    np.testing.assert_allclose(scores, detector.score(table)["score"], atol=1e-4)
