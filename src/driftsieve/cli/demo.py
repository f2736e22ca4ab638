"""`driftsieve demo`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.cli.options import AsJson
from driftsieve.errors import InputError

if TYPE_CHECKING:
    from driftsieve.analysis.figures import Evaluation
    from driftsieve.workflows.demo import LogsResult, MethodResult

_MOST_INCIDENTS = 5


def demo(
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="DIR", help="For its files.  [default: a temporary one]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try it on synthetic data, from raw logs to incidents."""
    folder = _make_folder(output)
    from driftsieve.io.write import write_table
    from driftsieve.live.verdicts import as_cells
    from driftsieve.report.page import write_report
    from driftsieve.workflows.demo import FALSE_ALARM_RATE, N_AGENTS, run_on_logs, run_on_table

    rate = f"--false-alarm-rate {FALSE_ALARM_RATE}"
    logs = run_on_logs(folder)
    write_table(as_cells(logs.incidents), folder / "incidents.csv")
    if not as_json:
        say(f"All data here is synthetic. To repeat a command, go to {folder}")
        say()
        _say_logs(logs, rate, N_AGENTS)
    methods = run_on_table(folder)
    fit_command = f"fit past.csv --time seen {rate} -o auto.sieve"
    report, drift_report = folder / "report.html", folder / "drift.html"
    write_report(methods["auto"].detector, report, command=f"driftsieve {fit_command}")
    write_report(
        methods["info-gain"].drift,
        drift_report,
        command="driftsieve drift info-gain.sieve later.csv",
    )
    if as_json:
        described = {method: _describe_method(each) for method, each in methods.items()}
        say_json(
            {"folder": folder, "report": report, "logs": _describe_logs(logs), "methods": described}
        )
        return
    _say_methods(methods, fit_command)
    say(f"Drift report on info-gain: {drift_report}")
    say(f"Report: {report}")


def _make_folder(output: str | None) -> Path:
    try:
        folder = Path(output or tempfile.mkdtemp(prefix="driftsieve-demo-"))
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{output or 'demo'}: cannot make a folder: {error.strerror}") from error
    return folder


def _describe_logs(logs: "LogsResult") -> dict[str, Any]:
    return {
        "features": logs.detector.features,
        "incidents": logs.incidents.to_dicts(),
        "drifted": logs.drift.drifted,
        "stale": logs.drift.stale,
        "before": logs.before.figures(),
        "after": logs.after.figures(),
    }


def _describe_method(result: "MethodResult") -> dict[str, Any]:
    return {
        "features": result.detector.features,
        "later": result.later.figures(),
        "drifted": result.drift.drifted,
        "moved": result.drift.features,
    }


def _say_step(title: str, *commands: str) -> None:
    say(title)
    for command in commands:
        say(f"  $ driftsieve {command}")


def _rates(evaluation: "Evaluation") -> list[str]:
    alerts = evaluation.alerts
    return [f"{alerts.detection_rate:.1%}", f"{alerts.false_alarm_rate:.1%}"]


def _say_logs(logs: "LogsResult", rate: str, n_agents: int) -> None:
    _say_step(
        "1. Learn from a week of an office's Zeek log, and a list of its known incidents.",
        "extract labels week1/conn.log --rules week1/rules.csv -o week1.parquet",
        f"fit week1.parquet --extract windows --time window {rate} -o office.sieve",
    )
    training = logs.detector.training
    say(
        f"  {logs.n_flows:,} flows become {training['rows']:,} five-minute windows of a host. "
        f"The detector keeps {len(logs.detector.features)} of {training['candidates']} features."
    )
    say()
    _say_step(
        "2. Find the incidents in the next day's raw log. One host beacons, and one scans.",
        "watch office.sieve today/conn.log --state state --once --flush",
    )
    say_table(
        ["host", "class", "alerts", "score", "reasons"],
        [
            [
                *(each["entity"], each["predicted"], each["count"], f"{each['score']:.2f}"),
                ", ".join(reason["feature"] for reason in each["reasons"]),
            ]
            for each in logs.incidents.iter_rows(named=True)
        ],
        _MOST_INCIDENTS,
    )
    _say_step(
        f"3. Later, {n_agents} hosts get a backup agent that looks like a beacon. "
        "Notice it and adapt, without labels.",
        "drift office.sieve week3/conn.log",
        "adapt office.sieve week3/conn.log -o office-2.sieve",
        "evaluate office-2.sieve week4.parquet",
    )
    moved = logs.drift.features
    verdict = "The detector is stale" if logs.drift.stale else "The traffic has changed"
    say(f"  {verdict}: {len(moved)} features have moved, most of all {moved[0]}.")
    say("  In the week after:")
    say_table(
        ["detector", "attacks caught", "false alarms"],
        [["as fitted", *_rates(logs.before)], ["adapted", *_rates(logs.after)]],
    )


def _say_methods(methods: dict[str, "MethodResult"], fit_command: str) -> None:
    _say_step(
        "4. Choose features that last. In this table, fading_* start as the best, and then fade.",
        fit_command,
        "evaluate auto.sieve later.csv",
    )
    for method, each in methods.items():
        n_fading = sum(name.startswith("fading") for name in each.detector.features)
        kept = f"keeps {n_fading} fading" if n_fading else "drops every fading one"
        say(f"  {method} {kept}: {', '.join(each.detector.features)}")
    say("  In the next 18 months:")
    say_table(
        ["method", "attacks caught", "false alarms", "drift"],
        [
            [
                *(method, *_rates(each.later)),
                ", ".join(each.drift.features + each.drift.moved_rates) or "none",
            ]
            for method, each in methods.items()
        ],
    )
