"""Roles and teams from snapshots of the staff directory, without what was known only afterwards.

People who leave drop out of later snapshots, and insiders tend to leave. So a snapshot counts only
once its date has passed, and a user keeps their last known entry for good.
"""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from driftsieve.errors import notes
from driftsieve.extract.common import text
from driftsieve.extract.insider.config import DIRECTORY_FIELDS, Layout
from driftsieve.extract.insider.events import read_fields

_DATED = re.compile(r"((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])(?:[-_]?([0-2]\d|3[01]))?(?!\d)")
_ALWAYS = date(1, 1, 1)


def read_directory(paths: Sequence[Path], layout: Layout) -> pl.DataFrame:
    """Every snapshot's rows, with the `date` from which they were known, oldest first."""
    batches = [
        batch.with_columns(date=_known_from(path), user=text("user_id"))
        for path in paths
        for batch in read_fields(path, ["user_id"], ["email", *DIRECTORY_FIELDS], layout)
    ]
    return pl.concat(batches, how="diagonal_relaxed").sort("date", maintain_order=True)


def _known_from(path: Path) -> date:
    dated = _DATED.search(path.name)
    if dated is None:
        return _ALWAYS
    month = date(int(dated[1]), int(dated[2]), 1)
    if dated[3]:
        return month + timedelta(days=int(dated[3]))
    return (month + timedelta(days=31)).replace(day=1)


def with_roles(days: pl.DataFrame, directory: pl.DataFrame) -> pl.DataFrame:
    """`days`, which are in date order for each user, with what the directory then said."""
    fields = [field for field in DIRECTORY_FIELDS if field in directory.columns]
    undated = directory.filter(date=_ALWAYS)
    if len(undated) and len(days.join(undated, on="user", how="anti")):
        notes.warning(
            "an undated directory lacks some users, which may give away who left later:"
            " it is not used. Name it after its month, as in 2024-01.csv"
        )
        directory = directory.filter(pl.col("date") != _ALWAYS)
    if directory.is_empty():
        return days
    if n_early := (days["date"] < directory["date"][0]).sum():
        notes.warning("%s days have no role: no directory is older than they", f"{n_early:,}")
    known = directory.select("user", "date", *fields)
    joined = days.join_asof(known, on="date", by="user", check_sortedness=False)
    return joined.select("user", "date", *fields, *days.drop("user", "date").columns)
