"""`driftsieve score` and `export`: putting a detector to use."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json, writing_out
from driftsieve.cli.options import (
    READING,
    AnotherRate,
    AsJson,
    Data,
    Jobs,
    ModelFile,
    column,
    columns,
    flag,
    is_delimited,
    option,
    shared_options,
    written,
)
from driftsieve.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_OPTIONS = {
    "table": written("A .csv, .jsonl or .parquet file.  [default: standard output]"),
    "format": option(str, "csv|jsonl", "The format of standard output.  [default: csv]"),
    "keep": columns("Copy this input column to the output."),
    "explain": flag("--explain", "Add the three features that raised each alert most."),
    "explain_all": flag("--explain-all", "As --explain, and say why the other rows did not alert."),
    "alerts_only": flag("--alerts-only", "Leave out the rows that are judged benign."),
    "rank": flag("--rank", "List users or hosts, the most suspect first."),
    "group": column("The users or hosts to rank; implies --rank.  [default: as in fitting]"),
    "time": column("The column of times, for a ranking's first alerts.  [default: as in fitting]"),
    "false_alarm_rate": AnotherRate,
    "jobs": Jobs,
    "scheduler": option(str, "ADDRESS", "Score the files on this Dask cluster: tcp://HOST:8786."),
}


@shared_options(_OPTIONS | READING)
def score(
    model_file: ModelFile,
    data: Data,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Give a verdict on each row, or rank users or hosts."""
    import polars as pl

    from driftsieve.detector.detector import load
    from driftsieve.detector.pipeline import ScoringOptions
    from driftsieve.detector.scoring import verdict_tables, without_quiet_rows
    from driftsieve.io.write import with_plain_dates, write_table

    keep, output = keywords.pop("keep", ()), keywords.pop("table", None)
    roles = {role: keywords.pop(role) for role in ("group", "time") if role in keywords}
    rank = keywords.pop("rank", False) or "group" in roles
    alerts_only = keywords.pop("alerts_only", False)
    if keywords.pop("explain_all", False):
        keywords["explain"] = "all"
    if keep and rank:
        raise InputError("--keep is for verdicts on rows, and a ranking has a line per group")
    if roles and not rank:
        raise InputError("--time is for --rank; --keep carries a column of times through")
    output = None if output == "-" else output
    streamed = _streamed_format(keywords.pop("format", None), output, as_json)
    detector = load(model_file)

    totals = {"rows": 0, "alerts": 0, "unscored": 0}
    found: pl.DataFrame | Iterable[pl.DataFrame]
    if rank:
        ranked = detector.rank(data, **roles, **keywords)
        totals = {name: int(ranked[name].sum()) for name in totals}
        is_suspect = ranked["alerts"] + ranked["unscored"] > 0
        found = ranked.filter(is_suspect) if alerts_only else ranked
    else:
        explain = keywords.pop("explain", False)
        as_text = is_delimited(output) if output else streamed == "csv" and not as_json
        options = ScoringOptions(**keywords, as_text=as_text)
        batches = _counted(verdict_tables(detector, data, options, keep, explain), totals)
        found = map(without_quiet_rows, batches) if alerts_only else batches

    if output:
        write_table(found, output)
        result: dict[str, Any] = {"output": output}
    elif as_json:
        parts = [with_plain_dates(found)] if isinstance(found, pl.DataFrame) else found
        rows = [row for part in parts for row in part.iter_rows(named=True)]
        result = {"entities" if rank else "verdicts": rows}
    else:
        with writing_out():
            write_table(found, None, streamed)
    if as_json:
        rate = keywords.get("false_alarm_rate", detector.false_alarm_rate)
        say_json(totals | {"threshold": detector.calibration.threshold(rate)} | result)
    elif output:
        n_rows, n_alerts, n_unscored = totals.values()
        unscored = f", {n_unscored:,} that could not be scored" if n_unscored else ""
        say(f"{n_rows:,} rows: {n_alerts:,} alerts{unscored}. Saved {output}")
    if 0 < totals["rows"] == totals["unscored"]:
        raise InputError("no row could be scored")


def _streamed_format(given: str | None, output: str | None, as_json: bool) -> str:
    if given not in (None, "csv", "jsonl"):
        raise InputError(f"--format is csv or jsonl, not {given!r}")
    if given and output and not output.lower().endswith(f".{given}"):
        raise InputError(f"{output}: a file's ending picks its format; name it .{given}")
    if given and as_json and not output:
        raise InputError("--json and --format both say what goes to standard output; give one")
    return given or "csv"


def _counted(batches: Iterable["pl.DataFrame"], totals: dict[str, int]) -> Iterator["pl.DataFrame"]:
    for batch in batches:
        totals["rows"] += batch.height
        totals["alerts"] += int(batch["alert"].sum())
        totals["unscored"] += batch["alert"].null_count()
        yield batch


@shared_options({})
def export(
    model_file: ModelFile,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The .onnx file.")],
    as_json: AsJson = False,
) -> None:
    """Write a detector as an ONNX graph."""
    from driftsieve.detector.detector import load
    from driftsieve.detector.onnx_export import export_onnx

    detector = load(model_file)
    export_onnx(detector, output)
    if as_json:
        say_json({"output": output, "features": detector.features, "threshold": detector.threshold})
    else:
        say(f"Saved {output}. A row alerts if its score is above {detector.threshold!r}.")
