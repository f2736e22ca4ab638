"""Finds what is new in files that grow, and are renamed, truncated and compressed.

A log is identified by its content, since rotation changes its name and compression its inode.
Reading resumes at a saved offset if the file has the same first bytes, and the same bytes just
before that offset.
"""

import hashlib
import io
import math
import os
import re
import time
import zlib
from bisect import bisect
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from driftsieve.errors import InputError
from driftsieve.io.blocks import BLOCK_BYTES
from driftsieve.io.source import open_bytes
from driftsieve.live.chunks import Chunk, is_document
from driftsieve.live.listing import FileInfo, Listing
from driftsieve.live.log import Log, Offset, header_of, lacks_header, read_start, whole_records

_MOST_GONE = 1000  # offsets kept for files that have gone, and may come back
_MOST_HELD = _MOST_HEADERS = 32
_HOLD_SECONDS = 10  # a moved file stays open this long, until its writer notices
# A file that changed so lately may not be whole yet.
_PACK_SECONDS, _COPY_SECONDS = 2, 0.5
_PASSED = ""  # the key of a file that is skipped
_SETTLED_SECONDS = 3600  # by then a last line without a line feed is all that there will be


class Offsets(Struct):
    """What must be saved to resume reading after a restart."""

    logs: dict[str, Offset] = {}
    documents: dict[str, None] = {}  # digests of the files that are read whole
    done: dict[str, str] = {}  # by a file's signature, the key of its log or document
    headers: dict[str, bytes] = {}  # the latest of each series of files
    since: dict[str, int] = {}  # for each path, when following began, in nanoseconds
    logged: dict[str, float] = {}  # and when it was last written to, in seconds


class FileOrder(NamedTuple):
    time: float  # of a file's first rows
    leads: bool = False  # its rows are joined to those of other files, and must come before them


class _Held(NamedTuple):
    found: FileInfo
    stream: io.BufferedReader
    closing: ExitStack


@dataclass
class Failure:
    path: Path
    error: InputError


