"""The error that bad input raises, and the logger that carries notes to the user."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import local

# Warnings reach standard error even when logging is not configured; the command also shows info.
notes = logging.getLogger("driftsieve")


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message names the place and the cause.

    >>> import driftsieve as ds
    >>> try:
    ...     ds.fit(ds.make_drifting(100), label="lable")
    ... except ds.InputError as error:
    ...     print(error)
    no column 'lable'; did you mean 'label'?
    """


class _Diversion(logging.Filter, local):
    held: list[tuple[int, str]] | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if self.held is not None:
            self.held.append((record.levelno, record.getMessage()))
        return self.held is None


notes.addFilter(_diversion := _Diversion())


@contextmanager
def held_notes() -> Iterator[list[tuple[int, str]]]:
    """This thread's notes are not shown, but added to the list with their levels."""
    held: list[tuple[int, str]] = []
    before, _diversion.held = _diversion.held, held
    try:
        yield held
    finally:
        _diversion.held = before


def muted_notes() -> AbstractContextManager[object]:
    """For work whose notes would repeat those that the user gets anyway."""
    return held_notes()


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
