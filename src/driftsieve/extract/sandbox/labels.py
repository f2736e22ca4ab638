"""Sandbox runs' labels and dates, from a manifest or from the names of folders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import polars as pl

from driftsieve.data.control import ControlTable
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import UNKNOWN, first_column
from driftsieve.io.cells import clean_text
from driftsieve.io.names import find_column, match_names, require_column
from driftsieve.io.sandbox.report import HASHES
from driftsieve.io.sandbox.runs import SandboxRun
from driftsieve.io.source import Source

_DIGEST = "[0-9a-f]{32,64}"
_HASH_COLUMNS = (*HASHES, "hash", "sha256_hash", "sha1_hash", "md5_hash")
_LABEL_COLUMNS = ("label", "labels", "class", "verdict", "sample_type", "family")
_FIRST_SEEN = ("first_seen", "firstseen", "first_seen_utc", "first_submission_date")
_TIME_COLUMNS = (*_FIRST_SEEN, "date", "time")
# Folders that say where a sandbox keeps a report, or when it ran, and not what the sample is.
_NOT_A_CLASS = re.compile(rf"reports?|storage|analyses|[\d_-]+|{_DIGEST}", re.IGNORECASE)


@dataclass(frozen=True)
class Labelling:
    manifest: Source | None
    label: str | None
    time: str | None
    date_order: str | None
    insists: bool = True  # else `label` and `time` count only where they are found


def labels_from_folders(folders: list[tuple[str, ...]], runs: list[SandboxRun]) -> list[pl.Series]:
    """The highest folder that tells the reports apart, if any does."""
    names = [[name for name in each if not _NOT_A_CLASS.fullmatch(name)] for each in folders]
    for depth in range(max(map(len, names))):
        labels = [each[depth] if depth < len(each) else UNKNOWN for each in names]
        if len(classes := set(compress(labels, (run.rows for run in runs)))) > 1:
            notes.info("labels are the folder names: %s", listing(sorted(classes)))
            return [pl.Series("label", labels)]
    notes.info("no labels: to fit a detector, give them in a manifest or as folder names")
    return []


def find_manifest(roots: Sequence[Path]) -> Path | None:
    found = sorted({path.resolve() for root in roots for path in root.glob("manifest.csv*")})
    if len(found) > 1:
        raise InputError(f"there are several manifests, {listing(found)}; pick one with --manifest")
    return found[0] if found else None


def labels_from_manifest(
    manifest: ControlTable, runs: list[SandboxRun], labelling: Labelling
) -> list[pl.Series]:
    label, time = (
        name if labelling.insists else name and find_column(name, manifest.cells.columns)
        for name in (labelling.label, labelling.time)
    )
    facts = _manifest_facts(manifest, label, time, labelling.date_order)
    row_of = {digest: row for row, digest in enumerate(facts["hash"])}
    rows = []
    for run in runs:
        # Reduced reports hold no hash, and are named after it.
        digests = run.hashes.values() or re.findall(_DIGEST, Path(run.name).name.lower())
        rows.append(
            next((row_of[each] for each in map(str.lower, digests) if each in row_of), None)
        )
    absent = [run.name for run, row in zip(runs, rows, strict=True) if row is None and run.rows]
    if all(row is None for row in rows):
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
