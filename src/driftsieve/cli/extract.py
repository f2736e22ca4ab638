"""`driftsieve extract`: feature tables from raw logs and reports."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option, Typer

from driftsieve.cli.console import say, say_json, say_table, writing_out
from driftsieve.cli.options import (
    READING,
    ROLES,
    AsJson,
    Data,
    Jobs,
    PlainHelp,
    column,
    columns,
    flag,
    option,
    shared_options,
)
from driftsieve.errors import InputError

app = Typer(help="Build a feature table from raw logs or reports.", no_args_is_help=True)

Paths = Annotated[list[str], Argument(metavar="PATH", help="Files or folders.")]
Output = Annotated[
    str, Option("--output", "-o", metavar="TABLE", help="A .csv, .jsonl or .parquet file.")
]

_DATES = {"date_order": READING["date_order"]}
_CLUSTER = {
    "scheduler": option(str, "ADDRESS", "Read the files on this Dask cluster: tcp://HOST:8786.")
}
_BYTES = {
    "bytes_at": option(
        str, "LAYER", "Count bytes at this layer: ip, ethernet or payload.  [default: as logged]"
    )
}
_FLOWS = {
    "no_joins": flag(
        "--no-joins", "Leave out the DNS, TLS and HTTP columns, and destination_rarity."
    ),
    "keep": columns("Copy this column of the sensor's to the output."),
}
_LABELS = {
    "otherwise": option(str, "CLASS", "The label of flows that no rule matches.  [default: benign]")
}
_WINDOWS = {
    "window": option(
        str, "LENGTH", "The length of a window, such as 30s, 5m, 1h or 1d.  [default: 5m]"
    ),
    "lateness": option(
        str,
        "LENGTH",
        "How long a window waits for late flows.  [default: 5m, or a shorter window's length]",
    ),
    "label": column("The column of the flows' labels, if it is not called label."),
    "benign": ROLES["benign"],
    "unlabelled": ROLES["unlabelled"],
}
_SANDBOX = {
    "manifest": option(str, "FILE", "A table of the samples' hashes, labels and first-seen dates."),
    "label": column("The manifest's column of labels.  [default: label]"),
    "time": column("The manifest's column of dates.  [default: first_seen]"),
    "presence": flag("--presence", "Record whether each API was called, instead of how often."),
    "tokens": flag(
        "--tokens",
        "Make a flag for each API, pair of calls, string, registry key, file, DLL and host.",
    ),
    "signatures": flag(
        "--signatures", "Also make a flag for each of the sandbox's own signatures."
    ),
    "sparse": flag("--sparse", "List the tokens in one column.  [default: if they are many]"),
    "first": option(
        list[str],
        "LENGTH",
        "Use only the start of a run: 200 (calls), 10s, or several lengths like 5,10,20.",
    ),
    "jobs": Jobs,
}
_INSIDER = {
    "config": option(
        str, "FILE", "A TOML file with your logs' column names, work hours, mail domain and sites."
    ),
    "answers": option(str, "PATH", "The known incidents, if they are not in answers/."),
}
_HISTORY = {
    "label": column("The column of labels, which gets no history."),
    "peer": column("Also compare each user with others who share this column, such as the role."),
    "ignore": columns("Build no history of this column."),
    "use": columns("Build a history of this column, although it looks like a label or id."),
}
# What `fit` takes besides its own options, which the steps share.
STEPS = {
    "extract": option(
        list[str],
        "STEP",
        "Make features from raw logs with this step: flows, windows, history, insider or sandbox. "
        "The detector then takes raw logs in every command. Repeat for more.",
    ),
    **{
        name: kind
        for name, kind in (_BYTES | _WINDOWS | _SANDBOX | _INSIDER | _HISTORY).items()
        if name not in ROLES and name != "jobs"
    },
}
_COUNTED = {
    "sensors": ("sensor", "records"),
    "joined": ("joined", "records"),
    "events": ("log", "events"),
    "classes": ("class", "rows"),
}
_MOST_RULES = 20


@app.command(cls=PlainHelp)
@shared_options(_FLOWS | _BYTES | _DATES | _CLUSTER)
def flows(paths: Paths, table: Output, as_json: AsJson = False, **keywords: Any) -> None:
    """Make one table of flows from any sensor's logs."""
    joins = not keywords.pop("no_joins", False)
    _run("flows", paths, table, as_json, joins=joins, **keywords)


