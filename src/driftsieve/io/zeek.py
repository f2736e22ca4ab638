"""Zeek's tab-separated logs."""

import re
import string
from collections.abc import Iterator, Sequence

import polars as pl
import polars.selectors as cs

from driftsieve.io.blocks import Block, Blocks
from driftsieve.io.dialect import Dialect
from driftsieve.io.layouts import layouts
from driftsieve.io.names import distinct_names
from driftsieve.io.reading import Reading
from driftsieve.io.rows import RowParser

_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("time", "interval", "double"), pl.Float64),
    **dict.fromkeys(("count", "int", "port"), pl.Int64),
}
_LISTS = {f"{holder}[{kind}]" for holder in ("vector", "set") for kind in _TYPES}
_SYMBOLS = ("addr", "subnet", "enum", "bool")
_HEADER_LINE = re.compile(
    rb"#(separator|set_separator|empty_field|unset_field|path|open|close|fields|types)\b"
    rb"[^\n\x80-\xff]?(.*?)\r?\n"
)
_LABEL_GAP = b"   "  # IoT-23 joins its label columns to the last one with three spaces

# `tail` starts below the header, so conn.log's standard columns are assumed.
_CONN_ROW = re.compile(rb"\d+\.\d+\tC\w+\t([\w.:]+\t\d+\t){2}(tcp|udp|icmp|unknown_transport)\t")


def is_zeek(head: bytes) -> bool:
    is_commented_csv = re.match(rb"#\w+[,;|]", head)
    return bool(_HEADER_LINE.match(head) or _CONN_ROW.match(head)) and not is_commented_csv


def read_zeek(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """The rows of a log, or of several in a row, each under its own header."""
    header: dict[str, bytes] = {}
    log = None
    for block in blocks:
        for part in _parts(block):
            if found := _HEADER_LINE.fullmatch(part.data):
                key = found[1].decode()
                if key == "fields":
                    header.pop("types", None)
                header[key], log = found[2], None
                continue
            if "fields" not in header:
                header.update(_conn_header(part, reading))
            if not _is_wanted(header, reading.request.logs):
                continue
            log = log or _Log(header, reading, part.line)
            yield log.parse(part)


def _is_wanted(header: dict[str, bytes], logs: Sequence[str]) -> bool:
    """Whether the log is among `logs`. A connection log counts under any name."""
    path = header.get("path", b"conn").decode()
    return not logs or path in logs or b"conn_state" in header["fields"]


def _parts(block: Block) -> Iterator[Block]:
    """Each header line, and each run of rows between them."""
    data, line, start = block.data, block.line, 0
    mark = data.find(b"#")
    while mark >= 0:
        at_line_start = mark == 0 or data[mark - 1] == ord("\n")
        if at_line_start and (found := _HEADER_LINE.match(data, mark)):
            if rows := data[start:mark]:
                yield (part := Block(rows, line))
                line += part.n_lines
            yield Block(found[0], line)
            line, start = line + 1, found.end()
        mark = data.find(b"#", data.index(b"\n", mark))
    if rows := data[start:]:
        yield Block(rows, line) if start else block


def _conn_header(rows: Block, reading: Reading) -> dict[str, bytes]:
    width = rows.data[: rows.data.index(b"\n")].count(b"\t") + 1
    conn = layouts()["zeek"]
    if not _CONN_ROW.match(rows.data) or width not in (len(conn.header) - 1, len(conn.header)):
        raise reading.error("Zeek rows come before any #fields line; use tail -n +1", rows.line)
    reading.note("no #fields line, so conn.log's standard columns are assumed")
    names, types = conn.header[:width], conn.types[:width]
    return {"fields": "\t".join(names).encode(), "types": "\t".join(types).encode()}


def _unescaped(text: pl.Expr) -> pl.Expr:
    """As Zeek's JSON has it, where only bytes that cannot be shown stay escaped."""
    escapes = {f"\\x{ord(character):02x}": character for character in string.printable}
    return text.str.replace_many(escapes | {"\\\\": "\\"})


def _as_in_json(numbers: pl.Expr) -> pl.Expr:
    """A list of numbers without unset elements and padding zeros."""
    numbers = numbers.str.replace_all(r"(\.\d+?)0+\b", "$1")
    return numbers.str.replace_all(r"^(-,)+|,-\B", "")


class _Log:
    """The rows under one header."""

    def __init__(self, header: dict[str, bytes], reading: Reading, line: int) -> None:
        spelled = header.get("separator", b"\t")
        escape = re.fullmatch(rb"\\x([0-7][0-9a-fA-F])", spelled)
        self._separator = bytes.fromhex(escape[1].decode()) if escape else spelled
        if len(self._separator) != 1:
            raise reading.error("the #separator must be one character", line)
        self._has_gaps = _LABEL_GAP in header["fields"]
        fields = self._split(header["fields"])
        names = distinct_names(fields)
        declared = self._split(header["types"]) if "types" in header else []
        kinds = dict(zip(names, declared, strict=False))
        types = {name: _TYPES.get(kind, pl.String) for name, kind in kinds.items()}
        self._booleans = {name for name, kind in kinds.items() if kind == "bool"}
        self._booleans -= reading.request.texts(names)
        self._lists = {name for name, kind in kinds.items() if kind in _LISTS}
        missing = header.get("unset_field", b"-"), header.get("empty_field", b"(empty)")
        marks = tuple(mark.decode() for mark in missing)
        dialect = Dialect(self._separator, False, marks, (b"\\", _unescaped))
        self._parser = RowParser(fields, dialect, reading, types)
        self._parser.already_clean = {name for name, kind in kinds.items() if kind in _SYMBOLS}

    def _split(self, line: bytes) -> list[str]:
        cells = line.strip().replace(_LABEL_GAP, self._separator).split(self._separator)
        return [cell.decode() for cell in cells]

    def parse(self, block: Block) -> pl.DataFrame:
        if self._has_gaps:
            block = Block(block.data.replace(_LABEL_GAP, self._separator), block.line)
        frame = self._parser.parse(block)
        booleans = cs.by_name(self._booleans.intersection(frame.columns))
        lists = cs.by_name(self._lists.intersection(frame.columns))
        return frame.with_columns(booleans.as_expr() == "T", _as_in_json(lists.as_expr()))
