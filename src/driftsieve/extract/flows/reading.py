"""A sensor's files, read so that the records which are joined to a flow come before it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from driftsieve.extract.flows.records import Fields, by_layout
from driftsieve.io.folders import own_log
from driftsieve.io.layouts import layouts
from driftsieve.io.reading import Request
from driftsieve.io.source import Source
from driftsieve.io.table import read_parts

_LEAD_SECONDS = 600  # a record is logged some time after it starts
_FIRST_ROWS = 500_000  # so many are read ahead in any case, as files may be out of order


def is_joined_log(file: Source) -> str | None:
    """The name of the file's log, if that is one to join to flows."""
    name = own_log(file) or Path(file).name.partition(".")[0]  # zeek-cut leaves only the name
    joined = (each for each in layouts().values() if each.holds != "flows")
    return name if any(layout.log == name for layout in joined) else None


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
    for folder, own in flows.items():
        leads = [_Lead(each, request) for each in others.get(folder, {}).values()]
        for reading, batch in read_parts(own, request, may_be_empty=True):
            for lead in leads:
                yield from lead.past(batch)
            yield batch, reading.name
        for lead in leads:
            yield from lead.past(None)


class _Lead:
    """The files of one log."""

    def __init__(self, files: list[Source], request: Request) -> None:
        self._parts, self._request = read_parts(files, request, may_be_empty=True), request
        self._n_rows, self._latest, self._has_ended = 0, pl.DataFrame(), False

    def past(self, flows: pl.DataFrame | None) -> Iterator[tuple[pl.DataFrame, str]]:
        """Its batches until one ends well after these flows."""
        while not self._has_ended and (flows is None or not self._is_past(flows)):
            if (part := next(self._parts, None)) is None:
                self._has_ended = True
                return
            reading, self._latest = part
            self._n_rows += self._latest.height
            yield self._latest, reading.name

    def _is_past(self, flows: pl.DataFrame) -> bool:
        if self._n_rows < _FIRST_ROWS:
            return False
        return self._end(self._latest) > self._end(flows) + _LEAD_SECONDS

    def _end(self, batch: pl.DataFrame) -> float:
        """The latest time in it, in seconds."""
        ends = []
        for records in by_layout(batch):
            fields = Fields(records, self._request.date_order)
            starts = fields.times("time").dt.epoch("us") / 1e6
            ends.append((starts + fields.seconds().fill_null(0)).fill_null(0).to_numpy().max())
        return max(ends, default=0)
