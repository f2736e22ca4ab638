"""What we know of each sensor and public data set: the entries of `known.toml`, and the user's."""

import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from driftsieve.errors import InputError, no_such
from driftsieve.io.blocks import read_text

USER_LAYOUTS = "DRIFTSIEVE_LAYOUTS"
Role = Literal["verdicts", "settings", "counters", "identifiers", "labels"]

_FLOW_FIELDS = """
    id time end source source_v6 source_port destination destination_v6 destination_port protocol
    protocol_number duration bytes_sent bytes_received bytes_total packets_sent packets_received
    packets_total state service failed
"""
_FIELDS = {
    "flows": _FLOW_FIELDS,
    "dns": "id time name questions direction result",
    "tls": "id time name version subject issuer valid_from valid_to validation certificate",
    "http": "id time name method uri agent result",
    "certificates": "certificate time subject issuer valid_from valid_to",
    "other": "time",
}
_ENDS = ("time", "source", "source_port", "destination", "destination_port")
_COUNTS = ("protocol", "bytes_sent", "bytes_received", "packets_sent", "packets_received")
_NOT_INHERITED = ("fields", "header", "types", "row", "log")
_PUNCTUATION = re.compile(r"\W|(?<=.)_")


class Layout(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, eq=False):
    """One entry. docs/extract.md explains each key."""

    name: str
    title: str = ""
    holds: Literal["flows", "dns", "tls", "http", "certificates", "other"] = "flows"
    recognise: list[list[str]]
    log: str | None = None
    log_column: list[str] = []
    wrappers: list[str] = []
    fields: dict[str, str | list[str]] = {}
    duration_unit: Literal["s", "ms", "us", "ns"] = "s"
    bytes: Literal["ip", "ethernet", "payload"] | None = None
    one_way: bool = False
    time_error: float = 0
    reply_wait: float = 300
    failed_states: list[str] = []
    header: list[str] = []
    types: list[str] = []
    fewest_columns: int | None = None
    row: str | None = None
    footer: str | None = None
    unset: list[str] = []
    omitted: list[str] = []
    no_flow: dict[str, list[str]] = {}
    quirks: list[Literal["day-first", "web-attack-dashes", "full-stops"]] = []
    twelve_hour_days: list[tuple[date, date]] = []
    verdicts: list[str] = []
    settings: list[str] = []
    counters: list[str] = []
    identifiers: list[str] = []
    labels: list[str] = []

    def spellings(self, field: str) -> list[str]:
        names = self.fields.get(field, [])
        return [names] if isinstance(names, str) else names

    def find(self, names: Iterable[str], columns: Sequence[str]) -> list[str]:
        """The columns that answer to these names, in the names' order. A name may end in `*`."""
        keyed, found = _keyed(tuple(columns), tuple(self.wrappers)), []
        for name in names:
            if name.endswith("*"):  # here a dot counts, or `traffic.*` would take `traffic_volume`
                starts = tuple(wrapper + name[:-1] for wrapper in ("", *self.wrappers))
                found += [column for column in columns if column.startswith(starts)]
            elif name_key(name) in keyed:
                found.append(keyed[name_key(name)])
        return found

    def locate(self, columns: Sequence[str]) -> dict[str, str]:
        """The column of each of its fields that is there."""
        found = {field: self.find(self.spellings(field), columns) for field in self.fields}
        return {field: each[0] for field, each in found.items() if each}

    def marks_of_no_flow(self, columns: Sequence[str]) -> dict[str, list[str]]:
        """By column, the values that show a record to hold no flow."""
        marked = self.no_flow.items()
        return {column: marks for name, marks in marked for column in self.find([name], columns)}

    def marks(self, columns: Sequence[str]) -> list[str]:
        """The columns by which it is recognised, as the table spells them, or none."""
        found = ((names, self.find(names, columns)) for names in self.recognise)
        return next((each for names, each in found if len(each) >= len(names)), [])

    def recognises(self, columns: Sequence[str]) -> bool:
        """Whether the table has this layout's telltale columns, or a part of its header with the
        first two.
        """
        if self.marks(columns):
            return True
        is_cut = len(self.find(self.header[:2], columns)) == 2 and self.log is not None
        return is_cut and set(self.find([*self.header, *self.labels], columns)) >= set(columns)


@lru_cache(4096)
def name_key(name: str) -> str:
    """`id.orig_h` and `id_orig_h` are one name, and so are `Flow Duration` and `flow_duration`."""
    return _PUNCTUATION.sub("", name).casefold()


