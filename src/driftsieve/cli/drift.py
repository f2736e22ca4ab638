"""`driftsieve drift`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.cli.evaluate import NEW_ROWS
from driftsieve.cli.figures import number, say_figures
from driftsieve.cli.fit import check_output_file
from driftsieve.cli.options import AsJson, Data, ModelFile, shared_options
from driftsieve.cli.reporting import Report, check_report, save_report
from driftsieve.errors import InputError

if TYPE_CHECKING:
    from driftsieve.analysis.drift import Drift

DRIFT_FOUND = 3
_USUAL_TO_LABEL, _MOST_LISTED = 100, 20
_RATES = {
    "alert_rate": "alert rate",
    "doubtful_share": "doubtful verdicts",
    "credibility": "mean credibility",
}


@shared_options(NEW_ROWS)
def drift(
    model: ModelFile,
    data: Data,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="Write the rows most worth labelling here."),
    ] = None,
    to_label: Annotated[
        int | None, Option(metavar="N", help=f"How many of them.  [default: {_USUAL_TO_LABEL}]")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Say whether new rows differ from the training rows; if so, exit with status 3."""
    check_report(report)
    from driftsieve.analysis.drift import drift
    from driftsieve.detector.detector import load
    from driftsieve.io.write import check_output, write_table

    if output in (None, "-") and (output or to_label is not None):
        raise InputError("the rows to label need a file; name it with -o")
    if output is not None:
        check_output(output)
        check_output_file(output, [model, *data])
        to_label = _USUAL_TO_LABEL if to_label is None else to_label
    result = drift(load(model), data, to_label=to_label, **keywords)
    if result.to_label is not None:
        write_table(result.to_label, output)
    save_report(result, report)
    if as_json:
        say_json(result.to_dict())
    else:
        say_drift(result)
        if output:
            say()
            say(f"Wrote the {len(result.to_label_rows):,} rows most worth labelling to {output}")
    if result.drifted:
        raise Exit(DRIFT_FOUND)


def say_drift(result: "Drift") -> None:
    if result.drifted:
        moved = f"{len(result.features):,} of {len(result.shifts):,} features moved"
        say(f"Drift in {result.n_rows:,} rows: {moved}.")
    else:
        say(f"No drift found in {result.n_rows:,} rows.")
    if shifts := result.shifts[: len(result.features)]:
        say()
        rows = [
            [f"{s.effect:.2f}", f"{s.training_share:.1%}", f"{s.share:.1%}", s.values, s.feature]
            for s in shifts[:_MOST_LISTED]
        ]
        say_table(["effect", "training", "now", "values", "feature"], rows)  # names can be long
        if len(shifts) > _MOST_LISTED:
            say(f"  and {len(shifts) - _MOST_LISTED:,} more, which --json lists")
    say()
    before, now = vars(result.training_rates), vars(result.rates)
    say_table(
        ["", "training", "now", ""],
        [
            [title, number(before[name]), number(now[name]), "moved" * (name in result.moved_rates)]
            for name, title in _RATES.items()
        ],
    )
    if result.quality:
        say()
        say_figures({f"{result.quality.alerts.n_rows:,} labelled rows": result.quality.figures()})
    if len(result.periods) > 1:
        say()
        _say_periods(result)


def _say_periods(result: "Drift") -> None:
    measured = {"detection_rate": "detection", "false_alarm_rate": "false alarms", "f1": "F1"}
    measured = measured if result.quality else {}
    rows = []
    for name, each in result.periods.items():
        figures = each.quality.figures() if each.quality else {}
        numbers = [each.rates.alert_rate, each.rates.credibility, *map(figures.get, measured)]
        moved = [*each.features, *(_RATES[rate] for rate in each.moved_rates)]
        summary = "".join(moved[:1]) + f" and {len(moved) - 1:,} more" * (len(moved) > 1)
        rows.append([name, f"{each.n_rows:,}", *map(number, numbers), summary])
    header = ["rows", "alert rate", "credibility", *measured.values(), "moved"]
    say_table([str(result.period_unit), *header], rows)
