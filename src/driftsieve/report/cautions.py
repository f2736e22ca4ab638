"""What a reader of the figures should not miss, in the same words on a page and in a terminal."""

from collections.abc import Mapping
from math import sqrt
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftsieve.analysis.comparison import Comparison
    from driftsieve.analysis.drift import Drift
    from driftsieve.analysis.figures import Evaluation
    from driftsieve.analysis.ranks import Ranking
    from driftsieve.detector.detector import Detector

_MUCH_AUC = 0.05


def of_detector(detector: "Detector") -> list[str]:
    training = detector.training
    cautions = _over_budget(training["held_out"], detector.false_alarm_rate)
    if detector.calibration.spent and not detector.calibration.is_presumed:
        cautions.append(
            "False alarms rose in the latest period. To leave room for that, the saved threshold "
            f"uses only {1 - detector.calibration.spent:.0%} of the budget on rows like today's."
        )
    cautions += _against_all_features(training)
    if detector.calibration.is_presumed and not detector.adaptation:
        cautions.append(
            "Rows without a label count as benign, so some of the false alarms may be attacks. "
            "Attacks that made up more than 1% of the rows may have been learned as normal."
        )
    if padding := training.get("padding"):
        n_added = padding["additions"]
        cautions.append(
            f"With {n_added} addition{'s' * (n_added > 1)} to their flags, about "
            f"{padding['hidden']:.0%} of the caught attacks evade this model. "
            "--attacker-adds '*' fits one that no addition evades."
        )
    if getattr(detector.fit_result, "kept_old", False):
        cautions.append(
            "The new detector was clearly worse on held-out rows, or had far fewer rows and was "
            "not clearly better, so the old one is kept. Check the labels, and give the old rows "
            "too; `fit` starts afresh."
        )
    elif (contest := getattr(detector.fit_result, "contest", None)) and contest.is_lost:
        cautions.append("This is clearly worse than the old one, which your options rule out.")
    if not detector.roles.time:
        cautions.append(
            "No time column was named (--time), so this does not show how the detector does on "
            "later data."
        )
    return cautions


def of_evaluation(evaluation: "Evaluation") -> list[str]:
    cautions = _unscored(evaluation.n_unscored, "are in no figure")
    cautions += _over_budget(evaluation.figures(), evaluation.asked_rate)
    if (overlap := evaluation.overlap) and overlap.n_seen:
        cautions.append(
            f"{overlap.n_seen:,} of {overlap.n_checked:,} rows checked equal a training row in "
            "every selected feature."
        )
    return cautions + [
        f"{breach.message[0].upper()}{breach.message[1:]} (TESSERACT {breach.constraint})."
        for breach in evaluation.breaches
    ]


def of_drift(drift: "Drift") -> list[str]:
    return _unscored(drift.n_unscored, "are compared only if they could be read")


def of_comparison(comparison: "Comparison") -> list[str]:
    cautions = [
        f"{each.method} failed in {each.n_failed} of {each.n_failed + each.n_runs} runs: "
        f"{each.error}"
        for each in comparison.summaries
        if each.error
    ]
    if n_cut := sum(run.cut_short for run in comparison.runs):
        cautions.append(f"The budget cut {n_cut} of {len(comparison.runs)} runs short.")
    if comparison.interrupted:
        cautions.append("Interrupted: only the finished runs are shown.")
    if share := comparison.seen_share:
        cautions.append(f"{100 * share:.3g}% of test rows equal a training row in every feature.")
    return cautions


def of_ranking(ranking: "Ranking") -> list[str]:
    cautions = [
        f"In {name!r}: {caution}"
        for name, comparison in ranking.tables.items()
        for caution in of_comparison(comparison)
    ]
    return cautions + ["Interrupted: only the finished tables are ranked."] * ranking.interrupted


def _unscored(n_rows: int, effect: str) -> list[str]:
    caution = f"Rows that could not be scored {effect}: {n_rows:,}. `score` gives each one's error."
    return [caution] if n_rows else []


def _against_all_features(training: Mapping[str, Any]) -> list[str]:
    chosen, everything = training["held_out"], training["all_features"]
    cautions = []
    if training.get("kept_all"):
        cautions.append(
            "The features that the search chose did clearly worse on the held-out rows, so as many "
            "as possible are kept. That choice makes these figures slightly hopeful."
        )
    if training.get("limited") and chosen != everything:
        figures = [
            f"{each['detection_rate']:.1%} detection at {each['false_alarm_rate']:.2%} false alarms"
            for each in (chosen, everything)
        ]
        cautions.append("What the limit costs: {} within it, and {} without.".format(*figures))
    if None not in (aucs := (chosen["auc"], everything["auc"])) and aucs[1] - aucs[0] > _MUCH_AUC:
        cautions.append(
            f"The chosen features do much worse than all of them (AUC {aucs[0]:.2f} against "
            f"{aucs[1]:.2f}). --require keeps a column, and --method all every one."
        )
    return cautions


def _over_budget(figures: Mapping[str, Any], asked: float | None) -> list[str]:
    """Warn if false alarms exceed the budget by more than two standard deviations of chance."""
    from driftsieve.detector.calibration import SLACK  # brings numpy, which --help does without

    rate, n_benign = figures["false_alarm_rate"], figures["rows"] - figures["attacks"]
    if not asked or not n_benign:
        return []
    if rate <= SLACK * asked + 2 * sqrt(SLACK * asked / n_benign):
        return []
    return [
        f"False alarms are {rate / asked:.1f} times the {100 * asked:g}% asked for: these benign "
        "rows are unlike those that set the threshold."
    ]
