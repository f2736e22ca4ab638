"""`driftsieve replay`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.cli.figures import TITLES, number
from driftsieve.cli.options import (
    ROLES,
    SEARCH,
    AsJson,
    Data,
    FalseAlarmRate,
    Report,
    save_report,
    shared_options,
)

if TYPE_CHECKING:
    from driftsieve.workflows.replay import Replay

_FITTING = {"false_alarm_rate": FalseAlarmRate} | ROLES | SEARCH
_BY_PERIOD = ("detection_rate", "false_alarm_rate", "precision", "f1")
_UNITS = "How often to update: each second, minute, hour, day, week, month, quarter or year."


@shared_options({k: kind for k, kind in _FITTING.items() if k != "time"})
def replay(
    data: Data,
    time: Annotated[str, Option(metavar="COLUMN", help="The column of times.")],
    start: Annotated[
        str,
        Option(metavar="DATE", help="The first detector learns from the rows before this date."),
    ],
    period: Annotated[str, Option(metavar="UNIT", help=_UNITS)],
    labels: Annotated[int, Option(metavar="N", help="How many rows are labelled each period.")],
    no_baselines: Annotated[
        bool, Option("--no-baselines", help="Do not try the other ways to pick rows.")
    ] = False,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Measure on past data what a few labels each period would gain.

    Each period is scored; then the rows that drift picks are labelled, and update runs. The same
    is done with uncertainty sampling, random rows and no labels.
    """
    from driftsieve.workflows.replay import replay

    keywords |= {"time": time, "start": start, "period": period, "labels": labels}
    result = replay(data, baselines=not no_baselines, verbose=sys.stderr.isatty(), **keywords)
    save_report(result, report)
    if as_json:
        say_json(result.to_dict())
    else:
        _say_replay(result)


def _say_replay(result: "Replay") -> None:
    say(
        f"Fitted on {result.n_first_rows:,} rows. Each {result.unit} is scored before "
        f"{result.n_labels:,} of its rows, picked by drift, are labelled:"
    )
    baselines = list(result.runs)[1:]
    rows = [
        [own["period"], *(f"{own[key]:,}" for key in ("rows", "attacks", "features"))]
        + [number(own[key]) for key in _BY_PERIOD]
        + [number(other["f1"]) for other in others]
        for own, *others in zip(*map(result.figures, result.runs), strict=True)
    ]
    header = [result.unit, "rows", "attacks", "features", *(TITLES[key] for key in _BY_PERIOD)]
    say_table([*header, *(f"F1, {name}" for name in baselines)], rows)
    keys = (*_BY_PERIOD, "auc")
    say(f"The mean over {len(rows):,} periods, by how the rows to label are picked:")
    means = [[name, *(number(result.mean(name)[key]) for key in keys)] for name in result.runs]
    say_table(["", *(TITLES[key] for key in keys)], means)
