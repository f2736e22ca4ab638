"""Model files: a zip of one JSON manifest and plain arrays, with a checksum."""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from driftsieve.errors import InputError
from driftsieve.io.atomic import atomic_write, check_input
from driftsieve.io.source import check_expansion

MAX_UNPACKED_BYTES = 8 << 30
_MANIFEST = "manifest.json"
_DIGEST_BYTES = 64  # the zip's comment: SHA-256, in hex, of every byte before it
_DAMAGE = (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, EOFError, zlib.error)


def write_archive(
    path: str | os.PathLike[str],
    kind: str,
    version: int,
    content: Any,
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Equal contents give equal bytes."""
    manifest = {"format": f"driftsieve {kind}", "version": version, "content": content}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        # A bare ZipInfo has a fixed date. The manifest comes first, to mark a truncated file.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, separators=(",", ":")))
        for name, array in arrays.items():
            member = io.BytesIO()
            np.save(member, np.ascontiguousarray(array), allow_pickle=False)
            entry = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(entry, member.getvalue(), zipfile.ZIP_DEFLATED, compresslevel=1)
        archive.comment = bytes(_DIGEST_BYTES)
    body = packed.getbuffer()[:-_DIGEST_BYTES]
    with atomic_write(path) as file:
        file.write(body)
        file.write(hashlib.sha256(body).hexdigest().encode())


@contextmanager
def read_archive(
    path: str | os.PathLike[str], kind: str, newest: int
) -> Iterator[tuple[Any, dict[str, np.ndarray]]]:
    """The content and arrays. An inconsistency that the block raises is reported as damage."""
    try:
        with Path(path).open("rb") as file:
            check_input(file)
            if f'{_MANIFEST}{{"format":"driftsieve {kind}"'.encode() not in file.peek(128)[:128]:
                raise InputError(f"{path}: not a driftsieve {kind} file")
            archive = _checked_zip(file if file.seekable() else io.BytesIO(file.read()), str(path))
            first, *members = archive.infolist()
            manifest = json.loads(archive.read(first))
            if manifest["version"] > newest:
                raise InputError(
                    f"{path}: written by a newer driftsieve (format {manifest['version']}; this "
                    f"one reads up to {newest}); upgrade driftsieve"
                )
            arrays = {m.filename.removesuffix(".npy"): _array(archive.read(m)) for m in members}
        yield manifest["content"], arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from error
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged {kind} file: {error}") from error


def _checked_zip(file: BinaryIO, name: str) -> zipfile.ZipFile:
    """Little is read of a file that has been padded, and none is held in memory."""
    digest, size = hashlib.sha256(), file.seek(0, io.SEEK_END) - _DIGEST_BYTES
    if zipfile.is_zipfile(file):
        file.seek(0)
        while chunk := file.read(min(1 << 20, size - file.tell())):
            digest.update(chunk)
    if digest.hexdigest().encode() != file.read(_DIGEST_BYTES):
        raise ValueError("it is truncated or altered, for its checksum does not match")
    archive = zipfile.ZipFile(file)
    unpacked = sum(entry.file_size for entry in archive.infolist())
    check_expansion(name, unpacked, sum(entry.compress_size for entry in archive.infolist()))
    if unpacked > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
    return archive


def _array(member: bytes) -> np.ndarray:
    stream = io.BytesIO(member)
    np.lib.format.read_magic(stream)
    shape, is_transposed, dtype = np.lib.format.read_array_header_1_0(stream)
    values = memoryview(member)[stream.tell() :]
    is_plain = dtype.kind in "biuf" and not is_transposed
    if not is_plain or math.prod(shape) * dtype.itemsize != len(values):
        raise ValueError("an array is not plain numbers of its stated size")
    return np.frombuffer(values, dtype).reshape(shape).copy()
