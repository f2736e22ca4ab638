"""Checks that a method's parameters are numbers within their ranges."""

from dataclasses import fields
from numbers import Integral, Real
from types import NoneType
from typing import Any, get_args

from driftsieve.errors import InputError


def at_least(method: Any, least: float, *names: str) -> None:
    """A parameter's annotation says whether it has to be whole, and whether it may be None."""
    kinds = {each.name: each.type for each in fields(method)}
    for name in names:
        value, is_whole = getattr(method, name), kinds[name] in (int, int | None)
        if value is None and NoneType in get_args(kinds[name]):
            continue
        if not (isinstance(value, Integral if is_whole else Real) and value >= least):  # type: ignore[operator]
            kind = "a whole number" if is_whole else "a number"
            raise InputError(f"{name} must be {kind} of at least {least}, not {value!r}")


def are_chances(method: Any, *names: str) -> None:
    at_least(method, 0, *names)
    for name in names:
        if (value := getattr(method, name)) is not None and value > 1:
            raise InputError(f"{name} must be between 0 and 1, not {value!r}")
