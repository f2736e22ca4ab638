"""A result, put into its template."""

import hashlib
import os
import platform
from base64 import b64encode
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from driftsieve import __version__
from driftsieve.detector.detector import Detector
from driftsieve.display import Displayed
from driftsieve.errors import InputError
from driftsieve.io.atomic import atomic_write
from driftsieve.report import adaptation, cautions, charts, tables, views, words

_LIBRARIES = ("numpy", "scipy", "numba", "polars", "scikit-learn")


def write_report(result: Any, path: str | os.PathLike[str], *, command: str | None = None) -> None:
    """Write a result as one HTML page, which runs no script and loads nothing.

    `result` is a detector, or what `evaluate`, `drift`, `replay`, `compare`, `select` or `audit`
    returned. The page shows `command` as the way to repeat it.

    >>> from pathlib import Path
    >>> import driftsieve as ds
    >>> ds.write_report(ds.audit(ds.make_drifting(500), time="seen"), "audit.html")
    >>> Path("audit.html").read_text("utf-8")[:15]
    '<!doctype html>'
    """
    if not isinstance(result, Displayed):
        raise InputError(
            "a report takes a detector or the result of evaluate, drift, replay, compare, select "
            f"or audit, not a {type(result).__name__}"
        )
    page = _render(result, "page.html", command).encode()
    with atomic_write(path) as file:
        file.write(page)


def notebook_html(result: Displayed) -> str:
    """The answer, with the rest of the report folded away beneath it."""
    return _render(result, "notebook.html", None)


def _render(result: Displayed, frame: str, command: str | None) -> str:
    if command is None and isinstance(result, Detector):
        command = words.fit_call(result)
    template = _environment().get_template(f"{type(result).__name__.lower()}.html")
    return template.render(result=result, frame=frame, command=command)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=words.as_text,
        undefined=StrictUndefined,
    )
    environment.filters |= words.FILTERS
    style = environment.get_template("style.css").render()
    versions = {"driftsieve": __version__, "Python": platform.python_version()}
    environment.globals |= {
        "adaptation": adaptation,
        "cautions": cautions,
        "charts": charts,
        "tables": tables,
        "views": views,
        "style_hash": b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        "versions": versions | {name: version(name) for name in _LIBRARIES},
    }
    return environment
