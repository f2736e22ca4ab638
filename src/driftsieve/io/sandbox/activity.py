"""What a sample touched, as lists under the names of Cuckoo's summary.

For a whole run they are the sandbox's own summary. For the start of one they are rebuilt from the
arguments of its calls.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from driftsieve.io.sandbox.report import Call, Process

Activity = dict[str, list[str]]

_CAPE_LISTS = {
    "read_files": "file_read",
    "write_files": "file_written",
    "delete_files": "file_deleted",
    "read_keys": "regkey_read",
    "write_keys": "regkey_written",
    "delete_keys": "regkey_deleted",
    "executed_commands": "command_line",
    "mutexes": "mutex",
}
# CAPE's lists of everything touched. What is in none of the narrower lists was only opened.
_CAPE_UNIONS = {
    "files": ("file_opened", "write_files", "delete_files"),
    "keys": ("regkey_opened", "read_keys", "write_keys", "delete_keys"),
}
# Cuckoo pairs the old and new path, where CAPE lists each by what became of it.
_PAIRS = {
    "file_moved": ("file_deleted", "file_written"),
    "file_copied": ("file_read", "file_written"),
}

# A list, the calls that add to it, and the argument that they add as Cuckoo and CAPE name it.
_FILE, _FOLDER, _KEY = "filepath filename", "dirpath directoryname", "regkey fullname"
_OLD, _NEW = "oldfilepath existingfilename", "newfilepath newfilename"
_MOVES = "MoveFileWithProgressW MoveFileWithProgressTransactedW"
_COPIES = "CopyFileA CopyFileW CopyFileExW"
_COM = "CoCreateInstance CoCreateInstanceEx CoGetClassObject"
_LOOKUPS = "DnsQuery_A DnsQuery_W DnsQuery_UTF8 getaddrinfo GetAddrInfoW gethostbyname"
_RULES = (
    ("dll_loaded", "LdrLoadDll", "module_name filename"),
    ("file_exists", "GetFileAttributesW GetFileAttributesExW", _FILE),
    ("file_exists", "NtQueryAttributesFile NtQueryFullAttributesFile", "filename"),  # CAPE's
    ("file_deleted", "DeleteFileA DeleteFileW NtDeleteFile", _FILE),
    ("file_deleted", _MOVES, _OLD),
    ("file_read", _COPIES, _OLD),
    ("file_written", f"{_MOVES} {_COPIES}", _NEW),
    ("directory_created", "CreateDirectoryW CreateDirectoryExW", _FOLDER),
    ("directory_removed", "RemoveDirectoryA RemoveDirectoryW", _FOLDER),
    ("directory_enumerated", "FindFirstFileExA FindFirstFileExW", _FILE),
    ("regkey_opened", "RegOpenKeyExA RegOpenKeyExW RegCreateKeyExA RegCreateKeyExW", _KEY),
    ("regkey_read", "RegQueryValueExA RegQueryValueExW NtQueryValueKey", _KEY),
    ("regkey_written", "RegSetValueExA RegSetValueExW NtSetValueKey", _KEY),
    ("regkey_deleted", "RegDeleteKeyA RegDeleteKeyW NtDeleteValueKey", _KEY),
    ("regkey_deleted", "RegDeleteValueA RegDeleteValueW", _KEY),
    ("mutex", "NtCreateMutant", "mutant_name mutexname"),
    ("command_line", "CreateProcessInternalW", "command_line commandline filepath applicationname"),
    ("command_line", "ShellExecuteExW system", "filepath command"),
    ("guid", _COM, "clsid rclsid"),
    ("guid", _COM, "iid riid"),
    ("connects_ip", "connect ConnectEx", "ip_address ip"),
    ("connects_host", "InternetConnectA InternetConnectW", "hostname servername"),
    ("resolves_host", _LOOKUPS, "hostname nodename name"),
)
_RULES_OF: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
for _list, _apis, _names in _RULES:
    for _api in _apis.split():
        _RULES_OF[_api].append((_list, _names.split()))

_OPENS = ("NtCreateFile", "NtOpenFile")
_TRANSFERS = {"NtReadFile": "file_read", "NtWriteFile": "file_written"}
_OUTCOMES = {0: "file_recreated", 2: "file_created", 3: "file_recreated"}  # IO_STATUS_BLOCK's
_OVERWRITING = ("0", "4", "5")  # of the CreateDisposition that CAPE logs in its place
_TELLING = {*_RULES_OF, *_OPENS, *_TRANSFERS}
_LISTS = {*(name for name, _, _ in _RULES), *_OUTCOMES.values(), "file_opened", "file_failed"}
# The calls behind the lists that CAPE's summary lacks.
_UNLISTED_BY_CAPE = {*_OPENS} | {
    api
    for name, apis, _ in _RULES
    if name not in (*_CAPE_LISTS.values(), "regkey_opened")
    for api in apis.split()
}


def summarised(summary: dict[str, Any]) -> Activity:
    """A sandbox's own summary of a whole run."""

    def listed(name: str) -> list[str]:
        return msgspec.convert(summary[name], list[str]) if summary.get(name) else []

    activity: Activity = defaultdict(list)
    for name in summary:
        if name in _LISTS or name in _CAPE_LISTS:
            activity[_CAPE_LISTS.get(name, name)] += listed(name)
    for name, (own, *narrower) in _CAPE_UNIONS.items():
        others = {entry for each in narrower for entry in listed(each)}
        activity[own] += [entry for entry in listed(name) if entry not in others]
    activity["cape_keys"] = listed("keys")  # its count of keys accessed takes in the deleted ones
    for name, lists in _PAIRS.items():
        for pair in msgspec.convert(summary.get(name) or [], list[list[str | None]]):
            for own, path in zip(lists, pair, strict=False):
                activity[own] += [path] if path else []
    return activity


