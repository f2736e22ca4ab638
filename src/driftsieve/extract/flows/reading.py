"""A sensor's files, read so that the records which are joined to a flow come before it."""

from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path

import polars as pl

from driftsieve.extract.flows.records import Fields, by_layout
from driftsieve.io.folders import own_log
from driftsieve.io.layouts import layouts
from driftsieve.io.reading import Request
from driftsieve.io.source import Source
from driftsieve.io.table import Part, read_files, read_parts

_LEAD_SECONDS = 600  # a record is logged some time after it starts
_SMALL_ROWS = 10_000
_FIRST_ROWS = 100_000  # so many are read ahead in any case, as files may be out of order


def is_joined_log(file: Source) -> str | None:
    """The name of the file's log, if that is one to join to flows."""
    name = own_log(file)
    joined = (each for each in layouts().values() if each.holds != "flows")
    return name if name and any(layout.log == name for layout in joined) else None


def in_joining_order(
    files: Sequence[Source], request: Request
) -> Iterator[tuple[pl.DataFrame, str]]:
    """Each batch with its file's name, a folder at a time. Other logs are kept ahead of flows."""
    flows: dict[Path, list[Source]] = {}
    others: dict[Path, dict[str, list[Source]]] = {}
    logs = [(file, is_joined_log(file)) for file in files]
    for file in (file for file, log in logs if not log):
        flows.setdefault(Path(file).parent, []).append(file)
    for file, log in logs:
        if log in request.logs and log and flows:
            folder = Path(file).parent if Path(file).parent in flows else next(iter(flows))
            others.setdefault(folder, {}).setdefault(log, []).append(file)
    # One reader for each log, so that a cluster works ahead beyond the folder.
    by_log: dict[str | None, list[Source]] = {}
    for folder, own in flows.items():
        for log, its_files in [(None, own), *others.get(folder, {}).items()]:
            by_log.setdefault(log, []).extend(its_files)
    readers = {log: read_files(its_files, request) for log, its_files in by_log.items()}

    def batches(log: str | None, files: list[Source]) -> Iterator[tuple[pl.DataFrame, str]]:
        return _gathered(read_parts(files, request, may_be_empty=True, files=readers[log]))

    for folder, own in flows.items():
        leads = [_ReadAhead(batches(*each), request) for each in others.get(folder, {}).items()]
        for batch, name in batches(None, own):
            until = _latest(batch, request) + _LEAD_SECONDS if leads else 0
            for lead in leads:
                yield from lead.past(until)
            yield batch, name
        for lead in leads:
            yield from lead.past(inf)


def _gathered(parts: Iterator[Part]) -> Iterator[tuple[pl.DataFrame, str]]:
    """Join the small batches of hourly files, since each batch has a fixed cost."""
    small: list[tuple[pl.DataFrame, str]] = []

    def together() -> Iterator[tuple[pl.DataFrame, str]]:
        if small:
            names = dict.fromkeys((small[0][1], small[-1][1]))
            yield pl.concat([batch for batch, _ in small], rechunk=True), " to ".join(names)
            small.clear()

    for reading, batch in parts:
        is_small = not reading.live and batch.height < _SMALL_ROWS
        if small and (not is_small or batch.schema != small[0][0].schema):
            yield from together()
        if is_small:
            small.append((batch, reading.name))
        else:
            yield batch, reading.name
        if sum(each.height for each, _ in small) >= _FIRST_ROWS:
            yield from together()
    yield from together()


class _ReadAhead:
    """One log of records to join, which is read ahead of the flows."""

    def __init__(self, parts: Iterator[tuple[pl.DataFrame, str]], request: Request) -> None:
        self._parts, self._request = parts, request
        self._n_rows, self._reached = 0, -inf

    def past(self, time: float) -> Iterator[tuple[pl.DataFrame, str]]:
        """Yield batches until one ends later than `time`."""
        while self._reached <= time and (part := next(self._parts, None)):
            self._n_rows += part[0].height
            if self._n_rows >= _FIRST_ROWS:
                self._reached = _latest(part[0].tail(1), self._request)
            yield part


def _latest(batch: pl.DataFrame, request: Request) -> float:
    """When the last of its records ends, in seconds."""
    ends = []
    for records in by_layout(batch):
        fields = Fields(records, request.date_order)
        starts = fields.times("time").dt.epoch("us") / 1e6
        ends.append((starts + fields.seconds().fill_null(0)).fill_null(0).to_numpy().max())
    return max(ends, default=0)
