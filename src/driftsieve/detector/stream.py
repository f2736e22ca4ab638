"""The one loop from a source to judged batches, which every command that uses a model consumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftsieve.data.batches import Batch, parsed_batches
from driftsieve.data.encoding import Encoder, as_text
from driftsieve.data.labels import LabelRule
from driftsieve.data.matrix import Matrix
from driftsieve.data.roles import Roles
from driftsieve.detector.calibration import Calibration
from driftsieve.errors import notes
from driftsieve.io.names import find_column, nameless
from driftsieve.io.reading import Request
from driftsieve.io.times import TIME, find_date_order, parse_times
from driftsieve.models.base import Model

ROLES = ("label", "time", "group")
_BATCH_ROWS, _BATCH_CELLS = 1 << 17, 1 << 24


class Verdicts(NamedTuple):
    score: np.ndarray  # float64 in [0, 1]; higher is more malicious
    alert: np.ndarray
    predicted: np.ndarray  # a place in `classes`: the likeliest attack if alerted, else benign
    credibility: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Judge:
    """Schema, model and threshold: the part of a detector that verdicts depend on."""

    encoder: Encoder
    model: Model
    classes: list[Any]
    benign: int  # a place in `classes`
    calibration: Calibration
    false_alarm_rate: float | None
    roles: Roles
    typical_benign: np.ndarray | None = field(default=None, kw_only=True)  # float32 [features]
    labels: LabelRule = field(default_factory=LabelRule, kw_only=True)

    @property
    def features(self) -> list[str]:
        return list(self.encoder.names)

    @property
    def threshold(self) -> float:
        """A row alerts if its score is above this."""
        return self.calibration.threshold(self.false_alarm_rate)

    @property
    def baseline(self) -> np.ndarray:
        """The encoded row that reasons start from. Models take a missing value for a usual one."""
        unknown = np.full(len(self.encoder.names), np.nan, np.float32)
        return unknown if self.typical_benign is None else self.typical_benign

    def label_rule(self, benign: Any = None, unlabelled: Any = None) -> LabelRule:
        """How the labels of later rows are read: as in fitting, but for what is given."""
        return self.labels.knowing(self.classes, self.benign).given(benign, unlabelled)

    def judge(
        self, matrix: Matrix, false_alarm_rate: float | None = None, jobs: int | None = None
    ) -> Verdicts:
        if false_alarm_rate is not None:
            self.calibration.require(false_alarm_rate)
        threshold = self.calibration.threshold(false_alarm_rate or self.false_alarm_rate)
        score, attacks = self.model.assess(matrix, self.benign, threshold, jobs)
        alert, predicted = score > threshold, np.full(len(score), self.benign, np.int32)
        predicted[alert] = attacks
        return Verdicts(score, alert, predicted, self.calibration.credibility(score, alert))


@dataclass(frozen=True, kw_only=True)
class Judging:
    """The keywords of whatever judges rows. Those not given are as in fitting."""

    label: str | None = None
    time: str | None = None
    group: str | None = None
    false_alarm_rate: float | None = None
    date_order: str | None = None
    decimal: str | None = None
    jobs: int | None = None
    as_text: bool = False  # carried columns of numbers too, for output that is text anyway


@dataclass(frozen=True)
class Judged(Batch):
    """The verdict of a row that has an error means nothing."""

    verdicts: Verdicts
    labels: pl.Series | None  # each of these is None unless asked for and found
    times: pl.Series | None
    entities: pl.Series | None  # text

    @property
    def times_or_nulls(self) -> pl.Series:
        return pl.Series(dtype=TIME).clear(self.rows.height) if self.times is None else self.times


def judged_batches(
    judge: Judge, source: Any, options: Judging, roles: Sequence[str] = (), keep: Sequence[str] = ()
) -> Iterator[Judged]:
    """`source` is a polars or pandas table, or what `read_table` takes.

    A role's column is needed if `options` names it, and else taken if the rows have the fitted one.
    """
    if options.false_alarm_rate is not None:
        judge.calibration.require(options.false_alarm_rate)  # before a stream is waited for
    encoder, given = judge.encoder, {role: getattr(options, role) for role in roles}
    names = {role: name or getattr(judge.roles, role) for role, name in given.items()}
    named, groups = [*filter(None, names.values())], [*filter(None, [names.get("group")])]
    numbers = () if options.as_text or not keep else {*encoder.names} - {*encoder.vocabularies}
    carried = [name for name in keep if name not in numbers]
    request = Request(
        columns=[*filter(None, given.values()), *keep],
        optional=named,
        text_columns=[*groups, *(keep if options.as_text else ())],
        verbatim=[*named, *carried],
        date_order=options.date_order,
        decimal=options.decimal,
    )
    clock = Clock(options.date_order, encoder.date_order)
    # Figures by label take several copies of a batch.
    most_rows = min(_BATCH_ROWS, 1 + _BATCH_CELLS // len(encoder.names))
    for batch in parsed_batches(encoder, source, request, most_rows if "label" in roles else 0):
        found = {role: find_column(n, batch.rows.columns) for role, n in names.items() if n}
        label, time, group = (batch.rows[n] if (n := found.get(role)) else None for role in ROLES)
        yield Judged(
            **vars(batch),
            verdicts=judge.judge(batch.matrix, options.false_alarm_rate, options.jobs),
            labels=label,
            times=None if time is None else clock.read(time),
            entities=None if group is None else _entities(group),
        )
    clock.finish()


def _entities(column: pl.Series) -> pl.Series:
    """A user called `NA` is a user, and `7.0` is 7, as pandas writes it beside a gap."""
    if column.dtype == pl.String:
        text = nameless(column).str.strip_chars()
        if text.str.ends_with(".0").any():
            text = text.str.replace(r"^(\d+)\.0$", "${1}")
    else:
        text = as_text(column)
    return text.set((text == "").fill_null(False), None).alias(column.name)


class Clock:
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
        if self._n_unread > self._n_read:  # the column's fault, which a strict reading words
            parse_times(self._example, date_order=self._order)
        if self._n_unread:
            notes.warning(
                "%s rows have no time, since cells of column %r like %r cannot be read as one",
                *(f"{self._n_unread:,}", self._example.name, self._example[0][:60]),
            )
