"""Batches that wait on disk until the last one has settled the columns and their types."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from driftsieve.io.atomic import cannot_write
from driftsieve.io.source import STDIN

_HELD_BYTES = 128 << 20


def spooled(batches: Iterator[pl.DataFrame], output: str) -> "pl.DataFrame | Spool":
    """One table, if that is small. There must be a batch."""
    held, size = [], 0.0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.estimated_size()) > _HELD_BYTES:
            return Spool(chain((held.pop(0) for _ in range(len(held))), batches), output)
    return pl.concat(held, how="diagonal_relaxed")


class Spool:
    """Gives the batches once, each with every column. They wait beside the `output`."""

    def __init__(self, batches: Iterable[pl.DataFrame], output: str) -> None:
        self._empty, self._parts, self.height = pl.DataFrame(), list[Path](), 0
        try:
            beside = None if output == STDIN else Path(output).parent
            self._folder = TemporaryDirectory(".partial", ".", beside)
        except OSError as error:
            raise cannot_write(output, error) from error
        try:
            for batch in batches:
                self._add(batch, output)
        except BaseException:
            self._folder.cleanup()
            raise
        self.width = self._empty.width

    def _add(self, batch: pl.DataFrame, output: str) -> None:
        self._parts.append(part := Path(self._folder.name, str(len(self._parts))))
        try:
            batch.write_ipc(part, compression="lz4")
        except OSError as error:
            raise cannot_write(output, error) from error
        self._empty = pl.concat([self._empty, batch.clear()], how="diagonal_relaxed")
        self.height += batch.height

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with self._folder:
            for part in self._parts:
                batch = pl.read_ipc(part.read_bytes())
                part.unlink()
                yield pl.concat([self._empty, batch], how="diagonal_relaxed")
