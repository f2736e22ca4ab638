"""JSON Lines and arrays of objects, Zeek's JSON logs and Suricata's eve.json among them."""

import io
import json
import re
from collections.abc import Iterator, Sequence

import polars as pl

from driftsieve.errors import listing
from driftsieve.io.formats.json_values import (
    TOO_DEEP,
    Values,
    flat_record,
    parse_at_once,
    parse_one_by_one,
    record_columns,
)
from driftsieve.io.formats.zeek import CONN_COLUMNS
from driftsieve.io.names import distinct_names, match_names, nameless
from driftsieve.io.reading import Reading
from driftsieve.io.source import read_document
from driftsieve.io.text.blocks import Block, Blocks
from driftsieve.io.text.cells import Typer

_SURICATA = re.compile(rb'"event_type": ?"(\w+)"')
_ZEEK_PATH = re.compile(rb'"_path": ?"(\w+)"')
_OFTEN_UNSET = re.compile(  # in the flows of Zeek, and then in those of Suricata
    r"(service|duration|(orig|resp)_bytes|local_(orig|resp)|history|tunnel_parents)$"
    r"|app_proto|tcp\.|(response_)?icmp_|(src|dest)_port$|vlan$"
)
_FEW_COLUMNS = 3  # so few may all be unset in a sound record


def is_json_lines(head: bytes) -> bool:
    """An object on the first line, or on the second if a stream starts in the middle of one."""
    return bool(re.match(rb'\s*\{\s*["}]|.*\n\{"[^"].*\}\r?\n', head))


