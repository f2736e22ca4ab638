"""Excel workbooks. The sheet is rewritten as CSV, so it is read exactly as its export would be."""

import io
import logging
import re
import string
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from driftsieve.errors import InputError
from driftsieve.io.blocks import Blocks
from driftsieve.io.cells import decimal_mark
from driftsieve.io.delimited import read_delimited
from driftsieve.io.limits import MAX_DOCUMENT_BYTES, MAX_SHEET_AREA
from driftsieve.io.nested import simple
from driftsieve.io.reading import Reading
from driftsieve.io.source import DAMAGE, check_expansion, read_document

_FILLED_CELL = r' r="[A-Z]{1,3}[0-9]{1,9}"[^>/]*>'
_SHARED_TEXT = r"(?s)<(\w+:)?si\b[^>]*?(/>|>.*?</(\w+:)?si>)"
_SHARED_CELL = r"""t=["']s["'][^>]*>\s*<(\w+:)?v>\s*[0-9]{1,10}"""
_SHORT_TEXT_BYTES = 100
_PLAIN_TYPES = {pl.Float64, pl.String, pl.Boolean, pl.Datetime}

logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it warns of empty columns


def is_xlsx(head: bytes) -> bool:
    """Whether this is a workbook. Any other zip file has been unpacked by now."""
    return head.startswith(b"PK\x03\x04")


def read_xlsx(file: io.BufferedReader, reading: Reading) -> Iterator[pl.DataFrame]:
    """The rows of the workbook's largest sheet."""
    import fastexcel  # here, since it adds a hundredth of a second to every start

    content = read_document(file, reading.name)
    try:
        _check_size(content, reading)
        workbook = fastexcel.read_excel(content)
        load = partial(workbook.load_sheet, _largest_sheet(workbook, reading), skip_rows=0)
        text = None
        with suppress(fastexcel.FastExcelError):  # a column has cells of several types
            text = _plain_sheet_as_csv(load, reading)
        text = text or _any_sheet_as_csv(load, reading)
    except InputError:
        raise
    except (fastexcel.FastExcelError, *DAMAGE, RuntimeError, ValueError) as error:
        raise reading.error(f"damaged workbook: {str(error).splitlines()[0]}") from error
    blocks = Blocks(io.BufferedReader(io.BytesIO(text.encode())), reading)
    yield from read_delimited(blocks, reading)


def _check_size(content: bytes, reading: Reading) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_expansion(reading.name, size, len(content))
        if size > MAX_DOCUMENT_BYTES:
            raise reading.error(f"unpacks past the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")

        def parts(pattern: str) -> Iterator[pl.Series]:
            names = filter(re.compile(pattern, re.IGNORECASE).match, archive.namelist())
            return (pl.Series([archive.read(name).decode(errors="replace")]) for name in names)

        shared = _found(_end_to_end(parts(r"xl/sharedStrings\.xml")), _SHARED_TEXT)
        lengths = shared.str.len_bytes().cast(pl.Int64)
        for sheet in parts(r"xl/worksheets/[^/]*\.xml"):
            _check_area(sheet, reading)
            if (lengths > _SHORT_TEXT_BYTES).any():  # stored once, but copied for each cell
                uses = _found(sheet, _SHARED_CELL).str.extract(r"(\d+)$").cast(pl.Int64)
                size += int(lengths.gather(uses.filter(uses < len(lengths))).sum())
                check_expansion(reading.name, size, len(content))


def _found(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern).explode().drop_nulls()


def _check_area(sheet: pl.Series, reading: Reading) -> None:
    """Refuse a sheet whose furthest cell is so far out that the full rectangle would be too
    large.
    """
    if not sheet.str.contains(r' r="(?:[A-Z]{3}|[A-Z]+[0-9]{5})').item():
        return  # at most 702 columns by 9,999 rows
    places = _found(sheet, _FILLED_CELL).str.splitn('"', 3).struct[1]
    rows = places.str.strip_chars_start(string.ascii_uppercase).cast(pl.Int64)
    columns = places.str.strip_chars_end(string.digits).unique()
    n_rows, n_columns = int(rows.to_numpy().max(initial=0)), 0
    for letter in max(columns, key=lambda letters: (len(letters), letters), default=""):
        n_columns = 26 * n_columns + ord(letter) - ord("A") + 1
    if n_columns * n_rows > max(MAX_SHEET_AREA, 20 * len(places)):
        raise reading.error(
            f"{len(places):,} cells are scattered over {n_rows:,} rows by {n_columns:,}"
            f" columns; the limit for so empty a sheet is {MAX_SHEET_AREA:,} cells"
        )


def _largest_sheet(workbook: Any, reading: Reading) -> str:
    names = workbook.sheet_names
    if len(names) == 1:
        return names[0]
    sheets = [workbook.load_sheet(name, header_row=None, dtypes="string") for name in names]
    sheet = max(sheets, key=lambda s: (s.visible == "visible", s.width * s.height))
    if sum(bool(other.width) for other in sheets) > 1:
        reading.note(f"only the largest sheet, {sheet.name!r}, is read")
    return sheet.name


def _plain_sheet_as_csv(load: Callable[..., Any], reading: Reading) -> str | None:
    """One pass over the sheet will do for a row of names above columns of one type each."""
    cells = pl.DataFrame(load(schema_sample_rows=None, dtype_coercion="strict"))
    cells = cells.with_columns(map(simple, cells.select(cs.duration())))
    names = set(cells.columns)
    stems = {re.sub(r"_+\d+$", "", name) for name in names if name[-1:].isdigit() and "_" in name}
    has_made_up_names = "__UNNAMED" in stems or bool(stems & names)  # for blanks and repeats
    if not names or has_made_up_names or not _PLAIN_TYPES.issuperset(map(type, cells.dtypes)):
        return None
    if _decimal_mark(_end_to_end(cells.select(cs.string())), reading) == ",":
        return None
    return cells.write_csv(
        quote_style="non_numeric", float_scientific=False, datetime_format="%F %T%.f"
    )


def _any_sheet_as_csv(load: Callable[..., Any], reading: Reading) -> str:
    def cells_as(dtype: str) -> pl.Series:
        return _end_to_end(pl.DataFrame(load(header_row=None, dtypes=dtype)))

    sheet = load(header_row=None, dtypes="string")
    if not sheet.width:
        return ""
    text, numbers = _end_to_end(pl.DataFrame(sheet)), cells_as("float")
    # The library rounds numbers to nine decimals when it gives them as text.
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text)
    if _decimal_mark(text, reading) == ",":
        is_number = cells_as("boolean").is_not_null()  # unlike "float", it parses no text
        text = text.str.replace(".", ",", literal=True).zip_with(is_number, text)
    starts = range(0, len(text), sheet.height)
    cells = pl.DataFrame({str(start): text.slice(start, sheet.height) for start in starts})
    return cells.write_csv(include_header=False, quote_style="non_numeric")


def _end_to_end(columns: Iterable[pl.Series]) -> pl.Series:
    return pl.concat(list(columns) or [pl.Series(dtype=pl.String)]).alias("")


def _decimal_mark(text: pl.Series, reading: Reading) -> str:
    """Settles the mark of numbers that were typed as text: a point, unless a comma is proved."""
    with_commas = text.filter(text.str.contains(",", literal=True))
    mark = reading.request.decimal or decimal_mark(with_commas) or "."
    reading.request = replace(reading.request, decimal=mark)
    return mark
