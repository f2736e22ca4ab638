"""Cuckoo 2 and CAPE reports as a table, with a row of counts of what each sample did.

The structs name every field that is read. The decoder skips the rest without building it, which
is where the speed comes from, and why the sandbox's own verdicts can never become features.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from driftsieve.errors import InputError, notes
from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Reading, Request
from driftsieve.io.source import Source, open_bytes, read_document
from driftsieve.parallel import thread_map

HASHES = ("sha256", "sha1", "md5")
KINDS = ("api", "category", "file", "registry", "dropped", "process")

# Each summary feature, and the lists that hold it in Cuckoo's spelling and in CAPE's.
_READ = ("file_read", "copied_from", "read_files")
_CREATED = ("file_created", "file_recreated", "moved_to", "copied_to")
_WRITTEN = ("file_written", *_CREATED, "write_files")
_DELETED = ("file_deleted", "moved_from", "delete_files")
_SUMMARIES = {
    "file:accessed": ("file_opened", "file_exists", "files", *_READ, *_WRITTEN, *_DELETED),
    "file:read": _READ,
    "file:written": _WRITTEN,
    "file:deleted": _DELETED,
    "registry:accessed": ("regkey_opened", "regkey_read", "regkey_written", "keys"),
    "registry:read": ("regkey_read", "read_keys"),
    "registry:written": ("regkey_written", "write_keys"),
    "registry:deleted": ("regkey_deleted", "delete_keys"),
    "process:commands": ("command_line", "executed_commands"),
    "process:mutexes": ("mutex", "mutexes"),
}
_CUCKOO_CATEGORY = {"filesystem": "file", "synchronization": "synchronisation"}
_LARGEST_COUNT = 2**53
_JSON_NAME = re.compile(r"(.*\.json)(\.(gz|xz|bz2|zip))?", re.IGNORECASE)
# Presence has names of its own, so that a model's columns say which of the two it was fitted on.
PRESENCE_SUFFIX = ":called"
_PREFIXES = tuple(f"{kind}:" for kind in KINDS)
_REPORTS_PER_BATCH = 256
_SECTION = re.compile(
    rb'"(?:behavior|info|statistics|target|CAPE|signatures|procmemory|static|dropped)"\s*:\s*[{\[]'
)
_SECOND_RECORD = re.compile(rb"\}\s*\n\{")


class _Call(msgspec.Struct, frozen=True, gc=False):
    api: str
    category: str | None = None
    repeated: int = 0  # CAPE folds identical calls into one record


class _Process(msgspec.Struct):
    calls: list[_Call] = []


class _CallCount(msgspec.Struct):
    name: str
    count: int


class _Behavior(msgspec.Struct):
    processes: list[_Process] = []
    apistats: dict[str, dict[str, int]] = {}
    summary: dict[str, Any] = {}


class _File(msgspec.Struct):
    sha256: str | None = None
    sha1: str | None = None
    md5: str | None = None
    size: int | None = None
    type: str | None = None


class _Target(msgspec.Struct):
    file: _File | None = None


class _Document(msgspec.Struct):
    behavior: _Behavior | None = None
    target: _Target | None = None
    dropped: list[_File] | None = None
    data: "_Document | None" = None  # the REST API's envelope


@dataclass
class Report:
    """A sample's hashes and counts, or else why there are none."""

    hashes: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    failure: str | None = None


def report_files(files: Sequence[Path]) -> list[Path]:
    """The JSON files, less the packed copies and other JSON that a sandbox keeps by a report."""
    plain: dict[Path, Path] = {}
    for file in sorted(files):
        if name := _JSON_NAME.fullmatch(file.name):
            plain.setdefault(file.with_name(name[1]), file)
    chosen = {
        file
        for name, file in plain.items()
        if name.parent / "reports" / "report.json" not in plain
        and not (name.name == "lite.json" and name.with_name("report.json") in plain)
    }
    return [file for file in files if file in chosen]


