"""The files that a command names: checked before any work, so that none is lost."""

import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

from driftsieve.errors import InputError
from driftsieve.io.atomic import check_writable, reserve_output

# By the names of the commands' parameters. `table` and `output` are both `-o`.
_OUTPUTS = ("table", "output", "report", "checkpoint")


def check_files(given: Mapping[str, Any]) -> None:
    """Refuse an output that cannot be written, and see that none takes another file's place."""
    from driftsieve.io.write import check_output

    taken = set()
    for name in _OUTPUTS:
        path = given.get(name)
        if path is None or (name, path) == ("table", "-"):
            continue
        if path == "-":
            raise InputError(f"the {name} cannot go to standard output; name a file")
        if name == "report" and not path.lower().endswith((".html", ".htm")):
            raise InputError(f"{path}: a report's name must end in .html")
        if os.path.realpath(path) in taken:
            raise InputError(f"{path}: would replace an output; name another file")
        taken.add(os.path.realpath(path))
        reserve_output(path)
        (check_output if name == "table" else check_writable)(path)


def save_report(result: Any, path: str | None) -> None:
    if path is not None:
        from driftsieve.report.page import write_report

        write_report(result, path, command=shlex.join(["driftsieve", *sys.argv[1:]]))
