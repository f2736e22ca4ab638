"""Work that is done file by file, here or on the workers of a Dask cluster."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from driftsieve.cluster import Cluster, Shared, worker_address
from driftsieve.errors import InputError
from driftsieve.io.atomic import check_input
from driftsieve.io.source import NamedPath, Source

Result = TypeVar("Result")

_TASK_BYTES = 16 << 20  # small files share a task, since each has a fixed cost
_TASKS_PER_THREAD = 4
_PIECE_BYTES = 2 << 20  # of the files on disk; the results of so much are fetched at a time
_HEAD_BYTES = 4096


def map_files(
    work: Callable[[Source], Iterator[Result]], paths: Sequence[Source], cluster: Cluster | None
) -> Iterator[Iterator[Result]]:
    """For each file, what `work` yields, which must be used up before the next file's.

    A cluster works some files ahead, but results, notes and errors come in the same order.
    """
    if cluster is None:
        return map(work, paths)
    results = cluster.in_order(_of_files, Shared(work), _tasks(paths, cluster.n_threads))
    return (takewhile(lambda result: result is not _EndOfFile, results) for _ in paths)


class _EndOfFile:
    """A mark that is still itself after its way from a worker."""


@dataclass(frozen=True)
class _File:
    """What the client found at a path. A log may grow afterwards."""

    path: NamedPath
    size: int
    checksum: int | None  # of its head; None if it cannot be opened, which the reader will say

    @classmethod
    def find(cls, path: Source) -> "_File":
        named = NamedPath(os.fspath(path), os.fspath(Path(path).absolute()))
        with suppress(OSError), Path(path).open("rb") as file:
            check_input(file)
            size = os.fstat(file.fileno()).st_size
            return cls(named, size, zlib.crc32(file.read(min(size, _HEAD_BYTES))))
        return cls(named, 0, None)

    def check(self) -> None:
        """On a worker: refuse to read another file in its place."""
        if self.checksum is None:
            return
        try:
            with Path(self.path).open("rb") as file:
                is_whole = os.fstat(file.fileno()).st_size >= self.size
                if is_whole and zlib.crc32(file.read(min(self.size, _HEAD_BYTES))) == self.checksum:
                    return
            cause = "it has other content there"
        except OSError as error:
            cause = error.strerror or str(error)
        raise InputError(
            f"{self.path.name}: the Dask worker at {worker_address()} cannot read "
            f"{self.path.location}: {cause}. Every worker needs the same files at the same paths"
        )


def _tasks(paths: Sequence[Source], n_threads: int) -> Iterator[tuple[list[_File], int]]:
    """The files of each task, and the number of pieces for its results."""
    files = list(map(_File.find, paths))
    most = min(_TASK_BYTES, sum(file.size for file in files) / (_TASKS_PER_THREAD * n_threads))
    start = size = 0
    for end, file in enumerate(files, 1):
        size += file.size
        if size >= most or end == len(files):
            yield files[start:end], 1 + size // _PIECE_BYTES
            start, size = end, 0


def _of_files(work: Callable[[Source], Iterator[Any]], files: list[_File]) -> Iterator[Any]:
    for file in files:
        file.check()
        yield from work(file.path)
        yield _EndOfFile
