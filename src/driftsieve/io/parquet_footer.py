"""Two valid Parquet types that polars refuses, declared anew as types that it reads.

Only the footer changes, in a copy in memory. It is written in Thrift's compact encoding, and may
hold Arrow's own schema in base64.
"""

import base64
import io
import re
from typing import BinaryIO

import polars as pl

_ARROW_KEY = b"ARROW:schema"
_ARROW_SCHEMA = re.compile(_ARROW_KEY + rb"\x18[\x80-\xff]*[\x00-\x7f]([A-Za-z0-9+/=]+)")
_ODD_OFFSET = re.compile(rb"\x06\0\0\0[+-]\d\d:(?!00)\d\d\0")  # a length, the zone, a zero
_UTC = b"\x03\0\0\0UTC\0\0\0\0"
_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# What follows a column's name: DECIMAL, its scale, 39 digits or more, a field id, and all again.
_WIDE_DECIMAL = re.compile(
    rb"\x25\x0a\x15([\x00-\x7f]|[\x80-\xff]\x01)\x15([\x4e-\x7e]|[\x80-\xff]\x01)"
    rb"(?:\x15" + _NUMBER + rb")?(?:[\x1c\x2c]\x5c\x15\1\x15\2\0\0)?(?=\0)"
)
_NAME = re.compile(rb"(?s)(?=\x18([\x01-\x7f])(.*))")


def readable(file: BinaryIO) -> tuple[BinaryIO, dict[str, int]]:
    """The file with offsets like +05:30 as UTC and wide decimals as bytes, and their scales."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - 8))
    start = size - 8 - int.from_bytes(file.read(4), "little")
    if start < 0 or file.read() != b"PAR1":
        return file, {}  # polars says what is damaged
    file.seek(start)
    footer = file.read(size - 8 - start)
    scales = {
        _name_before(footer, found.start()): found[1][0] // 2  # a second byte is always 1
        for found in _WIDE_DECIMAL.finditer(footer)
    }
    if scales:
        mended = _WIDE_DECIMAL.sub(b"", footer).replace(_ARROW_KEY, _ARROW_KEY.lower())
    else:
        mended = _ARROW_SCHEMA.sub(_in_utc, footer)
    file.seek(0)
    if mended == footer:
        return file, {}
    ending = len(mended).to_bytes(4, "little") + b"PAR1"
    return io.BytesIO(file.read(start) + mended + ending), scales


def _name_before(footer: bytes, end: int) -> str:
    names = _NAME.findall(footer, max(0, end - 129), end)
    return next((name for size, name in names if size[0] == len(name)), b"").decode(
        errors="replace"
    )


def _in_utc(found: re.Match[bytes]) -> bytes:
    encoded = found[1][: len(found[1]) // 4 * 4]
    schema, n_changes = _ODD_OFFSET.subn(_UTC, base64.b64decode(encoded))
    return found[0].replace(encoded, base64.b64encode(schema)) if n_changes else found[0]


def as_decimals(column: pl.Series, scale: int) -> pl.Series:
    """Floats from the bytes of a wide decimal."""
    unit = 10**scale
    numbers = [cell and int.from_bytes(cell, "big", signed=True) / unit for cell in column]
    return pl.Series(column.name, numbers, pl.Float64)
