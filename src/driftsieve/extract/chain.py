"""Steps in a row, run as one."""

from collections.abc import Iterable, Sequence

import polars as pl

from driftsieve.extract.step import State, Step, Wanted
from driftsieve.io.folders import Sources
from driftsieve.io.reading import Request
from driftsieve.io.source import Source


class Chain:
    """Has the methods of a `Run`, and computes no more than the `wanted` columns need."""

    def __init__(self, steps: Sequence[Step], wanted: Wanted = None) -> None:
        self._wanted = [wanted]
        for step in steps[:0:-1]:
            self._wanted.insert(0, step.needs(self._wanted[0]))
        self._runs = [step.start(own) for step, own in zip(steps, self._wanted, strict=True)]

    @property
    def steps(self) -> list[Step]:
        """With what they have learned so far."""
        return [run.step for run in self._runs]

    def files(self, paths: Sources) -> list[Source]:
        return self.steps[0].files(paths)

    def request(self, file: Source) -> Request:
        return self.steps[0].request(file, self._wanted[0])

    def push(self, batch: pl.DataFrame, file: Source = "") -> pl.DataFrame:
        for run in self._runs:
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
        """Its keys can be names of files."""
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


def stacked(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    filled = [part for part in parts if part.height]
    return pl.concat(filled, how="diagonal_relaxed") if filled else pl.DataFrame()
