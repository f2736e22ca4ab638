import gzip
import os
import shutil
import tempfile
from pathlib import Path

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Request
from driftsieve.live import follow
from driftsieve.live.follow import Failure, FileOrder, Follower, Offsets

ZEEK = "#separator \\x09\n#path\tconn\n#fields\tn\tnote\n#types\tcount\tstring\n"
FORMATS = {
    "csv": ("n,note\n", '{},"a,\nb"\n'),
    "zeek": (ZEEK, "{}\ta\n"),
    "jsonl": ("", '{{"n":{},"note":"a"}}\n'),
}


class Reader:
    """Follows as `watch` does, and can be stopped and started."""

    def __init__(self, *paths):
        self.paths, self.saved, self.follower, self.faults = paths, b"{}", None, []
        self.restart()

    def restart(self):
        if self.follower:
            self.follower.close()
        places = msgspec.json.decode(self.saved, type=Offsets)
        self.follower = Follower(self.paths, places, lambda chunk: FileOrder(0))
        self.saved = msgspec.json.encode(places)

    def read(self, is_end=False):
        numbers = []
        for chunk in self.follower.chunks(True, is_end):
            if isinstance(chunk, Failure):
                self.faults.append(str(chunk.error))
                continue
            for table in chunk.tables(Request(columns=["n"])):
                numbers += table["n"].drop_nulls().to_list()
                self.faults += filter(None, table.get_column(MALFORMED, default=()))
            self.follower.accept()
        self.saved = msgspec.json.encode(self.follower.places)
        return numbers


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def rows(start, stop, row="{}\ta\n"):
    return "".join(map(row.format, range(start, stop)))


def pack(path, target):
    target.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


ACTIONS = ["read", "restart", "rename", "truncate", "pack"]


@pytest.mark.parametrize("form", FORMATS)
@given(st.lists(st.sampled_from(ACTIONS) | st.integers(1, 60), min_size=15), st.booleans())
def test_every_row_is_read_once_whatever_happens_to_its_file(form, actions, names_folder):
    header, row = FORMATS[form]
    with tempfile.TemporaryDirectory() as name:
        folder, n_rows, pending, seen = Path(name), 0, header, []
        (log := folder / "conn.log").touch()
        reader = Reader(folder if names_folder else log)
        for turn, action in enumerate(actions):
            if action == "read":
                seen += reader.read()
            elif action == "restart":
                reader.restart()
            elif action == "pack":
                for path in folder.glob("conn.log.*[0-9]"):
                    pack(path, path.with_name(f"{path.name}.gz"))
            elif isinstance(action, str):
                append(log, pending)
                rotate = shutil.copy if action == "truncate" else os.rename
                rotate(log, folder / f"conn.log.{turn}")
                log.write_text(pending := "")
                pending = header
            else:  # so many more bytes, which may end anywhere in a line
                while len(pending) < action:
                    pending, n_rows = pending + row.format(n_rows), n_rows + 1
                append(log, pending[:action])
                pending = pending[action:]
        append(log, pending)
        seen += reader.read()
        reader.follower.close()
    assert (sorted(seen), reader.faults) == (list(range(n_rows)), [])


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_long_log_comes_in_pieces_under_the_header_in_force(tmp_path, monkeypatch, is_packed):
    monkeypatch.setattr(follow, "BLOCK_BYTES", 50_000)
    swapped = ZEEK.replace("n\tnote", "note\tn").replace("count\tstring", "string\tcount")
    text = ZEEK + rows(0, 60_000) + swapped + rows(60_000, 90_000, "a\t{}\n")
    (log := tmp_path / "conn.log").write_text(text)
    reader = Reader(log)
    assert reader.read() == list(range(90_000))
    append(log, "a\t90000\nragged\na\t90001\n")
    if is_packed:
        pack(log, tmp_path / "conn.log.1.gz")
    reader.restart()
    assert reader.read() == [90_000, 90_001]
    assert reader.faults == ["line 90010: ragged row: 1 field where 2 are expected"]


def test_a_later_csv_header_with_another_order_holds_after_a_restart(tmp_path):
    (log := tmp_path / "a.csv").write_text("n,size,port\n" + rows(0, 20_000, "{},5,6\n"))
    append(log, "size,port,n\n5,6,20000\n")
    reader = Reader(log)
    assert reader.read()[-1] == 20_000
    append(log, "5,6,20001\n")
    reader.restart()
    assert reader.read() == [20_001]


@pytest.mark.parametrize("named", ["", "current/conn.log"])
def test_zeek_moves_and_packs_its_logs_while_nothing_watches(tmp_path, named):
    (spool := tmp_path / "spool").mkdir()
    (day := tmp_path / "logs/2024-03-04").mkdir(parents=True)
    (tmp_path / "logs/current").symlink_to(spool)
    (log := spool / "conn.log").write_text(ZEEK + rows(0, 5))
    reader = Reader(tmp_path / "logs" / named)
    assert reader.read() == list(range(5))
    append(log, rows(5, 8) + "#close\t2024-03-04-01-00-00\n")
    pack(log, day / "conn.00:00:00-01:00:00.log.gz")
    log.write_text(ZEEK + rows(8, 10))
    pack(log, day / "conn.01:00:00-02:00:00.log.gz")
    log.write_text(ZEEK + rows(10, 12))
    reader.restart()
    assert sorted(reader.read()) == list(range(5, 12))
    assert reader.read() == []


