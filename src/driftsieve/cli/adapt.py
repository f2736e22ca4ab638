"""`driftsieve adapt`: a detector for one site, from its unlabelled rows and analysts' verdicts."""

from typing import Annotated, Any

from typer import Argument

from driftsieve.cli.console import say, say_json, say_list, say_table
from driftsieve.cli.fit import NewModel
from driftsieve.cli.options import (
    NEW_ROWS,
    READING,
    SEARCH,
    AsJson,
    ModelFile,
    Report,
    column,
    option,
    save_report,
    share,
    shared_options,
)
from driftsieve.errors import listing
from driftsieve.report import adaptation

SiteData = Annotated[
    list[str] | None,
    Argument(metavar="DATA", help="The site's own rows, mostly benign. Labels are optional."),
]
_OPTIONS = {
    "false_alarm_rate": share(
        "The share of benign rows that may alert.  [default: as it is, or 1%]"
    ),
    "verdicts": option(list[str], "FILE", "Rows that analysts have labelled. Repeat for more."),
    "undo": option(list[str], "FILE", "Take back the verdicts on these rows. Repeat for more."),
    **{name: NEW_ROWS[name] for name in ("label", "benign", "unlabelled")},
    "group": column(
        "The column of users or hosts, to say whose rows no longer alert.  [default: as in fitting]"
    ),
    **READING,
    **{name: SEARCH[name] for name in ("seed", "jobs")},
}


@shared_options(_OPTIONS)
def adapt(
    model_file: ModelFile,
    output: NewModel,
    data: SiteData = None,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Fit a detector to your own site, without labels.

    It learns what is normal there and sets the threshold for it. Rows that have a label are
    verdicts: a dismissed row stays quiet and a confirmed one alerts, as do their near copies.
    """
    from driftsieve.detector.detector import load
    from driftsieve.workflows.adapt.adaptation import adapt

    detector = adapt(load(model_file), data or None, **keywords)
    detector.save(output)
    save_report(detector, report)
    found = detector.training["adaptation"]
    if as_json:
        limits = {"threshold": detector.threshold, "false_alarm_rate": detector.false_alarm_rate}
        say_json(found | limits)
        return
    for line in adaptation.summary(detector):
        say(line)
    if found["attack_labels"]:
        say(f"Labels taken as attacks: {listing(found['attack_labels'], 10)}.")
    say()
    _say_groups(
        "Silenced. Check that these are normal here; if not, confirm one:", found["silenced"]
    )
    _say_groups("Like known attacks, and so not learned as normal:", found["known_attacks"])
    say_list("Take care:", adaptation.cautions(detector))
    say(f"Saved {output}; {model_file} is unchanged.")


def _say_groups(title: str, groups: list[dict[str, Any]]) -> None:
    if groups:
        say(title)
        rows = [
            [f"{each['rows']:,}", each["row"] or "", each["predicted"], adaptation.group(each)]
            for each in groups
        ]
        say_table(["rows", "such as row", "alerted as", "with"], rows)
