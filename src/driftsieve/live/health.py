"""Events about the watch itself, at a pace that a person can read."""

import os
import time
from typing import Any

from msgspec import Struct

from driftsieve.detector.policy.incidents import SECOND, timestamp

_REPEAT_SECONDS = 300
_MOST_SUBJECTS = 100


class Notice(Struct):
    check: str
    subject: str
    message: str = ""  # empty when there is nothing new to tell
    count: int | None = None
    told: float = 0

    @property
    def is_due(self) -> bool:
        return abs(time.time() - self.told) > _REPEAT_SECONDS


class Health(Struct):
    """Reports a new problem at once, and sums up its repeats every five minutes."""

    notices: dict[str, Notice] = {}
    conditions: dict[str, Any] = {}  # the latest value of each, to tell only of changes

    def add(
        self, check: str, subject: str, message: str, count: int | None = None, adds: bool = True
    ) -> None:
        """Note a problem. The message may start with `{count}`, the total since it was last
        reported.
        """
        is_full = f"{check} {subject}" not in self.notices and len(self.notices) >= _MOST_SUBJECTS
        if is_full and check == "unreadable":  # there may be any number of files
            subject = "other files"
        notice = self.notices.setdefault(f"{check} {subject}", Notice(check, subject))
        notice.message = message
        notice.count = None if count is None else count + adds * (notice.count or 0)

    def has_changed(self, condition: str, value: Any) -> bool:
        before = self.conditions.pop(condition, None)
        if value:
            self.conditions[condition] = value
        return before != (value or None)

    def has_news(self) -> bool:
        return any(notice.message and notice.is_due for notice in self.notices.values())

    def events(self, model: str | None, is_last: bool) -> list[dict[str, Any]]:
        now, events = time.time(), []
        for key, notice in list(self.notices.items()):
            if notice.message and (notice.is_due or is_last):
                event = {"kind": "health", "id": f"health-{os.urandom(8).hex()}"}
                event |= {"time": timestamp(int(now * SECOND)), "check": notice.check}
                message = notice.message
                if notice.count is not None:
                    message = message.replace("{count}", f"{notice.count:,}", 1)
                more = {"message": message, "count": notice.count, "model": model}
                events.append(event | {"subject": notice.subject} | more)
                notice.message, notice.count, notice.told = "", None, now
            elif notice.is_due:
                del self.notices[key]
        return events
