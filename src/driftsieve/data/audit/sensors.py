"""Columns that are known, from a sensor's or data set's layout, not to be features."""

from collections.abc import Sequence

from driftsieve.data.audit.names import words_of
from driftsieve.data.audit.profile import Finding
from driftsieve.data.metadata import RARITY
from driftsieve.io.layouts import Layout, layout_of, layouts, roles_of

_ENDS = 300  # columns; in a wider table, a layout's own stand at either end
# By a layout's role or field: the kind of finding, and what such a column is.
_MEANINGS = {
    "verdicts": ("label", "a verdict, which new rows lack"),
    "labels": ("label", "a label"),
    "settings": ("setting", "a setting of the sensor"),
    "counters": ("id", "a record counter"),
    "source_port": ("port", "the source port, which the sender picks at will"),
    **dict.fromkeys(("identifiers", "id"), ("id", "an identifier")),
    **dict.fromkeys(("time", "end"), ("time", "a time; see --time")),
    **dict.fromkeys(
        ("source", "source_v6", "destination", "destination_v6"), ("address", "an address")
    ),
}


def find_rarity(columns: Sequence[str]) -> dict[str, Finding]:
    """Flows of one attack share a destination, so a classifier of flows learns that alone, and
    misses the same attack on another."""
    cause = "tells which hosts were attacked in these logs, more than what an attack is like"
    is_of_flows = RARITY in columns and "destination" in columns
    return {RARITY: Finding("entity", RARITY, cause, True)} if is_of_flows else {}


def find_by_layout(columns: Sequence[str]) -> dict[str, Finding]:
    if len(columns) > 2 * _ENDS:
        columns = [*columns[:_ENDS], *columns[-_ENDS:]]
    if layout := layout_of(columns):
        fields = {name: field for field, name in layout.locate(columns).items()}
        roles = (fields | roles_of(columns)).items()
        return {name: _finding(name, role, layout) for name, role in roles if role in _MEANINGS}
    # Too few columns may be left to recognise the sensor, but `flow.action` still has one meaning.
    return {
        name: _finding(name, role, layout)
        for layout in reversed(layouts().values())
        for role in ("verdicts", "settings")
        for name in layout.find(filter(_is_distinctive, getattr(layout, role)), columns)
    }


def _is_distinctive(name: str) -> bool:
    return "_" in words_of(name) and "*" not in name


def _finding(name: str, role: str, layout: Layout) -> Finding:
    kind, meaning = _MEANINGS[role]
    return Finding(kind, name, f"in {layout.title} is {meaning}", True)