@pytest.mark.parametrize("form", ["csv", "zeek"])
def test_a_truncated_log_keeps_the_header_that_its_writer_does_not_repeat(tmp_path, form):
    header, row = FORMATS[form]
    (log := tmp_path / "a.log").write_text(header + rows(0, 3, row))
    reader = Reader(log)
    assert reader.read() == [0, 1, 2]
    log.write_text(rows(3, 5, row))
    assert reader.read() == [3, 4]
    append(log, rows(5, 6, row))
    shutil.copy(log, tmp_path / "a.log.1")
    log.write_text(rows(6, 7, row))
    reader.restart()
    assert (sorted(reader.read()), reader.faults) == ([5, 6], [])


def test_a_log_that_is_replaced_while_it_is_read_is_begun_again(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "BLOCK_BYTES", 1000)
    (log := tmp_path / "a.log").write_text(ZEEK + rows(0, 1000))
    reader = Reader(log)
    for _ in reader.follower.chunks(True, False):
        reader.follower.accept()
        log.write_text(ZEEK + rows(5000, 6000))
    assert reader.read() == list(range(5000, 6000))


def test_a_log_that_grew_after_rotation_copied_it_is_read_once(tmp_path):
    (log := tmp_path / "conn.log").write_text(ZEEK + rows(0, 2))
    reader = Reader(tmp_path)
    assert reader.read() == [0, 1]
    append(log, rows(2, 4))
    shutil.copy(log, tmp_path / "conn.log.1")
    append(log, rows(4, 6))
    assert reader.read() == [2, 3, 4, 5]


def test_a_removed_file_is_read_to_its_end(tmp_path):
    with (log := tmp_path / "conn.log").open("w", buffering=1) as file:
        file.write(ZEEK + rows(0, 2))
        reader = Reader(log)
        assert reader.read() == [0, 1]
        log.unlink()
        file.write(rows(2, 4))
    assert reader.read() == [2, 3]


def test_a_named_file_brings_no_older_rotations_nor_namesakes(tmp_path):
    (old := tmp_path / "day1.csv.1").write_text("n,note\n1,a\n")
    os.utime(old, (1e9, 1e9))
    (log := tmp_path / "day1.csv").write_text("n,note\n")
    (tmp_path / "day10.csv").write_text("n,note\n2,a\n")
    reader = Reader(log)
    assert reader.read() == []
    append(log, "3,a\n")
    reader.restart()
    assert reader.read() == [3]


def test_files_under_one_long_header_are_told_apart(tmp_path):
    header = "n," + ",".join(f"feature_{number}" for number in range(9000)) + "\n"
    for name, numbers in (("a.csv", (0, 3)), ("b.csv", (3, 4))):
        (tmp_path / name).write_text(header + rows(*numbers, "{}" + ",0" * 9000 + "\n"))
    assert sorted(Reader(tmp_path).read()) == [0, 1, 2, 3]


def test_a_last_line_without_an_end_waits_until_the_log_is_complete(tmp_path):
    (log := tmp_path / "a.csv").write_text("n,note\n1,a\n2,b")
    reader = Reader(log)
    assert (reader.read(), reader.read(), reader.read(is_end=True)) == ([1], [], [2])


def test_a_packed_file_that_is_cut_short_gives_what_it_has(tmp_path, monkeypatch):
    packed = gzip.compress((ZEEK + rows(0, 300_000)).encode())
    (log := tmp_path / "conn.log.gz").write_bytes(packed[: len(packed) // 2])
    reader = Reader(tmp_path)
    seen = reader.read()
    assert len(seen) > 100_000 and reader.follower.is_waiting and not reader.faults
    monkeypatch.setattr(follow, "_PACK_SECONDS", 0)
    assert reader.read() == reader.read() == []
    assert len(reader.faults) == 1 and "conn.log.gz: cannot read" in reader.faults[0]
    log.write_bytes(packed)
    assert seen + reader.read() == list(range(300_000))


def test_a_parquet_file_is_read_once_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "_COPY_SECONDS", 0)
    pl.DataFrame({"n": [1, 2]}).write_parquet(tmp_path / "a.parquet")
    reader = Reader(tmp_path)
    assert reader.read() == [1, 2]
    (tmp_path / "a.parquet").rename(tmp_path / "b.parquet")
    reader.restart()
    assert reader.read() == []


def test_the_places_of_files_that_are_gone_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "_MOST_GONE", 3)
    monkeypatch.setattr(follow, "_HOLD_SECONDS", 0)
    reader = Reader(tmp_path)
    for number in range(20):
        (log := tmp_path / f"{number}.csv").write_text(f"n,note\n{number},a\n")
        assert reader.read() == [number]
        log.unlink()
    assert len(reader.follower.places.logs) <= 6 and len(reader.follower.places.done) <= 2