@lru_cache(64)
def _keyed(columns: tuple[str, ...], wrappers: tuple[str, ...]) -> dict[str, str]:
    if not wrappers:
        return {name_key(column): column for column in reversed(columns)}
    wrapped = [(c[len(w) :], c) for w in wrappers for c in columns if c.startswith(w)]
    return _keyed(columns, ()) | {name_key(name): column for name, column in wrapped}


def layouts() -> dict[str, Layout]:
    """By name, the user's first."""
    return _load(os.environ.get(USER_LAYOUTS, ""))


def layout_of(columns: Sequence[str]) -> Layout | None:
    """The first layout that recognises a table with these columns."""
    return next((each for each in layouts().values() if each.recognises(columns)), None)


def flow_layout(columns: Sequence[str]) -> Layout:
    """The layout by which to read a table as flows, whatever it holds."""
    layout = layout_of(columns)
    return layout if layout and layout.holds == "flows" else layouts()["plain"]


def spellings_of(field: str) -> list[str]:
    """The names that a field of flows has in any layout."""
    flows = (layout for layout in layouts().values() if layout.holds == "flows")
    return list(dict.fromkeys(name for layout in flows for name in layout.spellings(field)))


def fields_of(columns: Sequence[str], layout: Layout | None = None) -> dict[str, str]:
    """The column of each field of a flow: by the table's layout, or else by any layout's name."""
    layout = layout or flow_layout(columns)
    found = layout.locate(columns)
    taken = {*found.values(), *layout.find(layout.identifiers, columns)}
    for field in _ENDS + _COUNTS if layout.name == "plain" else _ENDS:
        spelled = [name for name in layout.find(spellings_of(field), columns) if name not in taken]
        if spelled and field not in found:
            found[field] = spelled[0]
    return found


def roles_of(columns: Sequence[str]) -> dict[str, Role]:
    """The columns that the table's layout knows to be no features, and what each is instead."""
    layout = layout_of(columns)
    if layout is None:
        return {}
    roles = get_args(Role)
    return {name: role for role in roles for name in layout.find(getattr(layout, role), columns)}


def headerless_layout(rows: list[list[str]]) -> Layout | None:
    """The layout that most of these equally wide rows have."""
    for layout in layouts().values():
        fewest = layout.fewest_columns or len(layout.header)
        if layout.row and fewest <= len(rows[0]) <= len(layout.header):
            fits = [re.match(layout.row, ",".join(row), re.IGNORECASE) for row in rows]
            if 2 * sum(map(bool, fits)) > len(rows):
                return layout
    return None


@cache
def _load(user_files: str) -> dict[str, Layout]:
    entries: dict[str, dict[str, Any]] = {}
    found: dict[str, Layout] = {}
    others = map(Path, filter(None, reversed(user_files.split(os.pathsep))))
    for file in (Path(__file__).with_name("known.toml"), *others):
        own = _read(file, entries)
        found = own | {name: layout for name, layout in found.items() if name not in own}
    return found


def _read(file: Path, entries: dict[str, dict[str, Any]]) -> dict[str, Layout]:
    """The layouts of one file. They are added to `entries`, from which `like` takes its own."""
    try:
        tables = msgspec.convert(tomllib.loads(read_text(file)), dict[str, dict[str, Any]])
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{file}: not a file of layouts: {error}") from error
    found = {}
    for name, entry in tables.items():
        try:
            if like := entry.pop("like", None):
                if str(like) not in entries:
                    raise no_such("layout", like, entries)
                own = _NOT_INHERITED if "fields" in entry else ()
                entry = {k: value for k, value in entries[like].items() if k not in own} | entry
            entries[name] = entry
            found[name] = _checked(msgspec.convert({"title": name, **entry, "name": name}, Layout))
        except (ValueError, msgspec.ValidationError, re.error) as error:
            raise InputError(f"{file}: layout {name!r}: {error}") from error
    return found


def _checked(layout: Layout) -> Layout:
    known = _FIELDS[layout.holds].split()
    for field in layout.fields:
        if field not in known:
            raise no_such("field", field, known)
    if not layout.recognise or not all(layout.recognise):
        raise ValueError("`recognise` must name columns")
    for pattern in filter(None, (layout.row, layout.footer)):
        re.compile(pattern.encode())
    return layout
