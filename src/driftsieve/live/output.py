"""Events as lines, and the file that they are appended to."""

import json
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from driftsieve.errors import InputError
from driftsieve.io.atomic import cannot_write
from driftsieve.live.siem import Event

_EVENT_STARTS = (b'{"kind":', b'{"@timestamp":', b'{"category_uid":')
_LONGEST_EVENT = 1 << 22


def as_lines(events: Sequence[Event]) -> Iterator[bytes]:
    """Events as JSON lines, in ASCII so that an attacker's text is harmless on a terminal."""
    for event in events:
        line = msgspec.json.encode(event)
        yield (
            line if line.isascii() else json.dumps(event, separators=(",", ":")).encode()
        ) + b"\n"


def check_event_file(path: str, inputs: Sequence[str]) -> None:
    """Refuse a file that cannot be written, or that is one of `inputs` or a log in one of them."""
    target, read = Path(os.path.realpath(path)), [Path(os.path.realpath(each)) for each in inputs]
    try:
        is_input = target in read
        if target.is_file() and any(map(target.is_relative_to, read)):
            with target.open("rb") as file:
                is_input |= not _starts_like_event(file.read(20))
        if is_input:
            raise InputError(f"{path}: is an input; name another file for the events")
        if not Path(path).is_fifo():
            Path(path).open("ab").close()
    except OSError as error:
        raise cannot_write(path, error) from error


def append_events(events: Sequence[Event], path: str) -> None:
    """The file is opened anew each time, so it may be rotated."""
    try:
        with Path(path).open("ab") as file:
            if is_regular := stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                _end_last_line(file, path)
            for line in as_lines(events):
                file.write(line)
                file.flush()
            if is_regular:
                os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(path, error) from error


def _end_last_line(file: BinaryIO, path: str) -> None:
    """Remove an event that a stop or a full disk cut short, since it will be written again."""
    size = file.tell()
    with Path(path).open("rb") as written:
        written.seek(max(0, size - 1))
        if written.read(1) in (b"", b"\n"):
            return
        written.seek(max(0, size - _LONGEST_EVENT))
        cut = written.read().rpartition(b"\n")[2]
    if _starts_like_event(cut):
        file.truncate(size - len(cut))
    else:
        file.write(b"\n")


def _starts_like_event(text: bytes) -> bool:
    return any(start.startswith(text[: len(start)]) for start in _EVENT_STARTS)
