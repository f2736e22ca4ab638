"""What differs between companies: hours, mail domain, sites, and the logs' files and spelling."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import time
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal
from zlib import crc32
from zoneinfo import available_timezones

import msgspec

from driftsieve.errors import InputError, listing, no_such
from driftsieve.extract.common import files_under
from driftsieve.io.blocks import read_text
from driftsieve.io.source import Source

# Beside `date` and `user`: the fields that each log must have, and those it may have.
LOG_FIELDS = {
    "logon": ((), ("pc", "activity")),
    "device": ((), ("activity",)),
    "file": (("filename",), ("activity", "to_removable_media", "from_removable_media")),
    "email": (("to",), ("cc", "bcc", "from", "activity", "size", "attachments")),
    "http": (("url",), ("activity",)),
}
DIRECTORY_FIELDS = ("role", "department", "team")
# The activities that each log counts. Those of files and the web are endings, as of `File Open`.
ACTIVITIES = {
    "logon": ("logon", "logoff"),
    "device": ("connect", "disconnect"),
    "file": ("open", "write", "copy", "delete"),
    "email": ("send", "receive", "view"),
    "http": ("visit", "upload", "download"),
}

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
_Host = Annotated[str, msgspec.Meta(pattern=r"^@?[\w.*-]+$")]  # a URL or a list would never match
_Clock = Annotated[str, msgspec.Meta(pattern=r"^([01]\d|2[0-3]):[0-5]\d$")]
# A log's name may go on with a date or part number, but `device_daily` is something else.
_LOG_NAME = re.compile(rf"({'|'.join(LOG_FIELDS)}|ldap)([-_. ]?(part)?\d[^a-z]*)?(\..*)?")
_ANSWERS_NAME = re.compile(r"(answers|insiders)\..*")
_INCIDENT_NAME = re.compile(r"answers.*|r\d+(\.\d+)?-.*")
_FOLDERS = (*LOG_FIELDS, "ldap", "answers")


class Layout(msgspec.Struct, forbid_unknown_fields=True):
    """How one log is spelled: its files, our field -> its column, its activity -> ours."""

    files: _Text | None = None
    columns: dict[str, str] = {}
    activities: dict[str, str] = {}


class Config(msgspec.Struct, forbid_unknown_fields=True):
    work_hours: tuple[_Clock, _Clock] = ("07:00", "19:00")
    domain: _Host | list[_Host] = []
    date_order: Literal["dmy", "mdy"] | None = None
    time_zone: str | None = None
    sites: dict[str, list[_Host]] = {}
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

    @property
    def summary(self) -> str:
        """A short text that changes with any setting that would change the counts."""
        sites = crc32(msgspec.json.encode(self.sites, order="sorted"))
        parts = ["-".join(self.work_hours), self.time_zone, self.sites and f"sites {sites:x}"]
        return " ".join(map(str, filter(None, parts)))

    def layout(self, log: str) -> Layout:
        return self.logs.get(log, Layout())


def stored_config(content: dict[str, Any]) -> Config:
    config = msgspec.convert(content, Config)
    _check(config)
    return config


def read_config(path: Source) -> Config:
    content = read_text(path)
    try:
        config = msgspec.toml.decode(content, type=Config)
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
        for activity in layout.activities.values():
            if activity.lower() not in ACTIVITIES.get(log, ()):
                raise no_such(f"{log} activity", activity, ACTIVITIES.get(log, ()))
    if config.time_zone and config.time_zone not in available_timezones():
        raise no_such("time zone", config.time_zone, sorted(available_timezones()))


def find_files(paths: Sequence[Path], config: Config) -> dict[str, list[Path]]:
    """The files of each log, of `ldap` and of `answers`."""
    found: dict[Path, tuple[str, Path]] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if not (entries := list(_classified(path, config))):
            raise InputError(
                f"{path}: expected files or folders called {listing(_FOLDERS)};"
                " other names go under `files` in --config"
            )
        for kind, file in entries:
            found.setdefault(file.resolve(), (kind, file))
    files = defaultdict(list)
    for kind, file in found.values():
        files[kind].append(file)
    return dict(files)


def log_of(file: Path, config: Config) -> str | None:
    """Which log one of the files that `find_files` gives belongs to."""
    folders = (folder.name.lower() for folder in file.parents)
    return _kind(file, config) or next((name for name in folders if name in _FOLDERS), None)


def _classified(path: Path, config: Config) -> Iterator[tuple[str, Path]]:
    """Yield (log, file) pairs. Other subfolders are skipped, as they tend to hold other
    releases.
    """
    if kind := _kind(path, config):
        yield from ((kind, file) for file in files_under(path))
    elif _INCIDENT_NAME.fullmatch(path.name) and not path.is_dir():
        yield "answers", path
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            if kind := _kind(entry, config):
                yield from ((kind, file) for file in files_under(entry))
    elif path.parent.name.lower() in _FOLDERS:
        yield path.parent.name.lower(), path


def _kind(path: Path, config: Config) -> str | None:
    name = path.name.lower()
    if path.is_dir():
        return name if name in _FOLDERS else None
    for log, layout in config.logs.items():
        if layout.files and fnmatch(name, layout.files.lower()):
            return log
    if _ANSWERS_NAME.fullmatch(name):
        return "answers"
    return log_name[1] if (log_name := _LOG_NAME.fullmatch(name)) else None