class SummaryBuilder:
    """Rebuilds the summary, a call at a time."""

    def __init__(self, activity: Activity | None = None) -> None:
        self.activity: Activity = defaultdict(list, activity or {})
        self._paths: dict[tuple[int, str], str] = {}  # by process and handle

    def complete(self, processes: Iterable[Process]) -> Activity:
        """Add what CAPE leaves out of its summary: DLLs, folders, COM classes, hosts, and
        the files that were created, tested for or not found.
        """
        for place, process in enumerate(processes):
            if process.calls and memoryview(process.calls[0].arguments)[:1] == b"[":
                for call in process.calls:
                    if call.api in _UNLISTED_BY_CAPE:
                        self.see(call, place)
        return self.activity

    def see(self, call: Call, process: int) -> None:
        if call.api not in _TELLING:
            return
        arguments = _arguments(call)
        handle = process, _first(arguments, ("file_handle", "filehandle"))
        if call.api in _OPENS:
            self._paths[handle] = path = _first(arguments, _FILE.split())
            self._add(_outcome(arguments) if call.status else "file_failed", path)
        elif call.api in _TRANSFERS and call.status:
            path = self._paths.get(handle) or _first(arguments, ("handlename",))
            self._add(_TRANSFERS[call.api], path)
        for name, sources in _RULES_OF.get(call.api, ()):
            entry = _first(arguments, sources)
            if name == "guid" and entry:
                entry = "{" + entry.strip("{}") + "}"
            elif parameters := _first(arguments, ("parameters",)):
                entry += f" {parameters}"
            self._add(name, entry)

    def _add(self, name: str, entry: str) -> None:
        if entry:
            self.activity[name].append(entry)


def _arguments(call: Call) -> dict[str, Any]:
    """Cuckoo has an object, and CAPE a list of names and values."""
    given = msgspec.json.decode(call.arguments, type=dict[str, Any] | list[dict[str, Any]] | None)
    if isinstance(given, list):
        return {str(each.get("name")).lower(): each.get("value") for each in given}
    return given or {}


def _first(arguments: dict[str, Any], names: Collection[str]) -> str:
    return next((text for text in map(arguments.get, names) if text and isinstance(text, str)), "")


def _outcome(arguments: dict[str, Any]) -> str:
    if arguments.get("existedbefore") == "no":
        return "file_created"
    if str(arguments.get("createdisposition")) in _OVERWRITING:
        return "file_recreated"
    status = arguments.get("status_info")
    return _OUTCOMES.get(status, "file_opened") if isinstance(status, int) else "file_opened"
