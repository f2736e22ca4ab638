"""How separated text is cut into records and cells: its separator, quotes and escapes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from driftsieve.io.blocks import Block, counts_per_line
from driftsieve.io.limits import MAX_COLUMNS


class Record(NamedTuple):
    line: int
    offset: int  # where it starts in its block
    cells: list[bytes] | None  # None if a quote is left open


@dataclass(frozen=True)
class Dialect:
    separator: bytes = b","
    quoted: bool = True
    missing: tuple[str, ...] = ()
    escape: tuple[bytes, Callable[[pl.Expr], pl.Expr]] | None = None  # its mark, and its undoing
    quotes_mean_data: bool = False  # under a bare header, a quoted line is never passed over

    def records(self, block: Block, width: int | None = None) -> Iterator[Record]:
        """The block's records. Splitting stops well after the `width` expected, or the limit."""
        data, line, offset = block.data, block.line, 0
        most_cells = width + 1000 if width else MAX_COLUMNS
        while offset < len(data):
            end = data.index(b"\n", offset) + 1
            text = data[offset : end - 1]
            if self.has_quotes(text):
                cells, last = self._quoted_cells(data, offset, most_cells) or (None, end)
                if cells and last > end and self._swallows_rows(data[offset:last], cells, width):
                    cells, last = None, end
                yield Record(line, offset, cells)
                line, offset = line + data.count(b"\n", offset, last), last
            else:
                yield Record(line, offset, text.rstrip(b"\r").split(self.separator, most_cells))
                line, offset = line + 1, end

    def _swallows_rows(self, text: bytes, cells: list[bytes], width: int | None) -> bool:
        """Whether a record of several lines is really several rows, joined by stray quotes.

        It then has the wrong width, or most of its lines look like whole rows.
        """
        width = width or len(cells)
        if len(cells) < width or b"".join(cells[width:]).strip():
            return True
        first, *others = (line.split(self.separator) for line in text.splitlines() if line)
        n_numbers = sum(map(is_number, first))
        n_rows = sum(len(c) == width and 2 * sum(map(is_number, c)) >= n_numbers for c in others)
        return width > 1 and 2 * n_rows > len(others) and (n_rows > 1 or len(first) >= width)

    def join(self, cells: list[bytes]) -> bytes:
        """A line that polars reads as these cells."""
        line = self.separator.join(cells)
        plain = line.count(self.separator) < len(cells) and b'"' not in line and b"\n" not in line
        if plain or not self.quoted:
            return line
        return self.separator.join(b'"' + cell.replace(b'"', b'""') + b'"' for cell in cells)

    def is_regular(self, data: bytes, width: int) -> bool:
        """Whether every line has `width` cells, judged from the separators and quotes alone."""
        if not self.has_quotes(data):
            return bool((counts_per_line(data, self.separator) == width - 1).all())
        others = bytes(set(range(256)).difference(self.separator + b'\n"'))
        outline = b"".join(data.translate(None, others).replace(b'""', b"").split(b'"')[::2])
        line = self.separator * (width - 1) + b"\n"
        return outline == line * (len(outline) // len(line))

    def is_plainly_data(self, data: bytes, offset: int) -> bool:
        return self.quotes_mean_data and data.startswith(b'"', offset)

    def has_quotes(self, data: bytes) -> bool:
        return self.quoted and b'"' in data

    def may_pad(self, data: bytes) -> bool:
        """Whether any cell could have white space around it."""
        spaces = b" \t".replace(self.separator, b"")
        return self.has_quotes(data) or any(space in data for space in spaces) or not data.isascii()

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        separator = re.escape(self.separator)
        pad = b"" if self.separator == b" " else b" *+"
        # An escaped quote, or a pair that is dropped.
        inner_pair = rb'"[^"\n' + separator + rb']*+"'
        quoted = pad + rb'"((?:[^"]++|' + inner_pair + rb')*+)"' + pad + rb"\r?"
        bare = rb"(?!" + pad + rb'")([^\n' + separator + rb"]*+)"
        return re.compile(rb"(?:" + quoted + rb"|" + bare + rb")([\n" + separator + rb"])")

    def _quoted_cells(self, data: bytes, start: int, most: int) -> tuple[list[bytes], int] | None:
        cells = []
        while match := self._cell.match(data, start):
            quoted, bare, end = match.groups()
            cells.append(bare.rstrip(b"\r") if quoted is None else _unescaped(quoted))
            start = match.end()
            if end == b"\n" or len(cells) > most:
                return cells, data.index(b"\n", start - 1) + 1
        return None


def is_number(cell: bytes) -> bool:
    return cell.lstrip(b" +-")[:1].isdigit()


def _unescaped(cell: bytes) -> bytes:
    return re.sub(rb'"("?)', rb"\1", cell) if b'"' in cell else cell
