"""The one loop from a source to scored batches, which every command that uses a model consumes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import polars as pl

from driftsieve.data.batches import Batch, Findings, Parser, renumbered
from driftsieve.data.encoding import as_text
from driftsieve.data.frames import cluster_for, is_path
from driftsieve.data.metadata import PAST_STEPS
from driftsieve.detector.pipeline import ScoringOptions, ScoringPipeline, Verdicts
from driftsieve.errors import notes
from driftsieve.extract.chain import Chain
from driftsieve.extract.step import State
from driftsieve.io.combine import ColumnAliases
from driftsieve.io.folders import Sources, are_reports, list_files
from driftsieve.io.names import find_column, match_names, nameless
from driftsieve.io.reading import Reading, Request
from driftsieve.io.source import Source
from driftsieve.io.spread import map_files
from driftsieve.io.table import of_all_files, read_file
from driftsieve.io.times import TIME, find_date_order, parse_times

ROLES = ("label", "time", "group")
_BATCH_ROWS, _BATCH_CELLS = 1 << 17, 1 << 24


@dataclass(frozen=True)
class ScoredBatch(Batch):
    """A batch with its verdicts. Ignore the verdict of a row that has an error."""

    verdicts: Verdicts
    labels: pl.Series | None  # each of these is None unless asked for and found
    times: pl.Series | None
    entities: pl.Series | None  # text

    @property
    def times_or_nulls(self) -> pl.Series:
        return pl.Series(dtype=TIME).clear(self.rows.height) if self.times is None else self.times


class VerdictBatch(NamedTuple):
    """What `score` needs of a batch: little enough to come from a worker."""

    first_row: int
    rows: pl.DataFrame  # at least the columns that are carried
    verdicts: pl.DataFrame  # the last column has the errors
    times: pl.Series | None = None
    entities: pl.Series | None = None


Tabulate = Callable[[ScoringPipeline, ScoredBatch], pl.DataFrame]


def scored_batches(
    pipeline: ScoringPipeline,
    source: Any,
    options: ScoringOptions,
    roles: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Iterator[ScoredBatch]:
    """Score a polars or pandas table, or what `read_table` takes, whether raw or extracted.

    `roles` are those of label, time and group that the batches should carry. A column that
    `options` names must exist. Otherwise the fitted one is used, if the rows have it.
    """
    yield from ScoringStream(pipeline, options, roles, keep).read(source)


class ScoringStream:
    """Scores a whole source with `read`, or raw batches as a caller pushes them.

    `keep` names columns that the rows must have, and `optional` those to carry if they do.
    """

    def __init__(
        self,
        pipeline: ScoringPipeline,
        options: ScoringOptions,
        roles: Sequence[str] = (),
        keep: Sequence[str] = (),
        optional: Sequence[str] = (),
    ) -> None:
        if options.false_alarm_rate is not None:
            pipeline.calibration.require(options.false_alarm_rate)  # before a stream is waited for
        encoder, given = pipeline.encoder, {role: getattr(options, role) for role in roles}
        self._pipeline, self._options = pipeline, options
        self._names = {role: name or pipeline.column_of(role) for role, name in given.items()}
        carried = [name for name in (*optional, *pipeline.keys) if name not in encoder.names]
        named = [*filter(None, self._names.values()), *carried]
        groups = [*filter(None, [self._names.get("group")])]
        numbers = () if options.as_text or not keep else {*encoder.names} - {*encoder.vocabularies}
        self._request = Request(
            columns=[*filter(None, given.values()), *keep],
            optional=[
                *named,
                *([PAST_STEPS, *pipeline.newcomers.features] if pipeline.newcomers else []),
            ],
            text_columns=[*groups, *(keep if options.as_text else ())],
            verbatim=[*named, *(name for name in keep if name not in numbers)],
            date_order=options.date_order,
            decimal=options.decimal,
        )
        self._wanted = {*encoder.names, *self._request.asked}
        self._parser = Parser(encoder, self._request)
        self._clock = TimeParser(options.date_order, encoder.date_order)

    def read(self, source: Any) -> Iterator[ScoredBatch]:
        encoder = self._pipeline.encoder
        parser = self._open(source)[1]
        # Figures by label take several copies of a batch.
        most_rows = min(_BATCH_ROWS, 1 + _BATCH_CELLS // len(encoder.names))
        yield from map(self._scored, parser.batches(most_rows if "label" in self._names else 0))
        self._clock.finish()

    def tabulate(self, source: Any, make_table: Tabulate) -> Iterator[VerdictBatch]:
        """With a scheduler, files that need no steps are parsed and scored on its workers."""
        (source, parser), aliases = self._open(source), ColumnAliases()
        pipeline, options, request = self._pipeline, self._options, parser.request
        is_spread = request.cluster and is_path(source) and not pipeline.encoder.counts
        if is_spread and not are_reports(paths := list_files(source, request.asked)):
            batches = self._from_workers(paths, parser, make_table)
        else:
            batches = (_tabulated(pipeline, options, make_table, each) for each in parser.batches())
        for first_row, rows, verdicts, *_ in batches:
            rows = aliases.apply(rows)
            yield VerdictBatch(first_row, rows, verdicts, *self._roles(rows)[1:])
        self._clock.finish()

    def _open(self, source: Any) -> tuple[Any, Parser]:
        cluster = cluster_for(self._options.scheduler, source)
        options = replace(self._options, scheduler=cluster)
        source = self._pipeline.extracted(source, options, self._wanted)
        return source, Parser(
            self._pipeline.encoder, replace(self._request, cluster=cluster), source
        )

    def _from_workers(
        self, paths: list[Source], parser: Parser, make_table: Tabulate
    ) -> Iterator[VerdictBatch]:
        unstored = [f.name for f in fields(self._pipeline) if not f.metadata.get("stored", True)]
        blanks: dict[str, Any] = dict.fromkeys(unstored)
        pipeline = replace(self._pipeline, **blanks)
        options = replace(self._options, scheduler=None)
        work = partial(_tabulate_file, pipeline, options, make_table, self._request)
        files, n_rows = map_files(work, paths, parser.request.cluster), 0
        for (first_row, rows, verdicts, *_), findings in of_all_files(paths, files):
            n_before = n_rows - first_row  # the rows of earlier files
            parser.record(findings.after(n_before))
            errors = renumbered(verdicts.to_series(-1), n_before)
            yield VerdictBatch(n_rows, rows, verdicts.with_columns(errors))
            n_rows += findings.n_rows
        parser.finish()

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self._pipeline.steps_for(self._options), self._wanted)

    @property
    def n_incomplete(self) -> int:
        """The pushed records that the steps have left out, for want of a time or an entity."""
        return self._chain.n_incomplete

    def files(self, paths: Sources) -> list[Source]:
        """The files to read, among and below `paths`."""
        if self._pipeline.steps:
            return self._chain.files(paths)
        return list_files(paths, self._parser.request.asked)

    def request(self, file: Source) -> Request:
        """How to read one of those files."""
        if self._pipeline.steps:
            return replace(self._chain.request(file), mark_malformed=True)
        return self._parser.request

    def push(self, table: pl.DataFrame, file: Reading | None = None) -> list[ScoredBatch]:
        """Take raw rows, and return the scored rows that the steps no longer hold back."""
        if self._pipeline.steps:
            return self._of(self._chain.push(table, file.name if file else ""))
        return self._of(table, file)

    def wait(self, seconds: float) -> list[ScoredBatch]:
        """Return the rows that are complete, now that nothing has been logged for `seconds`."""
        return self._of(self._chain.wait(seconds))

    def flush(self) -> list[ScoredBatch]:
        return self._of(self._chain.flush())

    def state(self) -> State:
        """The steps' state. Another model with the same steps can restore it too."""
        return self._chain.state()

    def restore(self, state: State) -> None:
        self._chain.restore(state)

    def _of(self, rows: pl.DataFrame, file: Reading | None = None) -> list[ScoredBatch]:
        return [self._scored(self._parser.parse(rows, file))] if rows.height else []

    def _scored(self, batch: Batch) -> ScoredBatch:
        return _scored(self._pipeline, self._options, batch, *self._roles(batch.rows))

    def _roles(self, rows: pl.DataFrame) -> tuple[pl.Series | None, ...]:
        """The labels, times and entities."""
        found = {role: find_column(n, rows.columns) for role, n in self._names.items() if n}
        label, time, group = (rows[n] if (n := found.get(role)) else None for role in ROLES)
        times = None if time is None else self._clock.read(time)
        return label, times, None if group is None else entity_names(group)


