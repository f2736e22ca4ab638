"""One log's text: seeking to an offset, cutting it into whole records, and finding its header."""

import codecs
import io
import re
import zlib

from msgspec import Struct

from driftsieve.errors import InputError
from driftsieve.io import jsonl, zeek
from driftsieve.io.blocks import count
from driftsieve.io.limits import MAX_LINE_BYTES

_START_BYTES, _TAIL_BYTES = 1 << 16, 256
_MOST_CELL_LINES = 20  # a quote that is open for longer is a stray one
_SEPARATOR = re.compile(rb'[" ]*[,;|\t][" ]*')
_OPENS_CELL = re.compile(rb'([^"]*+"[^"]*+")*+([^"]*[,;|\t])?"[^"]*(""[^"]*)*')


class Offset(Struct, array_like=True):
    offset: int = 0
    n_lines: int = 0
    n_start: int = 0
    start: int = 0  # the checksum of the first `n_start` bytes
    tail: int = 0  # of those before `offset`
    header: int = 0  # where the header in force begins
    inherited: bytes = b""  # the header of an earlier file, if this one has none


class Log:
    """An open log. A compressed one can only be read forwards, so `go_to` works only once on it."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.start, self.place = read_start(stream), Offset()
        self.is_packed, self._stream = not stream.seekable(), stream
        self._rest, self._position = self.start, 0  # read but not given out, and where that starts
        self._context, self._tail = self.start, b""
        self._is_at_end = False
        self._damage: InputError | None = None

    @property
    def context(self) -> bytes:
        """The header in force, and the first records under it that have been given out."""
        place = self.place
        return whole_records(place.inherited + self._context[: place.offset - place.header])

    @property
    def has_rest(self) -> bool:
        return bool(self._rest)

    def go_to(self, place: Offset) -> bool | None:
        """Seek to the offset. Returns whether the bytes before it match, or None if the file is
        shorter.
        """
        self.place, size = place, min(place.offset, _TAIL_BYTES)
        if place.header:
            before = min(place.header, place.offset - size)
            self._skip_to(before)
            self._rest += self._stream.read(_TAIL_BYTES) + read_start(self._stream)
            self._context = read_start(io.BytesIO(self._rest[place.header - before :]))
        self._skip_to(place.offset - size)
        self._rest += self._stream.read(max(0, size - len(self._rest)))
        self._tail, self._rest = self._rest[:size], self._rest[size:]
        return zlib.crc32(self._tail) == place.tail if len(self._tail) == size else None

    def next_records(self, size: int, is_whole: bool) -> bytes:
        """Read about `size` bytes. An unfinished last record is left, unless the file
        `is_whole`.
        """
        text = b""
        while not text and not self._is_at_end:
            # It may have been truncated meanwhile, and have grown past this place again.
            if not self.is_packed and not self._rest and not self.go_to(self.place):
                break
            data = self._rest + self._more(size)
            is_all = self._is_at_end and is_whole
            text = data if is_all else whole_records(data, self.place.inherited or self.start)
            if not text and len(data) > MAX_LINE_BYTES:
                text = data  # for the reader to refuse
            self._rest = data[len(text) :]
        if text and not self.is_packed and not self._is_at_end:
            self._rest = b""  # to be read again, after that check
        return text

    def step_over(self, text: bytes) -> None:
        place = self.place
        offset, header, inherited = place.offset + len(text), place.header, place.inherited
        before = self._context[: place.offset - header]
        if (at := _last_header(text, inherited + before or text)) is not None:
            header, inherited = place.offset + at, b""
            self._context = read_start(io.BytesIO(text[at:]))
        elif len(before) == place.offset - header:
            self._context = read_start(io.BytesIO(before + text))
        self._tail = (self._tail + text[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        start, n_lines = self.start[:offset], place.n_lines + count(text, b"\n")
        checksums = zlib.crc32(start), zlib.crc32(self._tail)
        self.place = Offset(offset, n_lines, len(start), *checksums, header, inherited)

    def _skip_to(self, offset: int) -> None:
        if not self.is_packed:
            self._stream.seek(0, io.SEEK_END)  # which drops what it had buffered
            self._stream.seek(offset)
            self._rest = b""
            return
        while self._position + len(self._rest) < offset:
            self._position += len(self._rest)
            self._rest = self._stream.read(1 << 20)
            if not self._rest:
                break
        self._rest, self._position = self._rest[offset - self._position :], offset

    def _more(self, most: int) -> bytes:
        """Read on. In a damaged compressed file, the good part is returned before the error is
        raised.
        """
        if not self.is_packed:
            more = self._stream.read(most)
            self._is_at_end = len(more) < most
            return more
        if self._damage:
            raise self._damage
        parts, size = [], 0
        try:
            while size < most and not self._is_at_end:
                parts.append(self._stream.read1(1 << 18))
                size, self._is_at_end = size + len(parts[-1]), not parts[-1]
        except InputError as error:
            self._damage = error
        return b"".join(parts)


def read_start(stream: io.BufferedIOBase) -> bytes:
    """The file's first line, however long, and enough after it to tell logs apart."""
    start = stream.readline(MAX_LINE_BYTES)
    return start + stream.read(_START_BYTES + len(start))


