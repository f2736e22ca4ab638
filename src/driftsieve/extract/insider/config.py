"""What differs between companies: hours, mail domain, site categories and the logs' spelling."""

from datetime import time
from typing import Annotated, Literal
from zoneinfo import available_timezones

import msgspec

from driftsieve.errors import InputError, no_such
from driftsieve.io.source import Source, open_bytes

# Beside `date` and `user`: the fields that each log must have, and those it may have.
LOG_FIELDS = {
    "logon": ((), ("pc", "activity")),
    "device": ((), ("activity",)),
    "file": (("filename",), ("activity", "to_removable_media", "from_removable_media")),
    "email": (("to",), ("cc", "bcc", "from", "activity", "size", "attachments")),
    "http": (("url",), ("activity",)),
}
DIRECTORY_FIELDS = ("role", "department", "team")

# Each entry covers its subdomains too; `*` stands for any part of a host name.
_SITES = {
    "job": "indeed.com linkedin.com monster.com careerbuilder.com glassdoor.com simplyhired.com"
    " ziprecruiter.com dice.com *job* *career*",
    "leak": "wikileaks.org cryptome.org ddosecrets.com pastebin.com",
    "storage": "dropbox.com box.com drive.google.com onedrive.live.com mega.nz wetransfer.com"
    " mediafire.com 4shared.com",
    "spyware": "*keylog* *spyware* *stalkerware*",
    "webmail": "mail.google.com gmail.com outlook.live.com hotmail.com mail.yahoo.com proton.me",
    "social": "facebook.com twitter.com x.com instagram.com reddit.com tiktok.com",
}

_Text = Annotated[str, msgspec.Meta(min_length=1)]
_Clock = Annotated[str, msgspec.Meta(pattern=r"^([01]\d|2[0-3]):[0-5]\d$")]


class Layout(msgspec.Struct, forbid_unknown_fields=True):
    """How one log is spelled: its files, our field -> its column, its activity -> ours."""

    files: _Text | None = None
    columns: dict[str, str] = {}
    activities: dict[str, str] = {}


class Config(msgspec.Struct, forbid_unknown_fields=True):
    work_hours: tuple[_Clock, _Clock] = ("07:00", "19:00")
    domain: _Text | list[_Text] = []
    date_order: Literal["dmy", "mdy"] = "mdy"
    time_zone: str | None = None
    sites: dict[str, list[_Text]] = {}
    logs: dict[str, Layout] = {}

    @property
    def domains(self) -> list[str]:
        given = [self.domain] if isinstance(self.domain, str) else self.domain
        return [domain.lower().lstrip("@") for domain in given]

    @property
    def site_categories(self) -> dict[str, list[str]]:
        """The built-in categories, replaced or added to by name. An empty list removes one."""
        merged = {name: hosts.split() for name, hosts in _SITES.items()} | self.sites
        return {name: hosts for name, hosts in merged.items() if hosts}

    @property
    def working_day(self) -> tuple[time, time]:
        return time.fromisoformat(self.work_hours[0]), time.fromisoformat(self.work_hours[1])

    def layout(self, log: str) -> Layout:
        return self.logs.get(log, Layout())


def read_config(path: Source) -> Config:
    with open_bytes(path) as file:
        content = file.read()
    try:
        config = msgspec.toml.decode(content.decode("utf-8-sig"), type=Config)
        _check(config)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    return config


def _check(config: Config) -> None:
    known = {log: ("date", "user", *needed, *rest) for log, (needed, rest) in LOG_FIELDS.items()}
    known["ldap"] = ("user_id", "email", *DIRECTORY_FIELDS)
    for log, layout in config.logs.items():
        if log not in known:
            raise no_such("log", log, known)
        for field in layout.columns:
            if field not in known[log]:
                raise no_such(f"{log} field", field, known[log])
    if config.time_zone and config.time_zone not in available_timezones():
        raise no_such("time zone", config.time_zone, sorted(available_timezones()))
