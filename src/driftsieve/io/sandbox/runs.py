"""From reports to rows of features."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec
from isal import isal_zlib

from driftsieve.cluster import Cluster
from driftsieve.errors import InputError
from driftsieve.io.limits import MAX_DOCUMENT_BYTES
from driftsieve.io.sandbox.activity import SummaryBuilder
from driftsieve.io.sandbox.columns import Features
from driftsieve.io.sandbox.counts import activity_counts, call_counts, dropped_counts
from driftsieve.io.sandbox.report import Behavior, Document, decode
from driftsieve.io.sandbox.tokens import activity_tokens, call_tokens, report_tokens
from driftsieve.io.sandbox.trace import Trace, starts_of
from driftsieve.io.source import Source, joined, open_bytes, source_name
from driftsieve.io.spread import map_files
from driftsieve.parallel import thread_map

RUNS_PER_BATCH = 256
_LARGEST_COUNT = 2**53


class Row:
    """The features of a run, or of one of its starts. Tokens are held packed, as they are many."""

    def __init__(self, counts: dict[str, int] | None = None, tokens: Iterable[str] = ()) -> None:
        self.counts = counts or {}
        if not all(map(str.isprintable, self.counts)):
            raise InputError("the name of a call is not printable text")
        if not all(0 <= count < _LARGEST_COUNT for count in self.counts.values()):
            raise InputError("a count or size is negative or impossibly large")
        self._packed = isal_zlib.compress(msgspec.json.encode(list(dict.fromkeys(tokens))), 1)

    @property
    def tokens_as_json(self) -> str:
        return isal_zlib.decompress(self._packed).decode()

    @property
    def tokens(self) -> list[str]:
        return msgspec.json.decode(isal_zlib.decompress(self._packed))


@dataclass
class SandboxRun:
    """A row for the run or for each of its starts, or else why there are none."""

    name: str
    rows: list[Row] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    failure: str | None = None


def load_reports(
    paths: Sequence[Source],
    features: Features,
    n_jobs: int | None = None,
    cluster: Cluster | None = None,
) -> Iterator[SandboxRun]:
    """Each thread holds one file at a time, and keeps only its features."""
    files = list(map(Path, paths))
    if cluster:
        yield from chain.from_iterable(
            map_files(lambda file: iter([_load(features, file)]), files, cluster)
        )
        return
    for start in range(0, len(files), RUNS_PER_BATCH):
        batch = files[start : start + RUNS_PER_BATCH]
        yield from thread_map(partial(_load, features), batch, n_jobs)


def _load(features: Features, path: Source) -> SandboxRun:
    name = os.fsencode(source_name(path)).decode(errors="replace")
    try:
        document = decode(_read(path))
        return SandboxRun(name, list(_rows(document, features)), document.hashes)
    except InputError as error:
        failure = str(error).removeprefix(f"{source_name(path)}: ")
    except msgspec.ValidationError as error:
        failure = f"unknown report layout: {error}"
    except ValueError as error:
        failure = f"not readable as JSON: {error}"
    except RecursionError:
        failure = "JSON is nested too deeply"
    return SandboxRun(name, failure=failure)


def _read(path: Source) -> bytes:
    """The file's bytes. An uncompressed one is read in one call, which saves copying it."""
    with open_bytes(path) as file:
        content = file.read(min(Path(path).stat().st_size, MAX_DOCUMENT_BYTES))
        rest = iter(partial(file.read, 1 << 20), b"")
        return joined(chain([content], rest), source_name(path)) if file.peek(1) else content


def _rows(document: Document, features: Features) -> Iterator[Row]:
    behavior = document.behavior or Behavior()
    whole = Trace.whole(behavior)
    if not whole.calls:
        if not behavior.processes and any(whole.activity.values()):
            raise InputError("a lite report, which leaves the API calls out; give its report.json")
        raise InputError("failed run: no API calls were recorded")
    if features.starts:
        for trace in starts_of(behavior.processes, features.starts):
            yield Row(*_of_trace(trace, document, features))
        return
    # Counts are of the sandbox's own summary, with or without tokens beside them.
    counts, tokens = _of_trace(whole, document, replace(features, tokens=False))
    if features.tokens:
        whole = replace(whole, activity=SummaryBuilder(whole.activity).complete(behavior.processes))
        tokens = _of_trace(whole, document, replace(features, counts=False))[1]
        tokens += report_tokens(document, features.signatures)
    counts |= dropped_counts(document.dropped or []) if features.counts else {}
    yield Row(counts, tokens)


def _of_trace(
    trace: Trace, document: Document, features: Features
) -> tuple[dict[str, int], list[str]]:
    return (
        call_counts(trace) | activity_counts(trace) if features.counts else {},
        call_tokens(trace) + activity_tokens(trace, document) if features.tokens else [],
    )
