"""Which columns of a table get history features."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import polars as pl

from driftsieve.data.audit.names import words_of
from driftsieve.data.metadata import is_metadata
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import (
    MALFORMED,
    expand_columns,
    require_column,
)

if TYPE_CHECKING:
    from driftsieve.extract.history import History

_LABEL_WORDS = frozenset(
    "label labels class target y scenario truth verdict attack malicious malware benign insider"  # noqa: SIM905
    " threat anomaly anomalous fraud compromised incident bad evil redteam family".split()
)


def choose_measures(table: pl.DataFrame, step: "History") -> list[str]:
    """The columns that get a history. Only names and types decide, so later rows cannot change
    it.
    """
    roles = [require_column(name, table.columns) for name in (step.group, step.time)]
    others = [*filter(None, (step.peer, step.label)), *step.ignore]
    left_out = {*roles, MALFORMED, *_matching(others, table.columns)}
    wanted = _matching(step.use, table.columns)
    numeric = [
        name
        for name, dtype in table.schema.items()
        if name not in left_out
        and not is_metadata(name)
        and (
            dtype.is_numeric()
            or dtype in (pl.Boolean, pl.Null)
            or (name in wanted and dtype == pl.String and table[name].str.contains(r"^\d+$").all())
        )
    ]
    suspects = [name for name in numeric if _is_named_like_label(name) and name not in wanted]
    if suspects:
        notes.warning("no history for what may be labels (--use overrules): %s", listing(suspects))
    measures = [name for name in numeric if name not in suspects]
    if not measures:
        raise InputError("there is no numeric column to build a history of")
    if step.label is None and not suspects:
        notes.info("if one of these is the label, name it with --label: %s", listing(measures, 30))
    return measures


def _matching(patterns: Sequence[str], columns: Sequence[str]) -> set[str]:
    """The columns that match. A pattern may match none, since it may name one that history will
    add.
    """
    found: set[str] = set()
    for pattern in patterns:
        with suppress(InputError):
            found.update(expand_columns([pattern], columns))
    return found


def _is_named_like_label(name: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(re.findall("[a-z]+", words_of(name)))
