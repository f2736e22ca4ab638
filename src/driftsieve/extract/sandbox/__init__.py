"""Folders of sandbox reports, or tables of call sequences, as one labelled, dated table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import polars as pl

from driftsieve.cluster import Cluster
from driftsieve.data.control import ControlTable
from driftsieve.data.frames import Tables, cluster_for, is_path, to_table
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import UNKNOWN, Summary, class_counts, files_under
from driftsieve.extract.sandbox.labels import (
    Labelling,
    find_manifest,
    labels_from_folders,
    labels_from_manifest,
)
from driftsieve.extract.step import Run, Step, Wanted
from driftsieve.io.folders import are_reports, as_list
from driftsieve.io.names import require_column
from driftsieve.io.reading import Request
from driftsieve.io.sandbox.columns import TOKENS, Features, PrefixLengths, has_features
from driftsieve.io.sandbox.report import HASHES, JSON_NAME, report_files
from driftsieve.io.sandbox.runs import SandboxRun, load_reports
from driftsieve.io.sandbox.sequences import load_sequences, require_calls
from driftsieve.io.sandbox.tables import (
    SequenceReader,
    asked_tables,
    feature_columns,
    run_table,
    run_tables,
)
from driftsieve.io.source import Source, source_name


def extract_sandbox(paths: Any, **keywords: Any) -> pl.DataFrame:
    """Count what samples did in a sandbox: a row for each Cuckoo 2 or CAPE report in `paths`, or
    for each run in a table of calls.

    The keywords are the command's options: `tokens`, `signatures`, `sparse`, `presence`, `first`,
    `manifest`, `label`, `time`, `date_order`, `n_jobs` and `scheduler`. `label` and `first_seen`
    come from the manifest (by default a `manifest.csv` in the folders); without one, folder names
    are the labels. Runs that failed are named in a note and left out.

    >>> import polars as pl
    >>> import driftsieve as ds
    >>> runs = pl.DataFrame({"calls": ["NtOpenFile NtReadFile NtClose"]})
    >>> ds.extract_sandbox(runs, tokens=True, first=2).columns[2:]
    ['first_calls', 'API:NtOpenFile', 'API:NtReadFile', 'PAIR:NtOpenFile>NtReadFile']
    """
    table = sandbox_table(paths, **keywords)
    return table if isinstance(table, pl.DataFrame) else pl.concat(table)


@dataclass(frozen=True)
class SparseTable(Tables):
    """A table of runs that is built in parts, since its text can be far larger than the packed
    runs.
    """

    runs: list[SandboxRun]
    features: Features
    facts: list[pl.Series]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return run_tables(self.runs, self.features, [TOKENS], self.facts)

    @property
    def height(self) -> int:
        return sum(len(run.rows) for run in self.runs)

    @property
    def width(self) -> int:
        return next(iter(self)).width


def sandbox_table(
    paths: Any,
    *,
    manifest: Source | None = None,
    label: str | None = None,
    time: str | None = None,
    presence: bool = False,
    tokens: bool = False,
    signatures: bool = False,
    sparse: bool = False,
    first: Any = None,
    date_order: str | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    summary: Summary | None = None,
) -> pl.DataFrame | SparseTable:
    features = _features(presence, tokens, signatures, first)
    if sparse and not tokens:
        raise InputError("--sparse is a form of --tokens; give both")
    labelling = Labelling(manifest, label, time, date_order)
    runs, facts = _load(paths, features, labelling, n_jobs, cluster_for(scheduler, paths))
    failures = {run.name: run.failure for run in runs if run.failure}
    if len(failures) == len(runs):
        name, cause = next(iter(failures.items()))
        raise InputError(f"none of {len(runs):,} reports can be used; {name}: {cause}")
    for name, cause in failures.items():
        notes.warning("%s: left out: %s", name, cause)
    is_usable = [not run.failure for run in runs]
    runs, facts = [*compress(runs, is_usable)], [column.filter(is_usable) for column in facts]
    if summary is not None:
        summary["failed"] = [{"report": name, "cause": cause} for name, cause in failures.items()]
        for labels in (column for column in facts if column.name in ("label", "labels")):
            summary["classes"] = class_counts(labels.cast(pl.String).fill_null(UNKNOWN))

    names = feature_columns(runs, features, sparse)
    if TOKENS not in names:
        return run_table(runs, features, names, facts)
    if not sparse:
        notes.info("too many tokens for a column each: they are listed in the column %r", TOKENS)
    return SparseTable(runs, features, facts)


@dataclass(frozen=True, kw_only=True)
class Sandbox(Step):
    """Later reports are read for the model's features alone, and labelled by their own manifest."""

    kind = "sandbox"

    presence: bool = False
    tokens: bool = False
    signatures: bool = False
    sparse: bool = False
    first: str | None = None
    label: str | None = None
    time: str | None = None
    date_order: str | None = None
    manifest: Any = field(default=None, compare=False, metadata={"stored": False})
    jobs: int | None = field(default=None, compare=False, metadata={"stored": False})

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Step:
        starts = PrefixLengths.parse(options.get("first"))
        return super().of({**options, "first": starts and str(starts)})

    @property
    def features(self) -> Features:
        return _features(self.presence, self.tokens, self.signatures, self.first)

    def has_made(self, columns: Sequence[str]) -> bool:
        return has_features(columns)

    def start(self, wanted: Wanted = None) -> Run:
        return _Sequences(self, SequenceReader(self._asking(wanted)))

    def request(self, file: Source, wanted: Wanted = None) -> Request:
        return self._asking(wanted) if are_reports([file]) else Request(text_columns=HASHES)

    def _asking(self, wanted: Wanted) -> Request:
        return Request(optional=sorted(wanted or ()), sandbox=self.features)

    def read(
        self, source: Any, wanted: Wanted = None, mark_malformed: bool = False
    ) -> Iterator[tuple[pl.DataFrame, Source]]:
        """The label and date keep the names that the user knows them by."""
        names = {"label": self.label or "label", "first_seen": self.time or "first_seen"}
        label, time = (None if name == ours else name for ours, name in names.items())
        tables: Iterable[pl.DataFrame]
        if not mark_malformed:
            own: dict[str, Any] = vars(self) | {"label": label, "time": time}
            table = sandbox_table(
                source, n_jobs=own.pop("jobs"), scheduler=own.pop("cluster"), **own
            )
            tables = [table] if isinstance(table, pl.DataFrame) else table
        elif _are_reports(source) and (wanted is None or set(names.values()) & set(wanted)):
            labelling = Labelling(self.manifest, label, time, self.date_order, insists=False)
            runs, facts = _load(source, self.features, labelling, self.jobs, self.cluster)
            tables = asked_tables(runs, self.features, sorted(wanted or ()), facts)
        else:
            yield from super().read(source, wanted, mark_malformed)
            return
        yield from ((table.rename(names, strict=False), "") for table in tables)


