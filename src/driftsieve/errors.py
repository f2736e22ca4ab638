"""The error that bad input raises, and the logger that carries notes to the user."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import get_ident

# Warnings reach standard error even when logging is not configured; the command also shows info.
notes = logging.getLogger("driftsieve")


class InputError(ValueError):
    """Bad data, file or setting. The message names the place and the cause."""


@contextmanager
def muted_notes() -> Iterator[None]:
    """For work whose notes would repeat those that the user gets anyway."""
    thread = get_ident()

    def is_of_others(record: logging.LogRecord) -> bool:
        return record.thread != thread

    notes.addFilter(is_of_others)
    try:
        yield
    finally:
        notes.removeFilter(is_of_others)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    names = [str(item) for item in items]
    shown = ", ".join(map(_quoted, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def _quoted(name: str) -> str:
    """`repr` would double the backslashes of a path, which then could not be pasted."""
    return f"'{name}'" if name.isprintable() and "'" not in name else repr(name)


def no_such(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for an unknown name, with the nearest known names or else the first few."""
    known = list(known)
    near = difflib.get_close_matches(str(name), known, n=3, cutoff=0.75)
    hint = f"did you mean {listing(near)}?" if near else f"there are {listing(known, 20)}"
    return InputError(f"no {kind} {name!r}; {hint}")