def parse_report(content: bytes | bytearray) -> Report:
    """Raises `InputError` unless `content` is a report of a run that recorded API calls."""
    try:
        document = _decode(content)
        document = document.data or document
        behavior = document.behavior or _Behavior()
        counts = _call_counts(behavior) | _summary_counts(behavior)
    except msgspec.ValidationError as error:
        raise InputError(f"unknown report layout: {error}") from error
    except ValueError as error:
        raise InputError(f"not readable as JSON: {error}") from error
    except RecursionError as error:
        raise InputError("JSON is nested too deeply") from error
    if document.behavior is None and document.target is None:
        raise InputError("unknown report layout: neither a Cuckoo 2 nor a CAPE report")
    if not any(name.startswith("api:") for name in counts):
        if not behavior.processes and any(counts.values()):
            raise InputError("a lite report, which leaves the API calls out; give its report.json")
        raise InputError("failed run: no API calls were recorded")
    counts |= _dropped_counts(document.dropped or [])
    if not all(name.isprintable() for name in counts):
        raise InputError("the name of a call is not printable text")
    if not all(0 <= count < _LARGEST_COUNT for count in counts.values()):
        raise InputError("a count or size is negative or impossibly large")
    sample = document.target.file if document.target else None
    digests = {kind: getattr(sample, kind, None) or "" for kind in HASHES}
    hashes = {kind: digest.lower() for kind, digest in digests.items() if digest.isalnum()}
    return Report(hashes, counts)


def _decode(content: bytes | bytearray) -> _Document:
    try:
        return msgspec.json.decode(content, type=_Document)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # Python writes NaN and unpaired surrogates, which strict JSON forbids. A sample must not
        # escape analysis by naming a file with one.
        return msgspec.convert(json.loads(content), _Document)


def _call_counts(behavior: _Behavior) -> dict[str, int]:
    traced: Counter[str] = Counter()
    categories: Counter[str] = Counter()
    records = Counter(call for process in behavior.processes for call in process.calls)
    for call, n_records in records.items():
        traced[call.api] += n_records * (1 + call.repeated)
        if call.category:
            category = _CUCKOO_CATEGORY.get(call.category, call.category)
            categories[category] += n_records * (1 + call.repeated)

    # The sandbox's own totals stay whole when a trace has been cut or stripped.
    totals: Counter[str] = Counter()
    for per_process in behavior.apistats.values():
        totals.update(per_process)
    for total in msgspec.convert(behavior.summary.get("api_calls", []), list[_CallCount]):
        totals[total.name] += total.count if total.count >= 0 else 1  # -1: called, not counted

    return {
        f"{kind}:{name}": count
        for kind, counts in (("api", totals or traced), ("category", categories))
        for name, count in counts.items()
        if count and not (name.startswith("__") and name.endswith("__"))  # the monitor's notices
    }


def _summary_counts(behavior: _Behavior) -> dict[str, int]:
    summary = dict(behavior.summary)
    for verb in ("moved", "copied"):  # Cuckoo pairs the old and new path; CAPE lists each by itself
        pairs = msgspec.convert(summary.get(f"file_{verb}") or [], list[list[str | None]])
        summary[f"{verb}_from"] = [path for pair in pairs for path in pair[:1] if path]
        summary[f"{verb}_to"] = [path for pair in pairs for path in pair[1:] if path]

    def entries(lists: tuple[str, ...]) -> set[str]:
        found = (summary.get(name) or [] for name in lists)
        return {entry for each in found for entry in msgspec.convert(each, list[str])}

    counts = {feature: len(entries(lists)) for feature, lists in _SUMMARIES.items()}
    written = [path.lower().rpartition("\\") for path in entries(_WRITTEN)]
    extensions = {name.rpartition(".")[2] for _, _, name in written if "." in name}
    return counts | {
        "file:written_folders": len({folder for folder, _, _ in written}),
        "file:written_extensions": len(extensions),
        "process:traced": sum(bool(process.calls) for process in behavior.processes),
    }


def _dropped_counts(files: list[_File]) -> dict[str, int]:
    kinds = [file.type or "" for file in files]
    return {
        "dropped:files": len(files),
        "dropped:bytes": sum(file.size or 0 for file in files),
        "dropped:executables": sum("executable" in kind for kind in kinds),
        "dropped:text": sum("text" in kind for kind in kinds),
        "dropped:opaque": kinds.count("data"),  # libmagic's word for encrypted or unknown content
    }


