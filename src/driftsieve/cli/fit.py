"""`driftsieve fit`, `update`, `select` and `info`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.audit import say_left_out
from driftsieve.cli.console import say, say_json, say_list
from driftsieve.cli.extract import STEPS
from driftsieve.cli.figures import say_figures, say_starts
from driftsieve.cli.options import (
    ROLES,
    SEARCH,
    AsJson,
    Data,
    FalseAlarmRate,
    ModelFile,
    Report,
    save_report,
    shared_options,
)
from driftsieve.errors import listing
from driftsieve.report import adaptation, cautions

if TYPE_CHECKING:
    from driftsieve.detector.detector import Detector

Model = Annotated[
    str, Option("--output", "-o", metavar="MODEL", help="Where to save the detector.")
]
NewModel = Annotated[
    str, Option("--output", "-o", metavar="NEW_MODEL", help="Where to save the detector.")
]

_FITTING = {"false_alarm_rate": FalseAlarmRate} | ROLES | SEARCH
_MOST_LISTED = 64


@shared_options(_FITTING | STEPS)
def fit(
    data: Data, output: Model, report: Report = None, as_json: AsJson = False, **keywords: Any
) -> None:
    """Choose features, train a detector on them and save it."""
    from driftsieve.workflows.fit import fit

    detector = fit(data, verbose=sys.stderr.isatty(), **keywords)
    detector.save(output)
    save_report(detector, report)
    result = detector.fit_result
    if as_json:
        run = {"evaluations": result.evaluations, "cut_short": result.cut_short}
        unused = {"fading": result.fading, "left_out": [asdict(each) for each in result.left_out]}
        say_json(_describe(detector) | run | unused)
        return
    _say_detector(detector)
    fading = "Set aside as fading with time (--require COLUMN keeps one):"
    say_list(fading, result.fading, _MOST_LISTED)
    say_left_out(result.left_out)
    say(f"Scored {result.evaluations:,} subsets. " * bool(result.evaluations) + f"Saved {output}")


@shared_options(_FITTING)
def update(
    model_file: ModelFile,
    data: Data,
    output: NewModel,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Retrain a detector on its old rows and newly labelled ones.

    While few rows are new, the default method keeps its features and adds to them; --method auto
    searches again. Options that are not given stay as they were when it was fitted.
    """
    from driftsieve.detector.detector import load
    from driftsieve.workflows.update import update

    detector = update(load(model_file), data, verbose=sys.stderr.isatty(), **keywords)
    detector.save(output)
    save_report(detector, report)
    result = detector.fit_result
    if as_json:
        say_json(_describe(detector) | {"evaluations": result.evaluations} | result.changes())
        return
    say_list(
        f"{len(detector.features):,} features, from {detector.training['rows']:,} rows.",
        [
            f"in:  {listing(result.added, _MOST_LISTED) or 'none'}",
            f"out: {listing(result.removed, _MOST_LISTED) or 'none'}",
        ],
    )
    if contest := result.contest:
        say(f"On {contest.rows}:")
        say_figures({"old": contest.old.figures(), "new": contest.new.figures()})
    else:
        say(f"On {result.held_out_rows}:")
        say_figures({"new": result.held_out.figures()})
    say_list("Take care:", cautions.of_detector(detector))
    say(f"Saved {output}; {model_file} is unchanged.")


@shared_options(ROLES | SEARCH)
def select(data: Data, as_json: AsJson = False, **keywords: Any) -> None:
    """Choose features, and list them."""
    from driftsieve.workflows.select import select

    selection = select(data, verbose=sys.stderr.isatty(), **keywords)
    if as_json:
        say_json(asdict(selection))
        return
    _say_features(selection.features, selection.n_candidates, selection.method, most=None)
    say_left_out(selection.left_out)
    say(f"Scored {selection.evaluations:,} subsets{', and was cut short' * selection.cut_short}.")


def info(model_file: ModelFile, as_json: AsJson = False) -> None:
    """Show a saved detector's features, threshold and figures."""
    from driftsieve.detector.detector import load

    detector = load(model_file)
    if as_json:
        say_json(_describe(detector))
    else:
        _say_detector(detector)
        say(f"Fitted by driftsieve {detector.training['driftsieve']}.")


def _describe(detector: "Detector") -> dict[str, Any]:
    return detector.training | {
        "features": detector.features,
        "classes": detector.classes,
        "benign": detector.classes[detector.benign],
        "threshold": detector.threshold,
        "false_alarm_rate": detector.false_alarm_rate,
        "monotone_features": detector.monotone_features,
        "extract": [step.kind for step in detector.steps],
        **asdict(detector.roles),
    }


def _say_detector(detector: "Detector") -> None:
    training, rate = detector.training, detector.false_alarm_rate
    _say_features(detector.features, training["candidates"], training["method"], _MOST_LISTED)
    benign = detector.classes[detector.benign]
    attacks = [name for name in detector.classes if name != benign]
    rows = f"{training['rows']:,} rows"
    if training["rows"] < training["labelled_rows"]:
        rows = f"a sample of {rows} of {training['labelled_rows']:,}, rare classes whole"
    say(f"Model: {training['model']}, from {rows}.")
    if n_monotone := len(detector.monotone_features):
        which = (
            "any feature" if n_monotone == len(detector.features) else f"{n_monotone:,} features"
        )
        say(f"Adding to {which} never lowers a score (--attacker-adds).")
    if detector.steps:
        say(f"Takes raw input, and extracts: {', '.join(step.kind for step in detector.steps)}.")
    if training["searched_rows"]:
        say(f"The search used {training['searched_rows']:,} distinct rows, rare classes whole.")
    say(f"Benign: {listing([benign])}. Attacks: {listing(attacks, 5)}.")
    aim = "attack more likely than benign" if rate is None else f"{100 * rate:g}% false alarms"
    if detector.adaptation:
        say_list(adaptation.summary(detector)[0], adaptation.summary(detector)[1:])
        say("Before adapting, where it was trained:")
    else:
        say(f"Alerts above a score of {detector.threshold:.4g} ({aim}).")
        say()
    _say_held_out(training)
    say_list("Take care:", cautions.of_detector(detector))


def _say_held_out(training: dict[str, Any]) -> None:
    held_out, unseen = training["held_out"], training["held_out_unseen"]
    if not held_out["attacks"]:
        say(f"On {training['held_out_rows']}, {held_out['false_alarm_rate']:.2%} alert.")
        return
    count = training["all_features_count"]
    everything = f"{'all' if count == training['candidates'] else 'best'} {count:,} features"
    columns = {"chosen features": held_out}
    if training["method"] == "novelty":
        columns = {everything: held_out}
    elif not training.get("added_rows"):  # a refit fits no model on all features
        columns[everything] = training["all_features"]
    if unseen and unseen["rows"] < held_out["rows"]:
        columns["no copy in training" if len(columns) == 1 else "chosen, no copy in training"] = (
            unseen
        )
    say(f"On {training['held_out_rows']}:")
    say_figures(columns)
    if points := training.get("held_out_starts"):
        say_starts(points)


def _say_features(features: list[str], n_candidates: int, method: str, most: int | None) -> None:
    """A line each, since names can be long and hold commas."""
    say_list(f"{len(features):,} of {n_candidates:,} features, chosen by {method}:", features, most)
