"""WEKA's ARFF, dense and sparse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from driftsieve.io.blocks import Block, Blocks
from driftsieve.io.cells import MISSING
from driftsieve.io.dialect import Dialect
from driftsieve.io.names import distinct_names, nameless
from driftsieve.io.reading import Reading
from driftsieve.io.rows import RowParser

_QUOTED = rb"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rb"@attribute\s+(" + _QUOTED + rb"|[^\s{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rb" *+(" + _QUOTED + rb"|[^,\t]*+) *+[,\t]")
_SPARSE_VALUE = re.compile(rb"\s*+(\d{1,9})\s++(" + _QUOTED + rb"|[^,]*+)\s*+,")
# A row without the weight and the comment that may follow it.
_ROW = re.compile(rb"((?>" + _QUOTED + rb"|.)*?)(?:[,\s] ?\{[\d.]++\})? {0,9}(?:\s%.*)?")
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d"}
_DATE_FIELDS |= {"HH": "%H", "mm": "%M", "ss": "%S"}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b"r": b"\r"}
_DIALECT = Dialect(missing=("?",))
_EXPANDED_BYTES = 32 << 20


class _Attribute(NamedTuple):
    name: str
    dtype: type[pl.DataType]
    omitted: bytes  # the value that a sparse row leaves out
    clock: str = ""  # a date's format for strptime, if it needs one
    has_odd_values: bool = False  # it declares a value, such as NA, that elsewhere means missing


def is_arff(head: bytes) -> bool:
    return bool(re.match(rb"(?:\s++|%[^\n]*+)*+@(relation|attribute)\s", head, re.IGNORECASE))


def read_arff(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    attributes = _read_header(blocks, reading)
    names = distinct_names(attribute.name for attribute in attributes)
    types = {name: attribute.dtype for name, attribute in zip(names, attributes, strict=True)}
    parser = RowParser(names, _DIALECT, reading, types)
    omitted = [attribute.omitted for attribute in attributes]
    pairs = zip(names, attributes, strict=True)
    clocks = {name: attribute.clock for name, attribute in pairs if attribute.clock}
    odd = [name for name, each in zip(names, attributes, strict=True) if each.has_odd_values]
    parser.already_clean.update(odd)
    for block in blocks:
        is_csv = b"," in block.data and not any(mark in block.data for mark in b"'\"{%\t")
        is_csv &= not odd
        for frame in map(parser.parse, [block] if is_csv else _as_csv(block, omitted, reading)):
            dates = [_in_iso(frame[name], clock) for name, clock in clocks.items() if name in frame]
            values = [_unpadded(frame[name]) for name in odd if name in frame]
            yield frame.with_columns(*dates, *values) if dates or values else frame


def _unpadded(text: pl.Series) -> pl.Series:
    return nameless(text).str.strip_chars().replace("", None).alias(text.name)


def _in_iso(text: pl.Series, clock: str) -> pl.Series:
    times = nameless(text).str.to_datetime(clock, strict=False)
    return times.dt.strftime("%F %T").fill_null(nameless(text)).alias(text.name)


def _read_header(blocks: Blocks, reading: Reading) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for block in blocks:
        for line, found in enumerate(re.finditer(rb".*\n", block.data), block.line):
            text = found[0].strip()
            if text.lower().startswith(b"@data") and attributes:
                blocks.hand_back(block.after(found.end()))
                return attributes
            if text and not text.lower().startswith((b"%", b"@relation")):
                attributes.append(_attribute(text, line, reading))
                reading.check_size(len(attributes))
    raise reading.error("the ARFF header is not followed by @data")


def _attribute(text: bytes, line: int, reading: Reading) -> _Attribute:
    declared = _ATTRIBUTE.match(text)
    if not declared:
        raise reading.error("expected @attribute with a name and a type", line)
    name, kind = _unquoted(declared[1]).decode(), declared[2]
    if kind.startswith(b"{"):
        values = _values(kind[1:].rpartition(b"}")[0])
        has_odd_values = any(value.strip().decode() in MISSING for value in values if value)
        return _Attribute(name, pl.String, values[0], has_odd_values=has_odd_values)
    if kind.lower().startswith((b"numeric", b"real", b"integer")):
        return _Attribute(name, pl.Float64, b"0")
    if kind.lower().startswith(b"date"):
        return _Attribute(name, pl.String, b"", _clock(_unquoted(kind[4:].strip()).decode()))
    if kind.lower().startswith(b"string"):
        return _Attribute(name, pl.String, b"")
    raise reading.error(f"attribute {name!r} has the unsupported type {kind.decode()[:40]!r}", line)


def _clock(pattern: str) -> str:
    """A Java date pattern in strptime's form. It is empty if the year comes first, as none is
    needed.
    """
    fields = "|".join(_DATE_FIELDS)
    if not re.fullmatch(rf"(?!yyyy)({fields}|[-/.: ])+", pattern):
        return ""
    return re.sub(fields, lambda field: _DATE_FIELDS[field[0]], pattern)


def _as_csv(block: Block, omitted: list[bytes], reading: Reading) -> Iterator[Block]:
    """The same lines as CSV, in pieces, since sparse rows grow when their zeros are written."""
    rows: list[bytes] = []
    size = 0
    lines = block.data.split(b"\n")[:-1]
    for line, text in enumerate(map(bytes.strip, lines), block.line):
        cells = []
        if (b"%" in text or text.endswith(b"}")) and (row := _ROW.fullmatch(text)):
            text = row[1].strip()
        if text.startswith(b"{"):
            cells = _sparse_values(text, omitted)
            if not cells:
                reading.malformed(line, f"expected {{index value, ...}}, below {len(omitted)}")
        elif not text.startswith(b"%"):
            cells = _values(text)
            if len(cells) < len(omitted):  # spaces may separate values too
                spaced = re.findall(_QUOTED + rb"|[^\s,]+", text)
                cells = list(map(_unquoted, spaced)) if len(spaced) == len(omitted) else cells
        rows.append(_DIALECT.join(cells) + b"\n")
        size += len(rows[-1])
        spans_lines = rows[-1].count(b"\n") > 1  # what follows needs its own line number
        if size > _EXPANDED_BYTES or spans_lines or line == block.line + len(lines) - 1:
            yield Block(b"".join(rows), line + 1 - len(rows))
            rows, size = [], 0


def _values(text: bytes) -> list[bytes]:
    return [_unquoted(value) for value in _VALUE.findall(text + b",")]


def _sparse_values(text: bytes, omitted: list[bytes]) -> list[bytes]:
    """The whole row, or no cells if it is malformed."""
    cells, pairs, start = list(omitted), text[1:-1].strip() + b",", 0
    while (pair := _SPARSE_VALUE.match(pairs, start)) and int(pair[1]) < len(cells):
        cells[int(pair[1])], start = _unquoted(pair[2]), pair.end()
    return cells if text.endswith(b"}") and pairs[start:] in (b"", b",") else []


def _unquoted(value: bytes) -> bytes:
    if len(value) < 2 or value[0] not in b"'\"" or value[0] != value[-1]:
        return value.strip()
    if value[1:-1] == b"?":  # only a bare one is missing; the space hides it from the parser
        return b"? "
    return re.sub(rb"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
