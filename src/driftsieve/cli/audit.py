"""`driftsieve audit`."""

from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json
from driftsieve.cli.options import ROLES, AsJson, Data, shared_options
from driftsieve.errors import listing

if TYPE_CHECKING:
    from driftsieve.data.audit import Finding

_MOST_LINES = 40


@shared_options(ROLES)
def audit(
    data: Data,
    test: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Count the rows of this table that are seen in training."),
    ] = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Find columns that give the label away, and other faults of a table."""
    from driftsieve.workflows.audit import audit

    result = audit(data, test=test or None, **keywords)
    if as_json:
        say_json(asdict(result))
        return
    say(f"{result.rows:,} rows; {len(result.features):,} columns can be features.")
    if result.classes:
        counts = [f"{name} {count:,}" for name, count in list(result.classes.items())[:_MOST_LINES]]
        say(f"Classes of {result.label!r}: {', '.join(counts)}.")
    left_out, findings = set(result.left_out), result.findings
    _say_columns(
        "Left out by fit (--use COLUMN brings one back):",
        [each for each in findings if each.column in left_out],
    )
    _say_columns(
        "Kept, but check them (--ignore COLUMN leaves one out):",
        [each for each in findings if each.column is not None and each.column not in left_out],
    )
    _say_section("Rows:", [each.message for each in findings if each.column is None])
    if not findings:
        say("Nothing was found.")


def _say_columns(title: str, findings: list["Finding"]) -> None:
    by_reason = defaultdict(list)
    for finding in sorted(findings, key=lambda each: each.kind in ("constant", "duplicate")):
        by_reason[finding.message].append(finding.column)
    _say_section(title, [f"{listing(names, 6)}: {reason}" for reason, names in by_reason.items()])


def _say_section(title: str, lines: list[str]) -> None:
    if lines:
        say()
        say(title)
    for line in lines[:_MOST_LINES]:
        say(f"  {line}")
    if len(lines) > _MOST_LINES:
        say(f"  and {len(lines) - _MOST_LINES:,} more, which --json lists")
