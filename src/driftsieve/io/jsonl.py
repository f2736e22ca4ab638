"""JSON Lines and arrays of objects, Zeek's JSON logs and Suricata's eve.json among them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from driftsieve.errors import InputError, listing
from driftsieve.io.blocks import Block, Blocks, count, counts_per_line
from driftsieve.io.cells import TypeInferrer, plain_numbers
from driftsieve.io.layouts import Layout, layout_of, layouts
from driftsieve.io.limits import MAX_JSON_DEPTH
from driftsieve.io.names import distinct_names, match_names, nameless, normalise_name
from driftsieve.io.nested import flat_columns, flat_names, pruned, simple
from driftsieve.io.reading import Reading
from driftsieve.io.renamed import RenamedKeys
from driftsieve.memory import require_memory

_SURICATA = re.compile(rb'"event_type": ?"(\w+)"')
ZEEK_PATH = re.compile(rb'"_(?:path|stream)": ?"(\w+)"')
_FEW_COLUMNS = 3  # so few may all be unset in a sound record
_KEY = re.compile(rb'"([^"]*+)" ?:')
_UNPARSED = (pl.exceptions.PolarsError, pl.exceptions.PanicException, json.JSONDecodeError)
_SAMPLE_LINES = 500
_BYTES_PER_VALUE = 150  # as Python's objects
_TOO_DEEP = f"JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"


class _Values(NamedTuple):
    column: pl.Series
    holds: str  # what JSON had there: only "strings", "lists", or "other"


def is_json_lines(head: bytes) -> bool:
    """An object on the first line, or on the second if a stream starts in the middle of one."""
    return bool(re.match(rb'\s*\{\s*["}]|.*\n\{"[^"].*\}\r?\n', head))


def is_json_array(head: bytes) -> bool:
    return bool(re.match(rb"\s*\[\s*[{\[\]]", head))


def is_suricata(head: bytes) -> bool:
    own_keys = rb'"(flow_id|stats)":|"src_ip":.*"dest_ip":.*"flow":'
    first_lines = b"\n".join(line[:1000] for line in head[: 1 << 20].split(b"\n", 20)[:20])
    return bool(_SURICATA.search(first_lines) and re.search(own_keys, first_lines))


def is_zeek_json(head: bytes) -> bool:
    """Log extensions such as `_path` may come before `ts`, and not every log has a `uid`."""
    start = re.match(rb'\s*\{("_\w+": ?("[^"]*"|[\d.]+), ?)*"ts":.*', head[:1000])
    return bool(start and re.search(rb'"(uid|id[._]orig_h|_path|_stream)":', start[0]))


def read_json_lines(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """A row per object. Of Suricata's events only flows are rows."""
    table = None
    for block in blocks:
        table = table or _Table(reading, is_zeek_json(block.data))
        frame = table.parse(block)
        if reading.live or blocks.is_at_end():
            table.check_absent()  # before the last rows, so that a small file gives no verdict
        yield frame


