"""Logon, device, file, e-mail and web logs as one row per user and day."""

from driftsieve.extract.insider.user_days import extract_insider

__all__ = ["extract_insider"]
