"""CSV, TSV and their relatives."""

from collections.abc import Iterator

import polars as pl

from driftsieve.io.formats import cic
from driftsieve.io.formats.header import Head, find_head
from driftsieve.io.formats.layouts import KDD
from driftsieve.io.reading import Reading
from driftsieve.io.text.blocks import Blocks
from driftsieve.io.text.numbers import decimal_mark
from driftsieve.io.text.rows import RowParser


def read_delimited(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """The rows under each header that the text holds."""
    for block in blocks:
        head = find_head(block, reading)
        if head is None:
            continue
        blocks.hand_back(head.body)
        frames = _parser(head, reading).frames(blocks)
        if head.layout == KDD:
            frames = map(_without_full_stop, frames)
        elif cic.is_cic(head.names):
            frames = cic.mended(frames, reading)
        yield from frames


def _parser(head: Head, reading: Reading) -> RowParser:
    parser = RowParser(head.names, head.dialect, reading, headers_recur=head.has_header)
    cells = set().union(*(row.cells for row in head.rows))
    marked = [cell for cell in cells if "." in cell or "," in cell]
    if marked and not parser.typer.decimal:
        parser.typer.decimal = decimal_mark(pl.Series(marked))
    if head.dialect.separator == b";":  # the separator of countries that write 1.234,5
        parser.typer.doubtful_marks = ",."
    return parser


def _without_full_stop(frame: pl.DataFrame) -> pl.DataFrame:
    """KDD Cup 99 writes `smurf.` where NSL-KDD writes `smurf`."""
    if frame.schema.get("label") != pl.String:
        return frame
    return frame.with_columns(pl.col("label").str.strip_suffix("."))
