"""Alerts merged into incidents.

Alerts are taken one at a time and by the logs' own clock, so the result does not depend on how
they were cut into batches, nor on where a run was stopped.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

from msgspec import Struct, field, structs

from driftsieve.detector.policy.budget import Budget

SECOND = 10**6  # times are microseconds since 1970
DAY = 86_400 * SECOND
SHORTEST_GAP = 3600 * SECOND
FLOOD_SOURCES = 5
MOST_OPEN, MOST_CLOSED = 50_000, 100_000
MOST_LISTED = 10_000  # a flood with so many sources is written, and starts a new list
_MOST_LISTED_IN_ALL = 500_000
_GROWTH = 10
_TURN = attrgetter("turn")

# The row in its batch, its time, the clock, the entity, the destination, the class, the score.
Alert = tuple[int, int, int, str | None, str | None, Any, float]
_Key = tuple[str | None, Any]


class Incident(Struct, gc=False, array_like=True):
    id: str
    entity: str | None  # of a flood, its target
    kind: Any  # the predicted class
    destination: str | None  # if all of its alerts had the same one
    first_seen: int
    last_seen: int
    is_timed: bool
    sources: dict[str, None] | None = None  # of a flood
    status: str = "open"
    merged_into: str | None = None
    count: int = 0
    score: float = -1.0
    # These describe the alert with the highest score. `peak_row` is its row in the current batch,
    # until its reasons have been worked out.
    peak_row: int | None = None
    reasons: list[dict[str, Any]] = []
    short_past: bool = False
    model: str | None = None  # these two are those of its latest alert
    entity_type: str | None = None
    is_held: bool = True
    held_on: int | None = None  # the day on which it is counted as held back
    day: int = -(2**62)
    day_score: float = -1.0
    written_count: int = 0
    next_growth: int = 1
    next_sample: int = 1
    touched: int = 0  # the clock at its latest alert
    turn: int = 0  # the number of that alert

    def as_event(self) -> dict[str, Any]:
        return {
            "kind": "incident",
            "id": self.id,
            "status": self.status,
            "entity": self.entity,
            "entity_type": self.entity_type,
            "first_seen": timestamp(self.first_seen) if self.is_timed else None,
            "last_seen": timestamp(self.last_seen) if self.is_timed else None,
            "count": self.count,
            "score": self.score,
            "predicted": self.kind,
            "reasons": self.reasons,
            "short_past": self.short_past,
            "destination": self.destination,
            "sources": None if self.sources is None else list(self.sources),
            "merged_into": self.merged_into,
            "model": self.model,
        }


def _name(*identity: object) -> str:
    """An incident's id. The prefix keeps a spreadsheet from taking it for a number."""
    return "inc-" + hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest()


def timestamp(time: int) -> str:
    return (datetime(1970, 1, 1) + timedelta(microseconds=time)).isoformat(
        "T", "microseconds"
    ) + "Z"


class Progress(Struct):
    """What must be saved, besides the incidents, to resume after a restart."""

    clock: int = -(2**62)  # the latest time of any row
    n_alerts: int = 0
    budget: Budget = field(default_factory=Budget)


