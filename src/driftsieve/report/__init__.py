"""Results as self-contained HTML pages."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """On demand, so that the command starts without the templates' libraries."""
    if name != "write_report":
        raise AttributeError(name)
    return import_module("driftsieve.report.page").write_report
