"""Cuckoo 2 and CAPE reports as a table, a row per report."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from driftsieve.errors import InputError, notes
from driftsieve.io.formats.sandbox_report import KINDS, Report, parse_report
from driftsieve.io.names import MALFORMED
from driftsieve.io.reading import Reading, Request
from driftsieve.io.source import Source, open_bytes, read_document
from driftsieve.parallel import thread_map

# Presence has names of its own, so that a model's columns say which of the two it was fitted on.
PRESENCE_SUFFIX = ":called"
_PREFIXES = tuple(f"{kind}:" for kind in KINDS)
_REPORTS_PER_BATCH = 256

_SECTION = re.compile(
    rb'"(?:behavior|info|statistics|target|CAPE|signatures|procmemory|static|dropped)"\s*:\s*[{\[]'
)
_SECOND_RECORD = re.compile(rb"\}\s*\n\{")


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
