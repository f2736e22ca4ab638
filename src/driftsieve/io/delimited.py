"""CSV, TSV and their relatives: where the table starts, its separator, and its header."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from driftsieve.io.blocks import Block, Blocks
from driftsieve.io.cells import MISSING, MISSING_NUMBER, decimal_mark
from driftsieve.io.dialect import Dialect
from driftsieve.io.layouts import Layout, headerless_layout, layout_of, layouts
from driftsieve.io.layouts.quirks import repair_frames
from driftsieve.io.names import normalise_name
from driftsieve.io.reading import Reading
from driftsieve.io.rows import RowParser
from driftsieve.io.write import UNIT, unescape_formulas

_SAMPLE_ROWS = 60
_SAMPLE_BYTES = 1 << 18
_SEPARATORS = (b"\t", b";", b",", b"|")  # in order of preference
_NUMBER = re.compile(r"[+-]?([.,]?\d[\d.,]*(e[+-]?\d+)?|inf(inity)?)|true|false", re.IGNORECASE)
_LABEL_NAMES = ("label", "class", "target")


class Row(NamedTuple):
    line: int
    offset: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Head(NamedTuple):
    dialect: Dialect
    names: list[str]
    body: Block  # the rest of the block, from the first row of data
    rows: list[Row]  # a sample of the data
    has_header: bool


def read_delimited(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """The rows under each header that the text holds."""
    for block in blocks:
        head = _find_head(block, reading)
        if head is None:
            continue
        blocks.hand_back(head.body)
        layout = layout_of(head.names)
        frames = _parser(head, layout, reading).frames(blocks)
        yield from repair_frames(frames, layout, reading) if layout and layout.quirks else frames


def _parser(head: Head, layout: Layout | None, reading: Reading) -> RowParser:
    dialect = replace(head.dialect, escape=(b"'", unescape_formulas))
    cells = set().union(*(row.cells for row in head.rows))
    # A CSV file, or one with empty cells, was saved by another program than the sensor.
    if layout and dialect.separator != b"," and "" not in cells:
        dialect = replace(dialect, missing=tuple(layout.unset))
    parser = RowParser(head.names, dialect, reading, headers_recur=head.has_header, layout=layout)
    marked = [cell for cell in cells if "." in cell or "," in cell]
    if marked and not parser.typer.decimal:
        parser.typer.decimal = decimal_mark(pl.Series(marked))
    if head.dialect.separator == b";":  # the separator of countries that write 1.234,5
        parser.typer.doubtful_marks = ",."
    return parser


def _find_head(block: Block, reading: Reading) -> Head | None:
    """The table that starts in this block, or None if the block is blank."""
    dialect, rows = _split(_without_footer(block))
    if not rows:
        return None
    reading.check_size(max(len(row.cells) for row in rows))
    width = _usual_width(rows)
    start, has_header = _start(rows, width, reading)
    if start:
        reading.note("lines above the table skipped", rows[start].line - rows[0].line)
    first = rows[start]
    if has_header:
        dialect = replace(dialect, quotes_mean_data=not block.data.startswith(b'"', first.offset))
        firsts = rows[start + 1 : start + 3]
        if _holds_units(firsts) and not dialect.is_plainly_data(block.data, firsts[0].offset):
            start += 1
            reading.note(f"line {rows[start].line} holds units, and is skipped")
        below = (r.offset for r in dialect.records(block) if r.offset > rows[start].offset)
        body = block.after(next(below, len(block.data)))
        names = list(first.cells)
        while len(names) > width and not names[-1]:
            names.pop()
        if any(name.startswith("'") for name in names):
            names = pl.select(unescape_formulas(pl.lit(pl.Series(names)))).to_series().to_list()
        return Head(dialect, names, body, rows[start + 1 :], True)
    rows = rows[start:]
    if width > 1 and not any(row.cells[-1] for row in rows):  # a separator ends each line
        width -= 1
    layout = headerless_layout([row.cells[:width] for row in rows if len(row.cells) >= width])
    names = layout.header[:width] if layout else [""] * width
    if not layout:
        reading.note(f"no header found, so the columns are named column_1 to column_{width}")
    return Head(dialect, names, block.after(first.offset), rows, False)


def _without_footer(block: Block) -> Block:
    """Drop a sensor's summary lines, which in a short file could outnumber the rows."""
    for footer in filter(None, (layout.footer for layout in layouts().values())):
        if found := re.search(rb"\n(?:%s)" % footer.encode(), block.data[:_SAMPLE_BYTES]):
            return Block(block.data[: found.start() + 1], block.line)
    return block


