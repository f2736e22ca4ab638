"""The day's top incidents, for a team that can look at only so many."""

import re

from msgspec import Struct

from driftsieve.errors import InputError

Rank = tuple[float, int]  # the day's highest score, and then the digits of the count of alerts
_MOST_RANKED = 20_000  # earlier days are kept, since a table may be in order of user


class Day(Struct):
    top: dict[str, Rank] = {}
    n_held: int = 0


class Budget(Struct):
    """Keeps each day's top incidents.

    A fixed quota could be used up by the morning's noise. With a ranking, a more serious incident
    always gets in.
    """

    size: int | None = None
    days: dict[int, Day] = {}

    def admits(self, number: int, incident: str, rank: Rank) -> bool:
        """Whether this rank brings the incident into the top of that day, or keeps it there."""
        if self.size is None:
            return True
        top = self.day(number).top
        if incident not in top and len(top) >= self.size:
            weakest = min(top, key=top.__getitem__)
            if rank <= top[weakest]:
                return False
            del top[weakest]
        top[incident] = rank
        return True

    def day(self, number: int) -> Day:
        if number not in self.days:
            if len(self.days) > max(2, _MOST_RANKED // max(self.size or 0, 20)):
                del self.days[next(iter(self.days))]
            self.days[number] = Day()
        return self.days[number]

    def release(self, incident: str) -> None:
        for day in self.days.values():
            day.top.pop(incident, None)


def daily_size(max_incidents: int | str | None) -> int | None:
    if max_incidents is None:
        return None
    found = re.fullmatch(r"(?i)0*([1-9]\d{0,8})( ?/ ?(day|d))?", str(max_incidents).strip())
    if not found:
        raise InputError(f"max_incidents must be a number a day like 20/day, not {max_incidents!r}")
    return int(found[1])
