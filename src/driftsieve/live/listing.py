"""The files that the watched paths stand for at this moment."""

import glob
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from driftsieve.io.folders import TABLE_NAME, natural_order
from driftsieve.io.source import is_side_file

_STAMP = r"[._-]\d[\d:._T-]*"
_PACKED_ENDINGS = (".gz", ".bz2", ".xz", ".zip")
_PACKED = f"({'|'.join(map(re.escape, _PACKED_ENDINGS))})?"
_ARCHIVE_DAYS = 31
_RECENT_SECONDS = 7200
_SCAN_SHARE = 0.05  # of the time, at most, goes on listing a large archive


class FileInfo(NamedTuple):
    path: Path
    root: str  # the watched path that it belongs to
    is_named: bool  # the user named it or its log; else it was found in a folder
    may_start: bool  # otherwise it is read only if it continues a known log
    inode: tuple[int, int] = (0, 0)
    signature: str = ""  # changes with any change to the file
    size: int = 0
    changed: float = 0  # when it was last written to, or moved here

    @property
    def age(self) -> float:
        return abs(time.time() - self.changed)

    @property
    def is_packed(self) -> bool:
        return self.path.suffix in _PACKED_ENDINGS

    @property
    def series(self) -> str:
        """What a log has in common with its rotations."""
        return self.root if self.is_named else f"{self.root}/{self.path.name.partition('.')[0]}"

    def now(self, status: os.stat_result) -> "FileInfo":
        return self._replace(
            inode=(status.st_dev, status.st_ino),
            signature=f"{status.st_ino:x}.{status.st_size:x}.{status.st_ctime_ns:x}",
            size=status.st_size,
            changed=status.st_ctime,
        )


class Listing:
    """Lists the watched files. New paths are added to `since`, and our own files, `ours`,
    skipped.
    """

    def __init__(self, paths: Sequence[Path], since: dict[str, int], ours: Sequence[Path]) -> None:
        self._paths, self._since = paths, since
        self._ours = {os.path.realpath(path) for path in ours}
        self._files: list[FileInfo] = []
        self._next_scan = 0.0
        for path in paths:
            written = path.stat().st_mtime_ns if path.is_file() else time.time_ns()
            since.setdefault(str(path), written)

    def files(self, is_thorough: bool) -> list[FileInfo]:
        """In the order of their names. Between scans, only recent ones are looked at."""
        began = time.monotonic()
        if is_thorough or began >= self._next_scan:
            listed = {found.inode: found for path in self._paths for found in self._scan(path)}
            self._files = sorted(listed.values(), key=lambda found: natural_order(found.path))
            self._next_scan = began + (time.monotonic() - began) / _SCAN_SHARE
            return list(self._files)
        looked = (_looked_at(f) if f.age < _RECENT_SECONDS else f for f in self._files)
        return list(filter(None, looked))

    def _scan(self, root: Path) -> Iterator[FileInfo]:
        found = self._below(root) if root.is_dir() else self._rotations(root)
        return filter(None, map(_looked_at, found))

    def _below(self, root: Path) -> Iterator[FileInfo]:
        visited = set(self._ours)
        # Zeek's `current` is a link to the folder that it writes in.
        for folder, inner, names in os.walk(root, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                inner.clear()
                continue
            visited.add(real)
            inner[:] = [name for name in inner if not is_side_file(Path(name))]
            for name in names:
                is_ours = f"{real}{os.sep}{name}" in self._ours
                if TABLE_NAME.search(name) and not is_side_file(Path(name)) and not is_ours:
                    yield FileInfo(Path(folder, name), str(root), False, True)

    def _rotations(self, file: Path) -> Iterator[FileInfo]:
        """The file, and those that it may have become. Older rotations are not wanted."""
        stem, dot, ending = file.name.partition(".")
        own, rest = re.escape(stem), re.escape(dot + ending)
        rotated = re.compile(f"{own}({rest}({_STAMP})?|{_STAMP}{rest}){_PACKED}")
        folders = [file.parent]
        if file.parent.name == "current":  # Zeek moves its logs to a folder for each day
            folders += sorted(file.parent.parent.glob("????-??-??"))[-_ARCHIVE_DAYS:]
        for folder in folders:
            for path in folder.glob(f"{glob.escape(stem)}*"):
                with suppress(OSError):  # it may be on its way elsewhere
                    if path != file and os.path.realpath(path) not in self._ours:
                        is_recent = path.stat().st_mtime_ns >= self._since[str(file)]
                        may_start = is_recent and bool(rotated.fullmatch(path.name))
                        yield FileInfo(path, str(file), True, may_start)
        yield FileInfo(file, str(file), True, True)


def _looked_at(found: FileInfo) -> FileInfo | None:
    try:
        status = found.path.stat()
    except OSError:  # rotation has taken it away
        return None
    return found.now(status) if stat.S_ISREG(status.st_mode) and status.st_size else None
