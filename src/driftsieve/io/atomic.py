"""Outputs that are written whole or not at all."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from driftsieve.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that replaces `path`, with its permissions, only if the block ends without error."""
    target = Path(path).resolve()
    stem = f".{target.name[:50]}"
    partial = target.with_name(f"{stem}.{os.getpid()}.{secrets.token_hex(4)}.partial")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: cannot write: it is not a regular file")
        for other in target.parent.glob(f"{glob.escape(stem)}.*.????????.partial"):
            _remove_if_abandoned(other)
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


def _remove_if_abandoned(partial: Path) -> None:
    """Its writer was killed: no process has that number now, or one that started later has."""
    import psutil

    with suppress(OSError, ValueError, psutil.Error):
        writer = int(partial.name.split(".")[-3])
        slack = 2  # seconds; a process's start is known only roughly
        if (
            not psutil.pid_exists(writer)
            or psutil.Process(writer).create_time() > partial.stat().st_mtime + slack
        ):
            partial.unlink()
