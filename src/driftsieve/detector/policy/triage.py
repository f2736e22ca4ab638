"""Scored batches to incidents: whose rows they are, which are allowed, and why they alerted."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.metadata import SETTING
from driftsieve.detector.detector import Detector
from driftsieve.detector.pipeline import ScoringOptions
from driftsieve.detector.policy.allow import AllowList
from driftsieve.detector.policy.budget import daily_size
from driftsieve.detector.policy.incidents import (
    DAY,
    SECOND,
    SHORTEST_GAP,
    Incident,
    Incidents,
    Progress,
)
from driftsieve.detector.scoring import N_REASONS, reason_columns
from driftsieve.detector.stream import ScoredBatch, ScoringStream, TimeParser, entity_names
from driftsieve.extract.common import find_fields, first_column
from driftsieve.io.layouts import spellings_of
from driftsieve.io.names import MALFORMED, normalise_name
from driftsieve.io.source import Source
from driftsieve.io.times import TIME, duration_seconds

_FIELDS = ("time", "source", "destination", "destination_port")
# Columns to take the entity from, if the model names no group and the rows are not flows.
_ENTITIES = ("user", "username", "host", "hostname", "ip", "entity", "report", "sha256")
_TIMES = ("window", "date", "day")
_ALERTS_AT_ONCE = 10_000
_GAP_PERIODS = 3  # a weekend does not end an incident of daily rows
_EARLIEST, _LATEST = -(2**55), 2**57  # years 828 and 6536, which a timestamp can spell

_TABLE = pl.Schema(
    {
        **dict.fromkeys(("id", "status", "entity", "entity_type"), pl.String()),
        **dict.fromkeys(("first_seen", "last_seen"), pl.String()),
        "count": pl.Int64(),
        "score": pl.Float64(),
        "reasons": pl.List(
            pl.Struct({"feature": pl.String, "value": pl.String, "contribution": pl.Float64})
        ),
        "short_past": pl.Boolean(),
        "destination": pl.String(),
        "sources": pl.List(pl.String),
        "merged_into": pl.String(),
        "model": pl.String(),
    }
)


class Triage:
    """Turns scored batches into incidents.

    The caller collects `samples` and `incidents`, and then calls `clear`.
    """

    def __init__(
        self,
        options: ScoringOptions,
        gap: str | int | None,
        max_incidents: int | str | None,
        incidents: Incidents,
    ) -> None:
        self._options, self._gap = options, None if gap is None else duration_seconds(gap, "gap")
        incidents.progress.budget.size = daily_size(max_incidents)
        self.incidents = incidents
        self.allow: AllowList | None = None
        self.n_allowed: Counter[int] = Counter()  # by the number of the rule
        self.samples: list[tuple[str, str]] = []  # an incident, and one of its rows as JSON

    def use(self, detector: Detector, name: str | None = None) -> ScoringStream:
        """Switch to this model. Returns the stream whose batches `push` takes."""
        self._detector, self._name = detector, name
        self._clock = TimeParser(self._options.date_order, detector.encoder.date_order)
        usual = max(SHORTEST_GAP, _GAP_PERIODS * row_period(detector) * SECOND)
        self.incidents.gap = self._gap * SECOND if self._gap else usual
        optional = list(_FIELDS)
        if not any(step.kind == "flows" for step in detector.steps):  # which gives those names
            optional = [name for field in _FIELDS for name in spellings_of(field)]
            optional += [*_ENTITIES, *_TIMES]
        return ScoringStream(detector, self._options, ["time", "group"], optional=optional)

    def push(self, batch: ScoredBatch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Merge a batch's alerts into incidents, a slice at a time so that memory stays bounded.

        Yields each slice's scores, without allowed alerts, and the clock at each of those rows.
        """
        incidents, is_alert = self.incidents, batch.verdicts.alert & batch.is_sound
        times, clocks, is_timed = self._times(batch)
        scores = np.where(batch.is_sound, batch.verdicts.score, np.nan)
        starts = [0, *np.flatnonzero(is_alert)[_ALERTS_AT_ONCE::_ALERTS_AT_ONCE], len(scores)]
        for start, stop in pairwise(starts):
            is_counted = ~is_alert[start:stop]
            if not is_counted.all():
                alerts = start + np.flatnonzero(~is_counted)
                is_counted[self._merge(batch, alerts, times, clocks, is_timed) - start] = True
            incidents.progress.clock = int(clocks[stop - 1])
            incidents.close_quiet(incidents.progress.clock)
            yield scores[start:stop][is_counted], clocks[start:stop][is_counted]

    def _merge(
        self,
        batch: ScoredBatch,
        alerts: np.ndarray,
        times: np.ndarray,
        clocks: np.ndarray,
        is_timed: bool,
    ) -> np.ndarray:
        """Add alerts to incidents, and return those that no rule allows."""
        rows, incidents = batch.rows, self.incidents
        columns = find_fields(rows.columns, [])
        name = columns.get("source") or first_column(_ENTITIES, rows.columns)
        entities = rows[name] if batch.entities is None and name else batch.entities
        fields = {field: rows[column] for field, column in columns.items()}
        table = self._alerts(batch, alerts, times, fields, entities)
        kept, n_before = table["row"].to_numpy(), incidents.progress.n_alerts
        cells = (
            *(each.tolist() for each in (kept, times[kept], clocks[kept])),
            *(table[name].to_list() for name in ("entity", "target", "kind")),
            batch.verdicts.score[kept].tolist(),
        )
        n_written = len(incidents.written)
        incidents.add(zip(*cells, strict=True), is_timed)
        versions = [*incidents.written[n_written:], *incidents.changed.values()]
        grown = [each for each in versions if each.turn > n_before]
        self._describe(batch, grown, None if entities is None else entities.name)
        self._keep_samples(rows)
        return kept

    def clear(self) -> None:
        for gathered in (self.incidents.changed, self.incidents.written, self.samples):
            gathered.clear()

    def wait(self, seconds: float) -> None:
        """Close the incidents that are due, now that nothing has been logged for `seconds`."""
        self.incidents.close_quiet(self.incidents.progress.clock + int(seconds * SECOND))

    def _times(self, batch: ScoredBatch) -> tuple[np.ndarray, np.ndarray, bool]:
        """Each row's time, the latest time up to each row, and whether the rows had times."""
        now, clock = int(time.time() * SECOND), self.incidents.progress.clock
        read = batch.times
        if read is None and (column := time_column(batch.rows.columns)):
            read = self._clock.read(batch.rows[column])
        if read is None:
            times = np.full(batch.rows.height, now)
            return times, times, False
        times = read.to_physical().fill_null(_EARLIEST).to_numpy()
        is_known = (times > _EARLIEST) & (times < _LATEST)
        # One wrong date must not stop the clock for years.
        clocks = np.maximum.accumulate(np.where(is_known & (times < now + DAY), times, clock))
        clocks = np.maximum(clocks, clock)
        return np.where(is_known, times, np.where(clocks > _EARLIEST, clocks, now)), clocks, True

    def _alerts(
        self,
        batch: ScoredBatch,
        alerts: np.ndarray,
        times: np.ndarray,
        fields: dict[str, pl.Series],
        entities: pl.Series | None,
    ) -> pl.DataFrame:
        """A table of the alerts that no rule allows."""

        def text(column: pl.Series | None) -> pl.Series:
            if column is None:
                return pl.Series(dtype=pl.String).clear(len(alerts))
            return entity_names(column.gather(alerts))

        table = pl.DataFrame(
            {
                "row": alerts,
                "time": pl.Series(times[alerts]).cast(TIME),
                "kind": pl.Series(self._detector.classes).gather(batch.verdicts.predicted[alerts]),
                "entity": text(entities),
                "source": text(fields.get("source", entities)),
                "destination": text(fields.get("destination")),
                "port": text(fields.get("port") if self.allow else None),
            }
        )
        if self.allow:
            classes, benign = self._detector.classes, self._detector.benign
            rules = self.allow.first_rules(table, classes[:benign] + classes[benign + 1 :])
            self.n_allowed.update(dict(rules.drop_nulls().value_counts().iter_rows()))
            table = table.filter(rules.is_null())
        is_another = pl.col("destination").ne_missing(pl.col("entity"))
        return table.with_columns(target=pl.when(is_another).then("destination"))

    def _describe(self, batch: ScoredBatch, grown: Sequence[Incident], column: str | None) -> None:
        """Fill in the incidents' reasons. They are costly, so only each one's top alert gets
        them.
        """
        peaks = np.unique([each.peak_row for each in grown if each.peak_row is not None])
        reasons = dict(zip(peaks.tolist(), self._reasons(batch, peaks), strict=True))
        entity_type = None if column is None else _entity_type(column)
        for incident in grown:
            incident.model, incident.entity_type = self._name, entity_type
            if incident.peak_row is not None:
                marks = batch.short_past
                incident.short_past = marks is not None and bool(marks[incident.peak_row])
                incident.reasons, incident.peak_row = reasons[incident.peak_row], None

    def _reasons(self, batch: ScoredBatch, peaks: np.ndarray) -> Iterable[list[dict[str, Any]]]:
        if not len(peaks):
            return
        rows, matrix, every = (
            batch.rows[peaks],
            batch.matrix.take_rows(peaks),
            np.arange(len(peaks)),
        )
        columns = reason_columns(self._detector, rows, matrix, every, self._options.jobs)
        for cells in pl.DataFrame(columns).iter_rows():
            yield [
                {"feature": cells[at], "value": cells[at + 1], "contribution": cells[at + 2]}
                for at in range(0, 3 * N_REASONS, 3)
                if cells[at] is not None
            ]

    def _keep_samples(self, rows: pl.DataFrame) -> None:
        if chosen := self.incidents.samples:
            names, places = zip(*chosen, strict=True)
            text = rows[list(places)].drop(MALFORMED, strict=False).write_ndjson()
            self.samples += zip(names, text.split("\n"), strict=False)
            chosen.clear()


