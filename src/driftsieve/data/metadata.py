"""Columns in which extraction says how it made a table. They are never features."""

from collections.abc import Mapping

import polars as pl

from driftsieve.data.encoding import as_text
from driftsieve.errors import InputError

SETTING = "setting:"  # the start of the name of a column that holds one, such as a window's length
PAST_STEPS = "past_steps"  # how many earlier times `history` had of the row's entity
SHORT_PAST = "short_past"  # whether those are too few
RARITY = "destination_rarity"  # a feature of flows, which the audit knows too


def is_metadata(name: str) -> bool:
    return name in (PAST_STEPS, SHORT_PAST) or name.startswith(SETTING)


def settings_of(table: pl.DataFrame, known: Mapping[str, str], whose: str) -> dict[str, str]:
    """The `known` extraction settings and the table's. A table that contradicts them is refused."""
    settings = dict(known)
    for name in (name for name in table.columns if name.startswith(SETTING)):
        for value in filter(None, as_text(table[name].unique(maintain_order=True))):
            if settings.setdefault(name, value) != value:
                raise InputError(
                    f"the table was extracted with other settings than {whose}: its {name!r} is "
                    f"{value}, not {settings[name]}. Extract it again with the same"
                )
    return settings
