"""Rows of separated text under a known header, shared by CSV, ARFF and Zeek.

polars parses a block in one pass, with the types that earlier rows had. A block that it refuses,
or might have misread, is checked record by record and parsed again.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs

from driftsieve.io.blocks import PACKED_STARTS, Block, Blocks
from driftsieve.io.cells import TypeInferrer
from driftsieve.io.dialect import Dialect, is_number
from driftsieve.io.layouts import Layout
from driftsieve.io.limits import MAX_LINE_BYTES
from driftsieve.io.names import distinct_names, match_names, nameless
from driftsieve.io.reading import Reading, Request
from driftsieve.io.write import TOTAL

_WIDE = 256  # from this many columns on, small integers are kept in one byte
_SAMPLE_LINES, _SAMPLE_BYTES = 200, 1 << 16
_TOTALS = re.compile(rb'(?i)"?(%s)"?[,;|\t][-\d.,;|"\s]*' % TOTAL.encode())


class _Checked(NamedTuple):
    data: bytes  # regular rows
    lines: list[int]
    rest: Block | None = None  # from a record that this header or block cannot complete
    at_new_header: bool = False


class RowParser:
    """Turns blocks into frames. `types` holds the types that the file itself declares."""

    def __init__(
        self,
        header: Sequence[str],
        dialect: Dialect,
        reading: Reading,
        types: Mapping[str, type[pl.DataType]] | None = None,
        headers_recur: bool = False,
        layout: Layout | None = None,
    ) -> None:
        reading.check_size(len(header))
        names = distinct_names(header)
        self._names, self._dialect, self._reading = names, dialect, reading
        self._twins = _needed_twins(header, names, reading.request)
        self._footer = re.compile(layout.footer.encode()) if layout and layout.footer else None
        self._no_flow = layout.marks_of_no_flow(names) if layout else {}
        wanted = {*reading.request.wanted(names), *self._twins}
        self._unasked = [name for name in self._no_flow if name not in wanted]
        wanted.update(self._unasked)
        self._wanted = [name for name in names if name in wanted]
        self._header = [name.lower().encode() for name in header] if headers_recur else []
        self._header_cells = set(self._header)
        self._declared = dict(types or {})
        self._schema: dict[str, pl.DataType] = {}
        self._has_parsed = False
        self._held_line = 0
        self.already_clean: set[str] = set()  # text that is never padded, nor spells missing
        self.typer = TypeInferrer(reading)
        self.typer.declare_text(reading.request.texts(names))
        self.typer.declare_text(name for name, t in self._declared.items() if t == pl.String)
        self.typer.declare_numbers(name for name, t in self._declared.items() if t.is_numeric())

    def frames(self, blocks: Blocks) -> Iterator[pl.DataFrame]:
        """A frame per block, up to the end or to a header with other columns."""
        for block in blocks:
            block = self._without_totals(block, blocks)
            frame = self._parse_regular(block)
            if frame is not None:
                yield frame
                continue
            checked = self._check(block, blocks.more_is_waiting)
            yield self._parse_checked(checked)
            if checked.rest:
                blocks.hand_back(checked.rest, extend=not checked.at_new_header)
            if checked.at_new_header:
                return

    def parse(self, block: Block) -> pl.DataFrame:
        """The frame of a block that ends with a whole record."""
        frame = self._parse_regular(block)
        return self._parse_checked(self._check(block, False)) if frame is None else frame

    def _without_totals(self, block: Block, blocks: Blocks) -> Block:
        """Drop a spreadsheet's last line of totals."""
        start = block.data.rfind(b"\n", 0, -1) + 1
        totals = _TOTALS.fullmatch(block.data, start)
        has_rows = start or self._has_parsed
        if not totals or not has_rows or self._reading.live or totals[1] in block.data[:start]:
            return block
        if self._dialect.is_plainly_data(block.data, start) or not blocks.is_at_end():
            return block
        self._reading.note(f"line {block.line + block.n_lines - 1} holds totals, and is skipped")
        return Block(block.data[:start], block.line)

    def _parse_regular(self, block: Block) -> pl.DataFrame | None:
        if self._would_mislead(block):
            return None
        try:
            frame = self._read(block.data, self._wanted)
        except pl.exceptions.PolarsError:
            return None
        if self._may_be_misread(frame, block.data):
            return None
        lines: Sequence[int] = range(block.line, block.line + block.n_lines)
        if block.n_lines != frame.height:
            found = self._dialect.records(block, len(self._names))
            records = [(line, bool(cells)) for line, _, cells in found]
            if len(records) != frame.height or not all(is_closed for _, is_closed in records):
                return None  # polars paired stray quotes across lines
            lines = [line for line, _ in records]
        return self._typed(frame, lines, block.data)

    def _would_mislead(self, block: Block) -> bool:
        """Whether polars must not parse this block: it would keep a quote that follows a space, or
        fill memory by padding short lines.
        """
        head, padded_quotes = block.data[:_SAMPLE_BYTES], (self._dialect.separator + b' "', b'\n "')
        if self._dialect.has_quotes(head) and any(quote in head for quote in padded_quotes):
            return True
        return block.n_lines * len(self._names) > 2 * len(block.data)

    def _may_be_misread(self, frame: pl.DataFrame, data: bytes) -> bool:
        """Whether polars may have misread the block. It pads short rows, keeps blank ones, and
        overlooks long ones when it skips columns.
        """
        width, last = len(self._names), nameless(frame.to_series(-1))
        is_padded = last.has_nulls()
        if self._dialect.missing and last.dtype == pl.String:  # there null is a cell, "" is none
            is_padded = (last == "").any()
        if (frame.width < width or is_padded) and not self._dialect.is_regular(data, width):
            return True
        may_be_blank = last.has_nulls() and all(column.has_nulls() for column in frame)
        if may_be_blank and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return True
        # Only a column that is not text would have stumbled over another header.
        if not self._header or any(self._schema[name] != pl.String for name in self._wanted):
            return False
        firsts = nameless(frame.to_series(0)).str.strip_chars()
        firsts = firsts.filter(firsts.str.len_bytes() <= max(map(len, self._header)))
        return firsts.str.to_lowercase().is_in([cell.decode() for cell in self._header]).any()

    def _check(self, block: Block, more_is_waiting: bool) -> _Checked:
        width, rows, lines = len(self._names), [], []
        rest, at_new_header, footer_end = None, False, 0
        for line, offset, cells in self._dialect.records(block, width):
            if self._footer and (footer := self._footer.match(block.data, offset)):
                self._reading.note("summaries below the table skipped", 1)
                footer_end = footer.end()
            if offset < footer_end:
                continue
            if cells is None:
                # The next block may close the quote. It gets one chance, or a stream would stall.
                near_end = len(block.data) - offset < MAX_LINE_BYTES // 16
                if more_is_waiting and near_end and self._held_line != line:
                    rest, self._held_line = block.after(offset), line
                    break
                self._reading.malformed(line, "a quote is not closed, or text follows it")
            elif len(cells) == 1 and not cells[0].strip() and block.data[offset] != ord('"'):
                self._reading.note("blank lines skipped", 1)
            elif width == len(cells) == 1 and self._dialect.is_plainly_data(block.data, offset):
                rows.append(self._dialect.join(cells))
                lines.append(line)
            elif not any(map(bytes.strip, cells)) and not self._reading.request.mark_malformed:
                self._reading.note("empty rows skipped", 1)
            elif len(cells) >= width and self._ends_in_header(cells):
                self._reading.malformed(line, "the line is cut short, and a header follows")
            elif self._is_header(cells):
                if [cell.strip().lower() for cell in cells] != self._header:
                    rest, at_new_header = block.after(offset), True
                    break
                self._reading.note("repeats of the header skipped", 1)
            elif len(cells) >= width and not b"".join(cells[width:]).strip():
                rows.append(self._dialect.join(cells[:width]))
                lines.append(line)
            elif cells[0].startswith(b"#"):
                self._reading.note("comment lines skipped", 1)
            else:
                fields = f"{len(cells)} field{'s' if len(cells) > 1 else ''}"
                self._reading.malformed(line, f"ragged row: {fields} where {width} are expected")
        return _Checked(b"\n".join([*rows, b""]), lines, rest, at_new_header)

    def _ends_in_header(self, cells: list[bytes]) -> bool:
        """Whether a header follows half a row, as when a log is rotated in the middle of a line."""
        if len(self._header) < 2 or cells[-1].strip().lower() != self._header[-1]:
            return False
        line, header = b"\n".join(cell.strip().lower() for cell in cells), b"\n".join(self._header)
        start = line.removesuffix(header)
        return start not in (line, b"") and (start[-1:] != b"\n" or any(map(is_number, cells)))

    def _is_header(self, cells: list[bytes]) -> bool:
        known = self._header_cells
        if cells[0].strip().lower() not in known and cells[-1].strip().lower() not in known:
            return False
        names = {cell.strip().lower() for cell in cells}
        return 2 * len(names & known) > max(len(cells), len(known) // 2)

    def _parse_checked(self, checked: _Checked) -> pl.DataFrame:
        if not checked.lines:
            return self._typed(pl.DataFrame(schema=dict.fromkeys(self._wanted, pl.String)), [], b"")
        frame = self._read(checked.data, self._wanted, ignore_errors=True)
        failed = [c.name for c in frame if c.has_nulls() and c.dtype != pl.String]
        if failed:
            self._schema.update(dict.fromkeys(failed, pl.String()))
            frame = frame.with_columns(self._read(checked.data, failed).get_columns())
        return self._typed(frame, checked.lines, checked.data)

    def _typed(self, frame: pl.DataFrame, lines: Sequence[int], data: bytes) -> pl.DataFrame:
        if self._no_flow:
            frame, lines = self._only_flows(frame, lines)
        for twin, name in self._twins.items():
            if not frame[name].equals(frame.drop_in_place(twin)):
                raise self._reading.error(f"two columns that differ are named {name!r}; rename one")
        padded = self._dialect.may_pad(data)
        if frame.width >= _WIDE:  # each piece of each column has a fixed cost in time and memory
            frame = frame.rechunk()
        if not self._has_parsed and frame.height:
            self._has_parsed = True
            self.typer.remember(self._schema)
        unparsed = [c for c in frame.select(cs.string()) if c.name not in self.already_clean]
        changed = self.typer.cleaned([c for c in unparsed if self.typer.is_text(c.name)], padded)
        for cells in unparsed:
            if not self.typer.is_text(cells.name):
                changed.append(self.typer.settle(cells, lines, padded))
                if self._polars_can_parse(cells, changed[-1]):
                    self._schema[cells.name] = changed[-1].dtype
        if changed:
            frame = frame.with_columns(changed)
        if self._dialect.escape and self._dialect.escape[0] in data:
            frame = frame.with_columns(self._dialect.escape[1](cs.string().as_expr()))
        return self._reading.with_marks(frame, lines)

    def _only_flows(
        self, frame: pl.DataFrame, lines: Sequence[int]
    ) -> tuple[pl.DataFrame, Sequence[int]]:
        """Drop the records in which a sensor reports on itself."""
        for name, marks in self._no_flow.items():
            is_flow = ~frame[name].cast(pl.String).str.strip_chars().is_in(marks).fill_null(False)
            if not is_flow.all():
                self._reading.note("records that hold no flow skipped", int((~is_flow).sum()))
                frame, lines = frame.filter(is_flow), list(compress(lines, is_flow))
        return frame.drop(self._unasked), lines

    def _polars_can_parse(self, cells: pl.Series, column: pl.Series) -> bool:
        return (
            column.dtype.is_numeric()
            and self.typer.may_guess(column.name, column.dtype)
            and type(column.dtype) in self._safe_types()
            and cells.null_count() < len(cells)
            and nameless(cells).cast(column.dtype, strict=False).null_count() == cells.null_count()
        )

    def _safe_types(self) -> set[type[pl.DataType]]:
        """The types that polars reads as we would: 1.234 may be a grouped integer."""
        return {pl.Int64, pl.Boolean, *([pl.Float64] if self.typer.has_point else [])}

    def _first_schema(self, data: bytes) -> dict[str, pl.DataType]:
        """The declared types, or else those of the first lines."""
        end = data.index(b"\n", min(len(data) - 1, _SAMPLE_BYTES))
        lines = data[:end].split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
        guesses: list[pl.DataType] = []
        if len(self._declared) < len(self._names):
            with suppress(pl.exceptions.PolarsError):
                sample = self._scan(b"\n".join([*lines, b""]), infer_schema_length=None)
                guesses = sample.collect_schema().dtypes()
        safe, is_wide = self._safe_types(), len(guesses) >= _WIDE
        firsts = lines[0].rstrip().split(self._dialect.separator)
        types = {
            name: pl.Int8() if is_wide and first in (b"0", b"1") and dtype.is_integer() else dtype
            for name, dtype, first in zip(self._names, guesses, firsts, strict=False)
            if type(dtype) in safe and self.typer.may_guess(name, dtype)
        }
        types.update((name, dtype()) for name, dtype in self._declared.items())
        types = {name: dtype for name, dtype in types.items() if not self.typer.is_text(name)}
        return dict.fromkeys(self._names, pl.String()) | types

    def _read(self, data: bytes, names: list[str], ignore_errors: bool = False) -> pl.DataFrame:
        self._schema = self._schema or self._first_schema(data)
        self._schema |= dict.fromkeys([*self._twins, *self._twins.values()], pl.String())
        rows = self._scan(data, schema=self._schema, ignore_errors=ignore_errors)
        return (rows.select(cs.by_name(names)) if len(names) < len(self._names) else rows).collect()

    def _scan(self, data: bytes, **options: Any) -> pl.LazyFrame:
        disguised = data.startswith(PACKED_STARTS)
        return pl.scan_csv(
            b"\n" + data if disguised else data,
            skip_lines=int(disguised),
            has_header=False,
            separator=self._dialect.separator.decode(),
            quote_char='"' if self._dialect.has_quotes(data) else None,
            null_values=self._dialect.missing or None,
            empty_string_is_null=not self._dialect.missing,
            **options,
        )


def _needed_twins(header: Sequence[str], names: list[str], request: Request) -> dict[str, str]:
    """The repeats of each name that is asked for, unless they are asked for as `name.1` too."""
    asked = set(match_names(request.asked, names).values())
    pairs = zip(names, header, strict=True) if asked else ()
    return {name: spelled for name, spelled in pairs if spelled in asked and name not in asked}
