"""`driftsieve watch` and `incidents`: from growing logs to a short list."""

import sys
from contextlib import closing
from typing import Annotated, Any

from typer import Argument, Option

from driftsieve.cli.console import say, say_json, writing_out
from driftsieve.cli.options import (
    READING,
    AnotherRate,
    AsJson,
    Jobs,
    ModelFile,
    column,
    flag,
    is_delimited,
    option,
    shared_options,
    written,
)
from driftsieve.errors import InputError, notes

_STATE = "A folder for what watch remembers: its place in each log, and the incidents."
_WATCHING = {
    "once": flag("--once", "Exit at the end of the logs, instead of waiting for more."),
    "flush": flag(
        "--flush", "With --once: the logs are complete, so judge their last windows and days too."
    ),
    "format": option(str, "jsonl|ecs|ocsf", "The format of events.  [default: jsonl]"),
    "events": written("Append events to this file.  [default: standard output]"),
    "allow": option(str, "FILE", "Rules for alerts to hide, as for `extract labels`."),
    "max_incidents": option(str, "N/day", "Write an incident only if it enters the day's top N."),
    "gap": option(
        str, "LENGTH", "An incident ends after this long without an alert.  [default: 1h]"
    ),
    "silence": option(
        str, "LENGTH", "Report a log that has no new rows for this long.  [default: 15m]"
    ),
    "group": column(
        "The column of users or hosts.  [default: as in fitting, or the source address]"
    ),
    "time": column("The column of times.  [default: as in fitting, or the sensor's own]"),
    "false_alarm_rate": AnotherRate,
    "jobs": Jobs,
}
_LISTING = {
    "table": written("A .csv, .jsonl or .parquet file.  [default: CSV on standard output]"),
    "held_back": flag("--held-back", "List only the incidents that --max-incidents held back."),
    "verdicts": option(
        str,
        "FILE",
        "A table with the columns id and verdict. Writes those incidents' rows, with labels, "
        "for adapt.",
    ),
}


@shared_options(_WATCHING | READING)
def watch(
    model_file: ModelFile,
    paths: Annotated[list[str], Argument(metavar="PATH", help="Logs, or folders of them.")],
    state: Annotated[str, Option(metavar="DIR", help=_STATE)],
    as_json: Annotated[
        bool, Option("--json", help="Has no effect: events are always JSON.")
    ] = False,
    **keywords: Any,
) -> None:
    """Follow live logs, and write incidents for a SIEM."""
    from driftsieve.live.output import append_events, as_lines, check_event_file
    from driftsieve.live.watcher import event_batches

    output = keywords.pop("events", "-")
    if output != "-":
        check_event_file(output, [model_file, *paths, *filter(None, [keywords.get("allow")])])
        keywords["output"] = output
    n_events = 0
    with closing(event_batches(model_file, paths, state, **keywords)) as batches:
        for events in batches:
            if output != "-":
                append_events(events, output)
                n_events += len(events)
                continue
            is_delivered = False
            with writing_out():
                for line in as_lines(events):
                    sys.stdout.buffer.write(line)
                    sys.stdout.buffer.flush()
                is_delivered = True
            if not is_delivered:  # the reader has gone, and the next run gives them again
                return
    if output != "-":
        notes.info("Events appended to %s: %s", output, f"{n_events:,}")


@shared_options(_LISTING)
def incidents(
    state: Annotated[str, Argument(metavar="STATE", help="The --state folder of a watch.")],
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """List the incidents that watch has found, or take verdicts."""
    from driftsieve.io.write import write_table
    from driftsieve.live.verdicts import as_cells, label_incidents, read_incidents

    output, verdicts = keywords.pop("table", "-"), keywords.pop("verdicts", None)
    if verdicts and keywords:
        raise InputError("--held-back lists incidents, and --verdicts gives rows; give one")
    table = label_incidents(state, verdicts) if verdicts else read_incidents(state, **keywords)
    noun = "rows" if verdicts else "incidents"
    if output == "-" and as_json:
        say_json({"count": table.height, noun: table.to_dicts()})
        return
    is_plain = verdicts or (output != "-" and not is_delimited(output))
    with writing_out():
        write_table(table if is_plain else as_cells(table), output)
    if as_json:
        say_json({"count": table.height, "output": output})
    elif output != "-":
        say(f"{table.height:,} {noun}. Saved {output}")
