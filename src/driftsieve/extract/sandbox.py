"""Folders of sandbox reports as one labelled, dated table."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import (
    UNKNOWN,
    Summary,
    chosen_column,
    class_counts,
    files_under,
    first_column,
    text,
)
from driftsieve.io.folders import as_list
from driftsieve.io.formats.sandbox_report import HASHES, Report, report_files
from driftsieve.io.names import require_column
from driftsieve.io.sandbox import feature_names, load_reports, report_table
from driftsieve.io.source import Source
from driftsieve.io.table import Sources, read_table
from driftsieve.io.times import parse_times

_DIGEST = re.compile(r"[0-9a-f]{32,64}")
_HASH_COLUMNS = (*HASHES, "hash", "sha256_hash", "sha1_hash", "md5_hash")
_LABEL_COLUMNS = ("label", "class", "verdict", "sample_type", "family")
_TIME_COLUMNS = (
    "first_seen",
    "firstseen",
    "first_seen_utc",
    "first_submission_date",
    "date",
    "time",
)
# Folders that say where a sandbox keeps a report, or when it ran, and not what the sample is.
_NOT_A_CLASS = re.compile(r"reports?|storage|analyses|[\d_-]+|[0-9a-f]{32,64}", re.IGNORECASE)


def extract_sandbox(
    paths: Sources,
    *,
    manifest: Source | None = None,
    label: str | None = None,
    time: str | None = None,
    presence: bool = False,
    date_order: str | None = None,
    n_jobs: int | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """A row for each Cuckoo 2 or CAPE report in `paths`, which are files or folders.

    `label` and `first_seen` come from the manifest (by default a `manifest.csv` in the folders),
    whose columns `label` and `time` may name. Without one, folder names are the labels. Reports
    that failed are named in a note and left out.
    """
    roots = [Path(path) for path in as_list(paths)]
    folders = _find_reports(roots)
    manifest = manifest or _find_manifest(roots)
    if manifest is None and (label or time):
        raise InputError("--label and --time name columns of a manifest; give one with --manifest")
    loaded = dict(zip(folders, load_reports(list(folders), n_jobs), strict=True))
    reports = {path: report for path, report in loaded.items() if not report.failure}
    failures = {str(path): report.failure for path, report in loaded.items() if report.failure}
    if not reports:
        path, cause = next(iter(failures.items()))
        raise InputError(f"none of {len(failures):,} reports can be used; {path}: {cause}")
    for path, cause in failures.items():
        notes.warning("%s: left out: %s", path, cause)

    usable = list(reports.values())
    table = report_table(list(reports), usable, feature_names(usable, presence))
    known = _from_manifest(manifest, reports, label, time, date_order) if manifest else []
    if not any(column.name == "label" for column in known):
        known += _from_folders([folders[path] for path in reports])
    for column in reversed(known):
        table.insert_column(2, column)
    if summary is not None:
        summary["failed"] = [{"report": path, "cause": cause} for path, cause in failures.items()]
        summary |= {"classes": class_counts(table["label"])} if "label" in table.columns else {}
    return table


def _find_reports(roots: Sequence[Path]) -> dict[Path, tuple[str, ...]]:
    """Each report once, with the names of the folders from the one given down to its own."""
    found: dict[Path, tuple[Path, tuple[str, ...]]] = {}
    for root in roots:
        top = root if root.is_dir() else root.parent
        for path in report_files(files_under(root)) if root.is_dir() else [root]:
            folders = (top.resolve().name, *path.relative_to(top).parent.parts)
            found.setdefault(path.resolve(), (path, folders))
    if not found:
        raise InputError(f"no .json reports in {listing(roots)}")
    return dict(found.values())


def _from_folders(folders: list[tuple[str, ...]]) -> list[pl.Series]:
    """The highest folder that tells the reports apart, if any does."""
    names = [[name for name in each if not _NOT_A_CLASS.fullmatch(name)] for each in folders]
    for depth in range(max(map(len, names))):
        labels = [each[depth] if depth < len(each) else UNKNOWN for each in names]
        if len(set(labels)) > 1:
            notes.info("labels are the folder names: %s", listing(sorted(set(labels))))
            return [pl.Series("label", labels)]
    notes.info("no labels: to fit a detector, give them in a manifest or as folder names")
    return []


def _find_manifest(roots: Sequence[Path]) -> Path | None:
    found = sorted({path.resolve() for root in roots for path in root.glob("manifest.csv*")})
    if len(found) > 1:
        raise InputError(f"there are several manifests, {listing(found)}; pick one with --manifest")
    return found[0] if found else None


def _from_manifest(
    path: Source,
    reports: dict[Path, Report],
    label: str | None,
    time: str | None,
    date_order: str | None,
) -> list[pl.Series]:
    table = read_table([path], date_order=date_order, text_columns=_HASH_COLUMNS)
    try:
        facts = _manifest_facts(table, label, time, date_order)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    row_of = {digest: row for row, digest in enumerate(facts["hash"])}
    rows = []
    for file, report in reports.items():
        # Reduced reports hold no hash, and are named after it.
        digests = report.hashes.values() or _DIGEST.findall(file.name.lower())
        rows.append(next((row_of[digest] for digest in digests if digest in row_of), None))
    absent = [file for file, row in zip(reports, rows, strict=True) if row is None]
    if len(absent) == len(reports):
        raise InputError(f"{path}: none of its hashes is that of a report")
    if absent:
        notes.warning("%s lacks %s reports: %s", path, f"{len(absent):,}", listing(absent, 3))
    matched = (column.gather(pl.Series(rows, dtype=pl.UInt32)) for column in facts.drop("hash"))
    return [column.fill_null(UNKNOWN) if column.name == "label" else column for column in matched]


def _manifest_facts(
    table: pl.DataFrame, label: str | None, time: str | None, date_order: str | None
) -> pl.DataFrame:
    """A row per hash: its earliest date, and its label unless the manifest contradicts itself."""
    columns = table.columns
    hashes = {found for name in _HASH_COLUMNS if (found := first_column([name], columns))}
    if not hashes:
        raise InputError(f"no column is called {listing(_HASH_COLUMNS[:4])}")
    time = require_column(time, columns) if time else first_column(_TIME_COLUMNS, columns)
    facts, merged = [], []
    if time:
        facts.append(pl.lit(parse_times(table[time], date_order=date_order)).alias("first_seen"))
        merged.append(pl.col("first_seen").min())
    if label or not time or first_column(_LABEL_COLUMNS, columns):
        facts.append(text(chosen_column(label, _LABEL_COLUMNS, columns, "--label")).alias("label"))
        given = pl.col("label").drop_nulls()
        merged.append(pl.when(given.str.to_lowercase().n_unique() == 1).then(given.first()))
    keyed = [table.select(*facts, hash=text(name).str.to_lowercase()) for name in sorted(hashes)]
    return pl.concat(keyed).group_by("hash").agg(merged)
