"""`driftsieve evaluate`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.cli.figures import number, say_figures
from driftsieve.cli.options import (
    READING,
    ROLES,
    AsJson,
    Data,
    FalseAlarmRate,
    Jobs,
    ModelFile,
    column,
    option,
    shared_options,
)
from driftsieve.cli.reporting import Report, check_report, save_report
from driftsieve.errors import listing

if TYPE_CHECKING:
    from driftsieve.analysis.entities import Entities
    from driftsieve.analysis.figures import Evaluation

# What `evaluate` and `drift` share.
NEW_ROWS = READING | {
    "label": column("The class of each row.  [default: as in fitting]"),
    "benign": ROLES["benign"],
    "time": column("When each row was seen.  [default: as in fitting]"),
    "period": option(str, "UNIT", "hour, day, week, month, quarter or year.  [default: by span]"),
    "jobs": Jobs,
}
_BY_ENTITY = {"group": column("Whose row it is: a user, a host.  [default: as in fitting]")}
_PERIOD_FIGURES = {
    "detection_rate": "detection",
    "false_alarm_rate": "false alarms",
    "precision": "precision",
    "f1": "F1",
    "auc": "AUC",
    "average_precision": "avg precision",
}
_MOST_CLASSES = 40


@shared_options(NEW_ROWS | _BY_ENTITY)
def evaluate(
    model: ModelFile,
    data: Data,
    attack_share: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of attacks in deployment, as in 0.001."),
    ] = None,
    false_alarm_rate: FalseAlarmRate = None,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Measure a detector on labelled rows."""
    check_report(report)
    from driftsieve.analysis.evaluation import evaluate
    from driftsieve.detector.detector import load

    evaluation = evaluate(
        load(model), data, attack_share=attack_share, false_alarm_rate=false_alarm_rate, **keywords
    )
    save_report(evaluation, report)
    if as_json:
        say_json(evaluation.to_dict())
    else:
        say_evaluation(evaluation)


def say_evaluation(evaluation: "Evaluation") -> None:
    _say_headlines(evaluation)
    _say_classes(evaluation)
    if len(evaluation.periods) > 1:
        _say_periods(evaluation)
    if learners := evaluation.learners():
        say()
        header = ["learner", "accuracy", "sensitivity", "specificity", "AUC", "avg precision"]
        say_table(header, [[name, *map(number, each.values())] for name, each in learners.items()])
    if evaluation.entities:
        _say_entities(evaluation.entities)
    if evaluation.breaches:
        say()
        say("Breaches of TESSERACT's constraints:")
    for breach in evaluation.breaches:
        say(f"  {breach.constraint}: {breach.message}")


def _say_headlines(evaluation: "Evaluation") -> None:
    figures, overlap = evaluation.figures(), evaluation.overlap
    say(f"{figures['rows']:,} labelled rows, of which {figures['attacks']:,} are attacks.")
    columns = {"all rows": figures}
    if overlap and overlap.n_seen:
        say(
            f"{overlap.n_seen:,} of {overlap.n_checked:,} rows checked equal a training row in "
            "every selected feature."
        )
        if overlap.unseen:
            columns["unseen rows"] = overlap.unseen.figures()
    say_figures(columns)
    shares = (f"{number(value)} at {100 * at:g}%" for at, value in evaluation.precisions().items())
    say(f"Precision by attack share: {', '.join(shares)}.")


def _say_classes(evaluation: "Evaluation") -> None:
    present = [(name, each) for name, each in evaluation.per_class().items() if each["rows"]]
    present.sort(key=lambda item: -item[1]["rows"])
    new, shown = set(map(str, evaluation.new_classes)), ("alerted", "recall", "precision", "f1")
    say()
    say_table(
        ["class", "rows", "alerted", "recall", "precision", "F1"],
        [
            [
                name + " (new)" * (name in new),
                f"{each['rows']:,}",
                *(number(each[k]) for k in shown),
            ]
            for name, each in present[:_MOST_CLASSES]
        ],
    )
    if len(present) > _MOST_CLASSES:
        say(f"  and {len(present) - _MOST_CLASSES:,} more classes, which --json lists")
    if not evaluation.by_name:
        say("The detector knows none of these attack classes, so any alert on one counts as right.")


def _say_periods(evaluation: "Evaluation") -> None:
    by_period = {name: each.figures() for name, each in evaluation.periods.items()}
    rows = [
        [name, f"{each['rows']:,}", f"{each['attacks']:,}", *_period_figures(each)]
        for name, each in by_period.items()
    ]
    say()
    say_table(
        [str(evaluation.period_unit), "rows", "attacks", *_PERIOD_FIGURES.values()],
        [*rows, ["AUT", "", "", *_period_figures(evaluation.aut())]],
    )


def _period_figures(figures: dict[str, Any]) -> list[str]:
    return [number(figures[name]) for name in _PERIOD_FIGURES]


def _say_entities(entities: "Entities") -> None:
    say()
    say(f"By {entities.column!r}, of {entities.total:,}:")
    say(f"  caught {entities.caught:,} of the {entities.malicious:,} with attack rows")
    if missed := [each.name for each in entities.attackers if not each.caught]:
        say(f"  missed {listing(missed)}")
    say(f"  alerted on {entities.falsely_alerted:,} with none")
    for value, what in (
        (entities.median_days_to_first_alert, "days from first attack to first alert (median)"),
        (entities.false_alerts_per_1000_per_day, "false alerts per thousand per day"),
    ):
        if value == value:  # both need a time column
            say(f"  {value:,.2f} {what}")
