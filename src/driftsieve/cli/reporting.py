"""The `--report` option."""

from typing import Annotated, Any

from typer import Option

Report = Annotated[
    str | None, Option(metavar="FILE.html", help="Also write a self-contained HTML report.")
]


def check_report(path: str | None) -> None:
    pass


def save_report(result: Any, path: str | None) -> None:
    pass
