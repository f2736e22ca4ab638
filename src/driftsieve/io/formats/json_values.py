"""Parsed JSON objects as flat columns: the slow path, for what polars cannot take."""

import json
from typing import NamedTuple

import polars as pl

from driftsieve.io.limits import MAX_JSON_DEPTH
from driftsieve.io.reading import Reading

TOO_DEEP = f"JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"


class Values(NamedTuple):
    column: pl.Series
    holds: str  # what JSON had there: only "strings", "lists", or "other"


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
