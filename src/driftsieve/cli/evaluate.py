"""`driftsieve evaluate`: a detector against labelled rows."""

from dataclasses import astuple
from math import isnan
from typing import TYPE_CHECKING, Any

from driftsieve.cli.console import say, say_json, say_list, say_table
from driftsieve.cli.figures import TITLES, number, say_figures, say_starts
from driftsieve.cli.options import (
    NEW_ROWS,
    AnotherRate,
    AsJson,
    Data,
    ModelFile,
    Report,
    column,
    columns,
    save_report,
    share,
    shared_options,
)
from driftsieve.errors import listing
from driftsieve.report import cautions

if TYPE_CHECKING:
    from driftsieve.analysis.entities import Entities
    from driftsieve.analysis.evasion import Evasion
    from driftsieve.analysis.figures import Evaluation

_OPTIONS = {
    "attack_share": share(
        "The share of your real rows that are attacks, as in 0.1%, to give the precision there."
    ),
    "false_alarm_rate": AnotherRate,
    "attacker_adds": columns("Also measure detection after an attacker has raised this column."),
    "group": column("The column of users or hosts.  [default: as in fitting]"),
}
_BY_PERIOD = ("detection_rate", "false_alarm_rate", "precision", "f1", "auc", "average_precision")
_BY_CLASS = ("alerted", "recall", "precision", "f1")
_MOST_CLASSES = 40


@shared_options(_OPTIONS | NEW_ROWS)
def evaluate(
    model_file: ModelFile,
    data: Data,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Measure a detector on labelled rows."""
    from driftsieve.analysis.evaluation import evaluate
    from driftsieve.detector.detector import load

    evaluation = evaluate(load(model_file), data, **keywords)
    save_report(evaluation, report)
    if as_json:
        say_json(evaluation.to_dict())
        return
    figures = {"all rows": evaluation.figures()}
    if (overlap := evaluation.overlap) and overlap.n_seen and overlap.unseen:
        figures["no copy in training"] = overlap.unseen.figures()
    say_figures(figures)
    _say_classes(evaluation)
    if evaluation.earliness:
        say_starts(evaluation.earliness.points)
    if len(evaluation.periods) > 1:
        _say_periods(evaluation)
    _say_set_aside(evaluation)
    if learners := evaluation.learners():
        header = ["learner", "accuracy", "sensitivity", "specificity", "AUC", "avg precision"]
        say_table(header, [[name, *map(number, each.values())] for name, each in learners.items()])
    if evaluation.entities:
        _say_entities(evaluation.entities)
    if evaluation.evasion:
        _say_evasion(evaluation.evasion, evaluation.alerts.detection_rate)
    say_list("Take care:", cautions.of_evaluation(evaluation))
    say(f"Precision by attack share: {_precisions(evaluation)}.")


def _precisions(evaluation: "Evaluation") -> str:
    if not evaluation.alerts.false_alarms:  # the estimate would be a flat 1
        return "unknown, with no false alarm to go by"
    return ", ".join(f"{number(p)} at {100 * at:g}%" for at, p in evaluation.precisions().items())


def _say_classes(evaluation: "Evaluation") -> None:
    new = set(map(str, evaluation.new_classes))
    rows = [
        [name + " (new)" * (name in new), f"{own['rows']:,}", *(number(own[k]) for k in _BY_CLASS)]
        for name, own in sorted(evaluation.per_class().items(), key=lambda item: -item[1]["rows"])
        if own["rows"]
    ]
    if not evaluation.by_name:
        say("The detector knows none of these attack classes, so any alert on one counts as right.")
    say_table(["class", "rows", "alerted", "recall", "precision", "F1"], rows, _MOST_CLASSES)


def _say_periods(evaluation: "Evaluation") -> None:
    by_period = {name: each.figures() for name, each in evaluation.periods.items()}
    rows = [
        [name, f"{own['rows']:,}", f"{own['attacks']:,}", *(number(own[k]) for k in _BY_PERIOD)]
        for name, own in by_period.items()
    ]
    aut = evaluation.aut()
    rows.append(["mean (AUT)", "", "", *(number(aut[key]) for key in _BY_PERIOD)])
    header = [str(evaluation.period_unit), "rows", "attacks", *(TITLES[k] for k in _BY_PERIOD)]
    say_table(header, rows)


def _say_set_aside(evaluation: "Evaluation") -> None:
    rows = [
        [f"{level:g}", f"{share:.1%}", f"{attacks:,}", f"{mistakes:,}", *map(number, figures)]
        for level, share, attacks, mistakes, *figures in map(astuple, evaluation.set_aside)
        if share
    ]
    if rows:
        say("With the least credible verdicts set aside for a person, and the figures of the rest:")
        header = ["credibility below", "set aside", "attacks", "mistakes"]
        say_table([*header, *(TITLES[key] for key in _BY_PERIOD[:4])], rows)


def _say_evasion(evasion: "Evasion", detection_rate: float) -> None:
    say(f"Detection after an attacker has added to {evasion.n_features:,} of the model's features:")
    rows = [(0, detection_rate, detection_rate), *map(astuple, evasion.curve)]
    header = ["additions", "can query the model", "knows only benign rows"]
    say_table(header, [[str(changes), *map(number, rates)] for changes, *rates in rows])
    say_list("Added most often:", evasion.most_added)


def _say_entities(entities: "Entities") -> None:
    n_innocent = entities.total - entities.malicious
    lines = [f"caught {entities.caught:,} of the {entities.malicious:,} with attack rows"]
    if missed := [each.name for each in entities.attackers if not each.caught]:
        lines.append(f"missed {listing(missed)}")
    lines.append(f"alerted on {entities.falsely_alerted:,} of the {n_innocent:,} without")
    for value, what in (
        (entities.median_days_to_first_alert, "days from first attack to first alert (median)"),
        (entities.false_alerts_per_1000_per_day, "false alerts a day per thousand of them"),
    ):
        if not isnan(value):  # both need a time column
            lines.append(f"{value:,.2f} {what}")
    say_list(f"By {entities.column!r}:", lines)
