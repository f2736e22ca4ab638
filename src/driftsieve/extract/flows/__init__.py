"""One table of flows from any sensor, with its DNS, TLS and HTTP records joined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import polars as pl

from driftsieve.data.frames import cluster_for, is_path
from driftsieve.errors import InputError, no_such
from driftsieve.extract.common import Summary
from driftsieve.extract.flows.features import FEATURES
from driftsieve.extract.flows.joins import kinds_for
from driftsieve.extract.flows.reading import in_joining_order, is_joined_log
from driftsieve.extract.flows.records import COLUMNS, LAYERS, needed_columns
from driftsieve.extract.flows.run import JOINED, FlowsRun
from driftsieve.extract.step import Step, Wanted, stacked
from driftsieve.io.folders import Sources, as_list, list_logs
from driftsieve.io.layouts import flow_layout, layouts, spellings_of
from driftsieve.io.names import MALFORMED, match_names, matches_pattern
from driftsieve.io.reading import Request
from driftsieve.io.source import Source, source_name

_OWN = (*COLUMNS, "failed", *JOINED)


def extract_flows(
    data: Any,
    *,
    joins: bool = True,
    bytes_at: str | None = None,
    keep: Sequence[str] = (),
    date_order: str | None = None,
    scheduler: Any = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """A row per flow, with the same columns whichever sensor logged it.

    `data` is a table, or files and folders of logs. One-way records are paired, and unless `joins`
    is false, DNS, TLS and HTTP records become numbers of their flows. Labels pass through, as do
    the columns in `keep`. `bytes_at` is `ip`, `ethernet` or `payload`; by default, as the sensor
    counts. With `scheduler`, a Dask client or address, its workers read the files.

    >>> import polars as pl
    >>> import driftsieve as ds
    >>> records = pl.DataFrame({
    ...     "ts": [1700000000, 1700000000], "pr": [6, 6], "ipkt": [9, 8],
    ...     "sa": ["10.0.0.1", "10.0.0.2"], "sp": [5000, 80],
    ...     "da": ["10.0.0.2", "10.0.0.1"], "dp": [80, 5000],
    ... })
    >>> ds.extract_flows(records).select("source", "protocol", "packets_received").rows()
    [('10.0.0.1', 'tcp', 8)]
    """
    own: dict[str, Any] = {"bytes_at": bytes_at, "date_order": date_order, "summary": summary}
    return stacked(flow_batches(data, joins=joins, keep=keep, scheduler=scheduler, **own))


def flow_batches(
    data: Any,
    *,
    joins: bool = True,
    keep: Sequence[str] = (),
    scheduler: Any = None,
    summary: Summary | None = None,
    **settings: Any,
) -> Iterator[pl.DataFrame]:
    """The rows of `extract_flows`. A batch may lack the columns that only other sensors have."""
    keep = [keep] if isinstance(keep, str) else list(keep)
    wanted = [*COLUMNS, *(JOINED if joins else ()), *keep]
    step = Flows(**settings, cluster=cluster_for(scheduler, data))
    run, columns = step.start(wanted), set[str]()
    for flows in run.through(lambda: step.read(data, wanted)):
        if flows.height:
            columns.update(flows.columns)
            yield flows
    if not columns:
        raise InputError(f"{_title(data)}: holds no flows")
    for name in keep:
        if not _named([name], sorted(columns)):
            raise InputError(f"{_title(data)}: the flows have no column {name!r} to keep")
    if summary is not None:
        summary |= run.summary()


def _title(data: Any) -> str:
    return ", ".join(map(source_name, as_list(data)[:3])) if is_path(data) else "the table"


@dataclass(frozen=True, kw_only=True)
class Flows(Step):
    kind: ClassVar[str] = "flows"

    label: str | None = None
    date_order: str | None = None
    bytes_at: str | None = None  # learned from the first sensor, and others' are converted to it

    @property
    def entity(self) -> str:
        return "source"

    @property
    def clock(self) -> str:
        return "time"

    def has_made(self, columns: Sequence[str]) -> bool:
        return set(columns).issuperset(COLUMNS)

    def can_add(self, columns: Sequence[str], wanted: Wanted) -> bool:
        return not set(columns).issuperset(_among(_OWN, wanted or ()))

    def start(self, wanted: Wanted = None) -> FlowsRun:
        if self.bytes_at not in (None, *LAYERS):
            raise no_such("--bytes-at", self.bytes_at, LAYERS)
        return FlowsRun(self, wanted)

    def files(self, paths: Sources) -> list[Source]:
        """The logs to read, with those that are joined to flows first."""
        return sorted(list_logs(paths, _logs(FEATURES)), key=lambda file: not is_joined_log(file))

    def request(self, file: Source, wanted: Wanted = None) -> Request:
        return Request(
            text_columns=[*spellings_of("source"), *spellings_of("destination")],
            verbatim=["Sport", "Dport", *(name for name in wanted or () if name not in _OWN)],
            date_order=self.date_order,
            logs=_logs(_among(FEATURES, wanted)),
            choose=partial(self._needed, wanted),
        )

    def _needed(self, wanted: Wanted, columns: Sequence[str]) -> list[str]:
        made = _among(_OWN, wanted) if self.has_made(columns) else []
        return needed_columns(columns, [*self.carried(columns, wanted), *made])

    def carried(self, columns: Sequence[str], wanted: Wanted) -> list[str]:
        """The labels, and any other columns that are wanted as the sensor wrote them."""
        layout = flow_layout(columns)
        found = set(layout.find([*layout.labels, *layouts()["plain"].labels], columns))
        asked = [name for name in [*(wanted or ()), self.label] if name and name not in _OWN]
        found.update(_named(asked, columns), [MALFORMED])
        return [name for name in columns if name in found and name not in _OWN]

    def read_files(
        self, source: Sources, wanted: Wanted, mark_malformed: bool
    ) -> Iterator[tuple[pl.DataFrame, Source]]:
        request = self.request("", wanted)
        request = replace(request, mark_malformed=mark_malformed, cluster=self.cluster)
        is_empty = True
        for part in in_joining_order(self.files(source), request):
            is_empty = False
            yield part
        if is_empty:
            raise InputError(f"{_title(source)}: is empty, or has no log of flows such as conn.log")


def _among(names: Sequence[str], wanted: Wanted) -> list[str]:
    return [name for name in names if wanted is None or name in wanted]


def _named(patterns: Sequence[str], columns: Sequence[str]) -> list[str]:
    fitting = [
        c for pattern in patterns if "*" in pattern for c in columns if matches_pattern(c, pattern)
    ]
    return [*match_names(patterns, columns).values(), *fitting]


def _logs(features: Sequence[str]) -> list[str]:
    kinds = ["flows", *kinds_for(features)]
    return [each.log for each in layouts().values() if each.log and each.holds in kinds]