def time_column(columns: Sequence[str]) -> str | None:
    return find_fields(columns, []).get("time") or first_column(_TIMES, columns)


def row_period(detector: Detector) -> int:
    """The seconds that one row sums up: a window, a day, or none for single events."""
    if periods := [step.period for step in detector.steps if step.period]:
        return max(periods)
    if (window := detector.encoder.settings.get(f"{SETTING}window", "")).isdecimal():
        return int(window)  # it was fitted on a table of windows
    span = detector.reference and detector.reference.span
    return DAY // SECOND if span and not any(end % DAY for end in span) else 0


def _entity_type(column: str) -> str:
    name = normalise_name(column)
    if "user" in name or "account" in name:
        return "user"
    return "file" if name in ("report", "sha256", "sha1", "md5") else "host"


def incident_table(incidents: Iterable[Incident]) -> pl.DataFrame:
    """A row for each, by the time of its first alert."""
    incidents = sorted(incidents, key=lambda each: (each.first_seen, each.id))
    table = pl.DataFrame([each.as_event() for each in incidents], _TABLE)
    times = pl.col("first_seen", "last_seen").str.to_datetime(
        "%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us"
    )
    table.insert_column(8, pl.Series("predicted", [each.kind for each in incidents], strict=False))
    held_back = pl.Series(
        [each.is_held and not each.merged_into for each in incidents], dtype=pl.Boolean
    )
    return table.with_columns(times, held_back=held_back)


