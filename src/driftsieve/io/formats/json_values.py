"""JSON objects as flat columns: by polars, or one by one where polars fails or might misread."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from driftsieve.io.limits import MAX_JSON_DEPTH
from driftsieve.io.names import nameless
from driftsieve.io.nested import flat_columns, flat_names, simple
from driftsieve.io.reading import Reading
from driftsieve.io.text.blocks import Block
from driftsieve.io.text.counting import count, counts_per_line

_KEY = re.compile(rb'"([^"]*+)" ?:')
_UNPARSED = (pl.exceptions.PolarsError, pl.exceptions.PanicException, json.JSONDecodeError)
_SAMPLE_LINES = 500
TOO_DEEP = f"JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"


class Values(NamedTuple):
    column: pl.Series
    holds: str  # what JSON had there: only "strings", "lists", or "other"


def parse_at_once(block: Block, reading: Reading) -> list[Values] | None:
    """The columns of a block with an object on every line, or None if it needs a closer look."""
    data, asked = block.data, set(reading.request.asked)
    if not data.startswith(b"{") or _keys_keep_changing(data):
        return None
    if counts_per_line(data, b"{", b"[").max() >= MAX_JSON_DEPTH:  # polars recurses unchecked
        return None
    # Finding the keys of every line takes longer than parsing, so the first lines get a try.
    for n_sampled in (_SAMPLE_LINES, None):
        with suppress(*_UNPARSED):
            schema = dict(pl.scan_ndjson(data, infer_schema_length=n_sampled).collect_schema())
            names = {key: flat_names(key, dtype) for key, dtype in schema.items()}
            reading.check_size(sum(map(len, names.values())), block.n_lines)
            if has_asked := asked and asked <= set().union(*names.values()):
                schema = {key: schema[key] for key in schema if asked.intersection(names[key])}
            if any(map(_has_nested_lists, schema.values())):
                return None
            frame = pl.read_ndjson(data, schema=schema)
            if frame.height != block.n_lines:
                return None
            if not n_sampled or has_asked or _has_every_value(frame, data):
                return [Values(simple(c), _holds(c, data)) for c in _in_order(frame, data)]
    return None


def _keys_keep_changing(data: bytes) -> bool:
    """polars takes time for every key on every line, whether the line has the key or not."""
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
    first = flat_record(json.loads(data[: data.index(b"\n")], parse_int=str))
    places = {name: place for place, name in enumerate(first)}
    return sorted(flat_columns(frame), key=lambda c: (places.get(c.name, len(places)), c.name))


def _holds(column: pl.Series, data: bytes) -> str:
    if column.dtype != pl.String:
        return "lists" if column.dtype == pl.List else "other"
    # polars turns numbers into text if one value of their key is text.
    may_be_mixed = nameless(column).head(1000).cast(pl.Float64, strict=False).count()
    key = re.escape(column.name.rpartition(".")[2].encode())
    return "other" if may_be_mixed and re.search(key + rb'": ?-?\d', data) else "strings"


def parse_one_by_one(lines: dict[int, bytes], reading: Reading) -> dict[int, dict[str, object]]:
    """The flat record of each line that is not malformed, by its number."""
    records = {}
    for line, text in lines.items():
        try:
            records[line] = flat_record(json.loads(text.decode()))
        except json.JSONDecodeError as error:
            reading.malformed(line, f"not valid JSON: {error.msg} (column {error.colno})")
        except RecursionError:
            reading.malformed(line, TOO_DEEP)
        except ValueError as error:
            reading.malformed(line, str(error))
    return records


def flat_record(record: object) -> dict[str, object]:
    """The object's values under dotted keys. ValueError if it is no object, or too deep."""
    if not isinstance(record, dict):
        raise ValueError("expected a JSON object")
    level: list[object] = [record]
    for _ in range(MAX_JSON_DEPTH):
        members = (inner.values() if isinstance(inner, dict) else inner for inner in level)
        level = [v for values in members for v in values if isinstance(v, dict | list)]  # type: ignore[attr-defined]
        if not level:
            return _flattened(record, "")
    raise ValueError(TOO_DEEP)


def _flattened(record: dict[str, object], prefix: str) -> dict[str, object]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flattened(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def record_columns(records: list[dict[str, object]], reading: Reading) -> list[Values]:
    """A column of text for each key that is needed."""
    by_key: dict[str, dict[int, object]] = {}
    for row, record in enumerate(records):
        for key, value in record.items():
            values = by_key.setdefault(key, {})
            if value is not None:
                values[row] = value
    reading.check_size(len(by_key), len(records))
    parents = {key.rpartition(".")[0] for key in by_key}  # null here, an object elsewhere
    keys = [key for key, values in by_key.items() if values or key not in parents]
    return [_column(key, by_key[key], len(records)) for key in reading.request.wanted(keys)]


def _column(key: str, values: dict[int, object], n_rows: int) -> Values:
    cells: list[str | None] = [None] * n_rows
    for row, value in values.items():
        cells[row] = _as_text(value)
    types = set(map(type, values.values()))
    holds = "lists" if list in types else "strings" if types == {str} else "other"
    return Values(pl.Series(_as_text(key), cells, pl.String if types else None), holds)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ",".join(_as_text(item) for item in value if item is not None)
    return json.dumps(value, separators=(",", ":"))
