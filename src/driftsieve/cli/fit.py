"""`driftsieve fit`, `select` and `info`."""

import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json
from driftsieve.cli.figures import say_figures
from driftsieve.cli.options import (
    ROLES,
    SEARCH,
    AsJson,
    Data,
    FalseAlarmRate,
    ModelFile,
    shared_options,
)
from driftsieve.cli.reporting import Report, check_report, save_report
from driftsieve.errors import InputError, listing

if TYPE_CHECKING:
    from driftsieve.data.audit import Finding
    from driftsieve.detector.detector import Detector

_MOST_LISTED = 64


@shared_options(ROLES | SEARCH)
def fit(
    data: Data,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    false_alarm_rate: FalseAlarmRate = None,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Choose features, train a detector on them and save it."""
    check_output_file(output, data)
    check_report(report)
    from driftsieve.workflows.fit import fit

    detector = fit(data, false_alarm_rate=false_alarm_rate, verbose=sys.stderr.isatty(), **keywords)
    detector.save(output)
    save_report(detector, report)
    result = detector.fit_result
    if as_json:
        run = {"evaluations": result.evaluations, "cut_short": result.cut_short}
        unused = {"fading": result.fading, "left_out": [asdict(each) for each in result.left_out]}
        say_json(describe(detector) | run | unused)
        return
    say_detector(detector)
    _say_names("Set aside as fading with time (--require COLUMN keeps one):", result.fading)
    say_left_out(result.left_out)
    say(f"Scored {result.evaluations:,} subsets. Saved {output}")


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


def info(model: ModelFile, as_json: AsJson = False) -> None:
    """Show a saved detector's features, threshold and figures."""
    from driftsieve.detector.detector import load

    detector = load(model)
    if as_json:
        say_json(describe(detector))
    else:
        say_detector(detector)


def check_output_file(output: str, inputs: list[str]) -> None:
    """Refuse, before any work, a place that cannot be written or that holds an input."""
    from driftsieve.io.write import check_writable

    check_writable(output)
    if Path(output).resolve() in {Path(path).resolve() for path in inputs}:
        raise InputError(f"{output}: would replace an input; name another file")


def describe(detector: "Detector") -> dict[str, Any]:
    return detector.training | {
        "features": detector.features,
        "classes": detector.classes,
        "benign": detector.classes[detector.benign],
        "threshold": detector.threshold,
        "false_alarm_rate": detector.false_alarm_rate,
        **asdict(detector.roles),
    }


def say_detector(detector: "Detector") -> None:
    training, rate = detector.training, detector.false_alarm_rate
    _say_features(detector.features, training["candidates"], training["method"], _MOST_LISTED)
    benign = detector.classes[detector.benign]
    attacks = [name for name in detector.classes if name != benign]
    rows = f"{training['rows']:,} rows"
    if training["rows"] < training["labelled_rows"]:
        rows = f"a sample of {rows} of {training['labelled_rows']:,}, rare classes whole"
    say(f"Model: {training['model']}, from {rows}.")
    if training["searched_rows"]:
        say(f"The search used {training['searched_rows']:,} distinct rows, rare classes whole.")
    say(f"Benign: {benign!r}. Attacks: {listing(attacks, 5)}.")
    aim = "attack more likely than benign" if rate is None else f"{100 * rate:g}% false alarms"
    say(f"Alerts above a score of {detector.threshold:.4g} ({aim}).")
    say()
    _say_held_out(training)
    say()


def _say_held_out(training: dict[str, Any]) -> None:
    held_out, unseen = training["held_out"], training["held_out_unseen"]
    count = training["all_features_count"]
    everything = f"{'all' if count == training['candidates'] else 'best'} {count:,} features"
    columns = {"chosen features": held_out, everything: training["all_features"]}
    n_repeats = held_out["rows"] - unseen["rows"] if unseen else 0
    say(f"On {training['held_out_rows']}:")
    say_figures(columns | ({"chosen, unseen rows": unseen} if n_repeats else {}))
    if n_repeats:
        say(f"The unseen rows leave out the {n_repeats:,} that repeat a training row.")


def say_left_out(left_out: list["Finding"]) -> None:
    by_reason = defaultdict(list)
    for finding in left_out:
        reason = "repeats an earlier column" if finding.kind == "duplicate" else finding.message
        by_reason[reason].append(finding.column)
    if by_reason:
        say("Left out (--use COLUMN brings one back):")
    for reason, columns in list(by_reason.items())[:20]:
        say(f"  {listing(columns, 6)}: {reason}")
    if n_more := sum(map(len, list(by_reason.values())[20:])):
        say(f"  and {n_more:,} more columns, which --json lists")


def _say_features(features: list[str], n_candidates: int, method: str, most: int | None) -> None:
    _say_names(
        f"{len(features):,} of {n_candidates:,} features, chosen by {method}:", features, most
    )


def _say_names(title: str, features: list[str], most: int | None = _MOST_LISTED) -> None:
    """A line each, since names can be long and hold commas. No features, no title."""
    if not features:
        return
    say(title)
    for name in features[:most]:
        say(f"  {name}")
    if most and len(features) > most:
        say(f"  and {len(features) - most:,} more, which --json lists")
    say()
