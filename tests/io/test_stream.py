"""Standard input. Each batch is taken while the pipe is still open, so none waits for the end."""

import io
import os
import sys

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
        yield lambda text: pipe.write(text.encode())


@pytest.mark.parametrize(
    ("start", "bad", "rotated"),
    [
        ("a,b\n1,0\n", "1,2,3\n", "b,a\n0,2\n"),
        ("a,b\n1,0\n", '1,"2\n', "a,b\n2,0\n"),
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