def _scored(
    pipeline: ScoringPipeline,
    options: ScoringOptions,
    batch: Batch,
    labels: pl.Series | None = None,
    times: pl.Series | None = None,
    entities: pl.Series | None = None,
) -> ScoredBatch:
    verdicts = pipeline.classify_batch(batch, options.false_alarm_rate, options.jobs)
    own = {each.name: getattr(batch, each.name) for each in fields(batch)}
    return ScoredBatch(**own, verdicts=verdicts, labels=labels, times=times, entities=entities)


def _tabulated(
    pipeline: ScoringPipeline, options: ScoringOptions, make_table: Tabulate, batch: Batch
) -> VerdictBatch:
    table = make_table(pipeline, _scored(pipeline, options, batch))
    return VerdictBatch(batch.first_row, batch.rows, table)


def _tabulate_file(
    pipeline: ScoringPipeline,
    options: ScoringOptions,
    make_table: Tabulate,
    request: Request,
    path: Source,
) -> Iterator[tuple[VerdictBatch, Findings]]:
    """Its rows are numbered as if it were the only file."""
    parser, first_row = Parser(pipeline.encoder, request), 0
    for file, table in read_file(parser.request, path):
        batch, findings = parser.examine(table, file, first_row)
        carried = set(match_names(request.asked, batch.rows.columns).values())
        rows = pl.DataFrame([column for column in batch.rows if column.name in carried])
        yield _tabulated(pipeline, options, make_table, batch)._replace(rows=rows), findings
        first_row += findings.n_rows


