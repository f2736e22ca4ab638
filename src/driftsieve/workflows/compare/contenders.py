"""The methods of a comparison, each under the name of its row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from driftsieve.errors import InputError, no_such
from driftsieve.methods.bounds import AllSelector, Trivial
from driftsieve.methods.outside import OutsideSelector, ResizedSelector
from driftsieve.selection.base import Selector
from driftsieve.selection.method import Method, name_of
from driftsieve.workflows.methods import METHODS, make_method
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import Prepared

USUAL = ("auto", "genetic", "hibfs", "info-gain", "cfs")
TRIVIAL = "trivial"


def line_up(
    methods: Any,
    options: Options,
    prepared: Prepared,
    equal_size: bool,
    max_evaluations: int | None,
) -> dict[str, Method]:
    """The methods asked for, then all features and the trivial model."""
    if equal_size and options.max_features is None:
        raise InputError("--equal-size needs --max-features, which gives the size")
    wanted = _named(methods)
    if wanted.pop(TRIVIAL, TRIVIAL) != TRIVIAL or wanted.setdefault("all", "all") != "all":
        raise InputError(f"the rows 'all' and {TRIVIAL!r} are taken; choose another name")
    plain = replace(options, settings=None, checkpoint=None)
    settings = _share_out(
        options.settings or {},
        {name: make_method(replace(plain, method=each), prepared) for name, each in wanted.items()},
    )
    contenders = {}
    for name, each in wanted.items():
        own = {"max_evaluations": max_evaluations} if max_evaluations is not None else {}
        method = make_method(replace(plain, method=each, settings=own | settings[name]), prepared)
        if equal_size and isinstance(method, Selector) and not isinstance(method, AllSelector):
            shared = {key: getattr(method, key) for key in Method().get_params()}
            method = ResizedSelector(selector=method, **shared)
        contenders[name] = method
    return contenders | {TRIVIAL: Trivial()}


def _named(methods: Any) -> dict[str, Any]:
    """A dict as it is. In a list or text, `ROW=METHOD` names a row and `*` is every method."""
    if isinstance(methods, Mapping):
        return {str(name): _as_method(method) for name, method in methods.items()}
    if isinstance(methods, str):
        methods = [name for name in methods.split(",") if name.strip()]
    named: dict[str, Any] = {}
    for method in methods if isinstance(methods, list | tuple) else [methods]:
        if isinstance(method, str):
            row, _, name = (part.strip() for part in method.rpartition("="))
            entries = {row or name_of(name): name_of(name)}
            if name == "*":
                entries = {each: each for each in METHODS}
            for row, name in entries.items():
                if named.setdefault(row, name) != name:
                    raise InputError(f"two methods are named {row!r}")
        else:
            row = name_of(method)
            n_alike = sum(name.partition(" ")[0] == row for name in named)
            named[f"{row} {n_alike + 1}" if n_alike else row] = _as_method(method)
    return named


def _as_method(method: Any) -> Any:
    if isinstance(method, str | Method):
        return method
    if not (hasattr(method, "fit") and hasattr(method, "get_support")):
        raise InputError(f"a method is a name or has fit and get_support, unlike {method!r}")
    return OutsideSelector(selector=method)


def _share_out(
    settings: Mapping[str, Any], methods: dict[str, Method]
) -> dict[str, dict[str, Any]]:
    """`ROW.NAME` goes to that row, and wins over a bare `NAME`, which goes to all that have it."""
    known = {row: method.get_params(deep=False) for row, method in methods.items()}
    shares: dict[str, dict[str, Any]] = {row: {} for row in methods}
    for key in sorted(settings, key=lambda key: "." in key):
        row, _, name = key.rpartition(".")
        name = name.replace("-", "_")
        if row and row not in methods:
            raise no_such("compared method", row, methods)
        takers = [row] if row else [row for row in methods if name in known[row]]
        if not takers:
            raise no_such("parameter", name, sorted(set().union(*known.values())))
        for row in takers:
            shares[row][name] = settings[key]
    return shares
