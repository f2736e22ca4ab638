"""A byte stream cut into blocks of whole lines of UTF-8, for files and live streams alike."""

import codecs
import io
import itertools
import select
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce

import numpy as np

from driftsieve.io.limits import MAX_LINE_BYTES
from driftsieve.io.reading import Reading, Request
from driftsieve.io.source import Source, joined, open_bytes, source_name
from driftsieve.parallel import lazy_property

BLOCK_BYTES = 16 << 20  # half of MAX_LINE_BYTES, so only a line that spans blocks can be too long
PACKED_STARTS = (b"x", b"\x1f", b"(")  # polars would try to decompress text that starts so
_WIDE_LINE_BYTES = 32 << 10
_GATHER_SECONDS = 0.1
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_STEP = 1 << 18  # the temporary arrays of a count stay in the processor's cache


@dataclass
class Block:
    data: bytes  # ends with a line feed
    line: int  # the number of its first line

    @lazy_property
    def n_lines(self) -> int:
        return count(self.data, b"\n")

    def after(self, offset: int) -> "Block":
        return Block(self.data[offset:], self.line + self.data.count(b"\n", 0, offset))


class Blocks(Iterator[Block]):
    """The blocks of a stream. A reader may hand back the part of a block that it did not use."""

    def __init__(self, stream: io.BufferedReader, reading: Reading) -> None:
        self._reading = reading
        chunks = _live_chunks(stream) if reading.live else _file_chunks(stream)
        first = next(chunks, (b"", False))
        self.head = first[0][:512]
        self._chunks = itertools.chain(iter([first]), chunks)
        self._last = Block(b"", 1)
        self._partial = b""
        self._returned: Block | None = None
        self.more_is_waiting = True  # false at the end, and when a live stream pauses

    def __next__(self) -> Block:
        block, self._returned = self._returned or self._read(), None
        if block is None:
            raise StopIteration
        return block

    def hand_back(self, block: Block, extend: bool = False) -> None:
        """Make this the next block, with the following one joined on if `extend`."""
        following, self._returned = self._returned or (self._read() if extend else None), None
        if following:
            block = Block(block.data + following.data, block.line)
        self._returned = block if block.data else None

    def is_at_end(self) -> bool:
        """Whether no block is left. It waits for the next one, so do not use it on a live
        stream.
        """
        self._returned = next(self, None)
        return self._returned is None

    def document(self) -> bytes:
        """All of the text, for a format that cannot be read line by line."""
        return joined((chunk for chunk, _ in self._chunks), self._reading.name)

    def _read(self) -> Block | None:
        line = self._last.line + self._last.n_lines
        data = self._whole_lines(line)
        if not data:
            return None
        if b"\xef" in data:  # the first byte of both, which is quicker to find
            if "\ufffd".encode() in data:
                self._reading.note("U+FFFD stands where bytes were not in the file's encoding")
            data = data.replace(codecs.BOM_UTF8, b"")  # files joined by cat keep their marks
        self._last = Block(data, line)
        return self._last

    def _whole_lines(self, line: int) -> bytes:
        parts, size = [self._partial], len(self._partial)
        for chunk, more_is_waiting in self._chunks:
            self.more_is_waiting = more_is_waiting
            first_end = chunk.find(b"\n")
            was_too_long = size > MAX_LINE_BYTES
            size += len(chunk) if first_end < 0 else first_end
            if size > MAX_LINE_BYTES:
                if not was_too_long:
                    limit = f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                    self._reading.malformed(line, limit)
                parts, chunk = [], chunk[first_end:] if first_end >= 0 else b""
            if first_end >= 0:
                cut = chunk.rindex(b"\n") + 1
                self._partial = chunk[cut:]
                is_whole = cut == len(chunk) and not any(parts)
                return chunk if is_whole else b"".join([*parts, memoryview(chunk)[:cut]])
            parts.append(chunk)
        self._partial, self.more_is_waiting = b"", False
        return b"".join([*parts, b"\n"]) if size else b""


