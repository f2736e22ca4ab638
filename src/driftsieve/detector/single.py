"""The verdict on one record, for use inside another program."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.frames import Tables, to_table
from driftsieve.data.marks import SHORT_PAST
from driftsieve.data.matrix import LARGEST
from driftsieve.detector.scoring import verdict_table
from driftsieve.detector.stream import Judge, JudgedStream, Judging
from driftsieve.errors import InputError, listing, muted_notes, notes
from driftsieve.extract.flows.features import FEATURES
from driftsieve.extract.flows.rarity import RARITY
from driftsieve.io.names import match_names
from driftsieve.models.single import row_assessor

_NUMBERS = frozenset((float, int, bool, np.float64, np.float32, np.int64, np.int32))
_LEAST, _MOST, _MOST_CACHED = -float(LARGEST), float(LARGEST), 4096


class RecordJudge:
    """Judges an ordinary record directly, and any other as a table of one row."""

    def __init__(self, judge: Judge) -> None:
        self._judge, encoder = judge, judge.encoder
        self._assess = row_assessor(
            judge.model, encoder.n_categories, judge.benign, judge.threshold
        )
        self._blanks = encoder.blanks.tolist()
        self._may_lack = set(encoder.with_gaps).difference(encoder.counts)
        self._features = [
            (name, name in encoder.vocabularies, encoder.offsets.get(name, 0.0))
            for name in encoder.names
        ]
        self._from_other_records = [name for name in encoder.names if name in (RARITY, *FEATURES)]
        self._category = lru_cache(_MOST_CACHED, typed=True)(self._find_category)
        self._omitted = lru_cache(_MOST_CACHED)(self._find_omitted)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a detector makes its own."""
        return type(None), ()

    def __call__(self, record: Mapping[str, Any]) -> dict[str, Any]:
        if not hasattr(record, "keys"):
            raise InputError(f"a record is a dictionary, not {type(record).__name__}")
        if (values := self._values(record)) is None:
            return self._as_table(record)
        judge = self._judge
        score, place = self._assess(np.array(values, np.float32).reshape(-1, 1))
        predicted, alert = judge.classes[place], place != judge.benign
        credibility = judge.calibration.credibility_of(score, alert)
        verdict = {
            "score": score,
            "alert": alert,
            "predicted": predicted,
            "credibility": credibility,
        }
        if judge.encoder.has_history and SHORT_PAST in record:
            verdict[SHORT_PAST] = False
        verdict["error"] = None
        return verdict

    def _values(self, record: Mapping[str, Any]) -> list[float] | None:
        """None if anything about the record needs a closer look."""
        encoder, values, n_empty = self._judge.encoder, [], 0
        if encoder.has_history and record.get(SHORT_PAST, False) is not False:
            return None
        for name, setting in encoder.settings.items():
            if str(record.get(name, setting)) != setting:
                return None
        for name, is_text, offset in self._features:
            cell: Any = record.get(name)
            if not is_text and type(cell) in _NUMBERS and _LEAST <= cell <= _MOST:
                values.append(float(cell) - offset)
            elif cell is None or (isinstance(cell, str) and not cell):
                if name not in self._may_lack:
                    return None
                if name not in record and name not in self._omitted(tuple(record)):
                    return None
                n_empty += 1
                values.append(self._category(name, None) if is_text else nan)
            elif is_text and isinstance(cell, str | int):
                if (place := self._category(name, cell)) is None:
                    return None
                n_empty += place == self._blanks[len(values)]
                values.append(place)
            else:
                return None
        return None if n_empty == len(values) else values

    def _find_category(self, name: str, cell: Any) -> Any:
        """Its number. None for an unseen one, if that may mean that the feature was lost."""
        encoder = self._judge.encoder
        own = encoder.take(np.array([encoder.names.index(name)]))
        cells = pl.Series(name, [cell], strict=False)
        parsed = own.parse(cells.to_frame())
        n_open = sum(each not in encoder.closed for each in encoder.vocabularies)
        is_doubtful = parsed.unseen and (name in encoder.closed or n_open > 2)
        return None if is_doubtful else parsed.matrix.values.item()

    def _find_omitted(self, keys: tuple[str, ...]) -> set[str]:
        """The features that a record with these keys leaves out, as JSON logs do for no value."""
        if self._judge.steps or self._judge.encoder.has_history:  # then it is a raw record
            return set()
        names = [*map(str, keys)]
        found, tops = match_names(self._judge.features, names), {f"{name}." for name in names}
        return {n for n in self._may_lack if n not in found and not n.startswith(tuple(tops))}

    def _as_table(self, record: Mapping[str, Any]) -> dict[str, Any]:
        if not record:
            raise InputError("the record is empty")
        cells = {str(k): v.item() if isinstance(v, np.generic) else v for k, v in record.items()}
        table = pl.DataFrame({name: [cell] for name, cell in cells.items()}, strict=False)
        judge, table = self._judge, to_table(table)
        if isinstance(rows := judge.extracted(table, wanted=judge.features), Tables):
            if any(step.kind != "flows" for step in judge.steps):
                raise InputError(
                    "one raw record is too little for this model: give an extracted row, or use "
                    "`score` or `watch` on the logs"
                )
            with muted_notes():
                table = to_table(rows)
            if lacking := self._from_other_records:
                self._from_other_records = []
                notes.warning(
                    "one raw flow is judged without the records around it, which give %s; for "
                    "the verdicts of a whole log use `score` or `watch`, or --ignore those",
                    listing(lacking, 3),
                )
        omitted = sorted(self._find_omitted(tuple(table.columns)))
        if len(omitted) < len(judge.features):
            table = table.hstack([pl.Series(name, [None]) for name in omitted])
        (batch,) = JudgedStream(replace(judge, steps=[]), Judging()).push(table)
        return verdict_table(judge, batch, False, 1).row(0, named=True)