def entity_names(column: pl.Series) -> pl.Series:
    """A column of users or hosts as text.

    `NA` is kept as a name. `7.0` becomes `7`, since pandas writes whole numbers so in a column with
    missing values.
    """
    if column.dtype == pl.String:
        text = nameless(column).str.strip_chars()
        if text.str.ends_with(".0").any():
            text = text.str.replace(r"^(\d+)\.0$", "${1}")
    else:
        text = as_text(column)
    return text.set((text == "").fill_null(False), None).alias(column.name)


class TimeParser:
    """Reads a time column batch by batch. A cell that is no time leaves its row without one."""

    def __init__(self, given_order: str | None, fitted_order: str | None) -> None:
        self._given, self._order = given_order, fitted_order
        self._n_read = self._n_unread = 0
        self._example = pl.Series()

    def read(self, column: pl.Series) -> pl.Series:
        self._order = self._given or find_date_order(column) or self._order
        times = nameless(parse_times(column, date_order=self._order, strict=False))
        self._n_read += times.count()
        if times.null_count() > column.null_count():
            unread = (
                as_text(nameless(column).filter(times.is_null())).replace("", None).drop_nulls()
            )
            self._example = self._example if self._n_unread else unread[:1].alias(column.name)
            self._n_unread += len(unread)
        return times

    def finish(self) -> None:
        if self._n_unread > self._n_read:  # mostly unreadable: let a strict parse raise the error
            parse_times(self._example, date_order=self._order)
        if self._n_unread:
            notes.warning(
                "%s rows have no time, since cells of column %r like %r cannot be read as one",
                *(f"{self._n_unread:,}", self._example.name, self._example[0][:60]),
            )
