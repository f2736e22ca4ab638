"""Standard input. Each batch is taken while the pipe is still open, so none waits for the end."""

import io
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from driftsieve.io.table import MALFORMED, read_batches, read_table

ZEEK_HEADER = "#separator \\x09\n#fields\t{}\n#types\tcount\tcount\n"
FLOW = '{"flow_id":1,"event_type":"flow","a":%s}\n'


@pytest.fixture
def send(monkeypatch):
    """Write to a pipe that stands in for standard input."""
    reading_end, writing_end = os.pipe()
    with os.fdopen(reading_end) as stdin, os.fdopen(writing_end, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield lambda text: pipe.write(text.encode() if isinstance(text, str) else text)


@pytest.mark.parametrize(
    ("start", "bad", "rotated"),
    [
        ("a,b\n1,0\n", "1,2,3\n", "b,a\n0,2\n"),
        ("a,b\n1,0\n", '1,"2\n', "a,b\n2,0\n"),
        ("a,b,c\n1,0,0\n", "7,0a,b,c\n", "2,0,0\n"),
        ("a,b,c\n1,0,0\n", "7,a,b,c\n", "2,0,0\n"),
        ("a,b,c\n1,0,0\n", "7a,b,c\n", "2,0,0\n"),
        ("a,b\n1,0\n", "x,0\n", "2,0\n"),
        (ZEEK_HEADER.format("a\tb") + "1\t0\n", "1\n", ZEEK_HEADER.format("b\ta") + "0\t2\n"),
        ('{"a":1}\n', '{"a":\n', '{"b":0,"a":2}\n'),
        (FLOW % 1, FLOW[:20] + "\n", '{"flow_id":1,"event_type":"dns"}\n' + FLOW % 2),
    ],
)
def test_a_stream_outlives_bad_lines_and_rotation(send, caplog, start, bad, rotated):
    batches = read_batches("-", columns=["a"], mark_malformed=True)
    send(start)
    assert next(batches)["a"].to_list() == [1]
    send(bad)
    marked = next(batches)
    place = f"line {start.count(chr(10)) + 1}:"
    assert marked["a"].to_list() == [None]
    assert marked[MALFORMED][0].startswith(place)
    assert f"standard input, {place}" in caplog.text
    send(rotated)
    assert next(batches).rows() == [(2,)]


def test_half_a_line_waits_for_its_end(send):
    batches = read_batches("-")
    send("a,b\n1,x\n2,y")
    assert next(batches).rows() == [(1, "x")]
    send("z\n")
    assert next(batches).rows() == [(2, "yz")]


def test_all_of_standard_input_as_a_table(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,x\n2,y")))
    assert read_table("-").rows() == [(1, "x"), (2, "y")]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_stream_s_encoding_may_show_late(send, encoding):
    content = "n,name\n1,ann\n2,Müller\n3,Möller\n".encode(encoding)
    cut = content.index(b"2") + 1
    batches = read_batches("-")
    send(content[:cut])
    assert next(batches).rows() == [(1, "ann")]
    send(content[cut:])
    assert next(batches).rows() == [(2, "Müller"), (3, "Möller")]


def test_a_record_with_too_many_keys_is_one_row(write):
    wide = json.dumps(dict.fromkeys(range(200_001), 1))
    path = write(f'{{"a":1}}\n{wide}\n{{"a":3}}\n')
    (batch,) = read_batches(path, columns=["a"], mark_malformed=True)
    assert batch["a"].to_list() == [1, None, 3]


COPY = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
from driftsieve.io.table import read_batches
from driftsieve.io.write import write_table
def told(batches):
    for batch in batches:
        yield batch
        print("idle", flush=True)
write_table(told(read_batches("-")), sys.argv[1])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_ctrl_c_stops_an_idle_stream(tmp_path, name):
    command, pipe = [sys.executable, "-c", COPY, tmp_path / name], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        process.stdin.write(b"a,b\n1,2\n")
        assert process.stdout.readline() == b"idle\n"
        while psutil.Process(process.pid).status() != psutil.STATUS_SLEEPING:
            pass
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT
    assert not list(tmp_path.iterdir())