class _Sequences(Run):
    def __init__(self, step: Step, sequences: SequenceReader) -> None:
        super().__init__(step)
        self._sequences = sequences

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        return self._sequences.push(batch, str(file))


def _features(presence: bool, tokens: bool, signatures: bool, first: Any) -> Features:
    starts = PrefixLengths.parse(first)
    if tokens and presence:
        raise InputError("--tokens has a flag per API already; leave out --presence")
    if signatures and (starts or not tokens):
        raise InputError("--signatures are tokens of a whole run: give --tokens, and no --first")
    return Features(
        counts=not tokens, presence=presence, tokens=tokens, signatures=signatures, starts=starts
    )


def _load(
    source: Any,
    features: Features,
    labelling: Labelling,
    n_jobs: int | None,
    cluster: Cluster | None,
) -> tuple[list[SandboxRun], list[pl.Series]]:
    """The runs, failed ones too, and the columns that say what each is."""
    manifest, label, time = labelling.manifest, labelling.label, labelling.time
    if not _are_reports(source):
        runs, facts = _load_sequences(source, features, cluster)
        if manifest is None:
            columns = [column.name for column in facts]
            given = {"label": label, "first_seen": time}
            own = {require_column(name, columns): ours for ours, name in given.items() if name}
            facts = [each for each in facts if each.name in own or each.name not in own.values()]
            return runs, [each.alias(own.get(each.name, each.name)) for each in facts]
        known = labels_from_manifest(ControlTable(manifest), runs, labelling)
        return runs, list({column.name: column for column in [*facts, *known]}.values())

    roots = [Path(path) for path in as_list(source)]
    folders = _find_reports(roots)
    manifest = manifest or find_manifest(roots)
    if manifest is None and (label or time) and labelling.insists:
        raise InputError("--label and --time name columns of a manifest; give one with --manifest")
    listed = ControlTable(manifest) if manifest else None
    runs = list(load_reports(list(folders), features, n_jobs, cluster))
    if all(run.failure for run in runs):
        return runs, []
    facts = labels_from_manifest(listed, runs, labelling) if listed else []
    if not any(column.name == "label" for column in facts):
        facts += labels_from_folders(list(folders.values()), runs)
    return runs, facts


def _are_reports(source: Any) -> bool:
    """A folder or JSON file is taken for reports, so that damaged ones are named as such."""
    if not is_path(source):
        return False
    paths = [Path(path) for path in as_list(source)]
    is_named_so = any(path.is_dir() or JSON_NAME.fullmatch(path.name) for path in paths)
    return is_named_so or any(are_reports([path]) for path in paths)


def _load_sequences(
    source: Any, features: Features, cluster: Cluster | None
) -> tuple[list[SandboxRun], list[pl.Series]]:
    name = "+".join(map(source_name, as_list(source)[:3])) if is_path(source) else ""
    table = to_table(source, text_columns=HASHES, cluster=cluster)
    return load_sequences(table, require_calls(table, name or "the table"), features, name)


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