def find_incidents(
    detector: Detector,
    table: Any,
    *,
    allow: Source | None = None,
    max_incidents: int | str | None = None,
    gap: str | int | None = None,
    **keywords: Any,
) -> pl.DataFrame:
    """Merge a table's or log's alerts into incidents, as `watch` would. A row for each.

    allow : path
        Rules for alerts to hide.
    max_incidents : int or "N/day"
        Incidents that never enter their day's top N are marked `held_back`.
    gap : seconds, or a length such as "1h"
        An incident ends after so long without an alert.

    `group`, `time`, `false_alarm_rate`, `date_order` and `decimal` replace the fitted ones.

    >>> import polars as pl
    >>> import driftsieve as ds
    >>> past = ds.make_drifting(500).select("stable_3", "label")
    >>> detector = ds.fit(past, method="all", model="linear")
    >>> new = pl.DataFrame({"host": ["pc1", "pc2", "pc1"], "stable_3": [4.5, 0.0, 5.0]})
    >>> ds.find_incidents(detector, new).select("entity", "count", "predicted").rows()
    [('pc1', 2, 'ransomware')]
    """
    options = ScoringOptions(**keywords)
    triage = Triage(options, gap, max_incidents, Incidents(Progress()))
    triage.allow = None if allow is None else AllowList(allow, options.date_order)
    found: dict[str, Incident] = {}
    for batch in triage.use(detector).read(table):
        for _ in triage.push(batch):
            found |= triage.incidents.changed
            triage.clear()
    return incident_table(found.values()).drop("model")
