"""Outputs that are written whole or not at all, and never in the place of an input."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from driftsieve.errors import InputError


class Overwrite(Exception):
    """A command is about to read a file that it would later replace.

    This is not an InputError, so that code which skips unreadable files cannot swallow it.
    """


# The files that the running command will replace, by device and inode: no path can disguise one.
reserved_outputs: dict[tuple[int, int], str] = {}


def reserve_output(path: str) -> None:
    """From now on `check_input` refuses the file at `path`."""
    with suppress(OSError):  # most often there is none yet
        status = Path(path).stat()
        reserved_outputs[status.st_dev, status.st_ino] = path


def check_input(file: IO[bytes]) -> None:
    """Refuse a file that has just been opened, if an output is to replace it."""
    with suppress(OSError):  # a stand-in for standard input has no descriptor
        status = os.fstat(file.fileno())
        if output := reserved_outputs.get((status.st_dev, status.st_ino)):
            raise Overwrite(f"{output}: would replace an input; name another file")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a place where no file can be made."""
    target = Path(os.path.realpath(path))  # Path.resolve raises on a loop of links
    if os.path.isdir(target):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise InputError(f"{path}: cannot write: it is a folder")
    if not os.path.isdir(target.parent):  # noqa: PTH112
        raise InputError(f"{path}: cannot write: there is no folder {Path(path).parent}")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise InputError(f"{path}: cannot write: permission denied")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that replaces `path`, with its permissions, only if the block ends without error."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.partial")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: cannot write: it is not a regular file")
        with partial.open("xb") as file:
            with suppress(OSError):  # a new file, or a file system without permissions
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def cannot_write(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError(f"{path}: cannot write: {error.strerror or error}")
