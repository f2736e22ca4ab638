"""`driftsieve update`."""

import sys
from typing import Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json
from driftsieve.cli.figures import say_figures
from driftsieve.cli.fit import check_output_file, describe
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
from driftsieve.errors import listing

_MOST_LISTED = 64


@shared_options(ROLES | SEARCH | {"false_alarm_rate": FalseAlarmRate})
def update(
    old: ModelFile,
    data: Data,
    output: Annotated[
        str, Option("--output", "-o", metavar="NEW_MODEL", help="The file to write.")
    ],
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Fit a detector's successor on labelled rows, old and new.

    The search sets out from the detector's features. Options that are not given stay as they were
    when it was fitted.
    """
    check_output_file(output, [old, *data])
    check_report(report)
    from driftsieve.detector.detector import load
    from driftsieve.workflows.update import update

    detector = update(load(old), data, verbose=sys.stderr.isatty(), **keywords)
    detector.save(output)
    save_report(detector, report)
    result = detector.fit_result
    if as_json:
        say_json(describe(detector) | {"evaluations": result.evaluations} | result.changes())
        return
    say(f"{len(detector.features):,} features, from {detector.training['rows']:,} rows.")
    say(f"  in:  {listing(result.added, _MOST_LISTED) or 'none'}")
    say(f"  out: {listing(result.removed, _MOST_LISTED) or 'none'}")
    say()
    if contest := result.contest:
        say(f"On {contest.rows}:")
        say_figures({"old": contest.old.figures(), "new": contest.new.figures()})
    else:
        say(f"On {result.held_out_rows}:")
        say_figures({"new": result.held_out.figures()})
    say()
    say(f"Saved {output}; {old} is unchanged.")
