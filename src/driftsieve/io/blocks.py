"""A byte stream cut into blocks of whole lines of UTF-8, for files and live streams alike."""

import io
import select
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from driftsieve.io.limits import MAX_LINE_BYTES
from driftsieve.io.reading import Reading

BLOCK_BYTES = 8 << 20  # half of MAX_LINE_BYTES, so only a line that spans blocks can be too long
_GATHER_SECONDS = 0.1


@dataclass
class Block:
    data: bytes  # ends with a line feed
    line: int  # the number of its first line

    @cached_property
    def n_lines(self) -> int:
        """Counting takes a pass over the bytes, so a parser that knows the number sets it."""
        return self.data.count(b"\n")

    def after(self, offset: int) -> "Block":
        return Block(self.data[offset:], self.line + self.data.count(b"\n", 0, offset))


class Blocks(Iterator[Block]):
    """The blocks of a stream. A reader may hand back the part of a block that it did not use."""

    def __init__(self, stream: io.BufferedReader, reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self._last = Block(b"", 1)
        self._partial = b""
        self._returned: Block | None = None
        self._ends_lines_with_cr = False
        self.more_is_waiting = True  # false at the end, and when a live stream pauses

    def __next__(self) -> Block:
        block, self._returned = self._returned or self._read(), None
        if block is None:
            raise StopIteration
        return block

    def hand_back(self, block: Block, extend: bool = False) -> None:
        """Make this the next block, with the following one joined on if `extend`."""
        following = self._read() if extend else None
        if following:
            block = Block(block.data + following.data, block.line)
        self._returned = block if block.data else None

    def _read(self) -> Block | None:
        line = self._last.line + self._last.n_lines
        data = self._uncut_lines() or self._whole_lines(line)
        if not data:
            return None
        if not data.isascii():
            text = data.decode("utf-8-sig", errors="replace")
            if text.count("\ufffd") > data.count("\ufffd".encode()):
                self._reading.note("bytes that are not UTF-8 were read as U+FFFD")
            data = text.replace("\n\ufeff", "\n").encode()  # files joined by cat keep their marks
        self._last = Block(data, line)
        return self._last

    def _uncut_lines(self) -> bytes:
        """From a plain file, a block read up to a line's end, which saves copying it."""
        if self._reading.live or self._partial or not self._stream.seekable():
            return b""
        start = self._stream.tell()
        self._stream.seek(start + BLOCK_BYTES)
        end_of_line = self._stream.readline(BLOCK_BYTES)
        self._stream.seek(start)
        if not end_of_line.endswith(b"\n"):
            return b""
        return self._stream.read(BLOCK_BYTES + len(end_of_line))

    def _whole_lines(self, line: int) -> bytes:
        parts, size = [self._partial], len(self._partial)
        while chunk := self._chunk():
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
                return b"".join([*parts, memoryview(chunk)[:cut]])
            parts.append(chunk)
        self._partial = b""
        return b"".join([*parts, b"\n"]) if size else b""

    def _chunk(self) -> bytes:
        if self._reading.live:
            chunk = self._arrivals()
        else:
            chunk = self._stream.read(BLOCK_BYTES)
            self.more_is_waiting = len(chunk) == BLOCK_BYTES
            if not self._last.data and b"\n" not in chunk and b"\r" in chunk[:-1]:
                self._ends_lines_with_cr = True
        return chunk.replace(b"\r", b"\n") if self._ends_lines_with_cr else chunk

    def _arrivals(self) -> bytes:
        """Wait for some bytes, then gather what follows closely: small batches are slow."""
        chunk = bytearray(self._stream.read1(BLOCK_BYTES))
        deadline = time.monotonic() + _GATHER_SECONDS
        while self._arrives_within(max(0.01, deadline - time.monotonic())):
            self.more_is_waiting = True
            if len(chunk) >= BLOCK_BYTES or time.monotonic() > deadline:
                return bytes(chunk)
            if not (more := self._stream.read1(1 << 16)):
                break
            chunk += more
        self.more_is_waiting = False
        return bytes(chunk)

    def _arrives_within(self, seconds: float) -> bool:
        try:
            return bool(select.select([self._stream], [], [], seconds)[0])
        except io.UnsupportedOperation:  # not a pipe, so it never pauses
            return True
        except OSError:  # Windows cannot wait on a pipe
            return False
