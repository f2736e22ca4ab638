"""What is new in files that grow, and are renamed, truncated and compressed.

A log is known by its content, since rotation changes its name and compression its inode. A file
goes on from a place if it has the same first bytes, and the same bytes just before that place.
"""

import hashlib
import io
import math
import os
import re
import time
import zlib
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from driftsieve.errors import InputError
from driftsieve.io.blocks import BLOCK_BYTES, count
from driftsieve.io.limits import MAX_LINE_BYTES
from driftsieve.io.source import open_bytes
from driftsieve.live.listing import PACKED_ENDINGS, Found, Listing
from driftsieve.live.pieces import Piece, is_document, last_header, read_start, whole_records

_TAIL_BYTES, _SMALLEST_PIECE = 256, 1 << 20
_MOST_GONE = 1000  # places of files that are no longer there, and may yet come back
_MOST_HELD = 32
_HOLD_SECONDS = 10  # after a file has left, for its writer to notice
# A file that changed so lately may not be whole yet.
_PACK_SECONDS, _COPY_SECONDS = 2, 0.5
_PASSED = ""  # in the place of a log, for a file that is not read
_SETTLED_SECONDS = 3600  # by then a last line without a line feed is all that there will be


class Place(Struct, array_like=True):
    offset: int = 0
    n_lines: int = 0
    n_start: int = 0
    start: int = 0  # the checksum of the first `n_start` bytes
    tail: int = 0  # of those before `offset`
    header: int = 0  # where the header in force begins


class Places(Struct):
    """All that must be kept to go on. msgspec copies the defaults."""

    logs: dict[str, Place] = {}
    documents: dict[str, None] = {}
    done: dict[str, str] = {}
    since: dict[str, int] = {}
    logged: dict[str, float] = {}


class Rank(NamedTuple):
    time: float  # of a file's first rows
    leads: bool = False  # its rows are joined to those of other files, and must come before them


class _Held(NamedTuple):
    found: Found
    stream: io.BufferedReader
    closing: ExitStack


@dataclass
class Failure:
    path: Path
    error: InputError