class Incidents:
    """Merges alerts into incidents. The caller collects `written`, `changed` and `samples`."""

    def __init__(
        self, progress: Progress, still_open: Iterable[Incident] = (), closed: Iterable[str] = ()
    ) -> None:
        self.gap, self.progress = SHORTEST_GAP, progress
        self._closed = OrderedDict.fromkeys(closed)  # ids, which must not be used again
        self.written: list[Incident] = []  # each as it was at that moment
        self.changed: dict[str, Incident] = {}
        self.samples: list[tuple[str, int]] = []  # an incident, and a row that it keeps
        self._open: OrderedDict[str, Incident] = OrderedDict()  # the longest quiet comes first
        self._of_entity: dict[_Key, Incident] = {}
        self._floods: dict[_Key, Incident] = {}
        self._aimed_at: dict[_Key, dict[str, Incident]] = {}
        self._n_listed = 0
        for incident in sorted(still_open, key=_TURN):
            self._register(incident)

    def add(self, alerts: Iterable[Alert], is_timed: bool) -> None:
        progress, of_entity, floods = self.progress, self._of_entity, self._floods
        due = -(2**63)
        for row, time, clock, entity, destination, kind, score in alerts:
            if clock > due:
                due = self.close_quiet(clock)
            progress.n_alerts += 1
            incident = of_entity.get((entity, kind)) or floods.get((destination, kind))
            while incident and not self._continues(incident, time):
                self._close(incident)
                incident = floods.get((destination, kind))
            if incident is None:
                incident = self._start(entity, destination, kind, time, is_timed)
            elif incident.destination is not None and incident.destination != destination:
                self._unaim(incident)
                incident.destination = None

            self._open.move_to_end(incident.id)
            self.changed[incident.id] = incident
            incident.touched, incident.turn = clock, progress.n_alerts
            incident.count += 1
            if time > incident.last_seen:
                incident.last_seen = time
            elif time < incident.first_seen:
                incident.first_seen = time
            if score > incident.score:
                incident.score, incident.peak_row = score, row
            if incident.count == incident.next_sample:  # samples thin out, to span its whole life
                incident.next_sample += 1 + incident.count // 4
                self.samples.append((incident.id, row))
            is_news = incident.sources is not None and self._list_source(incident, entity)
            if incident.count == incident.next_growth:
                incident.next_growth *= _GROWTH
                is_news = True
            if time // DAY > incident.day:
                incident.day, incident.day_score, is_news = time // DAY, -1.0, True
            if is_news or score > incident.day_score:
                incident.day_score = max(score, incident.day_score)
                self._rank(incident, is_news)

    def close_quiet(self, clock: int) -> int:
        """Close the incidents that have been quiet for `gap`. Returns when the next may be due."""
        while self._open:
            quietest = next(iter(self._open.values()))
            if clock <= quietest.touched + self.gap:
                return quietest.touched + self.gap
            self._close(quietest)
        return clock + self.gap

    def write_grown(self) -> None:
        """Bring what was written of the open incidents up to date."""
        for incident in self._open.values():
            if incident.count > incident.written_count:
                self._write(incident)

    def _continues(self, incident: Incident, time: int) -> bool:
        """Whether an alert at this time belongs to the incident.

        It may be up to a day older, since a long flow is logged only when it ends.
        """
        return incident.first_seen - self.gap - DAY <= time <= incident.last_seen + self.gap

    def _start(
        self, entity: str | None, destination: str | None, kind: Any, time: int, is_timed: bool
    ) -> Incident:
        aimed = self._aimed_at.get((destination, kind), {})
        for each in sorted(aimed.values(), key=_TURN):
            if not self._continues(each, time):
                self._close(each)
        is_flood = len(aimed) + 1 >= FLOOD_SOURCES
        entity = destination if is_flood else entity
        name = _name(entity, kind, is_flood, time if is_timed else self.progress.n_alerts)
        if name in self._closed:
            name = _name(name, self.progress.n_alerts)
        incident = Incident(name, entity, kind, destination, time, time, is_timed)
        if is_flood:
            self._absorb(incident, sorted(aimed.values(), key=_TURN))
        while len(self._open) >= MOST_OPEN or self._n_listed > _MOST_LISTED_IN_ALL:
            self._close(next(iter(self._open.values())))
        self._register(incident)
        return incident

    def _absorb(self, flood: Incident, parts: list[Incident]) -> None:
        """Merge incidents into a flood. They keep their own counts, so no alert is counted
        twice.
        """
        flood.sources = dict.fromkeys(part.entity or "" for part in parts)
        flood.first_seen = min(flood.first_seen, *(part.first_seen for part in parts))
        flood.last_seen = max(flood.last_seen, *(part.last_seen for part in parts))
        flood.is_held = all(part.is_held for part in parts)
        for part in parts:
            part.merged_into = flood.id
            self.progress.budget.release(part.id)
            self._count_as_held(part, None)
            self._close(part)

    def _list_source(self, flood: Incident, source: str | None) -> bool:
        """Add a source to the flood, and return whether the flood should be written again."""
        listed = flood.sources
        assert listed is not None
        if (source or "") in listed:
            return False
        if len(listed) == MOST_LISTED:
            self._write(flood)
            self._n_listed -= len(listed)
            listed.clear()
        listed[source or ""] = None
        self._n_listed += 1
        is_first_list = flood.count <= MOST_LISTED
        return is_first_list and len(listed) in (10, 100, 1000)

    def _rank(self, incident: Incident, is_news: bool) -> None:
        rank = (incident.day_score, len(str(incident.count)))
        if self.progress.budget.admits(incident.day, incident.id, rank) and incident.is_held:
            self._count_as_held(incident, None)
            incident.is_held, is_news = False, True
        elif incident.is_held and incident.held_on is None:
            self._count_as_held(incident, incident.day)
        if is_news:
            self._write(incident)

    def _count_as_held(self, incident: Incident, day: int | None) -> None:
        days = self.progress.budget.days
        if incident.held_on in days:
            days[incident.held_on].n_held -= 1
        if day is not None:
            days[day].n_held += 1
        incident.held_on = day

    def _write(self, incident: Incident) -> None:
        if not incident.is_held:
            sources = incident.sources and dict(incident.sources)
            status = incident.status if incident.written_count else "new"
            self.written.append(structs.replace(incident, sources=sources, status=status))
            incident.written_count = incident.count
            self.changed[incident.id] = incident

    def _register(self, incident: Incident) -> None:
        self._open[incident.id] = incident
        if incident.sources is not None:
            self._floods[incident.entity, incident.kind] = incident
            self._n_listed += len(incident.sources)
            return
        self._of_entity[incident.entity, incident.kind] = incident
        if incident.destination is not None:
            aimed = self._aimed_at.setdefault((incident.destination, incident.kind), {})
            aimed[incident.id] = incident

    def _unaim(self, incident: Incident) -> None:
        key = (incident.destination, incident.kind)
        del self._aimed_at[key][incident.id]
        if not self._aimed_at[key]:
            del self._aimed_at[key]

    def _close(self, incident: Incident) -> None:
        del self._open[incident.id]
        if incident.sources is not None:
            del self._floods[incident.entity, incident.kind]
            self._n_listed -= len(incident.sources)
        else:
            del self._of_entity[incident.entity, incident.kind]
            if incident.destination is not None:
                self._unaim(incident)
        incident.status = "closed"
        self._closed[incident.id] = None
        if len(self._closed) > MOST_CLOSED:
            self._closed.popitem(last=False)
        self.changed[incident.id] = incident
        self._write(incident)
