"""Columns that would give the label away, and other faults of a training table."""

from driftsieve.data.audit.columns import audit_columns, find_machine
from driftsieve.data.audit.profile import Finding

__all__ = ["Finding", "audit_columns", "find_machine"]
