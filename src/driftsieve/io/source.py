"""A file or standard input as a stream of decompressed bytes."""

import bz2
import io
import lzma
import os
import re
import signal
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from isal import igzip, isal_zlib

from driftsieve.errors import InputError, listing
from driftsieve.io.atomic import check_input
from driftsieve.io.limits import FREE_EXPANSION_BYTES, MAX_DOCUMENT_BYTES, MAX_EXPANSION

Source = str | os.PathLike[str]
STDIN = "-"

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": igzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
}
DAMAGE: Any = (OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_HIDDEN = (".", "__MACOSX", "~$", "_SUCCESS", "_metadata", "_common_metadata")
_NOTES = re.compile(r"readme|licen[cs]e|.*\.(md|pdf|html?|names)$", re.IGNORECASE)


@dataclass(frozen=True)
class NamedPath:
    """A file as the user named it, for a process that has another working directory."""

    name: str
    location: str

    def __fspath__(self) -> str:
        return self.location


def source_name(path: Source) -> str:
    """What messages call this source."""
    if isinstance(path, NamedPath):
        return path.name
    return "standard input" if path == STDIN else os.fspath(path)


def is_side_file(path: PurePosixPath | Path) -> bool:
    """Whether a path inside a folder or archive is hidden or is documentation."""
    return any(part.startswith(_HIDDEN) for part in path.parts) or bool(_NOTES.match(path.name))


@contextmanager
def open_bytes(path: Source) -> Iterator[io.BufferedReader]:
    """The content of a plain, gzip, bzip2, xz or one-file zip file, told apart by its first bytes.

    Reading raises InputError if the file is damaged or expands past the limit.
    """
    if hasattr(signal, "siginterrupt"):  # polars sets reads to resume, so Ctrl-C would not end one
        signal.siginterrupt(signal.SIGINT, True)
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(Path(path).open("rb"))
            check_input(file)
            stream = _decompressed(file, source_name(path), stack)
        except (*DAMAGE, RuntimeError) as error:  # zipfile's error for a password or odd method
            raise _unreadable(source_name(path), error) from error
        yield stream


def read_document(stream: io.BufferedReader, name: str) -> bytes:
    """All of a stream whose format cannot be read piece by piece."""
    return joined(iter(lambda: stream.read(1 << 20), b""), name)


def joined(chunks: Iterable[bytes], name: str) -> bytes:
    content = io.BytesIO()
    for chunk in chunks:
        content.write(chunk)
        if content.tell() > MAX_DOCUMENT_BYTES:
            raise InputError(f"{name}: larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    return content.getvalue()


def _decompressed(file: Any, name: str, stack: ExitStack) -> io.BufferedReader:
    if not hasattr(file, "peek"):
        file = io.BufferedReader(_Metered(file, name))
    magic = file.peek(10)
    for pattern, decompressor in _DECOMPRESSORS.items():
        if re.match(pattern, magic):
            unpacked = _Unpacked(file, name, decompressor)
            return stack.enter_context(io.BufferedReader(unpacked))
    if magic.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(file))
        members = archive.namelist()
        if "xl/workbook.xml" in members or any(each.endswith(".npy") for each in members[:1]):
            file.seek(0)
            return file
        member = _only_table(archive, name)
        check_expansion(name, member.file_size, member.compress_size)
        return io.BufferedReader(_Metered(stack.enter_context(archive.open(member)), name))
    return file


def _only_table(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not is_side_file(PurePosixPath(member.filename))
    ]
    if len(members) != 1:
        held = listing(member.filename for member in members) or "none"
        raise InputError(f"{name}: a zip file must hold one table, but holds {held}; unpack it")
    return members[0]


def check_expansion(name: str, n_bytes: int, n_packed: int) -> None:
    """Refuse a decompression bomb."""
    if n_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * n_packed):
        raise InputError(
            f"{name}: decompresses to over {FREE_EXPANSION_BYTES >> 20} MiB and over"
            f" {MAX_EXPANSION} times its size, which is the limit; if genuine, store it unpacked"
        )


def _unreadable(name: str, error: Exception) -> InputError:
    return InputError(f"{name}: cannot read: {getattr(error, 'strerror', None) or error}")


class _Metered(io.RawIOBase):
    """Counts the bytes that pass, and reports damage as an InputError."""

    def __init__(self, inner: Any, name: str) -> None:
        self._inner, self._name = inner, name
        self.n_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            n_read: int = self._inner.readinto(memoryview(buffer)[: 1 << 20])
        except DAMAGE as error:
            raise _unreadable(self._name, error) from error
        self.n_bytes += n_read
        return n_read


class _Unpacked(_Metered):
    """A compressed file's content, held to the limit on expansion."""

    def __init__(self, file: Any, name: str, decompressor: Callable[[Any], Any]) -> None:
        self._file, self._decompressor = file, decompressor
        self._packed = _Metered(file, name)
        self._may_probe = file.seekable()
        super().__init__(decompressor(self._packed), name)

    def readinto(self, buffer: Any) -> int:
        n_read = super().readinto(buffer)
        check_expansion(self._name, self.n_bytes, self._packed.n_bytes)
        if self._may_probe and self.n_bytes > MAX_EXPANSION * self._packed.n_bytes:
            self._may_probe = False
            self._probe()
        return n_read

    def _probe(self) -> None:
        """Decompress up to the limit and discard it, so that a bomb is refused before any
        parsing.
        """
        position = self._file.tell()
        self._file.seek(0)
        probe = _Unpacked(self._file, self._name, self._decompressor)
        probe._may_probe = False
        while probe.n_bytes <= FREE_EXPANSION_BYTES and probe.read(1 << 20):
            pass
        self._file.seek(position)
