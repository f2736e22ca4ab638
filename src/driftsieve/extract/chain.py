"""Chains of steps: planned from the options of `fit`, and run on a live log or a whole source."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from driftsieve.data.frames import Tables, is_path, is_stream, to_table
from driftsieve.errors import InputError, muted_notes
from driftsieve.extract.common import Summary
from driftsieve.extract.step import Run, State, Step, Wanted, stacked, step_class
from driftsieve.io.folders import Sources, are_reports, list_files
from driftsieve.io.reading import Request
from driftsieve.io.source import Source
from driftsieve.io.table import read_parts

# The keywords of `fit` that are for one step alone.
STEP_OPTIONS = {
    "bytes_at": "flows",
    **dict.fromkeys(("window", "lateness"), "windows"),
    **dict.fromkeys(("config", "answers"), "insider"),
    **dict.fromkeys(("manifest", "presence", "tokens", "signatures", "sparse", "first"), "sandbox"),
    "peer": "history",
}
_MAY_FOLLOW = {"windows": ("flows",), "history": ("flows", "windows", "insider")}


def plan_steps(kinds: str | Sequence[str], options: Mapping[str, Any]) -> list[Step]:
    """The steps of these kinds. `windows` alone gets the `flows` step that it needs in front."""
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    kinds = ["flows", *kinds] if kinds[:1] == ["windows"] else kinds
    for option, kind in STEP_OPTIONS.items():
        if options.get(option) is not None and kind not in kinds:
            raise InputError(f"--{option} is for --extract {kind}")
    steps: list[Step] = []
    for kind in kinds:
        step = step_class(kind).of(options)
        if steps and steps[-1].kind not in _MAY_FOLLOW.get(kind, ()):
            raise InputError(f"--extract {kind} cannot come after {steps[-1].kind}")
        steps.append(step.after(steps[-1] if steps else None))
    return steps


def with_options(steps: Sequence[Step], **options: Any) -> list[Step]:
    """The steps with some options replaced, for input labelled or formatted unlike that of
    fitting.
    """
    given = {name: value for name, value in options.items() if value}
    return [replace(step, **{k: v for k, v in given.items() if hasattr(step, k)}) for step in steps]


class Chain:
    """Several steps, with the methods of one `Run`. It computes only what the `wanted` columns
    need.
    """

    def __init__(self, steps: Sequence[Step], wanted: Wanted = None) -> None:
        self._wanted = [wanted] if steps else []
        for step in steps[:0:-1]:
            self._wanted.insert(0, step.needs(self._wanted[0]))
        self._runs = [step.start(own) for step, own in zip(steps, self._wanted, strict=True)]

    @property
    def steps(self) -> list[Step]:
        """The steps, with what they have learned so far."""
        return [run.step for run in self._runs]

    @property
    def n_incomplete(self) -> int:
        return sum(run.n_incomplete for run in self._runs)

    def files(self, paths: Sources) -> list[Source]:
        return self.steps[0].files(paths)

    def request(self, file: Source) -> Request:
        request = self.steps[0].request(file, self._wanted[0])
        if (choose := request.choose) is None:
            return request
        return replace(request, choose=lambda own: own if self._n_done(own) else choose(own))

    def _n_done(self, columns: Sequence[str]) -> int:
        """How many steps a table of windows or days has been through already."""
        steps = [step for step in self.steps if step.period or step.kind == "history"]
        done = [step for step in steps if step.has_made(columns)]
        return self.steps.index(done[-1]) + 1 if done else 0

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        for run in self._runs[self._n_done(batch.columns) :]:
            batch, file = run.push(batch, file) if batch.height else batch, ""
        return batch

    def wait(self, seconds: float) -> pl.DataFrame:
        rows = pl.DataFrame()
        for run in self._runs:
            rows = stacked([run.push(rows) if rows.height else rows, run.wait(seconds)])
        return rows

    def flush(self) -> pl.DataFrame:
        rows = pl.DataFrame()
        for run in self._runs:
            rows = stacked([run.push(rows) if rows.height else rows, run.flush()])
        return rows

    def state(self) -> State:
        """The state of all steps. Its keys are safe as file names."""
        return {
            f"{run.step.kind}.{name}": table
            for run in self._runs
            for name, table in run.state().items()
        }

    def restore(self, state: State) -> None:
        for run in self._runs:
            prefix = f"{run.step.kind}."
            if own := {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}:
                run.restore(own)


class Extraction(Tables):
    """The rows that the steps make of a source. Steps that it has been through are skipped."""

    def __init__(
        self, steps: Sequence[Step], source: Any, wanted: Wanted = None, lenient: bool = False
    ) -> None:
        """If `lenient`, a line that cannot be read is marked or left out, and ends nothing."""
        self.steps = list(steps)  # afterwards, with what they have learned
        self.summary: Summary = {}
        self._source = source if is_path(source) else to_table(source)
        self._wanted, self._lenient = wanted, lenient
        self._first = _count_done(steps, self._source, wanted)

    @property
    def is_needed(self) -> bool:
        return self._first < len(self.steps)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        is_empty = True
        for rows in self._through(len(self.steps) - 1, self._wanted):
            is_empty = False
            yield rows
        if is_empty:
            raise InputError(f"--extract {self.steps[-1].kind} finds no rows in the data")

    def _through(self, place: int, wanted: Wanted) -> Iterator[pl.DataFrame]:
        step, source = self.steps[place], self._source
        step = step.for_source(source, wanted) if place == self._first else step

        def batches() -> Iterator[tuple[pl.DataFrame, Source]]:
            if place == self._first:
                return step.read(source, wanted, self._lenient)
            return ((rows, "") for rows in self._through(place - 1, step.needs(wanted)))

        run = step.start(wanted)
        parts = Run.through(run, batches) if is_stream(source) else run.through(batches)
        yield from (rows for rows in parts if rows.height)
        self.steps[place] = run.step
        self.summary |= run.summary()


def extracted(
    steps: Sequence[Step], source: Any, wanted: Wanted = None, lenient: bool = True
) -> Any:
    """`source` itself if it has been through all the steps, and else an `Extraction`."""
    if not steps or isinstance(source, Tables):
        return source
    extraction = Extraction(steps, source, wanted, lenient)
    return extraction if extraction.is_needed else source


def _count_done(steps: Sequence[Step], source: Any, wanted: Wanted) -> int:
    """How many steps the source has been through. A stream cannot be peeked at, so it must be
    raw.
    """
    if is_stream(source):
        return 0
    columns = _first_columns(source) if is_path(source) else source.columns
    n_done = max((at + 1 for at, step in enumerate(steps) if step.has_made(columns)), default=0)
    # A table from `extract flows` goes through that step again, to restore the types that a file
    # lost and to add the columns that the model derives.
    if n_done == 1 and steps[0].kind == "flows":
        return int(len(steps) == 1 and not steps[0].can_add(columns, wanted))
    return n_done


def _first_columns(paths: Sources) -> list[str]:
    """The first file's columns, or none if it is not a table. Errors are left to the real
    reading.
    """
    with muted_notes(), suppress(InputError):
        if not are_reports(files := list_files(paths, ())):
            request = Request(text_columns=["*"], mark_malformed=True)
            return next(read_parts(files[:1], request))[1].columns
    return []
