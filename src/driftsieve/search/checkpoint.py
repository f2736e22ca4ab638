"""A checkpoint holds every figure measured so far.

A strategy's proposals follow from its seed and the figures it is told. So a search that starts
again replays itself from these figures, at no cost, up to where it stopped: no strategy, the
user's own included, has any state to save.

The file is a log. Its first line names the run, and each later line adds a batch of figures under
a checksum. Saving costs one short write however long the run, and never touches what is saved
already. A line that was cut off or damaged is passed over, and its figures are measured again.
"""

import hashlib
import json
import os
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError, notes
from driftsieve.io.atomic import atomic_write, cannot_write
from driftsieve.io.write import check_writable

FORMAT_VERSION = 2
_MARK = b"driftsieve checkpoint "
# These parameters change how a run goes, never what it finds.
CIRCUMSTANCES = ("budget", "checkpoint", "client", "n_jobs", "verbose")


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], settings: Mapping[str, Any]) -> None:
        """`settings` identifies the run; a file from a run with other settings is refused."""
        check_writable(path)
        self.path, self._lock = Path(path), threading.Lock()
        self._sections: dict[str, dict[str, Any]] = defaultdict(dict)
        self._prefix = ""  # of the sections, if the file also has figures of other rows
        identity = {name: digest(value) for name, value in settings.items()}
        if self.path.is_file() and self.path.stat().st_size:
            self._read(identity)
        else:
            with atomic_write(path) as file:
                file.write(_MARK + _to_line({"format": FORMAT_VERSION, "settings": identity}))

    def section(self, name: str) -> dict[str, Any]:
        """What has been saved under this name, by key."""
        return self._sections[self._prefix + name]

    def add(self, name: str, entries: Mapping[str, Any]) -> None:
        """Save values of JSON's types."""
        name = self._prefix + name
        self._sections[name].update(entries)
        try:
            with self._lock, self.path.open("ab") as file:
                file.write(b"\n" + _to_line([name, entries]))  # ends a line that was cut off
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def _read(self, identity: dict[str, str]) -> None:
        try:
            with self.path.open("rb") as file:
                if file.read(len(_MARK)) != _MARK:
                    raise self._refusal("not a driftsieve checkpoint", "name another file")
                self._require_same(identity, _from_line(file.readline()))
                for name, entries in filter(None, map(_from_line, file)):
                    self._sections[name].update(entries)
        except OSError as error:
            raise InputError(f"{self.path}: cannot read: {error.strerror}") from error

    def _require_same(self, identity: dict[str, str], header: Any) -> None:
        if not isinstance(header, dict) or not isinstance(header.get("format"), int):
            raise self._refusal("this checkpoint is damaged")
        if header["format"] > FORMAT_VERSION:
            cause = f"this checkpoint has format {header['format']}, from a newer driftsieve"
            raise self._refusal(cause, "upgrade, or name another file")
        saved = header["settings"]
        # Format 1 hashed tables differently, so a mismatch may still be the same table.
        if header["format"] == 1 and saved.pop("data", None) != identity.get("data"):
            self._prefix = f"{identity.get('data')} "
        # Settings that only one run has are ignored, since the method then differs too.
        if differing := [name for name, own in identity.items() if saved.get(name, own) != own]:
            raise self._refusal(f"this checkpoint is from a run with other {', '.join(differing)}")
        if self._prefix:
            notes.warning(
                "%s: begun on other rows, or an older reading of these; those figures are not used",
                self.path,
            )

    def _refusal(self, cause: str, remedy: str = "delete it or name another file") -> InputError:
        return InputError(f"{self.path}: {cause}; {remedy}")


def _to_line(record: Any) -> bytes:
    text = json.dumps(record, separators=(",", ":")).encode()
    return b"%08x %s" % (zlib.crc32(text), text)


def _from_line(line: bytes) -> Any:
    checksum, _, text = line.rstrip().partition(b" ")
    return json.loads(text) if text and checksum == b"%08x" % zlib.crc32(text) else None


def digest(value: Any) -> str:
    """A short hash of a setting, which is the same in every process.

    It includes the class names of dataclasses and estimators, so renaming one invalidates
    checkpoints.
    """
    return hashlib.sha256(repr(_spelled_out(value)).encode()).hexdigest()[:16]


def _spelled_out(value: Any) -> Any:
    """A stable form to hash. A plain `repr` holds addresses, abridges arrays and confuses
    lambdas.
    """
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, Dataset):
        return value.fingerprint()
    if isinstance(value, list | tuple | np.ndarray):
        return [_spelled_out(item) for item in value]
    if isinstance(value, Mapping):
        return _spelled_out(list(value.items()))
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, FunctionType):
        if str(value.__module__).startswith("driftsieve."):
            return "built in"  # a metric's name tells it; its bytecode changes with each release
        return _spelled_out([value.__code__, value.__defaults__])
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _spelled_out(value.co_consts)
    if isinstance(value, partial):
        return _spelled_out([value.func, value.args, value.keywords])
    if not isinstance(value, type):
        if hasattr(value, "get_params"):
            own = value.get_params(deep=False).items()
            return type(value).__name__, _spelled_out([p for p in own if p[0] not in CIRCUMSTANCES])
        if is_dataclass(value):
            return type(value).__name__, _spelled_out(
                [getattr(value, f.name) for f in fields(value)]
            )
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))
