"""The parts of a Cuckoo 2 or CAPE report that are read.

The structs name every such field. The decoder skips the rest without building it, which is where
the speed comes from, and why the sandbox's scores can never become features. A `Raw` field stays
undecoded until a feature needs it.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from driftsieve.errors import InputError

HASHES = ("sha256", "sha1", "md5")
JSON_NAME = re.compile(r"(.*\.json)(\.(gz|xz|bz2|zip))?", re.IGNORECASE)

_NULL = Raw(b"null")
_SECTION = re.compile(
    rb'"(?:behavior|info|statistics|target|CAPE|signatures|procmemory|static|dropped)"\s*:\s*[{\[]'
)
_SECOND_RECORD = re.compile(rb"\}\s*\n\{")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Call(Struct, gc=False):
    api: str
    category: str | None = None
    repeated: int = 0  # CAPE folds identical calls into one record
    status: Any = True
    arguments: Raw = _NULL
    # Cuckoo's fields, and CAPE's for the same.
    tid: int | str | None = None
    time: float | None = None
    thread_id: int | str | None = None
    timestamp: str | None = None


class Process(Struct):
    calls: list[Call] = []
    first_seen: float | str | None = None


class _CallCount(Struct):
    name: str
    count: int


class Behavior(Struct):
    processes: list[Process] = []
    apistats: dict[str, dict[str, int]] = {}
    summary: dict[str, Any] = {}

    def totals(self) -> Counter[str]:
        """The sandbox's own counts of calls, which stay whole when a trace is cut or stripped."""
        totals: Counter[str] = Counter()
        for per_process in self.apistats.values():
            totals.update(per_process)
        for total in msgspec.convert(self.summary.get("api_calls", []), list[_CallCount]):
            totals[total.name] += total.count if total.count >= 0 else 1  # -1: called, not counted
        return totals


class File(Struct):
    name: str | list[str] | None = None
    sha256: str | None = None
    sha1: str | None = None
    md5: str | None = None
    size: int | None = None
    type: str | None = None
    strings: Raw = _NULL

    @property
    def names(self) -> list[str]:
        return [self.name] if isinstance(self.name, str) else self.name or []


class _Target(Struct):
    file: File | None = None


class Document(Struct):
    behavior: Behavior | None = None
    target: _Target | None = None
    dropped: list[File] | None = None
    strings: Raw = _NULL
    network: Raw = _NULL
    signatures: Raw = _NULL
    data: "Document | None" = None  # the REST API's envelope

    @property
    def sample(self) -> File:
        return (self.target and self.target.file) or File()

    @property
    def hashes(self) -> dict[str, str]:
        digests = {kind: getattr(self.sample, kind) or "" for kind in HASHES}
        return {kind: digest.lower() for kind, digest in digests.items() if digest.isalnum()}


def decode(content: bytes | bytearray) -> Document:
    try:
        document = msgspec.json.decode(content, type=Document)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # Python writes NaN and unpaired surrogates, which strict JSON forbids. A sample must not
        # escape analysis by naming a file with one.
        text = json.dumps(json.loads(content, parse_constant=lambda _: None), ensure_ascii=False)
        text = _SURROGATE.sub(lambda found: rf"\\u{ord(found[0]):x}", text)
        document = msgspec.json.decode(text, type=Document)
    document = document.data or document
    if document.behavior is None and document.target is None:
        raise InputError("unknown report layout: neither a Cuckoo 2 nor a CAPE report")
    return document


def is_notice(api: str) -> bool:
    """The monitor logs its own notices, such as `__exception__`, among the calls."""
    return api.startswith("__") and api.endswith("__")


def is_report(head: bytes) -> bool:
    """Whether a file that starts with `head` is a sandbox report, and not JSON Lines."""
    is_one_object = head.lstrip().startswith(b"{") and not _SECOND_RECORD.search(head)
    return is_one_object and bool(_SECTION.search(head))


def report_files(files: Sequence[Path]) -> list[Path]:
    """The JSON files, less the packed copies and other JSON that a sandbox keeps by a report."""
    plain: dict[Path, Path] = {}
    for file in sorted(files):
        if name := JSON_NAME.fullmatch(file.name):
            plain.setdefault(file.with_name(name[1]), file)
    chosen = {
        file
        for name, file in plain.items()
        if name.parent / "reports" / "report.json" not in plain
        and not (name.name == "lite.json" and name.with_name("report.json") in plain)
    }
    return [file for file in files if file in chosen]
