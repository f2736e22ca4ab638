"""Results as self-contained HTML pages."""

from driftsieve.report.page import write_report

__all__ = ["write_report"]
