"""Feature tables built from raw logs and reports.

`extract_NAME` is imported from the module NAME on first use, so that a model loads only its steps.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if not name.startswith("extract_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.removeprefix('extract_')}"), name)
