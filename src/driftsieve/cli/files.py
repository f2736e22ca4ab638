"""The files that a command names: checked before any work, so that none is lost."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftsieve.errors import InputError

# By the names of the commands' parameters. `table` and `output` are both `-o`.
_INPUTS = ("data", "paths", "test", "model_file", "costs", "rules", "manifest", "answers", "config")
_OUTPUTS = ("table", "output", "report", "checkpoint")


def check_files(given: Mapping[str, Any]) -> None:
    """Refuse an output that cannot be written, or that would take another file's place."""
    from driftsieve.io.write import check_output, check_writable

    taken = {_real(path): "an input" for name in _INPUTS for path in _paths(given, name)}
    for name in _OUTPUTS:
        path = given.get(name)
        if path is None or (name, path) == ("table", "-"):
            continue
        if path == "-":
            raise InputError(f"the {name} cannot go to standard output; name a file")
        if name == "report" and not path.lower().endswith((".html", ".htm")):
            raise InputError(f"{path}: a report's name must end in .html")
        if role := taken.get(_real(path)):
            raise InputError(f"{path}: would replace {role}; name another file")
        if name == "table":
            check_output(path)
            _check_outside(path, _paths(given, "data") + _paths(given, "test"))
        else:
            check_writable(path)
        taken[_real(path)] = "an output"


def _check_outside(table: str, data: list[str]) -> None:
    """A folder of data stands for every table in it."""
    for folder in data:
        if _real(folder) in _real(table).parents and os.path.exists(table):  # noqa: PTH110
            raise InputError(f"{table}: would replace an input, in {folder}; name another file")


def _paths(given: Mapping[str, Any], name: str) -> list[str]:
    paths = given.get(name) or []
    return [paths] if isinstance(paths, str) else list(paths)


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def save_report(result: Any, path: str | None) -> None:
    if path is not None:
        from driftsieve.report.page import write_report

        write_report(result, path, command=shlex.join(["driftsieve", *sys.argv[1:]]))
