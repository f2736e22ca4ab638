"""Folders of sandbox reports as one labelled, dated table."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from driftsieve.data.control import ControlTable
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import UNKNOWN, Summary, class_counts, files_under, first_column
from driftsieve.io.cells import clean_text
from driftsieve.io.folders import as_list
from driftsieve.io.names import match_names, require_column
from driftsieve.io.sandbox import (
    HASHES,
    Report,
    feature_names,
    load_reports,
    report_files,
    report_table,
)
from driftsieve.io.source import Source
from driftsieve.io.table import Sources

_DIGEST = "[0-9a-f]{32,64}"
_HASH_COLUMNS = (*HASHES, "hash", "sha256_hash", "sha1_hash", "md5_hash")
_LABEL_COLUMNS = ("label", "class", "verdict", "sample_type", "family")
_FIRST_SEEN = ("first_seen", "firstseen", "first_seen_utc", "first_submission_date")
_TIME_COLUMNS = (*_FIRST_SEEN, "date", "time")
# Folders that say where a sandbox keeps a report, or when it ran, and not what the sample is.
_NOT_A_CLASS = re.compile(rf"reports?|storage|analyses|[\d_-]+|{_DIGEST}", re.IGNORECASE)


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
    listed = ControlTable(manifest) if manifest else None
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
    known = _from_manifest(listed, reports, label, time, date_order) if listed else []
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
    manifest: ControlTable,
    reports: dict[Path, Report],
    label: str | None,
    time: str | None,
    date_order: str | None,
) -> list[pl.Series]:
    facts = _manifest_facts(manifest, label, time, date_order)
    row_of = {digest: row for row, digest in enumerate(facts["hash"])}
    rows = []
    for file, report in reports.items():
        # Reduced reports hold no hash, and are named after it.
        digests = report.hashes.values() or re.findall(_DIGEST, file.name.lower())
        rows.append(next((row_of[digest] for digest in digests if digest in row_of), None))
    absent = [file for file, row in zip(reports, rows, strict=True) if row is None]
    if len(absent) == len(reports):
        raise manifest.error("none of its hashes is that of a report")
    if absent:
        lacking = f"{len(absent):,} reports: {listing(absent, 3)}"
        notes.warning("%s lacks %s", manifest.name, lacking)
    matched = (column.gather(pl.Series(rows, dtype=pl.UInt32)) for column in facts.drop("hash"))
    return [column.fill_null(UNKNOWN) if column.name == "label" else column for column in matched]


def _manifest_facts(
    manifest: ControlTable, label: str | None, time: str | None, date_order: str | None
) -> pl.DataFrame:
    """A row per hash: its earliest date, and its label unless the manifest contradicts itself."""
    cells, columns = manifest.cells, manifest.cells.columns
    with manifest.at():
        time = require_column(time, columns) if time else first_column(_TIME_COLUMNS, columns)
        label = require_column(label, columns) if label else first_column(_LABEL_COLUMNS, columns)
    # Feeds write n/a for what they do not know.
    hashes = [clean_text(cells[name]) for name in match_names(_HASH_COLUMNS, columns).values()]
    if not hashes:
        raise manifest.error(f"no column is called {listing(_HASH_COLUMNS[:4])}")
    if not label and not time:
        raise manifest.error(f"name the column for --label; there are {listing(columns, 20)}")
    facts, merged = [], []
    if time:
        facts.append(manifest.times(clean_text(cells[time]), date_order).alias("first_seen"))
        merged.append(pl.col("first_seen").min())
    if label:
        facts.append(clean_text(cells[label]).alias("label"))
        given = pl.col("label").drop_nulls()
        merged.append(pl.when(given.str.to_lowercase().n_unique() == 1).then(given.first()))
    for digests in hashes:
        is_cut = ~digests.str.contains(f"(?i)^{_DIGEST}$")
        manifest.refuse(is_cut, "is not an MD5, SHA-1 or SHA-256 hash", digests)
    keyed = [pl.DataFrame([*facts, each.str.to_lowercase().alias("hash")]) for each in hashes]
    return pl.concat(keyed).group_by("hash").agg(merged)