class Follower:
    """Yields new chunks of logs. `rank` orders files by their first rows, or skips one with
    None.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        places: Offsets,
        rank: Callable[[Chunk], FileOrder | None],
        ours: Sequence[Path] = (),
    ) -> None:
        self.places, self._rank = places, rank
        self.is_waiting = False  # for a file that is still being copied
        self._listing = Listing(paths, places.since, ours)
        self._held: dict[tuple[int, int], _Held] = {}  # open, to be read on if they are removed
        self._unfinished: dict[str, str] = {}  # as `done`, but for a last line that is not whole
        self._offered: tuple[FileInfo, Chunk, str, Offset | None] | None = None
        self._ranks: dict[Path, tuple[int, FileOrder | None]] = {}  # by the checksum of its start

    def chunks(self, is_thorough: bool, is_end: bool) -> Iterator[Chunk | Failure]:
        """Yield all that is new, oldest log first. A file stops at a chunk that is not
        `accept`ed.
        """
        self.is_waiting = False
        files = self._listing.files(is_thorough)
        files += self._departed({found.inode for found in files})
        self._forget(files)
        new = [found for found in files if self._is_new(found, is_end)]
        if not is_thorough:  # unpacking a large one over and over would hold up the others
            new = [
                f for f in new if not (f.is_packed and f.size > 1 << 22 and f.age < _COPY_SECONDS)
            ]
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
                    yield from self._read(found, stack, is_end)
            except InputError as error:
                yield from self._failed(found, error)

    def accept(self) -> None:
        """Record that the latest chunk has been processed."""
        assert self._offered is not None
        (found, chunk, key, place), self._offered, places = self._offered, None, self.places
        logged = max(places.logged.get(found.root, 0), min(found.changed, time.time()))
        places.logged[found.root] = logged
        if place is None:
            places.documents[key] = None
            return
        places.logs.pop(key, None)  # the latest come last
        places.logs[key] = place
        if header := header_of(chunk.context + (chunk.text or b"")[: len(chunk.start)]):
            places.headers.pop(found.series, None)
            places.headers[found.series] = header
            if len(places.headers) > _MOST_HEADERS:
                del places.headers[next(iter(places.headers))]

    def reconsider(self) -> None:
        """Look again at the files that were refused or passed over."""
        self._ranks.clear()
        self.places.done = {key: log for key, log in self.places.done.items() if log != _PASSED}

    def close(self) -> None:
        for held in self._held.values():
            held.closing.close()

    def _is_new(self, found: FileInfo, is_end: bool) -> bool:
        if found.signature in self.places.done:
            return False
        return found.signature not in self._unfinished or is_end or found.age > _SETTLED_SECONDS

    def _departed(self, listed: set[tuple[int, int]]) -> list[FileInfo]:
        departed = []
        for inode, held in list(self._held.items()):
            if inode not in listed:
                found = held.found.now(os.fstat(held.stream.fileno()))
                if found.age < _HOLD_SECONDS or self._is_new(found, False):
                    departed.append(found)
                else:
                    self._held.pop(inode).closing.close()
        return departed

    def _forget(self, files: list[FileInfo]) -> None:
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

    def _open(self, found: FileInfo, stack: ExitStack) -> io.BufferedReader:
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

    def _failed(self, found: FileInfo, error: InputError) -> Iterator[Failure]:
        is_being_packed = found.is_packed and found.age < _PACK_SECONDS
        if is_being_packed or not found.path.exists():
            self.is_waiting = True
            return
        if found.is_packed:  # report damage once; a refusal is tried again
            self.places.done[found.signature] = _PASSED
        yield Failure(found.path, error)

    def _first_look(self, found: FileInfo, stream: io.BufferedReader) -> FileOrder | None:
        start, rank = read_start(stream), None
        if found.may_start or self._has_known_rows(start):
            checksum, rank = self._ranks.get(found.path, (None, None))
            if checksum != zlib.crc32(start):
                text = None if is_document(start) else whole_records(start)
                header = self._inherited(found, start)
                rank = self._rank(Chunk(found.path, found.is_named, header + start, text, header))
                self._ranks[found.path] = zlib.crc32(start), rank
                if rank is None:
                    self.places.done[found.signature] = _PASSED
        else:
            self.places.done[found.signature] = _PASSED
        return rank

    def _has_known_rows(self, start: bytes) -> bool:
        """Whether the file starts with rows of a known log. A header alone does not identify
        one.
        """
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

    def _read(self, found: FileInfo, stack: ExitStack, is_end: bool) -> Iterator[Chunk]:
        log = Log(self._open(found, stack))
        if is_document(log.start):
            yield from self._read_document(found, log.start)
            return
        for key in self._begun(log.start):
            is_same = log.go_to(self.places.logs[key])
            if is_same is None:  # an earlier copy of that log
                self.places.done[found.signature] = key
                return
            if is_same:
                break
            log = Log(self._open(found, stack))
        else:
            if not found.may_start:
                self.places.done[found.signature] = _PASSED
                return
            key = os.urandom(6).hex()
            log.go_to(Offset(inherited=self._inherited(found, log.start)))
        is_whole = is_end or log.is_packed or found.age > _SETTLED_SECONDS
        while text := log.next_records(BLOCK_BYTES, is_whole):
            chunk = Chunk(
                found.path, found.is_named, log.start, text, log.context, log.place.n_lines
            )
            log.step_over(text)
            if not (yield from self._offer(found, chunk, key, log.place)):
                return
        (self._unfinished if log.has_rest else self.places.done)[found.signature] = key

    def _read_document(self, found: FileInfo, start: bytes) -> Iterator[Chunk]:
        if found.age < _COPY_SECONDS:
            self.is_waiting = True
            return
        with open_bytes(found.path) as stream:
            key = hashlib.file_digest(stream, "sha256").hexdigest()[:24]
        chunk = Chunk(found.path, found.is_named, start, None)
        if key in self.places.documents or (yield from self._offer(found, chunk, key, None)):
            self.places.done[found.signature] = key

    def _offer(
        self, found: FileInfo, chunk: Chunk, key: str, place: Offset | None
    ) -> Generator[Chunk, None, bool]:
        """Yield a chunk, and return whether it was accepted."""
        self._offered = found, chunk, key, place
        yield chunk
        is_accepted, self._offered = self._offered is None, None
        if not is_accepted:
            self._ranks[found.path] = zlib.crc32(chunk.start), None
        return is_accepted

    def _inherited(self, found: FileInfo, start: bytes) -> bytes:
        """The header of the log's previous file, if the writer did not repeat it after rotation."""
        header = self.places.headers.get(found.series, b"")
        return header if header and lacks_header(start, header) else b""


def _in_order(ranks: dict[FileInfo, FileOrder]) -> list[FileInfo]:
    """Sort files by time. One that `leads` comes before the file whose time span it starts in."""
    starts = [-math.inf, *sorted(rank.time for rank in ranks.values() if not rank.leads)]

    def turn(found: FileInfo) -> tuple[float, bool, float, int]:
        time, leads = ranks[found]
        # A copy that rotation made goes before the log, which may have grown since.
        return starts[bisect(starts, time) - 1], not leads, time, found.size * (time < math.inf)

    return sorted(ranks, key=turn)
