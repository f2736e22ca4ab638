"""Alerts that are known to be harmless, such as those of the site's own scanner."""

from typing import Any

import polars as pl

from driftsieve.extract.rules import read_rules, typed_field
from driftsieve.io.names import normalise_name
from driftsieve.io.reading import Request
from driftsieve.io.source import Source
from driftsieve.io.table import read_parts


class AllowList:
    """Rules for alerts to hide.

    If a rule's `class` is one of the model's attack classes, it hides only alerts of that class.
    Any other `class` just names the rule.
    """

    def __init__(self, path: Source, date_order: str | None) -> None:
        # A file without rules is fine, since the last one may have been removed.
        has_rows = any(
            True for _ in read_parts([path], Request(text_columns=["*"]), may_be_empty=True)
        )
        self._rules = read_rules(path, date_order, for_alerts=True) if has_rows else []

    def first_rules(self, alerts: pl.DataFrame, attacks: list[Any]) -> pl.Series:
        """For each alert, the number of the first rule that allows it, or null.

        `alerts` has `time`, `kind`, and as text `entity`, `source`, `destination` and `port`.
        A rule that needs a field which the alert lacks does not hide it.
        """
        used = {name for rule in self._rules for name in rule.condition.meta.root_names()}
        ends = used.intersection(("source", "destination", "port"))
        fields = alerts.with_columns(typed_field(end, alerts[end]).alias(end) for end in ends)
        kinds = {normalise_name(str(name)): name for name in attacks}
        numbers = [pl.repeat(None, pl.len(), dtype=pl.Int32)]
        for number, rule in enumerate(self._rules, 1):
            kind = kinds.get(normalise_name(rule.label or ""))
            allows = rule.condition if kind is None else rule.condition & (pl.col("kind") == kind)
            numbers.append(pl.when(allows).then(number))
        return fields.select(rule=pl.coalesce(numbers)).to_series()
