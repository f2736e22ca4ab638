"""Columns that would give the label away, and other faults of a training table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftsieve.data.roles import Roles


@dataclass(frozen=True)
class Finding:
    kind: str
    column: str | None
    message: str
    leaves_out: bool = False  # the column is no feature, unless the user insists


def audit_columns(
    table: pl.DataFrame, candidates: Sequence[str], roles: Roles, y: np.ndarray, benign: int
) -> list[Finding]:
    """Findings on the `candidates` of labelled rows, whose class numbers are `y`."""
    findings = []
    for column in table.select(pl.col(candidates)).get_columns():
        if column.name == "difficulty":
            findings.append(Finding("label", column.name, "counts right answers", True))
        elif column.n_unique() == 1:
            findings.append(Finding("constant", column.name, "has one value", True))
    return findings
