"""Everything the command prints. Text from users' data is never markup or a terminal escape."""

import json
import logging
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from driftsieve.display import printable
from driftsieve.errors import InputError


@contextmanager
def writing_out() -> Iterator[None]:
    """Ignore a closed pipe, as after `head`, and report any other failure to write."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"standard output: cannot write: {error.strerror}") from error


def say(line: object = "") -> None:
    with writing_out():
        print(printable(line))


def say_list(title: str, lines: Sequence[str], most: int | None = None) -> None:
    """Print a titled list as a paragraph, or nothing if it is empty."""
    if lines:
        say(title)
        for line in lines[:most]:
            say(f"  {line}")
        _end_paragraph(len(lines[most:]) if most else 0)


def say_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], most: int | None = None
) -> None:
    """Aligned columns: the first to the left, the others to the right unless they hold prose."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows[:most])]
    columns = list(zip(*lines, strict=True))
    widths = [max(map(len, column)) for column in columns]
    is_text = [any(cell[:1].isalpha() and cell != "n/a" for cell in cells[1:]) for cells in columns]
    is_text[0] = True
    for line in lines:
        cells = zip(line, widths, is_text, strict=True)
        say("  " + "  ".join(c.ljust(w) if text else c.rjust(w) for c, w, text in cells).rstrip())
    _end_paragraph(len(rows) + 1 - len(lines))


def _end_paragraph(n_more: int) -> None:
    if n_more:
        say(f"  and {n_more:,} more, which --json lists")
    say()


def say_json(result: Mapping[str, Any]) -> None:
    with writing_out():
        print(json.dumps(_plain(result), allow_nan=False, default=str))


def _plain(value: Any) -> Any:
    """JSON's own types, with null for an undefined figure."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class NoteHandler(logging.Handler):
    """Writes the library's notes to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)