class Follower:
    """`rank` is given a file's first rows. If it returns None, the file is passed over."""

    def __init__(
        self,
        paths: Sequence[Path],
        places: Places,
        rank: Callable[[Piece], Rank | None],
        ours: Sequence[Path] = (),
    ) -> None:
        self.places, self._rank = places, rank
        self._piece_bytes = min(_SMALLEST_PIECE, BLOCK_BYTES)
        self.is_waiting = False  # for a file that is still being copied
        self._listing = Listing(paths, places.since, ours)
        self._held: dict[tuple[int, int], _Held] = {}  # open, to be read on if they are removed
        self._unfinished: dict[str, str] = {}  # as `done`, but for a last line that is not whole
        self._ranks: dict[Path, tuple[int, Rank | None]] = {}  # by the checksum of its start

    def pieces(self, is_thorough: bool, is_end: bool) -> Iterator[Piece | Failure]:
        """All that is new, from the oldest log on. A piece that is not `accept`ed ends its file."""
        self.is_waiting = False
        files = self._listing.files(is_thorough)
        files += self._departed({found.inode for found in files})
        self._forget(files)
        new = [found for found in files if self._is_new(found, is_end)]
        ranks = {}
        for found in new:
            try:
                with ExitStack() as stack:
                    ranks[found] = self._first_look(found, self._open(found, stack))
            except InputError as error:
                yield from self._failed(found, error)
        for found in _in_order({found: rank for found, rank in ranks.items() if rank}):
            try:
                with ExitStack() as stack:
                    yield from self._read(found, self._open(found, stack), is_end)
            except InputError as error:
                yield from self._failed(found, error)

    def accept(self, piece: Piece) -> None:
        piece.is_accepted = True
        self._advance()

    def scale_pieces(self, factor: float) -> None:
        self._piece_bytes = min(max(int(self._piece_bytes * factor), _SMALLEST_PIECE), BLOCK_BYTES)

    def reconsider(self) -> None:
        """Look again at the files that were refused or passed over."""
        self._ranks.clear()
        self.places.done = {key: log for key, log in self.places.done.items() if log != _PASSED}

    def close(self) -> None:
        for held in self._held.values():
            held.closing.close()

    def _is_new(self, found: Found, is_end: bool) -> bool:
        if found.signature in self.places.done:
            return False
        return found.signature not in self._unfinished or is_end or found.age > _SETTLED_SECONDS

    def _departed(self, listed: set[tuple[int, int]]) -> list[Found]:
        departed = []
        for inode, held in list(self._held.items()):
            if inode not in listed:
                found = held.found.now(os.fstat(held.stream.fileno()))
                if found.age < _HOLD_SECONDS or self._is_new(found, False):
                    departed.append(found)
                else:
                    self._held.pop(inode).closing.close()
        return departed

    def _forget(self, files: list[Found]) -> None:
        places, present = self.places, {found.signature for found in files}
        if present.issuperset(places.done) and present.issuperset(self._unfinished):
            return
        in_use = {*places.done.values(), *self._unfinished.values()}
        places.done = {key: log for key, log in places.done.items() if key in present}
        self._unfinished = {key: log for key, log in self._unfinished.items() if key in present}
        self._ranks = {f.path: self._ranks[f.path] for f in files if f.path in self._ranks}
        for known in (places.logs, places.documents):
            for key in [key for key in known if key not in in_use][:-_MOST_GONE]:
                del known[key]

    def _open(self, found: Found, stack: ExitStack) -> io.BufferedReader:
        if held := self._held.get(found.inode):
            held.stream.seek(0, io.SEEK_END)  # which drops what it had buffered
            held.stream.seek(0)
            return held.stream
        stream = stack.enter_context(open_bytes(found.path))
        if stream.seekable() and found.now(os.fstat(stream.fileno())).inode == found.inode:
            if len(self._held) == _MOST_HELD:
                oldest = min(self._held, key=lambda inode: self._held[inode].found.changed)
                self._held.pop(oldest).closing.close()
            self._held[found.inode] = _Held(found, stream, stack.pop_all())
        return stream

    def _failed(self, found: Found, error: InputError) -> Iterator[Failure]:
        is_being_packed = found.path.suffix in PACKED_ENDINGS and found.age < _PACK_SECONDS
        if is_being_packed or not found.path.exists():
            self.is_waiting = True
            return
        if found.path.suffix in PACKED_ENDINGS:  # damage is told once; a refusal may be lifted
            self.places.done[found.signature] = _PASSED
        yield Failure(found.path, error)

    def _first_look(self, found: Found, stream: io.BufferedReader) -> Rank | None:
        start, rank = read_start(stream), None
        if found.may_start or self._has_known_rows(start):
            checksum, rank = self._ranks.get(found.path, (None, None))
            if checksum != zlib.crc32(start):
                text = None if is_document(start) else whole_records(start)
                rank = self._rank(Piece(found.path, found.is_named, start, text))
                self._ranks[found.path] = zlib.crc32(start), rank
                if rank is None:
                    self.places.done[found.signature] = _PASSED
        else:
            self.places.done[found.signature] = _PASSED
        return rank

    def _has_known_rows(self, start: bytes) -> bool:
        """A header alone may be that of any log."""
        sizes = (self.places.logs[key].n_start for key in self._begun(start))
        return any(re.search(rb"\n[^#]|^\{", start[:size]) for size in sizes)

    def _begun(self, start: bytes) -> list[str]:
        """The logs that start like this, with the one that was read furthest first."""
        begun, checksum, size, view = [], 0, 0, memoryview(start)
        for key, place in sorted(self.places.logs.items(), key=lambda log: log[1].n_start):
            if place.n_start <= len(start):
                checksum, size = zlib.crc32(view[size : place.n_start], checksum), place.n_start
                if checksum == place.start:
                    begun.append(key)
        return sorted(begun, key=lambda key: -self.places.logs[key].offset)

    def _read(self, found: Found, stream: io.BufferedReader, is_end: bool) -> Iterator[Piece]:
        start = read_start(stream)
        if is_document(start):
            yield from self._read_document(found, start)
            return
        log = _Log(stream, start)
        for key in self._begun(start):
            place = self.places.logs[key]
            if not stream.seekable() and place.offset < log.position:
                continue
            is_same = log.go_to(place)
            if is_same is None:  # an earlier copy of that log
                self.places.done[found.signature] = key
                return
            if is_same:
                break
        else:
            key, place = os.urandom(6).hex(), Place()
            if not found.may_start:
                self.places.done[found.signature] = _PASSED
                return
            if log.position and not stream.seekable():
                with open_bytes(found.path) as again:
                    yield from self._read_on(
                        found, _Log(again, read_start(again)), key, place, True
                    )
                return
            log.go_to(place)
        is_whole = is_end or not stream.seekable() or found.age > _SETTLED_SECONDS
        yield from self._read_on(found, log, key, place, is_whole)

    def _read_on(
        self, found: Found, log: "_Log", key: str, place: Place, is_whole: bool
    ) -> Iterator[Piece]:
        while text := log.next_records(self._piece_bytes, is_whole):
            ending = b"" if text.endswith(b"\n") else b"\n"
            piece = Piece(found.path, found.is_named, log.start, text + ending)
            piece.context, piece.n_before = log.context(place), place.n_lines
            place = log.after(place, text)

            def advance(place: Place = place) -> None:
                self.places.logs.pop(key, None)  # the latest come last
                self.places.logs[key] = place
                self._note_logged(found)

            self._advance = advance
            yield piece
            if not piece.is_accepted:
                self._ranks[found.path] = zlib.crc32(log.start), None
                return
            # Truncation may have come between, and the writer may have passed this place again.
            if log.stream.seekable() and (log.is_at_end or not log.go_to(place)):
                break
        (self._unfinished if log.rest else self.places.done)[found.signature] = key

    def _read_document(self, found: Found, start: bytes) -> Iterator[Piece]:
        if found.age < _COPY_SECONDS:
            self.is_waiting = True
            return
        with open_bytes(found.path) as stream:
            key = hashlib.file_digest(stream, "sha256").hexdigest()[:24]
        if key not in self.places.documents:

            def advance() -> None:
                self.places.documents[key] = None
                self._note_logged(found)

            self._advance = advance
            yield (piece := Piece(found.path, found.is_named, start, None))
            if not piece.is_accepted:
                self._ranks[found.path] = zlib.crc32(start), None
                return
        self.places.done[found.signature] = key

    def _note_logged(self, found: Found) -> None:
        logged = self.places.logged
        logged[found.root] = max(logged.get(found.root, 0), min(found.changed, time.time()))