def is_report(head: bytes) -> bool:
    """Whether a file that starts with `head` is a sandbox report, and not JSON Lines."""
    is_one_object = head.lstrip().startswith(b"{") and not _SECOND_RECORD.search(head)
    return is_one_object and bool(_SECTION.search(head))


def is_report_feature(name: str) -> bool:
    """Whether `name` has the form of a report's counts."""
    return name.startswith(_PREFIXES)


def report_batches(paths: list[Source], request: Request) -> Iterator[tuple[Reading, pl.DataFrame]]:
    """Batches of reports, with the failed ones named, and marked or left out."""
    reading = Reading("the sandbox reports", request, omits_columns=True)
    n_rows = 0
    for start in range(0, len(paths), _REPORTS_PER_BATCH):
        frame = read_reports(paths[start : start + _REPORTS_PER_BATCH], request.asked or None)
        for report, reason in frame[["report", MALFORMED]].drop_nulls().iter_rows():
            notes.warning("%s: %s", report, reason)
        if not request.mark_malformed:
            if n_failed := frame[MALFORMED].count():
                reading.note("failed or unreadable ones left out", n_failed)
            frame = frame.filter(frame[MALFORMED].is_null()).drop(MALFORMED)
        reading.zero_columns.update(filter(is_report_feature, frame.columns))
        if frame.height:
            n_rows += frame.height
            yield reading, frame
    if not n_rows:
        raise reading.error("none could be read")
    reading.finish()


def read_reports(paths: Sequence[Source], columns: Sequence[str] | None = None) -> pl.DataFrame:
    """A row per report, in order: `report`, `sha256`, the features, and the MALFORMED column.

    The features are those of `columns`, or else every count that occurs. Other names in `columns`
    are left out, so that a model of other data finds them missing and never scores zeros.
    """
    reports = load_reports(paths)
    features = (
        feature_names(reports) if columns is None else list(filter(is_report_feature, columns))
    )
    failures = pl.Series(MALFORMED, [report.failure for report in reports], pl.String)
    return report_table(paths, reports, features).with_columns(failures)


def load_reports(paths: Sequence[Source], n_jobs: int | None = None) -> list[Report]:
    """Each thread holds one file at a time, and keeps only its counts."""
    return thread_map(_load, map(Path, paths), n_jobs)


def _load(path: Path) -> Report:
    try:
        with open_bytes(path) as file:
            return parse_report(read_document(file, str(path)))
    except InputError as error:
        return Report(failure=str(error).removeprefix(f"{path}: "))


def feature_names(reports: Sequence[Report], presence: bool = False) -> list[str]:
    """Every feature that occurs, by kind and then by name."""
    names = {name for report in reports for name in report.counts}
    ordered = sorted(names, key=lambda name: (KINDS.index(name.partition(":")[0]), name))
    suffix = PRESENCE_SUFFIX if presence else ""
    return [name + suffix if name.startswith("api:") else name for name in ordered]


def report_table(
    paths: Sequence[Source], reports: Sequence[Report], features: Sequence[str]
) -> pl.DataFrame:
    """`report`, `sha256` and `features`, which are null where a report failed."""
    counted = dict.fromkeys(name.removesuffix(PRESENCE_SUFFIX) for name in features)
    position = {name: index for index, name in enumerate(counted)}
    counts = np.zeros((len(position), len(reports)), np.int64)
    for row, report in enumerate(reports):
        for name, count in report.counts.items():
            if name in position:
                counts[position[name], row] = count

    failed = [row for row, report in enumerate(reports) if report.failure]
    columns = [
        pl.Series(
            "report", [os.fsencode(path).decode(errors="replace") for path in paths], pl.String
        ),
        pl.Series("sha256", [report.hashes.get("sha256") for report in reports], pl.String),
    ]
    for name in features:
        values = counts[position[name.removesuffix(PRESENCE_SUFFIX)]]
        column = pl.Series(name, values.clip(max=1) if name.endswith(PRESENCE_SUFFIX) else values)
        columns.append(column.scatter(failed, None) if failed else column)
    return pl.DataFrame(columns)
