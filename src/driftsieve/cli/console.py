"""Everything the command prints. Text from users' data is never markup or a terminal escape."""

import json
import logging
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from driftsieve.display import printable


def say(line: object = "") -> None:
    print(printable(line))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: the first to the left, the others to the right unless they hold prose."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    columns = list(zip(*lines, strict=True))
    widths = [max(map(len, column)) for column in columns]
    is_text = [any(cell[:1].isalpha() and cell != "n/a" for cell in cells[1:]) for cells in columns]
    is_text[0] = True
    for line in lines:
        cells = zip(line, widths, is_text, strict=True)
        print("  " + "  ".join(c.ljust(w) if text else c.rjust(w) for c, w, text in cells).rstrip())


def say_json(result: Mapping[str, Any]) -> None:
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
