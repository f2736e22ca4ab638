"""What is timed. Each module here has a list `ROWS`; see `timing/row.py` for how to write one.

Peers are imported inside the function that sets them up, so a missing one fails only its own rows.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules


@cache
def all_rows():
    modules = [import_module(f"{__name__}.{each.name}") for each in iter_modules(__path__)]
    return {row.name: row for module in modules for row in module.ROWS}
