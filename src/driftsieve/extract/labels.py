"""Labels for flows, from rules that say which addresses were in which incident, and when."""

from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.frames import cluster_for, to_table
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import BENIGN, UNKNOWN, Summary, class_counts, find_fields
from driftsieve.extract.flows.pairing import Pairing
from driftsieve.extract.flows.records import Fields, Records, flow_table
from driftsieve.extract.rules import read_rules, rows_in_blocks, typed_field
from driftsieve.io.layouts import flow_layout
from driftsieve.io.names import distinct_names, find_column
from driftsieve.io.source import Source


def extract_labels(
    data: Any,
    rules: Source,
    *,
    otherwise: str = BENIGN,
    date_order: str | None = None,
    scheduler: Any = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    r"""Label flows by a list of known incidents.

    A flow's `label` is the class of the first rule that it matches, or else `otherwise`. `rules` is
    a file with the column `class` and any of `address` (either end), `source`, `destination`,
    `port`, `start` and `end`. A flow is `unknown` if it lacks a field that a rule needs. It is an
    `InputError` if no rule matches any flow.
    With `scheduler`, a Dask client or address, its workers read the files.

    >>> from pathlib import Path
    >>> import polars as pl
    >>> import driftsieve as ds
    >>> _ = Path("rules.csv").write_text("address,class\n203.0.113.0/24,c2\n")
    >>> flows = pl.DataFrame({"source": "10.0.0.1", "destination": ["203.0.113.9", "10.0.0.2"]})
    >>> ds.extract_labels(flows, "rules.csv")["label"].to_list()
    ['c2', 'benign']
    """
    parsed = read_rules(rules, date_order)
    cluster = cluster_for(scheduler, data)
    flows = to_table(data, date_order=date_order, keep_ids=True, cluster=cluster)
    needed = sorted({name for rule in parsed for name in rule.condition.meta.root_names()})
    fields = _typed_fields(flows, needed, date_order)

    # A long list of addresses concerns few flows, so its rules look only at those.
    rows = rows_in_blocks(fields, parsed)
    scopes = {True: (rows.to_numpy(), fields[rows]), False: (np.arange(len(flows)), fields)}
    winner, doubtful = np.full(len(flows), len(parsed)), np.zeros(len(flows), bool)
    n_matches = []
    for index, rule in enumerate(parsed):
        places, scope = scopes[rule.block is not None]
        matches = scope.select(rule.condition).to_series()
        found = places[matches.arg_true().to_numpy()]
        winner[found] = np.minimum(winner[found], index)
        n_matches.append(len(found))
        if matches.has_nulls():
            doubtful[places] |= matches.is_null().to_numpy()
    if not any(n_matches):
        raise InputError(f"{rules}: no rule matches any of {len(flows):,} flows{_span(fields)}")

    classes = pl.Series("label", [*(rule.label for rule in parsed), otherwise, UNKNOWN])
    labels = classes.gather(winner + (doubtful & (winner == len(parsed))))
    if idle := [number for number, count in enumerate(n_matches, 1) if not count]:
        notes.warning("%s: these rules match no flow: %s", rules, listing(idle))
    if summary is not None:
        summary["classes"] = class_counts(labels)
        summary["rules"] = [
            {"rule": index + 1, "class": rule.label, "matches": n_matches[index]}
            for index, rule in enumerate(parsed)
        ]
    return _without_label(flows).with_columns(labels)


def _without_label(flows: pl.DataFrame) -> pl.DataFrame:
    old = find_column("label", flows.columns)
    if old is None:
        return flows
    kept = distinct_names([*flows.columns, "previous_label"])[-1]
    notes.warning("the flows' own column %r is kept as %r", old, kept)
    return flows.rename({old: kept})


def _span(fields: pl.DataFrame) -> str:
    if "time" not in fields.columns:
        return ""
    return f", which run from {fields['time'].min()!s} to {fields['time'].max()!s} (UTC)"


def _typed_fields(flows: pl.DataFrame, needed: list[str], date_order: str | None) -> pl.DataFrame:
    """A one-way record that is a reply has the fields of the flow that it belongs to."""
    find_fields(flows.columns, needed)
    layout = flow_layout(flows.columns)
    fields, typed = Fields(Records(layout, flows, pl.Series()), date_order), {}
    for name in needed:
        if name == "time":
            fields.check_times()
            typed[name] = fields.times(name)
        elif name == "port":  # a port that is not known leaves a doubt, but ICMP has none
            typed[name] = fields.ports("destination").set(fields.has_no_ports, -1)
        else:
            typed[name] = typed_field(name, fields.addresses(name))
    table = pl.DataFrame(typed)
    return (
        table[Pairing().request_rows(flow_table(fields, None), layout)] if layout.one_way else table
    )
