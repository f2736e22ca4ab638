"""`driftsieve audit`."""

from dataclasses import asdict
from typing import Any

from driftsieve.cli.console import say, say_json, say_list, say_table
from driftsieve.cli.findings import MOST_FINDINGS, say_columns
from driftsieve.cli.options import ROLES, AsJson, Data, option, shared_options

_TEST = {"test": option(list[str], "DATA", "Count this table's rows that are seen in training.")}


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
