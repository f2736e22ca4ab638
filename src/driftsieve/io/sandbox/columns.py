"""The columns of a table of sandbox runs, and the choice among them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from driftsieve.errors import InputError, listing

COUNT_KINDS = ("api", "category", "file", "registry", "dropped", "process")
# MLRan's, and PAIR. The capitals tell a token from a count.
TOKEN_KINDS = (
    *("API", "PAIR", "REG", "FILE", "DIRECTORY", "SYSTEM"),
    *("NETWORK", "DROP", "STRING", "SIGNATURE"),
)
# Presence has names of its own, so that a model's columns say which of the two it was fitted on.
PRESENCE_SUFFIX = ":called"
SIGNATURE = "SIGNATURE:"
REPORT, SHA256 = "report", "sha256"
TOKENS = "tokens"  # the sparse form: each row's tokens as a JSON array
CALLS, SECONDS = START_COLUMNS = "first_calls", "first_seconds"
RUN_COLUMNS = (REPORT, SHA256, *START_COLUMNS)
RUN = "__run__"  # numbers the runs in a batch that was made from raw input for a model

_COUNTS, _TOKENS = (tuple(f"{kind}:" for kind in each) for each in (COUNT_KINDS, TOKEN_KINDS))
_PLACES = {kind: place for place, kind in enumerate((*COUNT_KINDS, *TOKEN_KINDS))}
_LENGTH = re.compile(r"(\d{1,9})(?: ?calls?)?|(\d{1,9}(?:\.\d{1,6})?) ?(ms|s|m)", re.IGNORECASE)
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60}
_MOST_STARTS = 50


def is_count(name: str) -> bool:
    return name.startswith(_COUNTS)


def is_token(name: str) -> bool:
    return name.startswith(_TOKENS)


def is_report_feature(name: str) -> bool:
    return is_count(name) or is_token(name)


def has_features(columns: Iterable[str]) -> bool:
    return any(name == TOKENS or is_report_feature(name) for name in columns)


def in_column_order(names: Iterable[str]) -> list[str]:
    """By kind and name. Neutral forms come first, since the first of equal columns is chosen."""
    return sorted(names, key=lambda name: (_PLACES[name.partition(":")[0]], "<" not in name, name))


def start_column(columns: Iterable[str]) -> str | None:
    """The column that says how much of its run a row has seen, if the rows are starts of runs."""
    names = set(columns)
    return next((name for name in START_COLUMNS if name in names and REPORT in names), None)


@dataclass(frozen=True)
class PrefixLengths:
    """The lengths at which a run is looked at."""

    column: str  # CALLS or SECONDS
    lengths: list[float]  # rising

    @classmethod
    def parse(cls, first: Any) -> "PrefixLengths | None":
        """From `--first`: 200, "10s", "5,10,20", or a list of such."""
        if first is None or (isinstance(first, list | tuple) and not first):
            return None
        given = first if isinstance(first, list | tuple) else [first]
        words = [word.strip() for each in given for word in str(each).split(",")]
        lengths: dict[str, set[float]] = {}
        for word in words:
            calls, number, unit = found.groups() if (found := _LENGTH.fullmatch(word)) else [""] * 3
            length = round(float(number) * _UNIT_SECONDS[unit.lower()], 6) if unit else 0
            if not (length := int(calls) if calls else length):
                raise InputError(
                    f"--first takes a number of calls or a time above zero, such as 200 or 10s, "
                    f"not {word!r}"
                )
            lengths.setdefault(CALLS if calls else SECONDS, set()).add(length)
        if len(lengths) > 1:
            raise InputError(f"--first takes calls or times, but not both: {listing(words)}")
        ((column, distinct),) = lengths.items()
        if len(distinct) > _MOST_STARTS:
            raise InputError(f"--first takes up to {_MOST_STARTS} lengths, not {len(distinct):,}")
        return cls(column, sorted(distinct))

    @property
    def unit(self) -> str:
        return self.column.removeprefix("first_")

    def is_within(self, other: "PrefixLengths") -> bool:
        return self.column == other.column and set(self.lengths) <= set(other.lengths)

    def __str__(self) -> str:
        """As `--first` takes them."""
        suffix = "s" * (self.column == SECONDS)
        return ",".join(f"{length:.12g}{suffix}" for length in self.lengths)


@dataclass(frozen=True, kw_only=True)
class Features:
    """What to make of a run."""

    counts: bool = True
    presence: bool = False
    tokens: bool = False
    signatures: bool = False
    starts: PrefixLengths | None = None

    @classmethod
    def like(cls, names: Iterable[str], starts: PrefixLengths | None = None) -> "Features":
        """Those that give these columns."""
        names = list(names)
        tokens = any(map(is_token, names))
        return cls(
            counts=not tokens or any(map(is_count, names)),
            presence=any(is_count(name) and name.endswith(PRESENCE_SUFFIX) for name in names),
            tokens=tokens,
            signatures=any(name.startswith(SIGNATURE) for name in names),
            starts=starts,
        )
