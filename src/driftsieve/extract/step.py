"""A step of extraction: settings that a model stores, and a run that turns batches into batches.

A run gives the same rows in the same order however its input is cut into batches, and wherever
its state is saved and restored. So a table, a stream and daily files have equal features.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from typing import Any, ClassVar

import polars as pl

from driftsieve.cluster import Cluster
from driftsieve.data.frames import is_path, to_table
from driftsieve.errors import no_such
from driftsieve.extract.common import Summary
from driftsieve.io.folders import Sources, list_files
from driftsieve.io.reading import Request
from driftsieve.io.source import Source
from driftsieve.io.table import read_parts

# Each is the class of that name, capitalised, in the module of that name.
STEPS = ("flows", "windows", "history", "insider", "sandbox")

# No sensor logs a flow this many microseconds after its end. Where more than this share of the
# flows is so far behind, they are not in the order of a log.
LONGEST_DELAY, DISORDER_SHARE = 11 * 60 * 10**6, 0.25

State = dict[str, pl.DataFrame]
Wanted = Collection[str] | None  # the columns that will be used; None is all of them
Input = Callable[[], Iterable[tuple[pl.DataFrame, Source]]]  # reads from the start at each call


@dataclass(frozen=True, kw_only=True)
class Step:
    """A step's settings: the options of its command, and what it learns in fitting.

    Every field has a default, and a type that a model file can hold: JSON's, or `something | None`.
    """

    kind: ClassVar[str]
    # As the first step of one run: the cluster whose workers read the files.
    cluster: Cluster | None = field(default=None, compare=False, metadata={"stored": False})

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Step":
        """Make the step from those keywords of `fit` that are its own."""
        own = {each.name for each in fields(cls)}
        return cls(**{k: value for k, value in options.items() if k in own and value is not None})

    @property
    def entity(self) -> str | None:
        """The column that names the host, user or sample of each row that it gives."""
        return None

    @property
    def clock(self) -> str | None:
        """The column with the time of each row that it gives."""
        return None

    @property
    def period(self) -> int | None:
        """The seconds that each of its rows sums up, if it sums rows up."""
        return None

    @property
    def delay(self) -> int | None:
        """The seconds after a period's end for which it waits for late records."""
        return None

    def after(self, previous: "Step | None") -> "Step":
        """The step, set up to follow `previous`. Raises `InputError` if it cannot."""
        return self

    def fitting(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Adjust the keywords of `fit` to the rows that this step gives, such as their time
        column.
        """
        if keywords.get("time") and self.clock:
            return keywords | {"time": self.clock}
        return keywords

    def for_source(self, source: Any, wanted: Wanted) -> "Step":
        """As the first step: a copy with whatever must be learned from the whole input
        beforehand.
        """
        return self

    def has_made(self, columns: Sequence[str]) -> bool:
        """Whether a table with these columns has been through this step already."""
        raise NotImplementedError

    def can_add(self, columns: Sequence[str], wanted: Wanted) -> bool:
        """Whether it could still give such a table some columns that are `wanted`."""
        return False

    def needs(self, wanted: Wanted) -> Wanted:
        """The columns that it needs from the step before, to give those that are `wanted`."""
        return None

    def start(self, wanted: Wanted = None) -> "Run":
        """Begin a run. It may give more columns than are `wanted`, and ignores unknown names."""
        raise NotImplementedError

    def files(self, paths: Sources) -> list[Source]:
        """As the first step: the files that it reads, among and below `paths`."""
        return list_files(paths, ())

    def request(self, file: Source, wanted: Wanted = None) -> Request:
        """As the first step: how to read one of its files."""
        return Request()

    def read(
        self, source: Any, wanted: Wanted = None, mark_malformed: bool = False
    ) -> Iterator[tuple[pl.DataFrame, Source]]:
        """As the first step: the arguments of `Run.push`, for a table, files or a stream."""
        if is_path(source):
            yield from self.read_files(source, wanted, mark_malformed)
        else:
            yield to_table(source), ""

    def read_files(
        self, source: Sources, wanted: Wanted, mark_malformed: bool
    ) -> Iterator[tuple[pl.DataFrame, Source]]:
        files = self.files(source)
        request = self.request(files[0], wanted)
        request = replace(request, mark_malformed=mark_malformed, cluster=self.cluster)
        yield from ((batch, reading.name) for reading, batch in read_parts(files, request))


class Run:
    """A step at work. Where it has no rows to give, it gives a table of height 0."""

    def __init__(self, step: Step) -> None:
        self.step = step  # a run replaces it with one that holds what it learned, for `fit`
        self.n_incomplete = 0  # the records that it has left out for want of a time or an entity

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        """The rows that are final now. `file` tells one log from another.

        A row that the reader marked in the column `MALFORMED` is passed on by a step that gives
        a row for a row, and left out by one that sums rows up.
        """
        raise NotImplementedError

    def wait(self, seconds: float) -> pl.DataFrame:
        """Return the rows that are final, now that nothing has been logged for `seconds`.

        Those seconds are added to the time of the latest record, so the sensor's clock and ours
        need not agree.
        """
        return pl.DataFrame()

    def flush(self) -> pl.DataFrame:
        """The input has ended: all rows that were held back."""
        return pl.DataFrame()

    def through(self, batches: Input) -> Iterator[pl.DataFrame]:
        """All rows, for input that is complete. A step may put that in order first."""
        for batch, file in batches():
            if batch.height:
                yield self.push(batch, file)
        yield self.flush()

    def summary(self) -> Summary:
        """What it has matched and left out, for `extract --json`."""
        return {}

    def state(self) -> State:
        """All that it remembers, as tables of bounded size that Parquet can hold."""
        return {}

    def restore(self, state: State) -> None:
        """Go on from the `state` of a run with equal settings, before anything is pushed."""


def stacked(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    filled = [part for part in parts if part.height]
    return pl.concat(filled, how="diagonal_relaxed") if filled else pl.DataFrame()


def step_class(kind: str) -> type[Step]:
    if kind not in STEPS:
        raise no_such("step", kind, STEPS)
    found: type[Step] = getattr(import_module(f"driftsieve.extract.{kind}"), kind.capitalize())
    return found
