"""What `adapt` did, in the same words on a page and in a terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftsieve.detector.detector import Detector


def summary(detector: "Detector") -> list[str]:
    found, rate = detector.training["adaptation"], detector.false_alarm_rate or 0
    rows = f"{found['rows']:,} of the site's rows"
    if found["sampled_rows"] < 0.9 * found["rows"]:
        rows += f" (a sample of {found['sampled_rows']:,})"
    aim = f"{'an estimated ' * found['estimated']}{100 * rate:g}% false alarms"
    lines = [
        f"Adapted to {rows}: {100 * found['alert_rate']:.3g}% of them alert, where "
        f"{100 * found['alert_rate_before']:.3g}% did.",
        f"Alerts above a score of {detector.threshold:.4g} ({aim}).",
    ]
    if found["dismissed"] or found["confirmed"]:
        lines.append(
            f"Verdicts: {found['dismissed']:,} dismissed, {found['confirmed']:,} confirmed. "
            "Any labels in the site's rows count too."
        )
    return lines


def cautions(detector: "Detector") -> list[str]:
    found, lines = detector.training["adaptation"], []
    if found["estimated"]:
        lines.append(
            "These rows are too few to count so low a rate. The threshold is an estimate from the "
            "tail of their scores, and the true rate may be several times higher or lower."
        )
    if found["known_attacks"] and found["alert_rate"] > 2 * (detector.false_alarm_rate or 0):
        lines.append(
            "Far more rows alert than the budget allows, since they are like known or confirmed "
            "attacks. Look into those; if they are benign, dismiss some and adapt again."
        )
    if (largest := max((g["rows"] for g in found["silenced"]), default=0)) > found["rows"] / 10:
        lines.append(
            f"One silenced group is {largest / found['rows']:.0%} of the rows. A flood of a kind "
            "that the detector never learned would look the same, so look up its row."
        )
    if found["unscored"]:
        lines.append(
            f"Rows that could not be scored were left out: {found['unscored']:,}. `score` gives "
            "each one's error."
        )
    if past := found["unadapted_past"]:
        lines.append(
            f"Too few rows have a {past} past, so such rows keep the fitted threshold. A long past "
            f"is {detector.newcomer_steps} earlier steps or more; adapt again on logs with both."
        )
    if found["overruled"]:
        lines.append(
            f"Dismissed rows that still alert, as near copies of confirmed ones: "
            f"{found['overruled']:,}. If the confirmation was wrong, give its row to --undo."
        )
    if detector.monotone_features and (found["dismissed"] or found["confirmed"]):
        lines.append(
            "Verdicts overrule --attacker-adds: additions can make a row a near copy of a "
            "dismissed one, or no longer that of a confirmed one."
        )
    if not (found["confirmed"] or found["dismissed"]):
        lines.append(
            "Without labels, detection here is unknown. `drift -o FILE` picks rows to label; give "
            "that file to `adapt --verdicts`."
        )
    return lines


def group(found: Mapping[str, Any]) -> str:
    """A group in words: the values that made its central row alert, and its main hosts or users."""
    values = {name: found["example"][name] for name in found["reasons"]}
    text = ", ".join(f"{k} {'empty' if v in (None, '') else v}" for k, v in values.items())
    return text + (f"; mostly {', '.join(found['entities'])}" if found["entities"] else "")
