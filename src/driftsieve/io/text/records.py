"""Separated text, record by record: slower than polars, but it can say what is wrong and where."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from driftsieve.io.limits import MAX_COLUMNS
from driftsieve.io.text.blocks import Block
from driftsieve.io.text.counting import counts_per_line


class Record(NamedTuple):
    line: int
    offset: int  # where it starts in its block
    cells: list[bytes] | None  # None if a quote is left open


@dataclass(frozen=True)
class Dialect:
    separator: bytes = b","
    quoted: bool = True
    missing: tuple[str, ...] = ()

    def records(self, block: Block, most_cells: int = MAX_COLUMNS) -> Iterator[Record]:
        """The block's records. Splitting stops soon after `most_cells` cells."""
        data, line, offset = block.data, block.line, 0
        while offset < len(data):
            end = data.index(b"\n", offset) + 1
            text = data[offset : end - 1]
            if self.has_quotes(text):
                cells, end = self._quoted_cells(data, offset, most_cells) or (None, end)
                yield Record(line, offset, cells)
                line += data.count(b"\n", offset, end)
            else:
                yield Record(line, offset, text.rstrip(b"\r").split(self.separator, most_cells))
                line += 1
            offset = end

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


def _unescaped(cell: bytes) -> bytes:
    return re.sub(rb'"("?)', rb"\1", cell) if b'"' in cell else cell
