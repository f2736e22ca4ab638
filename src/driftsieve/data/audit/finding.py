"""What the audit has to say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str
    column: str | None  # None for a finding about rows
    message: str
    leaves_out: bool = False  # the column is no feature, unless the user insists
