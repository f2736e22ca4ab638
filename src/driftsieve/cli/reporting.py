"""The `--report` option."""

import shlex
import sys
from typing import Annotated, Any

from typer import Option

from driftsieve.errors import InputError

Report = Annotated[
    str | None, Option(metavar="FILE.html", help="Also write a self-contained HTML report.")
]


def check_report(path: str | None) -> None:
    """Refuse, before any work, a place that cannot be written or a name that data might have."""
    if path is None:
        return
    from driftsieve.io.write import check_writable

    if not path.lower().endswith((".html", ".htm")):
        raise InputError(f"{path}: a report's name must end in .html")
    check_writable(path)


def save_report(result: Any, path: str | None) -> None:
    if path is not None:
        from driftsieve.report import write_report

        write_report(result, path, command=shlex.join(["driftsieve", *sys.argv[1:]]))
