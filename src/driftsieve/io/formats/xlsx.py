"""Excel workbooks. The sheet is rewritten as CSV, so it is read exactly as its export would be."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from driftsieve.errors import InputError
from driftsieve.io.formats.delimited import read_delimited
from driftsieve.io.limits import MAX_DOCUMENT_BYTES, MAX_SHEET_AREA
from driftsieve.io.reading import Reading
from driftsieve.io.source import DAMAGE, check_expansion, read_document
from driftsieve.io.text.blocks import Blocks

_CELL = r'<(?:\w+:)?c (?:[^>]* )?r="(?<column>[A-Z]+)(?<row>\d{1,9})"[^>/]*>'


def is_xlsx(head: bytes) -> bool:
    """Any other zip file has been unpacked by now."""
    return head.startswith(b"PK\x03\x04")


def read_xlsx(file: io.BufferedReader, reading: Reading) -> Iterator[pl.DataFrame]:
    """The rows of the workbook's largest sheet."""
    import fastexcel

    content = read_document(file, reading.name)
    try:
        _check_size(content, reading)
        text = _as_csv(fastexcel.read_excel(content), reading)
    except InputError:
        raise
    except (fastexcel.FastExcelError, *DAMAGE, RuntimeError, ValueError) as error:
        raise reading.error(f"damaged workbook: {str(error).splitlines()[0]}") from error
    reading.request = replace(reading.request, decimal=".")
    yield from read_delimited(Blocks(io.BufferedReader(io.BytesIO(text)), reading), reading)


def _check_size(content: bytes, reading: Reading) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_expansion(reading.name, size, len(content))
        if size > MAX_DOCUMENT_BYTES:
            raise reading.error(f"unpacks past the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        for member in archive.namelist():
            if re.match(r"xl/worksheets/[^/]*\.xml", member):
                n_columns, n_rows, n_cells = _extent(archive.read(member))
                if n_columns * n_rows > max(MAX_SHEET_AREA, 20 * n_cells):
                    raise reading.error(
                        f"{n_cells:,} cells are scattered over {n_rows:,} rows by {n_columns:,}"
                        f" columns; the limit for so empty a sheet is {MAX_SHEET_AREA:,} cells"
                    )


def _extent(sheet: bytes) -> tuple[int, int, int]:
    """The last column, the last row and the cells in use: the library fills the rectangle."""
    cells = pl.Series([sheet.decode(errors="replace")]).str.extract_all(_CELL).explode()
    places = cells.str.extract_groups(_CELL).struct.unnest().drop_nulls()
    n_columns = 0
    for letter in max(places["column"].unique(), key=lambda s: (len(s), s), default=""):
        n_columns = 26 * n_columns + ord(letter) - ord("A") + 1
    return n_columns, places.select(pl.col("row").cast(pl.Int64).max()).item() or 0, len(places)


def _as_csv(workbook: Any, reading: Reading) -> bytes:
    sheets = [
        workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in workbook.sheet_names
    ]
    sheet = max(sheets, key=lambda s: (s.visible == "visible", s.width * s.height))
    if sum(bool(other.width) for other in sheets) > 1:
        reading.note(f"only the largest sheet, {sheet.name!r}, is read")
    if not sheet.width:
        return b""
    numbers = workbook.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float")
    cells = pl.DataFrame(list(map(_unrounded, pl.DataFrame(sheet), pl.DataFrame(numbers))))
    return cells.write_csv(include_header=False, quote_style="non_numeric").encode()


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library rounds numbers to nine decimals when it gives them as text."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text).alias(text.name)