def _split(block: Block) -> tuple[Dialect, list[Row]]:
    """The separator that gives most lines one width, and the first rows split by it."""
    best: tuple[Dialect, list[Row]] | None = None
    most = 0.0
    for separator in _SEPARATORS:
        if block.data.find(separator, 0, _SAMPLE_BYTES) >= 0:
            rows = _sample(block, Dialect(separator))
            # Lines count, since a wrong separator makes several rows of a quoted line break.
            lines: Counter[int] = Counter()
            for row in rows:
                lines[len(row.cells)] += 1 + "".join(row.cells).count("\n")
            n_lines, n_unsplit = max(1, lines.total()), lines.pop(1, 0)
            agreeing = max(lines.values(), default=0) / n_lines
            if agreeing > most and 3 * n_unsplit <= 2 * n_lines:
                best, most = (Dialect(separator), rows), agreeing
    if best:
        return best
    spaced = _sample(block, Dialect(b" "))
    if len({len(row.cells) for row in spaced}) == 1 and _numbers(spaced[-1].cells):
        return Dialect(b" "), spaced
    return Dialect(), _sample(block, Dialect())


def _sample(block: Block, dialect: Dialect) -> list[Row]:
    rows: list[Row] = []
    for line, offset, cells in dialect.records(block):
        if len(rows) == _SAMPLE_ROWS or (len(rows) > 3 and offset > _SAMPLE_BYTES):
            break
        row = Row(line, offset, list(map(str.strip, map(bytes.decode, cells or ()))))
        if row.n_filled:
            rows.append(row)
    return rows


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (width > 1, widths[width], width))


def _start(rows: list[Row], width: int, reading: Reading) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    full = [place for place, row in enumerate(rows) if len(row.cells) == width]
    fullest = max(rows[place].n_filled for place in full)

    def is_title(row: Row) -> bool:
        return 2 * row.n_filled <= fullest and not (row.n_filled > 1 and _numbers(row.cells))

    start = next(place for place in full if not is_title(rows[place]))
    below = [rows[place].cells for place in full if place > start]
    if _is_header(rows[start].cells, below, reading):
        return start, True
    # A header of another width than the rows: either one ends in a separator, or they are ragged.
    above = rows[start - 1]
    if start and above.n_filled > 1 and not _numbers(above.cells) and above.cells[0][:1] != "#":
        return start - 1, True
    while (
        start and len(_numbers(rows[start - 1].cells)) > 1 and rows[start - 1].cells[0][:1] != "#"
    ):
        start -= 1  # no title, but a ragged row, which the parser will report
    return start, False


def _is_header(cells: list[str], below: list[list[str]], reading: Reading) -> bool:
    numbers = _numbers(cells)
    if not numbers:
        return True
    if headerless_layout([cells]):
        return False
    for place, cell in enumerate(cells):
        is_word = cell not in MISSING and cell.lower() not in MISSING_NUMBER
        if is_word and not _NUMBER.fullmatch(cell):
            column = [row[place] for row in below if row[place] not in MISSING]
            if column and 2 * len(_numbers(column)) > len(column) and len(set(cells)) > 1:
                return True
    # What is left has numbers for names, such as the 0, 1, 2 that pandas gives an array.
    asked = {normalise_name(name) for name in reading.request.columns}
    folded = {normalise_name(cell) for cell in cells}
    counts_up = len(numbers) > 3 and numbers == [str(n) for n in range(len(numbers))]
    named = not folded.isdisjoint(_LABEL_NAMES) or (bool(asked) and asked <= folded)
    return counts_up or named


def _holds_units(rows: list[Row]) -> bool:
    """Whether the first of two rows is a row of units, such as `(ms)`, above numbers."""
    if len(rows) < 2:
        return False
    pairs = [pair for pair in zip(rows[0].cells, rows[1].cells, strict=False) if pair[0]]
    return len(pairs) > 1 and all(UNIT.fullmatch(a) and _NUMBER.fullmatch(b) for a, b in pairs)


def _numbers(cells: list[str]) -> list[str]:
    return list(filter(_NUMBER.fullmatch, cells))