def _in_order(ranks: dict[Found, Rank]) -> list[Found]:
    """A file that leads comes before the other file within whose time it starts."""
    starts = [-math.inf, *sorted(rank.time for rank in ranks.values() if not rank.leads)]

    def turn(found: Found) -> tuple[float, bool, float]:
        time, leads = ranks[found]
        return starts[bisect(starts, time) - 1], not leads, time

    return sorted(ranks, key=turn)


class _Log:
    """One file's text. A compressed one can only be read forwards."""

    def __init__(self, stream: io.BufferedReader, start: bytes) -> None:
        self.stream, self.start = stream, start
        self.rest = start  # read, but not yet given out
        self.position = 0  # of `rest`
        self.is_at_end = False
        self._context, self._tail = start, b""
        self._damage: InputError | None = None

    def go_to(self, place: Place) -> bool | None:
        """Whether the file has what was read before that place. None if it ends earlier."""
        if place.header and self.stream.seekable() | (place.header >= self.position):
            self._skip_to(place.header)
            self.rest += read_start(self.stream)
            self._context = read_start(io.BytesIO(self.rest))
        size = min(place.offset, _TAIL_BYTES)
        self._skip_to(place.offset - size)
        self.rest += self.stream.read(max(0, size - len(self.rest)))
        self._tail, self.rest = self.rest[:size], self.rest[size:]
        self.position += len(self._tail)
        return zlib.crc32(self._tail) == place.tail if len(self._tail) == size else None

    def _skip_to(self, offset: int) -> None:
        if self.stream.seekable():
            self.stream.seek(0, io.SEEK_END)
            self.rest, self.position = b"", self.stream.seek(offset)
            return
        while self.position + len(self.rest) < offset:
            self.position += len(self.rest)
            if not (more := self.stream.read(1 << 20)):
                self.rest = b""
                return
            self.rest = more
        self.rest, self.position = self.rest[offset - self.position :], offset

    def next_records(self, size: int, is_whole: bool) -> bytes:
        text = b""
        while not text and not (self.is_at_end and not (is_whole and self.rest)):
            data = self.rest + self._more(size)
            text = data if self.is_at_end and is_whole else whole_records(data, self.start)
            if not text and len(data) > MAX_LINE_BYTES:
                text = data  # for the reader to refuse
            self.rest = data[len(text) :]
        self.position += len(text)
        return text

    def _more(self, most: int) -> bytes:
        """What precedes damage in a compressed file is given before the error is."""
        if self.stream.seekable():
            more = self.stream.read(most)
            self.is_at_end = len(more) < most
            return more
        if self._damage:
            raise self._damage
        parts, size = [], 0
        try:
            while size < most and not self.is_at_end:
                parts.append(self.stream.read1(1 << 18))
                size, self.is_at_end = size + len(parts[-1]), not parts[-1]
        except InputError as error:
            self._damage = error
        return b"".join(parts)

    def context(self, place: Place) -> bytes:
        return whole_records(self._context[: place.offset - place.header])

    def after(self, place: Place, text: bytes) -> Place:
        offset, header = place.offset + len(text), place.header
        before = self._context[: place.offset - header]
        if (at := last_header(text, before or text)) is not None:
            header, self._context = place.offset + at, read_start(io.BytesIO(text[at:]))
        elif len(before) == place.offset - header:
            self._context = read_start(io.BytesIO(before + text))
        self._tail = (self._tail + text[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        start = self.start[:offset]
        checksums = zlib.crc32(start), zlib.crc32(self._tail)
        return Place(offset, place.n_lines + count(text, b"\n"), len(start), *checksums, header)
