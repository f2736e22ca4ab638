"""Dataclasses of arrays to a model file and back, led by their type annotations.

A field that has a default may be absent from a file, so adding one breaks no older file.
"""

import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from driftsieve.errors import InputError
from driftsieve.extract.step import Step, step_class
from driftsieve.io.archive import read_archive, write_archive
from driftsieve.models.base import Model, expect

Stored = TypeVar("Stored")
_type_hints: Any = cache(get_type_hints)


def write_object(path: str | os.PathLike[str], value: Any, version: int) -> None:
    arrays: dict[str, np.ndarray] = {}
    write_archive(path, "model", version, _flatten(value, "", arrays), arrays)


def read_object(
    path: str | os.PathLike[str], kind: type[Stored], newest: int, migrate: Callable[..., None]
) -> Stored:
    """`migrate` brings the content of an older file up to date, given it and the arrays."""
    with read_archive(path, "model", newest) as (content, arrays):
        migrate(content, arrays)
        value: Any = _build(content, kind, arrays)
        value.check()
    return value


def _stored_fields(value: Any) -> list[str]:
    return [each.name for each in fields(value) if each.metadata.get("stored", True)]


def _flatten(value: Any, place: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON's types. An array moves to `arrays`, and its name there stands in for it."""
    if isinstance(value, np.ndarray):
        arrays[place.lstrip("/")] = value
        return place.lstrip("/")
    if isinstance(value, Model) and value.kind is None:
        raise InputError(
            "a detector that holds a scikit-learn classifier cannot be saved, since model files "
            "hold no code; fit it with a named model"
        )
    if is_dataclass(value):
        kind: dict[str, Any] = {"kind": value.kind} if isinstance(value, Model | Step) else {}
        parts = {name: getattr(value, name) for name in _stored_fields(value)}
        return kind | _flatten(parts, place, arrays)
    if isinstance(value, dict):
        return {key: _flatten(item, f"{place}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_flatten(item, f"{place}/{at}", arrays) for at, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _build(content: Any, kind: Any, arrays: dict[str, np.ndarray]) -> Any:
    if kind is Any:
        return content
    if kind is np.ndarray:
        return arrays[content]
    if isinstance(kind, UnionType):  # always `something | None`
        (present,) = set(get_args(kind)) - {NoneType}
        return None if content is None else _build(content, present, arrays)
    if kind is Model:
        if content["kind"] not in Model.kinds:
            raise ValueError(f"this driftsieve knows no model of kind {content['kind']!r}")
        kind = Model.kinds[content["kind"]]
    if kind is Step:
        kind = step_class(content["kind"])
    if is_dataclass(kind):
        hints = _type_hints(kind)
        present = [name for name in _stored_fields(kind) if name in content]
        parts = {name: _build(content[name], hints[name], arrays) for name in present}
        return kind(**parts)  # type: ignore[operator]
    expect(isinstance(content, int | float if kind is float else get_origin(kind) or kind), "types")
    if get_origin(kind) is dict:
        return {key: _build(item, get_args(kind)[1], arrays) for key, item in content.items()}
    if kind == list[str]:  # a vocabulary is too long to build item by item
        expect(set(map(type, content)) <= {str}, "types")
    elif get_origin(kind) is list:
        return [_build(item, get_args(kind)[0], arrays) for item in content]
    return content
