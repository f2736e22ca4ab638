"""Finding the logs, the staff directory and the answers among the paths given."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from driftsieve.errors import InputError, listing
from driftsieve.extract.insider.config import LOG_FIELDS, Config
from driftsieve.io.source import is_side_file

# A log's name may go on with a date or part number, but `device_daily` is something else.
_LOG_NAME = re.compile(rf"({'|'.join(LOG_FIELDS)}|ldap)([-_. ]?(part)?\d[^a-z]*)?(\..*)?")
_ANSWERS_NAME = re.compile(r"(answers|insiders)\..*")
_INCIDENT_NAME = re.compile(r"answers.*|r\d+(\.\d+)?-.*")
_FOLDERS = (*LOG_FIELDS, "ldap", "answers")


def find_files(paths: Sequence[Path], config: Config) -> dict[str, list[Path]]:
    """The files of each log, of `ldap` and of `answers`."""
    found: dict[Path, tuple[str, Path]] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        entries = list(_classified(path, config))
        if not entries:
            raise InputError(
                f"{path}: expected files or folders called {listing(_FOLDERS)};"
                " other names go under `files` in --config"
            )
        for kind, file in entries:
            found.setdefault(file.resolve(), (kind, file))
    files = defaultdict(list)
    for kind, file in found.values():
        files[kind].append(file)
    if not files.keys() & LOG_FIELDS.keys():
        raise InputError(f"there is no activity log, {listing(LOG_FIELDS)}, in {listing(paths)}")
    return dict(files)


def _classified(path: Path, config: Config) -> Iterator[tuple[str, Path]]:
    """Other subfolders are not entered: they tend to hold samples or other releases."""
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


def files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    inside = sorted(file for file in path.rglob("*") if file.is_file())
    return [file for file in inside if not is_side_file(file.relative_to(path))]