class _Utf8:
    """Turns a stream's chunks into UTF-8. The first line that is not ASCII shows the encoding."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._has_begun = stream, False
        self._decoder: codecs.IncrementalDecoder | None = None

    def convert(self, chunk: bytes) -> bytes:
        if not self._decoder and not chunk.isascii():
            import chardet

            start = int(np.argmax(np.frombuffer(chunk, np.uint8) > 127))
            if chunk.find(b"\n", start) < 0:  # the chunk may end inside a character
                chunk += self._stream.readline(MAX_LINE_BYTES)
            lead = b" " * (self._has_begun or start > 0)  # only first bytes are a byte-order mark
            line = lead + io.BytesIO(chunk[start:]).readline() + b"\n"
            encoding = chardet.detect(line, include_encodings=_ENCODINGS)["encoding"]
            self._decoder = codecs.getincrementaldecoder(encoding or "utf-8")("replace")
        self._has_begun = True
        return self._decoder.decode(chunk).encode() if self._decoder else chunk


def read_text(path: Source) -> str:
    """A whole file of text, in any of the encodings that a table may have."""
    with open_bytes(path) as stream:
        return Blocks(stream, Reading(source_name(path), Request())).document().decode()


def _file_chunks(stream: io.BufferedReader) -> Iterator[tuple[bytes, bool]]:
    """Each chunk is read and decompressed while the one before is parsed."""
    text = _Utf8(stream)
    chunk = text.convert(_file_chunk(stream, _first_size(stream)))
    has_cr_ends = b"\n" not in chunk and b"\r" in chunk  # as Excel for Mac once wrote them
    # Each batch has a cost for every column, so a wide table comes in fewer of them.
    is_wide = len(chunk) > _WIDE_LINE_BYTES * count(chunk, b"\r" if has_cr_ends else b"\n")
    size = BLOCK_BYTES * 15 // 8 if is_wide else BLOCK_BYTES
    with ThreadPoolExecutor(1) as reader:
        while chunk:
            ahead = reader.submit(lambda: text.convert(_file_chunk(stream, size)))
            yield chunk.replace(b"\r", b"\n") if has_cr_ends else chunk, True
            chunk = ahead.result()


def _first_size(stream: io.BufferedReader) -> int:
    """The size of the first chunk. It is small for a long file, since parsing has to wait for
    it.
    """
    if not stream.seekable():
        return BLOCK_BYTES
    start, size = stream.tell(), stream.seek(0, io.SEEK_END)
    stream.seek(start)
    return BLOCK_BYTES // 8 if size > BLOCK_BYTES else BLOCK_BYTES


def _file_chunk(stream: io.BufferedReader, size: int) -> bytes:
    if stream.seekable():  # a chunk that ends with its line needs no copying later
        start = stream.tell()
        stream.seek(start + size)
        size += len(stream.readline(2 * BLOCK_BYTES - size))
        stream.seek(start)
    return stream.read(size)


def _live_chunks(stream: io.BufferedReader) -> Iterator[tuple[bytes, bool]]:
    """Yield what arrives, waiting briefly for more, since small batches are slow."""
    text = _Utf8(stream)
    while chunk := bytearray(stream.read1(BLOCK_BYTES)):
        deadline = time.monotonic() + _GATHER_SECONDS
        while more_is_waiting := _arrives(stream, max(0.02, deadline - time.monotonic())):
            is_enough = len(chunk) >= BLOCK_BYTES or time.monotonic() > deadline
            if is_enough or not (more := stream.read1(1 << 16)):
                break
            chunk += more
        yield text.convert(bytes(chunk)), more_is_waiting


def _arrives(stream: io.BufferedReader, seconds: float) -> bool:
    try:
        return bool(select.select([stream], [], [], seconds)[0])
    except io.UnsupportedOperation:  # not a pipe, so it never pauses
        return True
    except OSError:  # Windows cannot wait on a pipe
        return False


def count(data: bytes, pattern: bytes) -> int:
    """As `bytes.count` for a short pattern, but with vector instructions."""
    return sum(int(np.count_nonzero(found)) for found in _matches(data, pattern))


def counts_per_line(data: bytes, *marks: bytes) -> np.ndarray:
    """How often any of the one-byte `marks` occurs in each line that ends with a line feed."""
    counts, n_before = [np.zeros(1, np.int64)], 0
    for is_end, *found in zip(*(_matches(data, mark) for mark in (b"\n", *marks)), strict=True):
        # With a bit for each byte, the marks before a place are a few counts of set bits.
        bits = np.packbits(reduce(np.bitwise_or, found), bitorder="little")
        words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view("<u8")
        totals = n_before + np.cumsum(np.bitwise_count(words), dtype=np.int64)
        ends = np.flatnonzero(is_end)
        word, bit = ends >> 6, (ends & 63).astype(np.uint64)
        counts.append(totals[word] - np.bitwise_count(words[word] >> bit))
        n_before = totals[-1]
    return np.diff(np.concatenate(counts))


def _matches(data: bytes, pattern: bytes) -> Iterator[np.ndarray]:
    """Whether the pattern starts at each place, a stretch at a time."""
    values, n_places = np.frombuffer(data, np.uint8), len(data) - len(pattern) + 1
    for start in range(0, n_places, _STEP):
        stop = min(start + _STEP, n_places)
        found = values[start:stop] == pattern[0]
        for shift, value in enumerate(pattern[1:], 1):
            found &= values[start + shift : stop + shift] == value
        yield found
