"""`driftsieve extract`: feature tables from raw logs and reports."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option, Typer

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.cli.fit import check_output_file
from driftsieve.cli.options import READING, AsJson, Jobs, column, columns, option, shared_options
from driftsieve.errors import InputError

app = Typer(help="Build a feature table from raw logs or reports.", no_args_is_help=True)

Paths = Annotated[list[str], Argument(metavar="PATH...", help="Files or folders.")]
Output = Annotated[
    str, Option("--output", "-o", metavar="TABLE", help="A .csv, .jsonl or .parquet file.")
]

_DATES = {"date_order": READING["date_order"]}
_LABELS = {
    "otherwise": option(str, "CLASS", "The label of flows that no rule matches.  [default: benign]")
}
_WINDOWS = {
    "window": option(str, "LENGTH", "Such as 30s, 5m, 1h or 1d.  [default: 5m]"),
    "label": column("The flows' label, if not called label."),
    "benign": option(list[str], "VALUE", "A class that is no attack. Repeats."),
}
_SANDBOX = {
    "manifest": option(str, "FILE", "Hashes with their labels and first-seen dates."),
    "label": column("The manifest's label."),
    "time": column("The manifest's first-seen date."),
    "jobs": Jobs,
}
_INSIDER = {
    "config": option(str, "FILE", "TOML: hours, mail domain, sites, column names."),
    "answers": option(str, "PATH", "The known incidents, if they are not in answers/."),
}
_HISTORY = {
    "label": column("The label, which is kept and never read."),
    "peer": column("What peers share, such as a role."),
    "ignore": columns("Build no history of this."),
    "use": columns("Is no label, despite its name."),
}
_MOST_RULES = 20


@app.command()
@shared_options(_LABELS | _DATES)
def labels(
    paths: Paths,
    output: Output,
    rules: Annotated[
        str, Option(metavar="FILE", help="A table with address, port, start, end and class.")
    ],
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Label flows from the addresses and times of known incidents."""
    _run("labels", paths, output, as_json, rules=rules, **keywords)


@app.command()
@shared_options(_WINDOWS | _DATES)
def windows(paths: Paths, output: Output, as_json: AsJson = False, **keywords: Any) -> None:
    """Sum flows up per host and window of time."""
    _run("windows", paths, output, as_json, **keywords)


@app.command()
@shared_options(_SANDBOX | _DATES)
def sandbox(
    paths: Paths,
    output: Output,
    presence: Annotated[bool, Option("--presence", help="0 or 1 per API, not a count.")] = False,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Count API calls and activity in Cuckoo 2 and CAPE reports."""
    n_jobs = keywords.pop("jobs", None)
    _run("sandbox", paths, output, as_json, presence=presence, n_jobs=n_jobs, **keywords)


@app.command()
@shared_options(_INSIDER)
def insider(paths: Paths, output: Output, as_json: AsJson = False, **keywords: Any) -> None:
    """Sum logon, device, file, e-mail and web logs up per user and day."""
    _run("insider", paths, output, as_json, **keywords)


@app.command()
@shared_options(_HISTORY | _DATES)
def history(
    paths: Paths,
    output: Output,
    group: Annotated[str, Option(metavar="COLUMN", help="The user or host.")],
    time: Annotated[str, Option(metavar="COLUMN", help="The time of each row.")],
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Add how each row departs from its user's or host's own past."""
    _run("history", paths, output, as_json, group=group, time=time, **keywords)


def _run(job: str, paths: Sequence[str], output: str, as_json: bool, **keywords: Any) -> None:
    from driftsieve import extract
    from driftsieve.io.write import check_output, write_table

    check_output(output)
    if output != "-":
        side_files = [
            keywords[name] for name in ("rules", "manifest", "answers") if name in keywords
        ]
        check_output_file(output, [*paths, *side_files])
    elif as_json:
        raise InputError("the table and --json cannot both go to standard output")
    summary: dict[str, Any] = {}
    table = getattr(extract, f"extract_{job}")(paths, summary=summary, **keywords)
    write_table(table, output)
    if as_json:
        say_json({"output": output, "rows": table.height, "columns": table.width} | summary)
    elif output != "-":
        _say_summary(summary)
        say(f"Wrote {table.height:,} rows and {table.width:,} columns to {output}")


def _say_summary(summary: dict[str, Any]) -> None:
    if rules := summary.get("rules"):
        rows = ((rule["rule"], rule["class"], f"{rule['matches']:,}") for rule in rules)
        say_table(("rule", "class", "matches"), islice(rows, _MOST_RULES))
        if len(rules) > _MOST_RULES:
            say(f"  and {len(rules) - _MOST_RULES:,} more rules, which --json lists")
        say()
    for key, header in (("events", ("log", "events")), ("classes", ("class", "rows"))):
        if key in summary:
            say_table(header, ((name, f"{count:,}") for name, count in summary[key].items()))
            say()
    if answers := summary.get("answers"):
        say(
            "Matched {matched:,} of {total:,} answers: {days:,} days of {users:,} users".format(
                **answers
            )
        )
    if failed := summary.get("failed"):
        say(f"Reports left out because they failed or are unreadable: {len(failed):,}")