@app.command(cls=PlainHelp)
@shared_options(_LABELS | _DATES | _CLUSTER)
def labels(
    data: Data,
    table: Output,
    rules: Annotated[
        str,
        Option(
            metavar="FILE",
            help="A table of incidents, with columns such as address, port, start, end and class.",
        ),
    ],
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Label flows from the addresses and times of known incidents."""
    _run("labels", data, table, as_json, rules=rules, **keywords)


@app.command(cls=PlainHelp)
@shared_options(_WINDOWS | _DATES | _CLUSTER)
def windows(data: Data, table: Output, as_json: AsJson = False, **keywords: Any) -> None:
    """Summarise each host's flows per window of time."""
    _run("windows", data, table, as_json, **keywords)


@app.command(cls=PlainHelp)
@shared_options(_SANDBOX | _DATES | _CLUSTER)
def sandbox(paths: Paths, table: Output, as_json: AsJson = False, **keywords: Any) -> None:
    """Make a row per run from Cuckoo or CAPE reports."""
    n_jobs = keywords.pop("jobs", None)
    _run("sandbox", paths, table, as_json, n_jobs=n_jobs, **keywords)


@app.command(cls=PlainHelp)
@shared_options(_INSIDER | _CLUSTER)
def insider(paths: Paths, table: Output, as_json: AsJson = False, **keywords: Any) -> None:
    """Count each user's daily activity in logon, USB and other logs."""
    _run("insider", paths, table, as_json, **keywords)


@app.command(cls=PlainHelp)
@shared_options(_HISTORY | _DATES | _CLUSTER)
def history(
    data: Data,
    table: Output,
    group: Annotated[str, Option(metavar="COLUMN", help="The column of users or hosts.")],
    time: Annotated[str, Option(metavar="COLUMN", help="The column of times.")],
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Compare each row with the past of its user or host."""
    _run("history", data, table, as_json, group=group, time=time, **keywords)


def _run(job: str, paths: Sequence[str], output: str, as_json: bool, **keywords: Any) -> None:
    from driftsieve.io.write import write_table

    if output == "-" and as_json:
        raise InputError("the table and --json cannot both go to standard output")
    summary: dict[str, Any] = {}
    table = _table(job, paths, output, summary=summary, **keywords)
    if output == "-":
        with writing_out():
            write_table(table, None)
        return
    write_table(table, output)
    if as_json:
        say_json({"output": output, "rows": table.height, "columns": table.width} | summary)
    else:
        _say_summary(summary)
        say(f"Wrote {table.height:,} rows and {table.width:,} columns to {output}")


def _table(job: str, paths: Sequence[str], output: str, **keywords: Any) -> Any:
    """A table, or batches that know their height and width, where it may not fit in memory."""
    from driftsieve import extract

    if job == "flows":
        from driftsieve.extract.flows import flow_batches
        from driftsieve.io.spool import spooled

        return spooled(flow_batches(paths, **keywords), output)
    if job == "sandbox":
        from driftsieve.extract.sandbox import sandbox_table

        return sandbox_table(paths, **keywords)
    return getattr(extract, f"extract_{job}")(paths, **keywords)


def _say_summary(summary: dict[str, Any]) -> None:
    if rules := summary.get("rules"):
        rows = [(rule["rule"], rule["class"], f"{rule['matches']:,}") for rule in rules]
        say_table(("rule", "class", "matches"), rows, _MOST_RULES)
    for key, header in _COUNTED.items():
        if summary.get(key):
            say_table(header, [(name, f"{count:,}") for name, count in summary[key].items()])
    if answers := summary.get("answers"):
        say(
            "Matched {matched:,} of {total:,} answers: {days:,} days of {users:,} users".format(
                **answers
            )
        )
    if failed := summary.get("failed"):
        say(f"Reports left out because they failed or are unreadable: {len(failed):,}")