def is_json_array(head: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*\[\s*[{\[\]]", head))


def is_suricata(head: bytes) -> bool:
    own_keys = rb'"(flow_id|stats)":|"src_ip":.*"dest_ip":.*"flow":'
    first_lines = b"\n".join(line[:1000] for line in head[: 1 << 20].split(b"\n", 20)[:20])
    return bool(_SURICATA.search(first_lines) and re.search(own_keys, first_lines))


def is_zeek_json(head: bytes) -> bool:
    return bool(re.match(rb'\s*\{("_\w+": ?"[^"]*", ?)*"ts":.*"(uid|id\.orig_h)":', head[:1000]))


def read_json_lines(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """A row per object. Of Suricata's events only flows are rows."""
    table = None
    for block in blocks:
        table = table or _Table(reading, is_zeek_json(block.data))
        frame = table.parse(block)
        if following := None if reading.live else next(blocks, None):
            blocks.hand_back(following)
        else:
            table.check_absent()  # before the last rows, so that a small file gives no verdict
        yield frame


def read_json_array(file: io.BufferedReader, reading: Reading) -> Iterator[pl.DataFrame]:
    text = read_document(file, reading.name).decode("utf-8-sig", errors="replace")
    try:
        records = [flat_record(record) for record in json.loads(text)]
    except RecursionError as error:
        raise reading.error(TOO_DEEP) from error
    except ValueError as error:
        raise reading.error(f"not a JSON array of objects: {error}") from error
    table = _Table(reading, is_sensor_log=False)
    frame = table.frame(record_columns(records, reading), range(1, len(records) + 1))
    table.check_absent()
    yield frame


class _Table:
    """What the records of one file have in common."""

    def __init__(self, reading: Reading, is_sensor_log: bool) -> None:
        self._reading, self._is_sensor_log = reading, is_sensor_log
        self._typer = Typer(reading)
        self._kind: tuple[re.Pattern[bytes], bytes] | None = None
        self._absent = dict.fromkeys(reading.request.columns)
        self._has_records, self._may_be_padded = False, True
        reading.omits_columns = True

    def parse(self, block: Block) -> pl.DataFrame:
        self._may_be_padded = b" " in block.data or b"\\" in block.data or not block.data.isascii()
        if is_suricata(block.data):
            self._kind, self._is_sensor_log = (_SURICATA, b"flow"), True
        elif (
            self._is_sensor_log
            and _ZEEK_PATH.search(block.data, 0, 1 << 16)
            and re.search(rb'"_path": ?"conn"', block.data)
        ):
            self._kind = _ZEEK_PATH, b"conn"
        columns = None if self._kind else parse_at_once(block, self._reading)
        if columns:
            return self.frame(columns, range(block.line, block.line + block.n_lines))
        lines = self._chosen_lines(block)
        if len(lines) < block.n_lines or self._kind:
            chosen = Block(b"\n".join([*lines.values(), b""]), block.line)
            if columns := parse_at_once(chosen, self._reading):
                return self.frame(columns, list(lines))
        records = parse_one_by_one(lines, self._reading)
        return self.frame(record_columns(list(records.values()), self._reading), list(records))

    def _chosen_lines(self, block: Block) -> dict[int, bytes]:
        """The lines by number, less blank ones and a sensor's other kinds of event."""
        lines = dict(enumerate(block.data.split(b"\n"), block.line))
        lines = {line: text for line, text in lines.items() if text and not text.isspace()}
        if not self._kind:
            return lines
        pattern, kind = self._kind
        others = [
            line
            for line, text in lines.items()
            if (found := pattern.search(text)) and found[1] != kind and text.rstrip()[-1:] == b"}"
        ]
        for line in others:
            del lines[line]
        if others:
            self._reading.note(f"events other than {kind.decode()} skipped", len(others))
        return lines

    def frame(self, columns: list[Values], lines: Sequence[int]) -> pl.DataFrame:
        request = self._reading.request
        names = distinct_names(values.column.name for values in columns)
        by_name = dict(zip(names, columns, strict=True))
        # Zeek leaves unset fields out, which upsets their order.
        if "conn_state" in by_name or (request.asked and self._is_sensor_log):
            by_name = {name: by_name[name] for name in [*CONN_COLUMNS, *names] if name in by_name}
        wanted = set(request.wanted(names))
        self._typer.declare_text(request.texts(names))
        typed = [self._typed(n, values, lines) for n, values in by_name.items() if n in wanted]
        self._has_records |= bool(lines)
        if request.asked:
            typed = self._with_absent(typed, lines)
        return self._reading.with_marks(pl.DataFrame(typed), lines)

    def _typed(self, name: str, values: Values, lines: Sequence[int]) -> pl.Series:
        # Sensors quote only what is text, such as the TCP flags "02"; other writers quote numbers.
        is_text = values.holds == "lists" or (values.holds == "strings" and self._is_sensor_log)
        if is_text and not self._typer.is_typed(name):
            self._typer.declare_text([name])
        return self._typer.settle(values.column.alias(name), lines, self._may_be_padded)

    def _with_absent(self, columns: list[pl.Series], lines: Sequence[int]) -> list[pl.Series]:
        """The columns, with nulls for those needed that no record here has."""
        request = self._reading.request
        found = match_names(request.asked, (column.name for column in columns))
        for name in found:
            self._absent.pop(name, None)
        if lines and len(self._absent) == len(set(request.columns)):
            self.check_absent()  # other data altogether
        if request.columns:
            columns = [column for column in columns if column.name in found.values()]
        blank = pl.repeat(None, len(lines), eager=True)
        self._typer.declare_text(request.texts(request.columns))
        lacking = [name for name in dict.fromkeys(request.columns) if name not in found]
        columns += [self._typer.settle(blank.alias(name), lines) for name in lacking]
        if request.mark_malformed and len(request.asked) > _FEW_COLUMNS and columns:
            is_blank = pl.DataFrame(columns).select(pl.all_horizontal(pl.all().is_null()))
            for row in nameless(is_blank.to_series()).arg_true():
                self._reading.malformed(lines[row], "has none of the columns that are needed")
        return columns

    def check_absent(self) -> None:
        """Sensors leave out what is unset, and a stream's next record may bring any key."""
        if not self._has_records:
            return
        lacking = [n for n in self._absent if not (self._is_sensor_log and _OFTEN_UNSET.match(n))]
        if lacking and not self._reading.live:
            raise self._reading.error(f"lacks columns that are needed: {listing(lacking)}")
        for name in self._absent:
            self._reading.note(f"no record so far has {name!r}, so it is read as missing")
