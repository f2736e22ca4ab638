"""How each row of a table of users or hosts departs from their own past, and from their peers'.

A row's features depend on its own values and on rows with a strictly earlier time.
"""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.audit.names import words_of
from driftsieve.data.frames import to_table
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import Summary, cell_keys
from driftsieve.io.names import expand_columns, nameless, require_column
from driftsieve.io.times import parse_times
from driftsieve.kernels.history import FEATURES, Steps, departures, own_history
from driftsieve.parallel import thread_map

_LABEL_WORDS = frozenset(
    "label labels class target y scenario truth verdict attack malicious malware benign insider"  # noqa: SIM905
    " threat anomaly anomalous fraud compromised incident bad evil redteam family".split()
)


def extract_history(
    data: Any,
    *,
    group: str,
    time: str,
    label: str | None = None,
    peer: str | None = None,
    ignore: Sequence[str] = (),
    use: Sequence[str] = (),
    date_order: str | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """The table, in its own order, with `COLUMN:FEATURE` columns added for each numeric column.

    `label`, `ignore` and columns named like a label get no history; `use` overrules the last.
    With `peer`, a column such as a role, rows are also compared with the past of their peers.
    """
    names = [name for name in (group, peer) if name]
    table = to_table(data, date_order=date_order, verbatim=names, keep_ids=True)
    roles = [require_column(name, table.columns) for name in (group, time, peer, label) if name]
    measures = _measures(table, roles, ignore, use)
    if label is None:
        notes.info("if one of these is the label, name it with --label: %s", listing(measures, 30))
    times = nameless(parse_times(table[roles[1]], date_order=date_order)).dt.epoch("us")
    own = _steps(table[roles[0]], times)
    peers = _steps(table[roles[2]], times) if peer else None
    if n_unplaced := table.height - len(own.rows):
        notes.warning("%s rows lack a group or a time, so have no past", f"{n_unplaced:,}")

    def history_of(name: str) -> list[pl.Series]:
        values = nameless(table[name]).cast(pl.Float64).to_numpy()
        values = np.where(np.isfinite(values), values, np.nan)
        features = dict(zip(FEATURES, own_history(values, own), strict=True))
        features |= {"peer_z": departures(values, peers)} if peers else {}
        return [_column(f"{name}:{feature}", each) for feature, each in features.items()]

    added = [_column("history:days_since_previous", _days_since_previous(times, own))]
    added += chain.from_iterable(thread_map(history_of, measures, None))
    if taken := [column.name for column in added if column.name in table.columns]:
        raise InputError(f"the table already has history columns: {listing(taken, 3)}")
    if summary is not None:
        summary |= {"measures": measures, "added": [column.name for column in added]}
    return table.hstack(added)


def _measures(
    table: pl.DataFrame, roles: list[str], ignore: Sequence[str], use: Sequence[str]
) -> list[str]:
    """Chosen by name and type alone, so that later rows cannot change the choice."""
    left_out = {*roles, *expand_columns(ignore, table.columns)}
    wanted = expand_columns(use, table.columns)
    numeric = [
        name
        for name, dtype in table.schema.items()
        if name not in left_out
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
    return measures


def _is_named_like_label(name: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(re.findall("[a-z]+", words_of(name)))


def _steps(entities: pl.Series, times: pl.Series) -> Steps:
    rows = pl.DataFrame({"entity": cell_keys(entities), "time": times}).with_row_index()
    rows = rows.drop_nulls().sort("entity", "time", maintain_order=True)
    order, entity, time = (column.to_numpy().astype(np.int64) for column in rows)
    is_first = np.diff(entity, prepend=entity[:1] - 1) != 0
    starts = np.flatnonzero(is_first | (np.diff(time, prepend=0) != 0))
    numbers = np.arange(len(starts))
    places = numbers - np.maximum.accumulate(numbers * is_first[starts])
    return Steps(order, np.r_[starts, len(order)], places)


def _days_since_previous(times: pl.Series, steps: Steps) -> np.ndarray:
    gaps = np.diff(times.gather(steps.rows[steps.starts[:-1]]).to_numpy(), prepend=0) / 86_400e6
    days = np.full(len(times), np.nan, np.float32)
    days[steps.rows] = np.where(steps.places > 0, gaps, np.nan).repeat(np.diff(steps.starts))
    return days


def _column(name: str, values: np.ndarray) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)
