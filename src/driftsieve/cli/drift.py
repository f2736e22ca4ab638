"""`driftsieve drift`: whether new rows differ, and whether that is likely to hurt a detector."""

from typing import TYPE_CHECKING, Any, Literal

from typer import Exit

from driftsieve.cli.console import say, say_json, say_list, say_table
from driftsieve.cli.figures import TITLES, number, say_figures
from driftsieve.cli.options import (
    NEW_ROWS,
    AsJson,
    Data,
    ModelFile,
    Report,
    is_delimited,
    option,
    save_report,
    shared_options,
    written,
)
from driftsieve.errors import InputError
from driftsieve.report import cautions

if TYPE_CHECKING:
    from driftsieve.analysis.drift import Drift
    from driftsieve.detector.detector import Detector

_DRIFT_FOUND = 3
_USUAL_TO_LABEL, _MOST_LISTED = 100, 20
_DRIFT_OPTIONS = {
    "exit_on": option(
        Literal["drift", "stale"],
        "drift|stale",
        "Which finding gives exit status 3.  [default: drift]",
    ),
    "table": written("Write the rows most worth labelling here."),
    "to_label": option(int, "N", f"How many rows to write.  [default: {_USUAL_TO_LABEL}]"),
}
_RATES = {
    "alert_rate": "alert rate",
    "doubtful_share": "doubtful verdicts",
    "credibility": "mean credibility",
}


@shared_options(_DRIFT_OPTIONS | NEW_ROWS)
def drift(
    model_file: ModelFile,
    data: Data,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Say whether a detector is stale, and what has drifted.

    Stale means likely to miss more attacks or raise more false alarms. Drift is any change in the
    rows, and gives exit status 3. No labels are needed.
    """
    from driftsieve.analysis.drift import drift
    from driftsieve.detector.detector import load
    from driftsieve.io.write import write_table

    table, exit_on = keywords.pop("table", None), keywords.pop("exit_on", None)
    if table == "-" or (not table and "to_label" in keywords):
        raise InputError("the rows to label need a file; name it with -o")
    if table:
        keywords.setdefault("to_label", _USUAL_TO_LABEL)
        keywords["as_text"] = is_delimited(table)
    detector = load(model_file)
    result = drift(detector, data, **keywords)
    if result.to_label is not None:
        write_table(result.to_label, table)
    save_report(result, report)
    if as_json:
        say_json(result.to_dict())
    else:
        say(f"{'Stale' if result.stale else 'Not stale'}. {result.stale_reason}")
        say()
        _say_drift(result)
        say_list("Take care:", cautions.of_drift(result))
        say(_next_step(result, table, detector))
    if result.stale if exit_on == "stale" else result.drifted:
        raise Exit(_DRIFT_FOUND)


def _say_drift(result: "Drift") -> None:
    if result.features:
        moved = f"{len(result.features):,} of {len(result.shifts):,} features moved"
        say(f"Drift in {result.n_rows:,} rows: {moved}.")
        rows = [
            [f"{s.effect:.2f}", f"{s.training_share:.1%}", f"{s.share:.1%}", s.values, s.feature]
            for s in result.shifts[: len(result.features)]
        ]
        header = ["effect", "rows in training", "rows now", "with the values", "of the feature"]
        say_table(header, rows, _MOST_LISTED)  # names can be long, so they come last
    elif result.drifted:
        say(f"Drift in {result.n_rows:,} rows: the verdicts changed, though no single feature did.")
    else:
        say(f"No drift found in {result.n_rows:,} rows.")
    before, now = vars(result.training_rates), vars(result.rates)
    say_table(
        ["", "training", "now", ""],
        [
            [title, number(before[name]), number(now[name]), "moved" * (name in result.moved_rates)]
            for name, title in _RATES.items()
        ],
    )
    if result.quality:
        say_figures({"with a label": result.quality.figures()})
    if len(result.periods) > 1:
        _say_drift_periods(result)


def _say_drift_periods(result: "Drift") -> None:
    measured = ("detection_rate", "false_alarm_rate", "f1") if result.quality else ()
    rows = []
    for name, each in result.periods.items():
        figures = each.quality.figures() if each.quality else {}
        numbers = [each.rates.alert_rate, each.rates.credibility, *map(figures.get, measured)]
        rates = ", ".join(_RATES[rate] for rate in each.moved_rates)
        rows.append(
            [
                name,
                "yes" if each.stale else "no",
                f"{each.n_rows:,}",
                *map(number, numbers),
                len(each.features),
                rates,
            ]
        )
    header = ["stale", "rows", "alert rate", "credibility", *(TITLES[key] for key in measured)]
    say_table([str(result.period_unit), *header, "features moved", "also moved"], rows)


def _next_step(result: "Drift", table: str | None, detector: "Detector") -> str:
    update = "`driftsieve update` with them and the old rows"
    if detector.adaptation or detector.training["method"] == "novelty":
        update = "`driftsieve adapt` on recent rows, with the labelled ones as --verdicts"
    if table:
        wrote = f"Wrote the {len(result.to_label_rows):,} rows most worth labelling to {table}"
        return (
            f"{wrote}. Label them, and run {update}." if result.stale or result.drifted else wrote
        )
    if not result.stale:
        return "Only labels show attacks that have come to look benign."
    if result.quality:
        return f"If the labelled rows show too many mistakes, run {update}."
    return f"Label some rows (-o FILE picks them), and run {update}."