def whole_records(data: bytes, start: bytes = b"") -> bytes:
    """`data` without an unfinished last line, or a last record whose quoted cell is still open."""
    end = data.rfind(b"\n") + 1
    if b'"' in data and _is_delimited(start or data) and count(data[:end], b'"') % 2:
        stop = end
        for _ in range(_MOST_CELL_LINES):
            begin = data.rfind(b"\n", 0, max(stop - 1, 0)) + 1
            if _OPENS_CELL.fullmatch(data[begin:stop]):
                return data[:begin]
            stop = begin
    return data[:end]


def header_of(start: bytes) -> bytes:
    """The lines that name a log's columns, if it starts with such."""
    if zeek.is_zeek(start):
        found = re.match(rb"(#.*\n)*#fields.*\n(#types.*\n)?", start)
        return found[0] if found else b""
    line = start[: start.find(b"\n") + 1]
    return line if _is_delimited(start) and not _has_numbers(line) else b""


def lacks_header(start: bytes, header: bytes) -> bool:
    """Whether a file starts with rows that would fit under that header."""
    lines = start.split(b"\n", 2)[:2]  # rotation may have cut the first in two
    if start.startswith((b"#", b"{")) or _is_like(lines[0], header):
        return False
    if zeek.is_zeek(header):
        return any(b"\t" in line for line in lines)
    return _has_numbers(lines[0]) and any(len(_cells(e)) >= len(_cells(header)) for e in lines)


def _last_header(text: bytes, context: bytes) -> int | None:
    """Where the last header in `text` starts, as in logs that were joined end to end."""
    if zeek.is_zeek(context):
        if b"#" not in text:
            return None
        at = text.rfind(b"#separator")
        at = text.rfind(b"#fields") if at < 0 and b"#fields" in context else at
        return at if at == 0 or (at > 0 and text[at - 1] == ord("\n")) else None
    if not (header := header_of(context)):
        return None
    at = text.rfind(b"\n", 0, max(text.rfind(max(_cells(header), key=len)), 0)) + 1
    return at if _is_like(text[at : text.find(b"\n", at)], header) else None


def _cells(line: bytes) -> list[bytes]:
    return _SEPARATOR.split(line.removeprefix(codecs.BOM_UTF8).strip(b'"\r\n '))


def _has_numbers(line: bytes) -> bool:
    return any(cell[:1].isdigit() for cell in _cells(line))


def _is_like(line: bytes, header: bytes) -> bool:
    names = _cells(header)
    return 2 * len(set(names).intersection(_cells(line))) > len(names)


def _is_delimited(start: bytes) -> bool:
    return not zeek.is_zeek(start) and not jsonl.is_json_lines(start)
