"""`driftsieve score`."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json
from driftsieve.cli.fit import check_output_file
from driftsieve.cli.options import (
    READING,
    AsJson,
    Data,
    FalseAlarmRate,
    Jobs,
    ModelFile,
    column,
    columns,
    shared_options,
)
from driftsieve.errors import InputError

if TYPE_CHECKING:
    import polars as pl

OPTIONS = READING | {
    "keep": columns("Carry this column through."),
    "group": column("The users or hosts to rank.  [default: the model's]"),
    "time": column("Dates the first alert in a ranking.  [default: the model's]"),
    "false_alarm_rate": FalseAlarmRate,
    "jobs": Jobs,
}


@shared_options(OPTIONS)
def score(
    model: ModelFile,
    data: Data,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A .csv, .jsonl or .parquet file."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the three features that raised each alert most.")
    ] = False,
    alerts_only: Annotated[
        bool, Option("--alerts-only", help="Leave out what is judged benign.")
    ] = False,
    rank: Annotated[
        bool, Option("--rank", help="List users or hosts, the most suspect first.")
    ] = False,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Give a verdict on each row."""
    from driftsieve.detector.detector import load
    from driftsieve.detector.scoring import Scoring, score_batches, without_quiet_rows
    from driftsieve.io.write import write_table

    keep = keywords.pop("keep", ())
    roles = {role: keywords.pop(role) for role in ("group", "time") if role in keywords}
    rank = rank or "group" in roles
    if keep if rank else roles:
        raise InputError("--keep is for verdicts on rows, and --time is for --rank")
    output = None if output == "-" else output
    if output:
        check_output_file(output, [model, *data])
    detector = load(model)

    totals = {"rows": 0, "alerts": 0, "unscored": 0}
    batches: Iterable[pl.DataFrame]
    if rank:
        ranked = detector.rank(data, explain=explain, **roles, **keywords)
        totals = {name: int(ranked[name].sum()) for name in totals}
        is_suspect = ranked["alerts"] + ranked["unscored"] > 0
        batches = [ranked.filter(is_suspect) if alerts_only else ranked]
    else:
        is_text = output.lower().endswith("sv") if output else not as_json
        scoring = Scoring(explain=explain, **keywords)
        batches = _counted(score_batches(detector, data, scoring, keep, is_text), totals)
        batches = map(without_quiet_rows, batches) if alerts_only else batches

    if output:
        write_table(batches, output)
        result: dict[str, Any] = {"output": output}
    elif as_json:
        rows = [row for batch in batches for row in batch.iter_rows(named=True)]
        result = {"entities" if rank else "verdicts": rows}
    else:
        _print_until_closed(batches)
        return
    if as_json:
        rate = keywords.get("false_alarm_rate", detector.false_alarm_rate)
        say_json(totals | {"threshold": detector.calibration.threshold(rate)} | result)
    else:
        n_rows, n_alerts, n_unscored = totals.values()
        unscored = f", {n_unscored:,} that could not be scored" if n_unscored else ""
        say(f"{n_rows:,} rows: {n_alerts:,} alerts{unscored}. Saved {output}")


def _counted(batches: Iterable["pl.DataFrame"], totals: dict[str, int]) -> Iterator["pl.DataFrame"]:
    for batch in batches:
        totals["rows"] += batch.height
        totals["alerts"] += int(batch["alert"].sum())
        totals["unscored"] += batch["alert"].null_count()
        yield batch


def _print_until_closed(batches: Iterable["pl.DataFrame"]) -> None:
    """A reader that has had enough, as `head` does, is no fault."""
    from driftsieve.io.write import write_table

    try:
        write_table(batches, None)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
