"""The audit's findings as the terminal shows them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from driftsieve.cli.console import say_list
from driftsieve.errors import listing

if TYPE_CHECKING:
    from driftsieve.data.audit import Finding

MOST_FINDINGS = 40
_LINE = 200  # about as many characters of names as stand before a reason


def say_left_out(findings: Iterable["Finding"]) -> None:
    """In short: `audit` says which column each copy repeats."""
    brief = (
        replace(each, message="repeats an earlier column") if each.kind == "duplicate" else each
        for each in findings
    )
    say_columns("Left out (--use COLUMN brings one back):", brief)


def say_columns(title: str, findings: Iterable["Finding"]) -> None:
    """Each reason once, with the columns that it concerns. Constants and copies come last."""
    by_reason = defaultdict(list)
    for finding in sorted(findings, key=lambda each: each.kind in ("constant", "duplicate")):
        by_reason[finding.message].append(finding.column)
    lines = [f"{_some(names)}: {reason}" for reason, names in by_reason.items()]
    say_list(title, lines, MOST_FINDINGS)


def _some(names: list[str | None]) -> str:
    most = next((n for n in range(6, 1, -1) if len(listing(names[:n])) <= _LINE), 1)
    return listing(names, most)
