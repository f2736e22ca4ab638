"""Cuckoo 2 and CAPE reports, and tables of call sequences, as counts or tokens."""

from driftsieve.io.sandbox.report import is_report, report_files

__all__ = ["is_report", "report_files"]
