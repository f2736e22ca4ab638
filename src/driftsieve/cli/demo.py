"""`driftsieve demo`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.cli.options import AsJson
from driftsieve.errors import InputError

if TYPE_CHECKING:
    from driftsieve.workflows.demo import DemoResult


def demo(
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="DIR", help="For its files.  [default: a temporary one]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run everything on synthetic data, and write a report."""
    folder = _make_folder(output)
    from driftsieve.report.page import write_report
    from driftsieve.workflows.demo import FALSE_ALARM_RATE, run_demo

    lifetimes = run_demo(folder)
    report, drift_report = folder / "report.html", folder / "drift.html"
    write_report(
        lifetimes["auto"].detector,
        report,
        command="driftsieve fit past.csv --time seen "
        f"--false-alarm-rate {FALSE_ALARM_RATE} -o auto.sieve",
    )
    write_report(
        lifetimes["info-gain"].drift,
        drift_report,
        command="driftsieve drift info-gain.sieve later.csv",
    )
    if as_json:
        described = {method: _describe(each) for method, each in lifetimes.items()}
        say_json({"folder": folder, "report": report, "methods": described})
        return
    _tell(lifetimes)
    say(f"The rows, detectors and verdicts are in {folder}")
    say(f"Drift report on info-gain: {drift_report}")
    say(f"Report: {report}")


def _make_folder(output: str | None) -> Path:
    try:
        folder = Path(output or tempfile.mkdtemp(prefix="driftsieve-demo-"))
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{output or 'demo'}: cannot make a folder: {error.strerror}") from error
    return folder


def _describe(lifetime: "DemoResult") -> dict[str, Any]:
    return {
        "features": lifetime.detector.features,
        "later": lifetime.later.figures(),
        "drifted": lifetime.drift.drifted,
        "moved": lifetime.drift.features,
    }


def _tell(lifetimes: dict[str, "DemoResult"]) -> None:
    auto = lifetimes["auto"]
    training = auto.detector.training
    say(f"Three years of synthetic rows, with {training['candidates']} features. Those named")
    say("stable_* always mark attacks; fading_* start as the best marks, and then fade.")
    say()
    say(f"Two methods choose features from the first {training['rows']:,} rows:")
    for method, each in lifetimes.items():
        n_fading = sum(name.startswith("fading") for name in each.detector.features)
        kept = f"keeps {n_fading} fading" if n_fading else "drops every fading one"
        say(f"  {method} {kept}: {', '.join(each.detector.features)}")
    say()
    say(f"Their detectors then score the {auto.later.alerts.n_rows:,} rows that follow:")
    say_table(
        ["method", "attacks caught", "false alarms", "drift, which needs no labels"],
        [
            [
                method,
                f"{each.later.alerts.detection_rate:.1%}",
                f"{each.later.alerts.false_alarm_rate:.1%}",
                f"found: {', '.join(each.drift.features + each.drift.moved_rates)}"
                if each.drift.drifted
                else "none",
            ]
            for method, each in lifetimes.items()
        ],
    )
