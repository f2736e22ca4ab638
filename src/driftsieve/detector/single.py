"""The verdict on one record, for use inside another program."""

import struct
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.frames import Tables, to_table
from driftsieve.data.matrix import LARGEST, Matrix
from driftsieve.data.metadata import SHORT_PAST
from driftsieve.detector.pipeline import ScoringOptions, ScoringPipeline
from driftsieve.detector.scoring import verdict_table
from driftsieve.detector.stream import ScoringStream
from driftsieve.errors import InputError, muted_notes
from driftsieve.extract.flows.rarity import RARITY
from driftsieve.io.names import match_names
from driftsieve.kernels.jit import bind
from driftsieve.kernels.single import read_cells
from driftsieve.models.single import row_assessor

_MOST_CACHED = 4096


class _Row:
    """One thread's row, the calls that assess it, and the quickest way to fill it from records
    that are like the first."""

    def __init__(
        self, pipeline: ScoringPipeline, record: Mapping[str, Any], may_lack: np.ndarray
    ) -> None:
        encoder, n_classes = pipeline.encoder, len(pipeline.classes)
        row = Matrix(np.zeros((1, len(may_lack)), np.float32), encoder.n_categories)
        self.assess = row_assessor(
            pipeline.model, row, n_classes, pipeline.benign, pipeline.threshold
        )
        keys = {key: key for key in record}  # a dictionary finds the very same object soonest
        self._names = [keys.get(name, name) for name in encoder.names]
        self._pick = itemgetter(*self._names)
        cells, self._is_whole = np.empty(len(may_lack), np.int64), ~may_lack
        offsets = np.array([encoder.offsets.get(name, 0) for name in encoder.names], float)
        arrays = cells, self._is_whole, may_lack, offsets
        self._read = bind(read_cells, *arrays, float(LARGEST), row.values[0])
        self._bytes = cells.data.cast("B")
        self._pack = struct.Struct("").pack

    def cells(self, record: Mapping[str, Any]) -> Any:
        """The features' cells in order, with None for those that are left out."""
        if type(record) is dict and len(self._names) > 1:
            try:
                return self._pick(record)
            except KeyError:
                pass
        return tuple(map(record.get, self._names))

    def fill(self, cells: Any) -> int:
        """How many of the cells are NaN, or -1 unless all are ordinary numbers."""
        try:
            self._bytes[:] = self._pack(*cells)
        except (struct.error, TypeError, OverflowError):
            # Python packs whole numbers sooner as they are, in features that have had no others.
            self._is_whole &= [type(cell) is int and abs(cell) < 1 << 63 for cell in cells]
            self._pack = struct.Struct("".join(np.where(self._is_whole, "q", "d"))).pack
            try:
                self._bytes[:] = self._pack(*cells)
            except struct.error:
                return -1
        return self._read()


