"""`driftsieve audit`, and its findings as the terminal shows them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from driftsieve.cli.console import say, say_json, say_list, say_table
from driftsieve.cli.options import ROLES, AsJson, Data, option, shared_options
from driftsieve.errors import listing

if TYPE_CHECKING:
    from driftsieve.data.audit import Finding

_TEST = {
    "test": option(list[str], "DATA", "A test table, to count its rows that also occur in DATA.")
}
MOST_FINDINGS = 40
_LINE = 200  # about as many characters of names as stand before a reason


@shared_options(_TEST | ROLES)
def audit(data: Data, as_json: AsJson = False, **keywords: Any) -> None:
    """Find columns that give the label away, and other faults."""
    from driftsieve.workflows.audit import audit

    result = audit(data, **keywords)
    if as_json:
        say_json(asdict(result))
        return
    if result.classes:
        counts = [[name, f"{count:,}"] for name, count in result.classes.items()]
        say_table([str(result.label), "rows"], counts, MOST_FINDINGS)
    left_out, findings = set(result.left_out), result.findings
    say_columns(
        "Left out by fit (--use COLUMN brings one back):",
        (each for each in findings if each.column in left_out),
    )
    say_columns(
        "Kept, but check them (--ignore COLUMN leaves one out):",
        (each for each in findings if each.column is not None and each.column not in left_out),
    )
    say_list("Rows:", [each.message for each in findings if each.column is None], MOST_FINDINGS)
    nothing = "" if findings else " Nothing was found."
    say(f"{result.rows:,} rows; {len(result.features):,} columns can be features.{nothing}")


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