def read_json_array(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """As JSON Lines, with a line for each element."""
    text = blocks.document()
    n_values = count(text, b",") + count(text, b"{") + count(text, b"[")
    require_memory(_BYTES_PER_VALUE * n_values, f"{reading.name}: a JSON array")
    try:
        lines = [json.dumps(record, separators=(",", ":")) + "\n" for record in json.loads(text)]
    except RecursionError as error:
        raise reading.error(_TOO_DEEP) from error
    except ValueError as error:
        raise reading.error(f"not a JSON array of objects: {error}") from error
    blocks.hand_back(Block("".join(lines).encode(), 1))
    return read_json_lines(blocks, reading)


class _Table:
    """What the records of one file have in common."""

    def __init__(self, reading: Reading, is_sensor_log: bool) -> None:
        self._reading, self._is_sensor_log = reading, is_sensor_log
        self._typer, self._renamed = TypeInferrer(reading), RenamedKeys(reading)
        self._layout: Layout | None = layouts()["zeek"] if is_sensor_log else None
        self._kind: tuple[re.Pattern[bytes], set[bytes]] | None = None
        self._logs = {log.encode() for log in reading.request.logs}
        self._absent = dict.fromkeys(reading.request.columns)
        # A file in which no record has a key is refused, but a stream has no end to wait for.
        self._awaited = set(reading.request.filled if reading.live else ())
        self._has_records, self._may_be_padded = False, True
        self._has_flow_events = False
        reading.omits_columns = True

    def parse(self, block: Block) -> pl.DataFrame:
        self._block = block
        self._may_be_padded = b" " in block.data or b"\\" in block.data or not block.data.isascii()
        self._recognise(block.data)
        columns = None if self._kind else _parse_at_once(block, self._reading)
        if columns:
            return self.frame(columns, range(block.line, block.line + block.n_lines))
        lines = self._chosen_lines(block)
        if len(lines) < block.n_lines or self._kind:
            chosen = Block(b"\n".join([*lines.values(), b""]), block.line)
            if columns := _parse_at_once(chosen, self._reading):
                return self.frame(columns, list(lines))
        records = _parse_one_by_one(lines, self._reading)
        return self.frame(_record_columns(list(records.values()), self._reading), list(records))

    def _recognise(self, data: bytes) -> None:
        """The sensor, and which of its kinds of record are rows."""
        asked = self._reading.request.columns
        if is_suricata(data):
            self._layout, self._is_sensor_log = layouts()["suricata"], True
            # netflow events repeat flow events, one direction each, so they count only alone.
            self._has_flow_events |= self._layout.recognises(asked) or _has_event(data, b"flow")
            has_netflow = not self._has_flow_events and _has_event(data, b"netflow")
            flows = b"netflow" if has_netflow else b"flow"
            self._kind = _SURICATA, {flows, *self._logs - {b"netflow"}}
        elif (self._is_sensor_log or self._logs) and ZEEK_PATH.search(data, 0, 1 << 16):
            awaits_conn = self._reading.live and layouts()["zeek"].recognises(asked)
            if self._logs or awaits_conn or re.search(rb'"_(path|stream)": ?"conn"', data):
                self._kind = ZEEK_PATH, self._logs or {b"conn"}
        elif self._layout is None:
            with suppress(ValueError, RecursionError):
                first = _flat_record(json.loads(data[: data.index(b"\n")]))
                self._layout = layout_of(list(first))

    def _always_there(self, names: Iterable[str]) -> list[str]:
        """The names, without those that the sensor omits when they are unset."""
        names = list(names)
        omitted = self._layout.find(self._layout.omitted, names) if self._layout else []
        return [name for name in names if name not in omitted]

    def _chosen_lines(self, block: Block) -> dict[int, bytes]:
        """The lines by number, less blank ones and a sensor's other kinds of event."""
        lines = dict(enumerate(block.data.split(b"\n"), block.line))
        lines = {line: text for line, text in lines.items() if text and not text.isspace()}
        if len(lines) < block.n_lines:
            self._reading.note("blank lines skipped", block.n_lines - len(lines))
        if not self._kind:
            return lines
        pattern, kinds = self._kind
        others = [
            line
            for line, text in lines.items()
            if (found := pattern.findall(text))
            and kinds.isdisjoint(found)
            and text.rstrip()[-1:] == b"}"
        ]
        for line in others:
            del lines[line]
        if others:
            kept = "flows and what is joined to them" if self._logs else min(kinds).decode()
            self._reading.note(f"events other than {kept} skipped", len(others))
        return lines

    def frame(self, columns: list[_Values], lines: Sequence[int]) -> pl.DataFrame:
        request = self._reading.request
        names = distinct_names(values.column.name for values in columns)
        by_name = dict(zip(names, columns, strict=True))
        # Zeek leaves unset fields out, which upsets their order.
        if "conn_state" in by_name or (request.asked and self._is_sensor_log):
            usual = layouts()["zeek"].header
            by_name = {name: by_name[name] for name in [*usual, *names] if name in by_name}
        wanted = set(request.wanted(names))
        self._typer.declare_text(request.texts(names))
        typed = [self._typed(n, values, lines) for n, values in by_name.items() if n in wanted]
        self._has_records |= bool(lines)
        if request.asked:
            typed = self._with_absent(typed, lines)
        return self._reading.with_marks(pl.DataFrame(typed), lines)

    def _typed(self, name: str, values: _Values, lines: Sequence[int]) -> pl.Series:
        # Sensors quote only what is text, such as the TCP flags "02"; other writers quote numbers.
        is_text = values.holds == "lists" or (values.holds == "strings" and self._is_sensor_log)
        column, request = values.column, self._reading.request
        is_text |= values.holds == "strings" and request.is_verbatim(name)
        if is_text and not self._typer.is_typed(name):
            self._typer.declare_text([name])
        if values.holds == "other" and column.dtype == pl.String and request.is_number(name):
            numbers = plain_numbers(nameless(column))  # JSON's have a point, whatever the model's
            column = numbers if numbers.count() == column.count() else column
        if values.holds == "lists" and request.is_number(name):  # [1, 5] is not one and a half
            column = nameless(column).str.replace(r"^.*,.*$", "[${0}]")
        return self._typer.settle(column.alias(name), lines, self._may_be_padded)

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
        if request.mark_malformed and request.asked and columns:
            by_name = {column.name: nameless(column) for column in columns}
            self._mark_other_keys(by_name, lines)
            self._mark_renamed(by_name, lines)
        return columns

    def _mark_renamed(self, columns: dict[str, pl.Series], lines: Sequence[int]) -> None:
        """Mark rows in which a feature's key seems renamed. This is for features that may be
        missing.
        """
        request, block = self._reading.request, self._block
        if request.known is None:
            return
        texts = cache(lambda: block.data.split(b"\n"))

        @cache
        def keys_of(row: int) -> dict[str, object]:
            return _flat_record(json.loads(texts()[lines[row] - block.line]))

        features = set(request.number_columns).intersection(request.columns) - set(request.filled)
        for key in match_names(self._always_there(sorted(features)), columns).values():
            if columns[key].has_nulls():
                self._renamed.check(key, columns[key].is_null().to_numpy(), keys_of, lines)

    def _mark_other_keys(self, columns: dict[str, pl.Series], lines: Sequence[int]) -> None:
        """Mark rows that have a different key in place of a needed one. Omitting the key is
        allowed.
        """
        request = self._reading.request
        filled = self._always_there(request.filled)
        spelled = match_names(filled, columns)
        gaps = {n: columns[c].is_null().to_numpy() for n, c in spelled.items()}
        n_before = {n: np.argmin(np.r_[gaps[n], False]) for n in self._awaited.intersection(gaps)}
        self._awaited = {name for name, n_rows in n_before.items() if n_rows == len(lines)}
        suspects = [is_gap for is_gap in gaps.values() if is_gap.any()]
        if all(column.has_nulls() for column in columns.values()):
            suspects.append(np.all([c.is_null().to_numpy() for c in columns.values()], axis=0))
        if not (rows := np.flatnonzero(np.any(suspects, axis=0)).tolist()):
            return
        known = set(map(normalise_name, [*request.asked, *(request.known or ())]))
        texts, first_line = self._block.data.split(b"\n"), self._block.line
        for row in rows:
            record = _flat_record(json.loads(texts[lines[row] - first_line]))
            keys = set(map(normalise_name, record))
            has_others = request.known is not None and not keys <= known
            lacking = [n for n, key in spelled.items() if gaps[n][row] and key not in record]
            is_respelled = not keys.isdisjoint(map(normalise_name, lacking))
            never_came = any(row < n_before.get(name, 0) for name in lacking)
            if lacking and (has_others or is_respelled or never_came):
                self._reading.malformed(
                    lines[row], f"lacks keys that are needed: {listing(lacking)}"
                )
            elif keys.isdisjoint(map(normalise_name, request.asked)) and (
                has_others or (request.known is None and len(request.asked) > _FEW_COLUMNS)
            ):
                self._reading.malformed(lines[row], "has none of the columns that are needed")

    def check_absent(self) -> None:
        """Refuse a file in which no record has a needed key.

        It is only a note if the sensor omits that key when unset, or on a stream, where it may
        still come.
        """
        if not self._has_records:
            return
        lacking = self._always_there(self._absent)
        if lacking and not self._reading.live:
            raise self._reading.error(f"lacks columns that are needed: {listing(lacking)}")
        for name in self._absent:
            self._reading.note(f"no record so far has {name!r}, so it is read as missing")


def _has_event(data: bytes, kind: bytes) -> bool:
    return bool(re.search(rb'"event_type": ?"%s"' % kind, data))


def _parse_at_once(block: Block, reading: Reading) -> list[_Values] | None:
    """The columns of a block with an object on every line, or None if it needs a closer look."""
    data, asked = block.data, set(reading.request.asked)
    if not data.startswith(b"{") or _keys_keep_changing(data):
        return None
    if counts_per_line(data, b"{", b"[").max() >= MAX_JSON_DEPTH:  # polars recurses unchecked
        return None
    # Finding the keys of every line takes longer than parsing, so the first lines get a try.
    choose = reading.request.choose
    for n_sampled in (None,) if choose else (_SAMPLE_LINES, None):
        with suppress(*_UNPARSED, InputError):
            schema = dict(pl.scan_ndjson(data, infer_schema_length=n_sampled).collect_schema())
            names = {key: flat_names(key, dtype) for key, dtype in schema.items()}
            reading.check_size(sum(map(len, names.values())), block.n_lines)
            if has_asked := asked and asked <= set().union(*names.values()):
                schema = {key: schema[key] for key in schema if asked.intersection(names[key])}
            if choose:
                schema = pruned(schema, set(reading.request.wanted([*chain(*names.values())])))
            elif any(map(_has_nested_lists, schema.values())):
                return None
            frame = pl.read_ndjson(data, schema=schema)
            if frame.height != block.n_lines:
                return None
            if not n_sampled or has_asked or _has_every_value(frame, data):
                return [_Values(simple(c), _holds(c, data)) for c in _in_order(frame, data)]
    return None


def _keys_keep_changing(data: bytes) -> bool:
    """Whether lines keep bringing new keys. polars is then slow, as it pays for each on every
    line.
    """
    places = range(0, len(data), len(data) // 200 + 1)
    starts = dict.fromkeys(data.rfind(b"\n", 0, place) + 1 for place in places)
    sample = [data[start : data.index(b"\n", start)] for start in starts]
    seen, others = (set(_KEY.findall(b"".join(half))) for half in (sample[::2], sample[1::2]))
    return len(others - seen) > 40


def _has_nested_lists(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_has_nested_lists(field.dtype) for field in dtype.fields)
    return isinstance(dtype, pl.List) and dtype.inner.is_nested()


def _has_every_value(frame: pl.DataFrame, data: bytes) -> bool:
    """Whether each key in the text that is not null has a value in the frame."""
    n_unread = count(data, b'":') - _count_values(frame)
    return not n_unread or n_unread == count(data, b'": n' if b'": ' in data[:1000] else b'":n')


def _count_values(columns: Iterable[pl.Series]) -> int:
    structs = (nameless(column) for column in columns if isinstance(column.dtype, pl.Struct))
    inner = sum(_count_values(each.struct.unnest()) for each in structs if each.struct.fields)
    return inner + sum(len(column) - column.null_count() for column in columns)


def _in_order(frame: pl.DataFrame, data: bytes) -> list[pl.Series]:
    """The first line's keys, then the rest by name. Past 32 keys, polars' own order is random."""
    first = _flat_record(json.loads(data[: data.index(b"\n")], parse_int=str))
    places = {name: place for place, name in enumerate(first)}
    return sorted(flat_columns(frame), key=lambda c: (places.get(c.name, len(places)), c.name))


def _holds(column: pl.Series, data: bytes) -> str:
    if column.dtype != pl.String:
        return "lists" if column.dtype == pl.List else "other"
    # polars turns numbers into text if one value of their key is text.
    may_be_mixed = nameless(column).head(1000).cast(pl.Float64, strict=False).count()
    key = re.escape(column.name.rpartition(".")[2].encode())
    return "other" if may_be_mixed and re.search(key + rb'": ?-?\d', data) else "strings"


def _parse_one_by_one(lines: dict[int, bytes], reading: Reading) -> dict[int, dict[str, object]]:
    """The flat record of each line that is not malformed, by its number."""
    records = {}
    for line, text in lines.items():
        try:
            records[line] = _flat_record(json.loads(text.decode()))
        except json.JSONDecodeError as error:
            reading.malformed(line, f"not valid JSON: {error.msg} (column {error.colno})")
        except RecursionError:
            reading.malformed(line, _TOO_DEEP)
        except ValueError as error:
            reading.malformed(line, str(error))
    return records


def _flat_record(record: object, prefix: str = "", depth: int = 1) -> dict[str, object]:
    """The object's values under dotted keys. ValueError if it is no object, or too deep."""
    if not isinstance(record, dict):
        raise ValueError("expected a JSON object")
    if depth > MAX_JSON_DEPTH:
        raise ValueError(_TOO_DEEP)
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flat_record(value, f"{prefix}{key}.", depth + 1))
        else:
            if isinstance(value, list):  # kept whole, but held to the same depth
                _flat_record(dict(enumerate(value)), "", depth + 1)
            flat[f"{prefix}{key}"] = value
    return flat


def _record_columns(records: list[dict[str, object]], reading: Reading) -> list[_Values]:
    """A column of text for each key that is needed."""
    by_key: dict[str, dict[int, object]] = {}
    for row, record in enumerate(records):
        for key, value in record.items():
            values = by_key.setdefault(key, {})
            if value is not None:
                values[row] = value
    parents = {key.rpartition(".")[0] for key in by_key}  # null here, an object elsewhere
    keys = [key for key, values in by_key.items() if values or key not in parents]
    request = reading.request
    keys = [*match_names(request.asked, keys).values()] if request.columns else request.wanted(keys)
    reading.check_size(len(keys), len(records))
    return [_column(key, by_key[key], len(records)) for key in dict.fromkeys(keys)]


def _column(key: str, values: dict[int, object], n_rows: int) -> _Values:
    cells: list[str | None] = [None] * n_rows
    for row, value in values.items():
        cells[row] = _as_text(value)
    types = set(map(type, values.values()))
    holds = "lists" if list in types else "strings" if types == {str} else "other"
    return _Values(pl.Series(_as_text(key), cells, pl.String if types else None), holds)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ",".join(_as_text(item) for item in value if item is not None)
    return json.dumps(value, separators=(",", ":"))
