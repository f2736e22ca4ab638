"""`driftsieve extract`: feature tables from raw logs and reports."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.errors import InputError
from driftsieve.parallel import library_threads

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer(help="Build a feature table from raw logs or reports.", no_args_is_help=True)

Paths = Annotated[list[str], Argument(metavar="PATH...", help="Files or folders.")]
Output = Annotated[
    str, Option("--output", "-o", metavar="TABLE", help="A .csv, .jsonl or .parquet file.")
]
DateOrder = Annotated[str | None, Option(metavar="dmy|mdy", help="How to read 01/02/2024.")]
AsJson = Annotated[bool, Option("--json", help="Print the summary as one JSON object.")]


def _column(meaning: str) -> Any:
    return Option(metavar="COLUMN", help=meaning)


def _file(meaning: str) -> Any:
    return Option(metavar="FILE", help=meaning)


@app.command()
def labels(
    paths: Paths,
    output: Output,
    rules: Annotated[str, _file("A table with address, port, start, end and class.")],
    otherwise: Annotated[
        str, Option(metavar="CLASS", help="The label of flows that no rule matches.")
    ] = "benign",
    date_order: DateOrder = None,
    as_json: AsJson = False,
) -> None:
    """Label flows from the addresses and times of known incidents."""
    from driftsieve.extract import extract_labels

    _run(
        extract_labels,
        paths,
        output,
        as_json,
        rules=rules,
        otherwise=otherwise,
        date_order=date_order,
    )


@app.command()
def windows(
    paths: Paths,
    output: Output,
    window: Annotated[str, Option(metavar="LENGTH", help="Such as 30s, 5m, 1h or 1d.")] = "5m",
    label: Annotated[str | None, _column("The flows' label, if not called label.")] = None,
    benign: Annotated[list[str] | None, Option(metavar="VALUE", help="The benign class.")] = None,
    date_order: DateOrder = None,
    as_json: AsJson = False,
) -> None:
    """Sum flows up per host and window of time."""
    from driftsieve.extract import extract_windows

    _run(
        extract_windows,
        paths,
        output,
        as_json,
        window=window,
        label=label,
        benign=benign or (),
        date_order=date_order,
    )


@app.command()
def sandbox(
    paths: Paths,
    output: Output,
    manifest: Annotated[str | None, _file("Hashes with their labels and first-seen dates.")] = None,
    label: Annotated[str | None, _column("The manifest's label.")] = None,
    time: Annotated[str | None, _column("The manifest's first-seen date.")] = None,
    presence: Annotated[bool, Option("--presence", help="0 or 1 per API, not a count.")] = False,
    date_order: DateOrder = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Threads; by default all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Count API calls and activity in Cuckoo 2 and CAPE reports."""
    with library_threads(jobs):
        from driftsieve.extract import extract_sandbox

        _run(
            extract_sandbox,
            paths,
            output,
            as_json,
            manifest=manifest,
            label=label,
            time=time,
            presence=presence,
            date_order=date_order,
            n_jobs=jobs,
        )


@app.command()
def insider(
    paths: Paths,
    output: Output,
    config: Annotated[str | None, _file("TOML: hours, mail domain, sites, column names.")] = None,
    answers: Annotated[str | None, _file("Answers, if they are not in answers/.")] = None,
    as_json: AsJson = False,
) -> None:
    """Sum logon, device, file, e-mail and web logs up per user and day."""
    from driftsieve.extract import extract_insider

    _run(extract_insider, paths, output, as_json, config=config, answers=answers)


@app.command()
def history(
    paths: Paths,
    output: Output,
    group: Annotated[str, _column("The user or host.")],
    time: Annotated[str, _column("The time of each row.")],
    label: Annotated[str | None, _column("The label, which is kept and never read.")] = None,
    peer: Annotated[str | None, _column("What peers share, such as a role.")] = None,
    ignore: Annotated[list[str] | None, _column("Build no history of this.")] = None,
    use: Annotated[list[str] | None, _column("Is no label, despite its name.")] = None,
    date_order: DateOrder = None,
    as_json: AsJson = False,
) -> None:
    """Add how each row departs from its user's or host's own past."""
    from driftsieve.extract import extract_history

    _run(
        extract_history,
        paths,
        output,
        as_json,
        group=group,
        time=time,
        label=label,
        peer=peer,
        ignore=ignore or (),
        use=use or (),
        date_order=date_order,
    )


def _run(
    extract: "Callable[..., pl.DataFrame]",
    paths: Sequence[str],
    output: str,
    as_json: bool,
    **settings: Any,
) -> None:
    from driftsieve.io.write import check_output, write_table

    check_output(output)
    inputs = [*paths, *(settings.get(name) for name in ("rules", "manifest", "answers"))]
    if output != "-" and Path(output).resolve() in {
        Path(path).resolve() for path in inputs if path
    }:
        raise InputError(f"{output}: the output would replace an input")
    if output == "-" and as_json:
        raise InputError("the table and --json cannot both go to standard output")
    summary: dict[str, Any] = {}
    table = extract(paths, summary=summary, **settings)
    write_table(table, output)
    if as_json:
        say_json({"output": output, "rows": table.height, "columns": table.width} | summary)
    elif output != "-":
        _say_summary(summary)
        say(f"Wrote {table.height:,} rows and {table.width:,} columns to {output}")


def _say_summary(summary: dict[str, Any]) -> None:
    if rules := summary.get("rules"):
        rows = ((rule["rule"], rule["class"], f"{rule['matches']:,}") for rule in rules)
        say_table(("rule", "class", "matches"), rows)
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
