"""Feature tables built from raw logs and reports."""

from driftsieve.extract.history import extract_history
from driftsieve.extract.insider import extract_insider
from driftsieve.extract.labels import extract_labels
from driftsieve.extract.sandbox import extract_sandbox
from driftsieve.extract.windows import extract_windows

__all__ = [
    "extract_history",
    "extract_insider",
    "extract_labels",
    "extract_sandbox",
    "extract_windows",
]