class RecordScorer:
    """Scores an ordinary record directly, and any other as a table of one row."""

    def __init__(self, pipeline: ScoringPipeline) -> None:
        self._pipeline, encoder = pipeline, pipeline.encoder
        self._spare_rows: list[_Row] = []  # those that no thread is using
        self._may_lack = set(encoder.with_gaps).difference(encoder.counts)
        self._texts, self._gappy_numbers = [], []
        for place, (name, blank) in enumerate(zip(encoder.names, encoder.blanks, strict=True)):
            if name in encoder.vocabularies:
                self._texts.append((place, name, float(blank)))
            elif name in self._may_lack:
                self._gappy_numbers.append((place, name))
        self._may_be_nan = encoder.n_categories > 0
        self._may_be_nan[[place for place, _ in self._gappy_numbers]] = True
        self._category = lru_cache(_MOST_CACHED, typed=True)(self._find_category)
        self._omitted = lru_cache(_MOST_CACHED)(self._find_omitted)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a detector makes its own."""
        return type(None), ()

    def __call__(self, record: Mapping[str, Any]) -> dict[str, Any]:
        if not hasattr(record, "keys"):
            raise InputError(f"a record is a dictionary, not {type(record).__name__}")
        pipeline = self._pipeline
        try:
            row = self._spare_rows.pop()
        except IndexError:
            row = _Row(pipeline, record, self._may_be_nan)
        assessed = row.assess() if self._fill(row, record) else None
        self._spare_rows.append(row)
        if assessed is None:
            return self._as_table(record)
        score, place = assessed
        predicted, alert = pipeline.classes[place], place != pipeline.benign
        credibility = pipeline.calibration.credibility_of(score, alert)
        verdict = {
            "score": score,
            "alert": alert,
            "predicted": predicted,
            "credibility": credibility,
        }
        if pipeline.encoder.has_history and SHORT_PAST in record:
            verdict[SHORT_PAST] = False
        verdict["error"] = None
        return verdict

    def _fill(self, row: _Row, record: Mapping[str, Any]) -> bool:
        """False if anything about the record needs a closer look."""
        encoder, n_blank = self._pipeline.encoder, 0
        if encoder.has_history and record.get(SHORT_PAST, False) is not False:
            return False
        for name, setting in encoder.settings.items():
            if str(record.get(name, setting)) != setting:
                return False
        cells = row.cells(record)
        if self._texts or self._gappy_numbers:
            cells = list(cells)
        for place, name in self._gappy_numbers:
            if (cell := cells[place]) is None or (type(cell) is str and not cell):
                if name not in record and name not in self._omitted(tuple(record)):
                    return False
                cells[place] = nan
        for place, name, blank in self._texts:
            if (cell := cells[place]) is None or (isinstance(cell, str) and not cell):
                if name not in self._may_lack:
                    return False
                if name not in record and name not in self._omitted(tuple(record)):
                    return False
                cells[place] = number = self._category(name, None)
            elif isinstance(cell, (str, int)):
                cells[place] = number = self._category(name, cell)
            else:
                return False
            n_blank += number == blank
        n_nan = row.fill(cells)
        return n_nan >= 0 and n_nan + n_blank < len(cells)

    def _find_category(self, name: str, cell: Any) -> Any:
        """Its number. None for an unseen one, if that may mean that the feature was lost."""
        encoder = self._pipeline.encoder
        own = encoder.take(np.array([encoder.names.index(name)]))
        cells = pl.Series(name, [cell], strict=False)
        parsed = own.parse(cells.to_frame())
        n_open = sum(each not in encoder.closed for each in encoder.vocabularies)
        is_doubtful = parsed.unseen and (name in encoder.closed or n_open > 2)
        return None if is_doubtful else parsed.matrix.values.item()

    def _find_omitted(self, keys: tuple[str, ...]) -> set[str]:
        """The features that a record with these keys leaves out, as JSON logs do for no value."""
        if self._pipeline.steps or self._pipeline.encoder.has_history:  # then it is a raw record
            return set()
        names = [*map(str, keys)]
        found, tops = match_names(self._pipeline.features, names), {f"{name}." for name in names}
        return {n for n in self._may_lack if n not in found and not n.startswith(tuple(tops))}

    def _as_table(self, record: Mapping[str, Any]) -> dict[str, Any]:
        if not record:
            raise InputError("the record is empty")
        cells = {str(k): v.item() if isinstance(v, np.generic) else v for k, v in record.items()}
        table = pl.DataFrame({name: [cell] for name, cell in cells.items()}, strict=False)
        pipeline, table = self._pipeline, to_table(table)
        if isinstance(rows := pipeline.extracted(table, wanted=pipeline.features), Tables):
            if RARITY in pipeline.features or any(step.kind != "flows" for step in pipeline.steps):
                raise InputError(
                    "one raw record is too little for this model: give an extracted row, or use "
                    "`score` or `watch` on the logs"
                )
            with muted_notes():
                table = to_table(rows)
        omitted = sorted(self._find_omitted(tuple(table.columns)))
        if len(omitted) < len(pipeline.features):
            table = table.hstack([pl.Series(name, [None]) for name in omitted])
        (batch,) = ScoringStream(replace(pipeline, steps=[]), ScoringOptions()).push(table)
        return verdict_table(pipeline, batch, False, 1).row(0, named=True)
