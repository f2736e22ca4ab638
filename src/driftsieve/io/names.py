"""Column names: matching what the user typed to what a table has."""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from driftsieve.errors import InputError, listing, no_such

if TYPE_CHECKING:
    import polars as pl

# The column that holds why a row could not be read; null on good rows.
MALFORMED = "__malformed__"


def normalise_name(name: str) -> str:
    """A name without case and spaces. `API:`, a token, stays apart from `api:`, a count."""
    folded = "".join(name.split()).casefold()
    return "API:" + folded[4:] if name.startswith("API:") else folded


def nameless(column: "pl.Series") -> "pl.Series":
    """The column without its name, since polars takes a name like `^a$` for a pattern and fails."""
    return column.alias("")


def match_names(wanted: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to its column, if it has one.

    An exact match wins. Otherwise case and spaces are ignored, if only one column then matches and
    no other wanted name matches that column exactly.
    """
    wanted, exact = list(wanted), set(columns)
    alike: dict[str, list[str]] = {}
    if not exact.issuperset(wanted):
        for column in exact.difference(wanted):
            alike.setdefault(normalise_name(column), []).append(column)
    found = {}
    for name in wanted:
        if name in exact:
            found[name] = name
        elif alike and len(candidates := alike.get(normalise_name(name), [])) == 1:
            found[name] = candidates[0]
    return found


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column called `name`, ignoring letter case and spaces if that leaves only one."""
    name = str(name)  # pandas may name a column by a number
    return match_names([name], columns).get(name)


def require_column(name: str, columns: Iterable[str]) -> str:
    """As `find_column`, but an unknown name is an InputError."""
    columns = list(columns)
    found = find_column(name, columns)
    if found is None:
        raise no_such("column", name, columns)
    return found


def expand_columns(patterns: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The columns meant by names or `*` patterns, each once. Every pattern must match."""
    patterns, columns = list(map(str, patterns)), list(columns)
    named = match_names(patterns, columns)
    chosen = []
    for pattern in patterns:
        if pattern in named or "*" not in pattern:
            chosen.append(named.get(pattern) or require_column(pattern, columns))
            continue
        matches = [column for column in columns if matches_pattern(column, pattern)] or [
            column
            for column in columns
            if matches_pattern(normalise_name(column), normalise_name(pattern))
        ]
        if not matches:
            raise InputError(f"no column matches {pattern!r}; there are {listing(columns, 20)}")
        chosen += matches
    return list(dict.fromkeys(chosen))


def matches_pattern(name: str, pattern: str) -> bool:
    """Only `*` is special, since names hold brackets and question marks."""
    return fnmatchcase(name, re.sub(r"[?[]", r"[\g<0>]", pattern))


def distinct_names(header: Iterable[str]) -> list[str]:
    """Stripped names. A blank one becomes `column_N`; repeats of `a` become `a.1`, `a.2`."""
    names = [name.strip() or f"column_{place}" for place, name in enumerate(header, 1)]
    taken, seen = set(names), {MALFORMED}
    repeats: Counter[str] = Counter()
    for place, name in enumerate(names):
        if name in seen:
            while names[place] in taken or names[place] in seen:
                repeats[name] += 1
                names[place] = f"{name}.{repeats[name]}"
        seen.add(names[place])
    return names
