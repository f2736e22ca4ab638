"""A chunk of a log, read by the usual readers as if they had read all that came before it.

Each chunk is prefixed with the log's header and first rows, its context. That gives every chunk the
same format, columns and types. The context's rows are dropped afterwards.
"""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from driftsieve.data.control import LINE
from driftsieve.errors import InputError
from driftsieve.io import arff, jsonl, parquet, xlsx
from driftsieve.io.blocks import count
from driftsieve.io.formats import read_frames
from driftsieve.io.reading import Reading, Request
from driftsieve.io.sandbox import is_report
from driftsieve.io.table import read_parts

_DOCUMENTS = (
    parquet.is_parquet,
    xlsx.is_xlsx,
    arff.is_arff,
    jsonl.is_json_array,
    is_report,
)


@dataclass
class Chunk:
    path: Path
    is_named: bool
    start: bytes  # of its file
    text: bytes | None  # whole records; None for a file that can only be read whole
    context: bytes = b""
    n_before: int = 0  # lines

    def tables(self, request: Request) -> Iterator[pl.DataFrame]:
        request = replace(request, mark_malformed=True)
        if self.text is None:
            yield from (table for _, table in read_parts([self.path], request))
            return
        reading = _Resumed(str(self.path), replace(request, line_column=LINE), live=True)
        reading.n_context, reading.n_before = count(self.context, b"\n"), self.n_before
        for table in read_frames(_Text(self.context + self.text), reading):  # type: ignore[arg-type]
            n_old = int((table[LINE] <= reading.n_context).sum())
            if table.height > n_old:
                yield table[n_old:].drop(LINE)


class _Text(io.BytesIO):
    def peek(self, size: int) -> bytes:
        return self.getvalue()[self.tell() :][:size]


class _Resumed(Reading):
    """Reports line numbers as in the whole file, and gives no notes, which each chunk would
    repeat.
    """

    n_context = n_before = 0

    def error(self, cause: str, line: int | None = None) -> InputError:
        return super().error(cause, line and line - self.n_context + self.n_before)

    def note(self, what: str, count: int = 0) -> None:
        pass

    def malformed(self, line: int, reason: str) -> None:
        if line > self.n_context:
            self._faults.setdefault(line, f"line {line - self.n_context + self.n_before}: {reason}")


def is_document(start: bytes) -> bool:
    """Whether a file with this start must be read whole, as Parquet must, and cannot be
    followed.
    """
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    has_cr_ends = b"\r" in start[:-1] and b"\n" not in start
    return is_utf16 or has_cr_ends or any(recognises(start) for recognises in _DOCUMENTS)
