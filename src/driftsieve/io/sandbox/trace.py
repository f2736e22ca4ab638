"""A run, or the start of one, as its features see it."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, groupby, pairwise
from operator import attrgetter, itemgetter

from msgspec.structs import replace

from driftsieve.errors import InputError
from driftsieve.io.sandbox.activity import Activity, SummaryBuilder, summarised
from driftsieve.io.sandbox.columns import SECONDS, PrefixLengths
from driftsieve.io.sandbox.report import Behavior, Call, Process, is_notice

_EPOCH = datetime(1970, 1, 1)
_TICK = 1e-6  # seconds; less than this is the rounding of a Unix time
_API, _THREAD, _REPEATED = attrgetter("api"), attrgetter("tid", "thread_id"), attrgetter("repeated")


@dataclass(frozen=True)
class Trace:
    processes: Sequence[Process]
    activity: Activity
    totals: Counter[str] = field(default_factory=Counter)  # the sandbox's own, if it gives any

    @classmethod
    def whole(cls, behavior: Behavior) -> "Trace":
        return cls(behavior.processes, summarised(behavior.summary), behavior.totals())

    @cached_property
    def calls(self) -> dict[str, int]:
        """How often each API was called."""
        counts = self.totals or self.tally("api")
        return {api: count for api, count in counts.items() if count and not is_notice(api)}

    def tally(self, name: str) -> Counter[str]:
        """The traced calls by one of their fields."""
        key, records = attrgetter(name), [*chain(*(each.calls for each in self.processes))]
        counts = Counter(map(key, records))
        for call in filter(_REPEATED, records):
            counts[key(call)] += call.repeated
        return counts

    def pairs(self) -> list[tuple[str, str]]:
        """Successive calls of one thread, since threads interleave differently in every run."""
        pairs: dict[tuple[str, str], None] = {}
        for process in self.processes:
            threads: dict[object, list[str]] = {}
            for thread, calls in groupby(process.calls, _THREAD):
                threads.setdefault(thread, []).extend(map(_API, calls))
            for apis in threads.values():
                if notices := set(filter(is_notice, set(apis))):
                    apis = [api for api in apis if api not in notices]
                pairs |= dict.fromkeys(pairwise(apis))
            repeated = map(_API, filter(_REPEATED, process.calls))
            pairs |= {(api, api): None for api in repeated if not is_notice(api)}
        return list(pairs)


def starts_of(processes: Sequence[Process], starts: PrefixLengths) -> Iterator[Trace]:
    """The run as it stood at each length. One that has ended by then stays as it ended."""
    by_time = starts.column == SECONDS
    timed = [_timed(process, place, by_time) for place, process in enumerate(processes)]
    calls = heapq.merge(*timed, key=itemgetter(0))
    if (upcoming := next(calls, None)) is None:
        raise InputError("the report has no trace of calls, so its start is not known")
    origin, n_calls, observer = upcoming[0], 0, SummaryBuilder()
    seen: list[list[Call]] = [[] for _ in processes]
    for length in starts.lengths:
        while upcoming and (
            upcoming[0] - origin <= length + _TICK if by_time else n_calls < length
        ):
            time, place, call = upcoming
            if not by_time and (later := n_calls + 1 + call.repeated - int(length)) > 0:
                upcoming = time, place, replace(call, repeated=later - 1)
                call = replace(call, repeated=call.repeated - later)
            else:
                upcoming = next(calls, None)
            n_calls += 1 + call.repeated
            seen[place].append(call)
            observer.see(call, place)
        activity = {name: entries.copy() for name, entries in observer.activity.items()}
        yield Trace([Process(own.copy()) for own in seen], activity)


def _timed(process: Process, place: int, needs_times: bool) -> Iterator[tuple[float, int, Call]]:
    """The calls in their logged order, with times that never fall."""
    born = _seconds(process.first_seen)
    latest, lag = born or 0.0, None
    for call in process.calls:
        if is_notice(call.api):
            continue
        if call.repeated < 0:
            raise InputError("a count or size is negative or impossibly large")
        if (time := _seconds(call.timestamp or call.time)) is not None:
            if lag is None:  # Cuckoo's clock for a process can be minutes behind its start
                lag = max(0.0, latest - time)
            latest = max(latest, time + lag)
        elif needs_times:
            raise InputError("its calls have no times; give --first a number of calls")
        yield latest, place, call


def _seconds(time: float | str | None) -> float | None:
    if not isinstance(time, str):
        return time
    try:
        moment = datetime.fromisoformat(time.replace(",", "."))
    except ValueError:
        raise InputError(f"unknown report layout: {time[:40]!r} is not a time") from None
    return (moment.replace(tzinfo=None) - _EPOCH) / timedelta(seconds=1)
